//! The history of a conversation.
//!
//! A thread is a list of turns, one for each run. A run writes only its own turn, by compare and
//! swap, so two runs at once neither lose nor interleave their messages.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use toolrack_core::{Error, ErrorKind, Handle, Insertion, Json, Record, Result, Store};

use super::{VERSION, expiring, key_of, read};
use crate::{AssistantMessage, Message, Profile, RunLimits};

const COLLECTION: &str = "threads";

const MAX_ID_BYTES: usize = 256;

/// Each lost race means that another run has written, so only a crowd on one thread gets here.
const MAX_RACES: usize = 256;

pub(crate) struct Thread {
    store: Arc<dyn Store>,
    key: String,
    owner: String,
    limits: RunLimits,
}

#[derive(Serialize, Deserialize)]
struct Stored {
    version: u32,
    turns: Vec<Turn>,
}

#[derive(Clone, Serialize, Deserialize)]
struct Turn {
    run: String,
    messages: Vec<Message>,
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
            limits: agent.limits.clone(),
        })
    }

    /// The messages of every turn but that of `run`. A new thread is made here, so that a caller
    /// who has too many hears it before any work is done.
    pub(crate) async fn open(&self, run: &str) -> Result<Vec<Message>> {
        let (turns, revision) = self.load().await?;
        if revision.is_none() {
            self.save(Vec::new(), None).await?;
        }
        let mut history = Vec::new();
        for turn in turns.into_iter().filter(|turn| turn.run != run) {
            history.extend(turn.messages);
            // Some vendors insist that the model speaks between a result and the next input.
            if !matches!(history.last(), Some(Message::Assistant(_))) {
                let note = AssistantMessage::new("(This turn has not come to an answer.)");
                history.push(Message::Assistant(note));
            }
        }
        Ok(history)
    }

    /// The newest runs that may not have ended, newest first.
    pub(crate) async fn open_runs(&self) -> Result<Vec<String>> {
        const MOST: usize = 16;
        let turns = self.load().await?.0.into_iter().rev().enumerate();
        // A turn that was cut to size looks ended, so the last one always counts.
        let open = turns.filter(|(age, turn)| {
            *age == 0 || matches!(turn.messages.last(), Some(Message::ToolResults(_)))
        });
        Ok(open.take(MOST).map(|(_, turn)| turn.run).collect())
    }

    /// Makes `messages` the turn of `run`, and the newest.
    pub(crate) async fn record(&self, run: &str, messages: Vec<Message>) -> Result<()> {
        let limit = self.limits.max_thread_bytes;
        let turn = Turn {
            run: run.to_owned(),
            messages,
        }
        .shrunk(limit);
        for _ in 0..MAX_RACES {
            let (mut turns, revision) = self.load().await?;
            turns.retain(|other| other.run != run);
            turns.push(turn.clone());
            let mut total = 0;
            let too_old = turns.iter().rposition(|turn| {
                total += turn.size();
                total > limit
            });
            turns.drain(..too_old.map_or(0, |index| index + 1));
            if self.save(turns, revision).await? {
                return Ok(());
            }
        }
        let message = "the thread was not saved: too many runs are writing to it at once";
        Err(Error::new(ErrorKind::StoreUnavailable, message))
    }

    async fn load(&self) -> Result<(Vec<Turn>, Option<i64>)> {
        Ok(match self.store.get(COLLECTION, &self.key).await? {
            Some(record) => (
                read::<Stored>("thread", &record)?.turns,
                Some(record.revision()),
            ),
            None => (Vec::new(), None),
        })
    }

    /// Says whether the thread was still at `revision`.
    async fn save(&self, turns: Vec<Turn>, revision: Option<i64>) -> Result<bool> {
        let value = Json::new(&Stored {
            version: VERSION,
            turns,
        })?;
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

impl Turn {
    fn size(&self) -> usize {
        Json::new(self).map_or(0, |json| json.as_str().len())
    }

    /// A turn that is larger than a whole thread keeps only its input and its answer, cut to fit.
    fn shrunk(mut self, limit: usize) -> Self {
        if self.size() <= limit {
            return self;
        }
        let input = match self.messages.first() {
            Some(Message::User(input)) => input.clone(),
            _ => String::new(),
        };
        let answer = match self.messages.last() {
            Some(Message::Assistant(answer)) => answer.text.clone(),
            _ => "(This turn called tools, and is too large to keep.)".to_owned(),
        };
        let mut keep = limit;
        while self.size() > limit && keep > 0 {
            keep /= 2;
            let answer = AssistantMessage::new(cut(&answer, keep));
            self.messages = vec![Message::User(cut(&input, keep)), Message::Assistant(answer)];
        }
        self
    }
}

fn cut(text: &str, bytes: usize) -> String {
    match text.len() > bytes {
        true => format!("{} [cut]", &text[..text.floor_char_boundary(bytes)]),
        false => text.to_owned(),
    }
}
