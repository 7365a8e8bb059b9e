//! A task, as it is stored.
//!
//! A later release must read this form, so fields may be added with defaults and none may change.

use std::time::{Duration, UNIX_EPOCH};

use serde::{Deserialize, Serialize};
use serde_json::json;
use toolrack_core::{Error, Json};
use toolrack_protocol_a2ui::Surface;

/// It goes up when an older release would misread a task.
pub(crate) const VERSION: u32 = 1;

/// Each answer makes a tree of the whole history.
const MAX_HISTORY_BYTES: usize = 8 << 20;
const MAX_HISTORY_VALUES: usize = 200_000;

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Task {
    pub(crate) version: u32,
    pub(crate) id: String,
    pub(crate) context_id: String,
    pub(crate) state: State,
    /// Counts the changes of state. A worker owns the task only while this stays as it found it.
    pub(crate) changes: u32,
    pub(crate) changed_at_ms: u64,
    /// What the agent says of the state.
    pub(crate) notice: Option<Notice>,
    /// The caller's messages, as they came.
    pub(crate) history: Vec<Json>,
    pub(crate) answer: Answer,
    /// What it has shown. They are only ever added to.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) surfaces: Vec<Surface>,
    /// What its run last waited for.
    pub(crate) approval_ids: Vec<String>,
    /// How many messages have come since it began to wait for those.
    #[serde(default)]
    pub(crate) heard_in_wait: usize,
    /// When a task that is working counts as lost.
    pub(crate) lease_until_ms: u64,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum State {
    Working,
    InputRequired,
    Completed,
    Failed,
    Rejected,
    Canceled,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Notice {
    pub(crate) text: String,
    pub(crate) data: Json,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Answer {
    /// Counts the fresh starts. Within one draft, `text` only grows.
    pub(crate) draft: u32,
    pub(crate) text: String,
    pub(crate) data: Option<Json>,
}

impl State {
    pub(crate) fn is_terminal(self) -> bool {
        !matches!(self, Self::Working | Self::InputRequired)
    }
}

impl Answer {
    pub(crate) fn restart(&mut self) {
        *self = Self {
            draft: self.draft + 1,
            ..Self::default()
        };
    }
}

impl Task {
    pub(crate) fn new(id: String, context_id: String, message: Json, lease: Duration) -> Self {
        Self {
            version: VERSION,
            id,
            context_id,
            state: State::Working,
            changes: 0,
            changed_at_ms: now_ms(),
            notice: None,
            history: vec![message],
            answer: Answer::default(),
            surfaces: Vec::new(),
            approval_ids: Vec::new(),
            heard_in_wait: 0,
            lease_until_ms: ms_from_now(lease),
        }
    }

    pub(crate) fn enter(&mut self, state: State, notice: Option<Notice>) {
        // Half an answer must not pass for a result.
        if state != State::Completed {
            self.answer.restart();
        }
        (self.state, self.notice) = (state, notice);
        (self.changes, self.changed_at_ms) = (self.changes + 1, now_ms());
    }

    pub(crate) fn end_with(&mut self, state: State, error: &Error) {
        let notice = Notice {
            text: format!("{}: {error}", error.code()),
            data: json!({"error": {"code": error.code(), "message": error.to_string()}}).into(),
        };
        self.enter(state, Some(notice));
    }

    pub(crate) fn history_bytes(&self) -> usize {
        self.history.iter().map(|one| one.as_str().len()).sum()
    }

    pub(crate) fn has_room_for(&self, message: &Json) -> bool {
        let values = self.history.iter().chain([message]).map(Json::value_count);
        self.history_bytes() + message.as_str().len() <= MAX_HISTORY_BYTES
            && values.sum::<usize>() <= MAX_HISTORY_VALUES
    }

    /// No message is ever dropped: they are also how a repeated one is recognised.
    pub(crate) fn hear(&mut self, message: Json) {
        self.history.push(message);
        self.heard_in_wait += 1;
    }

    pub(crate) fn heard_before_wait(&self) -> &[Json] {
        &self.history[..self.history.len().saturating_sub(self.heard_in_wait)]
    }

    pub(crate) fn is_lost(&self) -> bool {
        self.state == State::Working && self.lease_until_ms < now_ms()
    }
}

fn now_ms() -> u64 {
    ms_from_now(Duration::ZERO)
}

pub(crate) fn ms_from_now(wait: Duration) -> u64 {
    let then = UNIX_EPOCH
        .elapsed()
        .unwrap_or_default()
        .saturating_add(wait);
    u64::try_from(then.as_millis()).unwrap_or(u64::MAX)
}
