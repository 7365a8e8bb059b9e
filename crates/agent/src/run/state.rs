//! How far a run has come.
//!
//! This is also the stored form of a suspended run. A later release must read it, so fields may be
//! added with defaults and none may change.

use std::collections::HashSet;
use std::hash::{BuildHasher, RandomState};
use std::time::SystemTime;

use serde::{Deserialize, Serialize};
use toolrack_core::{Json, Output, StoredApproval};

use crate::{AssistantMessage, Message, Part, Route, ToolResult, ToolUse};

/// What a run was started with.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Opening {
    pub(crate) run_id: String,
    /// Names the run in the store and in its thread. Unlike its id, no caller chooses it.
    pub(crate) key: String,
    /// What the caller ran, which may be a router.
    pub(crate) agent: String,
    pub(crate) input: Json,
    pub(crate) thread: Option<String>,
    pub(crate) skill: Option<String>,
    /// What the router chose.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) route: Option<Route>,
    /// See [`AgentRun::about`](crate::AgentRun::about).
    #[serde(skip)]
    pub(crate) about: Option<String>,
}

impl Opening {
    pub(crate) fn new(agent: &str, input: Json) -> Self {
        let key = random_id() + &random_id();
        Self {
            run_id: key.clone(),
            key,
            agent: agent.to_owned(),
            input,
            thread: None,
            skill: None,
            route: None,
            about: None,
        }
    }
}

fn random_id() -> String {
    format!("{:016x}", RandomState::new().hash_one(SystemTime::now()))
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct State {
    pub(crate) opening: Opening,
    /// This run's own part of the conversation.
    pub(crate) messages: Vec<Message>,
    pub(crate) steps: u32,
    pub(crate) repairs: u32,
    /// The calls of the last message, until all have ended.
    pub(crate) calls: Vec<(ToolUse, Slot)>,
    /// Whether the run ends with those calls, so that the model is not asked again.
    #[serde(skip)]
    pub(crate) is_closing: bool,
}

/// Where one call stands.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Slot {
    Due,
    Waiting {
        approval_id: String,
        /// As it was last seen in the store. Once looked for, `None` means that it has expired.
        #[serde(skip)]
        approval: Option<Box<StoredApproval>>,
    },
    /// The call is a run of another agent, which waits.
    Nested {
        tool_id: String,
        run: Box<State>,
    },
    /// The call is of a caller's tool, and has passed the call path.
    Cleared {
        tool: String,
        arguments: Json,
    },
    /// The caller was told to make it.
    Callers {
        tool: String,
        arguments: Json,
        #[serde(skip)]
        result: Option<Output>,
    },
    Done(ToolResult),
}

impl State {
    pub(crate) fn new(opening: Opening) -> Self {
        Self {
            opening,
            messages: Vec::new(),
            steps: 0,
            repairs: 0,
            calls: Vec::new(),
            is_closing: false,
        }
    }

    pub(crate) fn has_begun(&self) -> bool {
        !self.messages.is_empty()
    }

    /// Makes the calls of `answer` the open step. Some models give no ids, and some give the same
    /// ones in every answer, but results, events, approvals and front ends all go by them.
    pub(crate) fn begin_calls(&mut self, answer: AssistantMessage) {
        let mut taken = HashSet::<_>::from_iter(self.messages.iter().flat_map(Message::call_ids));
        let due = answer.tool_uses().iter();
        self.calls = due.map(|call| (call.clone(), Slot::Due)).collect();
        self.messages.push(Message::Assistant(answer));
        self.rename_due_calls(|id| id.is_empty() || !taken.insert(id.to_owned()));
    }

    /// Gives another id to each call that nobody has heard of yet, if its own `is_taken`.
    pub(crate) fn rename_due_calls(&mut self, mut is_taken: impl FnMut(&str) -> bool) {
        let Some(Message::Assistant(answer)) = self.messages.last_mut() else {
            return;
        };
        for ((call, slot), written) in self.calls.iter_mut().zip(&mut answer.tool_uses) {
            if matches!(slot, Slot::Due) && is_taken(&call.id) {
                call.id = format!("call_{}", random_id());
                written.id.clone_from(&call.id);
            }
        }
    }

    /// Each approval that the run or one nested in it waits for.
    pub(crate) fn waits(&self) -> Vec<(&str, Option<&StoredApproval>)> {
        let waits = self.calls.iter().flat_map(|(_, slot)| match slot {
            Slot::Waiting {
                approval_id,
                approval,
            } => vec![(&**approval_id, approval.as_deref())],
            Slot::Nested { run, .. } => run.waits(),
            _ => Vec::new(),
        });
        waits.collect()
    }

    /// The ids of the calls whose results the caller has yet to give.
    pub(crate) fn awaited_calls(&self) -> impl Iterator<Item = &str> {
        let calls = self.calls.iter();
        let awaited = calls.filter(|(_, slot)| matches!(slot, Slot::Callers { result: None, .. }));
        awaited.map(|(call, _)| call.id())
    }

    pub(crate) fn approval_ids(&self) -> Vec<String> {
        self.waits()
            .iter()
            .map(|(id, _)| (*id).to_owned())
            .collect()
    }

    /// Takes note of the approvals that are `found` in the store.
    pub(crate) fn observe(&mut self, found: &[StoredApproval]) {
        for (_, slot) in &mut self.calls {
            match slot {
                Slot::Waiting {
                    approval_id,
                    approval,
                } => {
                    let current = found.iter().find(|found| found.id() == approval_id);
                    *approval = current.cloned().map(Box::new);
                }
                Slot::Nested { run, .. } => run.observe(found),
                _ => {}
            }
        }
    }

    /// The results of the open step, with `note` in place of each that there is not yet.
    pub(crate) fn results(&self, note: &str) -> Message {
        let results = self.calls.iter().map(|(call, slot)| match slot {
            Slot::Done(result) => result.clone(),
            _ => ToolResult::new(call, [Part::Text(note.to_owned())], true),
        });
        Message::ToolResults(results.collect())
    }
}
