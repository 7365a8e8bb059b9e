//! One caller's tasks in the store.
//!
//! A task's key is made from its owner too, so nobody else can find it. Every change is a compare
//! and swap, so replicas agree on what became of it.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use serde::Deserialize;
use sha2::{Digest, Sha256};
use toolrack_agent::SuspendedRun;
use toolrack_core::{Error, ErrorKind, Handle, Insertion, Json, Record, Result, Store};

use crate::server::Server;
use crate::task::{State, Task, VERSION};

const COLLECTION: &str = "a2a_tasks";

/// Each lost race means that someone else has changed the task.
const MAX_RACES: usize = 64;

#[derive(Clone)]
pub(crate) struct Tasks {
    store: Arc<dyn Store>,
    runtime: Handle,
    owner: String,
    lifetime: Duration,
    max_tasks: u32,
}

pub(crate) fn of(runtime: &Handle) -> Result<Arc<dyn Store>> {
    runtime.store().ok_or_else(|| {
        let message = "its tasks are kept in the store, and the runtime has none; set one";
        Error::new(ErrorKind::InvalidConfig, message)
    })
}

impl Tasks {
    pub(crate) fn new(server: &Server, caller: Option<&str>) -> Result<Self> {
        Ok(Self {
            store: of(&server.runtime)?,
            runtime: server.runtime.clone(),
            owner: digest(&[Some(&server.settings.agent), caller]),
            lifetime: server.settings.task_lifetime,
            max_tasks: server.settings.max_tasks,
        })
    }

    /// The same message gives the same id, so one that is sent again runs nothing.
    pub(crate) fn id_for(&self, message: &str) -> String {
        let hex = digest(&[Some(&self.owner), Some("message"), Some(message)]);
        [
            &hex[..8],
            &hex[8..12],
            &hex[12..16],
            &hex[16..20],
            &hex[20..32],
        ]
        .join("-")
    }

    pub(crate) fn key(&self, id: &str) -> String {
        digest(&[Some(&self.owner), Some(id)])
    }

    /// Says whether it was new.
    pub(crate) async fn insert(&self, task: &Task) -> Result<bool> {
        let record = self.record(task)?;
        match self
            .store
            .insert(COLLECTION, &record, Some(self.max_tasks))
            .await?
        {
            Insertion::GroupFull => {
                let message = format!(
                    "this caller is at `max_tasks` ({}) until some expire; nothing ran",
                    self.max_tasks
                );
                Err(Error::new(ErrorKind::LimitExceeded, message))
            }
            insertion => Ok(insertion == Insertion::Inserted),
        }
    }

    pub(crate) async fn get(&self, id: &str) -> Result<Option<Task>> {
        Ok(self.change(id, |_| false).await?.map(|(task, _)| task))
    }

    /// Visits every task, with a few in memory at a time.
    pub(crate) async fn each(&self, mut visit: impl FnMut(Task)) -> Result<()> {
        const PAGE: u32 = 32;
        let mut after = String::new();
        loop {
            let page = self.store.list(COLLECTION, Some(&self.owner), &after, PAGE);
            let page = page.await?;
            for record in &page {
                let task = read(record)?;
                match self.loss_of(&task).await? {
                    Some(_) => self.get(&task.id).await?.into_iter().for_each(&mut visit),
                    None => visit(task),
                }
            }
            match page.get(PAGE as usize - 1) {
                Some(last) => last.key().clone_into(&mut after),
                None => return Ok(()),
            }
        }
    }

    /// Lets `edit` change the task, and stores it if `edit` says that it did. It gives the task as
    /// it then is, and what `edit` said.
    pub(crate) async fn change(
        &self,
        id: &str,
        edit: impl Fn(&mut Task) -> bool,
    ) -> Result<Option<(Task, bool)>> {
        for _ in 0..MAX_RACES {
            let Some(record) = self.store.get(COLLECTION, &self.key(id)).await? else {
                return Ok(None);
            };
            let mut task = read(&record)?;
            let loss = self.loss_of(&task).await?;
            if let Some(message) = loss {
                let error = Error::new(ErrorKind::OutcomeUnknown, message);
                task.end_with(State::Failed, &error);
            }
            let is_edited = edit(&mut task);
            if !(loss.is_some() || is_edited)
                || self
                    .store
                    .replace(COLLECTION, &self.record(&task)?, record.revision())
                    .await?
            {
                return Ok(Some((task, is_edited)));
            }
        }
        let message = "the store keeps refusing a change to the task";
        Err(Error::new(ErrorKind::StoreUnavailable, message))
    }

    /// Why nobody will ever end `task`, if that is so. A task leaves its wait before its worker
    /// takes the run, so failing a stale copy loses the compare and swap.
    async fn loss_of(&self, task: &Task) -> Result<Option<&'static str>> {
        Ok(match task.state {
            State::Working if task.is_lost() => {
                Some("the server that ran this task has gone; some of its calls may have run")
            }
            State::InputRequired if self.suspended_run(task).await?.is_none() => Some(
                "its run was resumed elsewhere, or has expired; the calls that waited may have run",
            ),
            _ => None,
        })
    }

    /// The run that `task` left in the store, unless it has gone on or expired.
    pub(crate) async fn suspended_run(&self, task: &Task) -> Result<Option<SuspendedRun>> {
        let Some(id) = task.approval_ids.first() else {
            return Ok(None);
        };
        match SuspendedRun::in_runtime(&self.runtime, id).await {
            Err(error) if error.kind() == ErrorKind::ApprovalNotFound => Ok(None),
            found => found.map(Some),
        }
    }

    /// Denies the approvals of a task that is over, so that an operator cannot resume it.
    pub(crate) async fn abandon(&self, task: &Task) {
        let abandoned = match self.suspended_run(task).await {
            Ok(Some(run)) => run.abandon().await,
            other => other.map(drop),
        };
        if let Err(error) = abandoned {
            tracing::warn!(
                ?error,
                task = task.id,
                "the run of a cancelled task is still in the store"
            );
        }
    }

    fn record(&self, task: &Task) -> Result<Record> {
        let record = Record::new(self.key(&task.id), Json::new(task)?).with_group(&self.owner);
        Ok(record.with_expiry(SystemTime::now() + self.lifetime))
    }
}

fn read(record: &Record) -> Result<Task> {
    #[derive(Deserialize)]
    struct Versioned {
        version: u32,
    }

    let task = match record.value().parse() {
        Ok(Versioned { version: VERSION }) => {
            record.value().parse().map_err(|error| error.to_string())
        }
        Ok(Versioned { version }) => Err(format!(
            "it has version {version}, which needs a newer toolrack"
        )),
        Err(error) => Err(error.to_string()),
    };
    task.map_err(|why| {
        let message = format!("the stored task cannot be read, and is left as it is: {why}");
        Error::new(ErrorKind::StoreUnavailable, message)
    })
}

fn digest(parts: &[Option<&str>]) -> String {
    let digest = Sha256::digest(serde_json::json!(parts).to_string());
    digest.iter().map(|byte| format!("{byte:02x}")).collect()
}
