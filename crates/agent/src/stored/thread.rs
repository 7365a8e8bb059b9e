//! The history of a conversation.
//!
//! A thread is a list of turns, one for each run. A run writes only its own turn, by compare and
//! swap, so two runs at once neither lose nor interleave their messages. No turn is ever dropped:
//! a full thread refuses more work.
//!
//! A router has one thread for all its agents. Each turn names its agent, which sees only its own.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use toolrack_core::{
    Conversation, Error, ErrorKind, Handle, Insertion, Json, Record, Result, Store,
};

use super::{VERSION, Window, expiring, key_of, read, unreadable};
use crate::{Exchange, Message, Profile, RunLimits};

const COLLECTION: &str = "threads";

const MAX_ID_BYTES: usize = 256;

/// Each lost race means that another run has written, so only a crowd on one thread gets here.
const MAX_RACES: usize = 256;

pub(crate) struct Thread {
    store: Arc<dyn Store>,
    key: String,
    owner: String,
    /// The agent or router whose thread this is.
    name: String,
    /// The agent that a router has picked for this run.
    routed_to: Option<String>,
    limits: RunLimits,
    /// Its stored size, when it was last read or written.
    bytes: usize,
    /// Learns of the stored calls, and is stored with each turn.
    conversation: Conversation,
}

#[derive(Serialize, Deserialize)]
struct Stored {
    version: u32,
    turns: Vec<Turn>,
    #[serde(default, skip_serializing_if = "Conversation::is_empty")]
    conversation: Conversation,
}

#[derive(Serialize, Deserialize)]
struct Turn {
    run: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    routed_to: Option<String>,
    /// A list of [`Message`], left as text so that saving one turn need not parse the others.
    messages: Json,
}

impl Thread {
    pub(crate) fn new(
        handle: &Handle,
        agent: &Profile,
        caller: Option<&str>,
        id: &str,
    ) -> Result<Self> {
        if id.is_empty() || id.len() > MAX_ID_BYTES {
            let message = format!(
                "a thread's id is 1 to {MAX_ID_BYTES} bytes, not {}",
                id.len()
            );
            return Err(Error::new(ErrorKind::InvalidArguments, message));
        }
        let store = handle.store().ok_or_else(|| {
            let message = "a thread is kept in the store, and the runtime has none; set one";
            Error::new(ErrorKind::InvalidConfig, message)
        })?;
        Ok(Self {
            store,
            key: key_of(&[Some(&agent.name), caller, Some(id)]),
            owner: key_of(&[Some(&agent.name), caller]),
            name: agent.name.clone(),
            routed_to: None,
            limits: agent.limits.clone(),
            bytes: 0,
            conversation: Conversation::new(),
        })
    }

    /// What the model of `agent` is sent of its turns, but for that of `run`. A new thread is made
    /// here, so that a caller who has too many hears it before any work is done.
    pub(crate) async fn open(
        &mut self,
        agent: &Profile,
        run: &str,
        conversation: Conversation,
    ) -> Result<Window> {
        self.conversation = conversation;
        self.routed_to = Some(agent.name.clone()).filter(|name| *name != self.name);
        let (turns, revision) = self.load().await?;
        if revision.is_none() {
            self.save(Vec::new(), None).await?;
        }
        let is_own = |turn: &&Turn| self.routed_to.is_none() || turn.routed_to == self.routed_to;
        let others = turns.iter().filter(|turn| turn.run != run).filter(is_own);
        let others = Vec::from_iter(others.map(|turn| &turn.messages));
        Window::of(&others, agent.limits.max_history_bytes)
            .map_err(|error| unreadable("thread", error))
    }

    /// What a router sees: the inputs and answers of all turns but that of `run`. It also gives the
    /// agent whose turn is the first to hold `mark`.
    pub(crate) async fn overview(
        &mut self,
        run: &str,
        mark: Option<&str>,
        conversation: Conversation,
    ) -> Result<(Vec<Exchange>, Option<String>)> {
        self.conversation = conversation;
        let (mut turns, _) = self.load().await?;
        self.check_room()?;
        turns.retain(|turn| turn.run != run);
        let holds_mark = |turn: &&Turn| mark.is_some_and(|it| turn.messages.as_str().contains(it));
        let author = turns.iter().find(holds_mark);
        let exchanges = turns.iter().map(|turn| {
            let agent = turn.routed_to.as_ref().unwrap_or(&self.name);
            let messages = turn.messages.parse();
            Ok(Exchange::new(
                agent,
                messages.map_err(|error| unreadable("thread", error))?,
            ))
        });
        let author = author.and_then(|turn| turn.routed_to.clone());
        Ok((exchanges.collect::<Result<_>>()?, author))
    }

    /// Asked before work begins. What has happened is always recorded, so a thread can end up one
    /// step past its limit.
    pub(crate) fn check_room(&self) -> Result<()> {
        let limit = self.limits.max_thread_bytes;
        if self.bytes < limit {
            return Ok(());
        }
        let message = format!(
            "the thread is full, with {} bytes against a `max_thread_bytes` of {limit}, and all \
             of it is kept; start another thread, or raise that limit",
            self.bytes
        );
        Err(Error::new(ErrorKind::LimitExceeded, message))
    }

    /// The newest runs that may not have ended, newest first.
    pub(crate) async fn open_runs(&mut self) -> Result<Vec<String>> {
        const MOST: usize = 16;
        let turns = self.load().await?.0.into_iter().rev().enumerate();
        // Release 0.1 cut a large turn so that it looks ended, so the last one always counts.
        let open = turns.filter(|(age, turn)| {
            let last = turn.messages.items().and_then(Iterator::last);
            *age == 0
                || last.is_some_and(|last| matches!(last.parse(), Ok(Message::ToolResults(_))))
        });
        Ok(open.take(MOST).map(|(_, turn)| turn.run).collect())
    }

    /// Makes `messages` the turn of `run`, and the newest. It is told whether another turn, even of
    /// a run that is going on now, has a call with some id.
    pub(crate) async fn record(
        &mut self,
        run: &str,
        mut messages: impl FnMut(&dyn Fn(&str) -> bool) -> Vec<Message>,
    ) -> Result<()> {
        for _ in 0..MAX_RACES {
            let (mut turns, revision) = self.load().await?;
            turns.retain(|other| other.run != run);
            let is_taken = |id: &str| {
                let member = format!(r#""id":{}"#, serde_json::json!(id));
                turns
                    .iter()
                    .any(|it| it.messages.as_str().contains(&member))
            };
            let turn = Turn {
                run: run.to_owned(),
                routed_to: self.routed_to.clone(),
                messages: Json::new(&messages(&is_taken))?,
            };
            turns.push(turn);
            if self.save(turns, revision).await? {
                return Ok(());
            }
        }
        let message = "the thread was not saved: too many runs are writing to it at once";
        Err(Error::new(ErrorKind::StoreUnavailable, message))
    }

    async fn load(&mut self) -> Result<(Vec<Turn>, Option<i64>)> {
        let Some(record) = self.store.get(COLLECTION, &self.key).await? else {
            return Ok((Vec::new(), None));
        };
        self.bytes = record.value().as_str().len();
        let stored: Stored = read("thread", &record)?;
        self.conversation.continue_from(&stored.conversation);
        Ok((stored.turns, Some(record.revision())))
    }

    /// Says whether the thread was still at `revision`.
    async fn save(&mut self, turns: Vec<Turn>, revision: Option<i64>) -> Result<bool> {
        let value = Json::new(&Stored {
            version: VERSION,
            turns,
            conversation: self.conversation.clone(),
        })?;
        self.bytes = value.as_str().len();
        let record = Record::new(&self.key, value).with_group(&self.owner);
        let record = expiring(record, self.limits.thread_lifetime);
        if let Some(revision) = revision {
            return self.store.replace(COLLECTION, &record, revision).await;
        }
        let limit = self.limits.max_threads;
        match self.store.insert(COLLECTION, &record, Some(limit)).await? {
            Insertion::GroupFull => {
                let message = format!(
                    "this caller is at `max_threads` ({limit}); go on with one, or wait until \
                     some expire"
                );
                Err(Error::new(ErrorKind::LimitExceeded, message))
            }
            insertion => Ok(insertion == Insertion::Inserted),
        }
    }
}
