//! Watching a task: live where it runs, and through the store elsewhere.
//!
//! A follower remembers only how much it has sent. So a slow one holds nothing up, needs no queue,
//! and loses no text.

use std::sync::Arc;
use std::time::SystemTime;

use a2a::StreamResponse;
use futures_util::{Stream, StreamExt, stream};
use tokio::sync::watch;
use toolrack_core::Result;
use toolrack_http::Share;

use crate::server::Server;
use crate::store::Tasks;
use crate::task::{State, Task};
use crate::wire;

pub(crate) struct Follower {
    server: Arc<Server>,
    tasks: Tasks,
    id: String,
    task: watch::Receiver<Task>,
    /// We feed `task` from the store, unless a worker here does.
    polled: Option<watch::Sender<Task>>,
    /// When the caller's credential expires.
    until: Option<SystemTime>,
    /// The room for our copy of the task, unless it is a worker's.
    _bytes: Option<Share>,
}

/// How much of a task the client has been sent.
struct Sent {
    changes: u32,
    draft: u32,
    bytes: usize,
    surfaces: usize,
}

impl Follower {
    pub(crate) fn new(
        server: &Arc<Server>,
        tasks: &Tasks,
        task: Task,
        until: Option<SystemTime>,
        bytes: Share,
    ) -> Self {
        let running = server
            .workers
            .find(&tasks.key(&task.id))
            .map(|running| running.task);
        let running = running
            .filter(|live| live.borrow().changes == task.changes && task.state == State::Working);
        match running {
            Some(live) => Self::live(server, tasks, live),
            None => {
                let polled = watch::Sender::new(task);
                let live = Self::live(server, tasks, polled.subscribe());
                Self {
                    polled: Some(polled),
                    until,
                    _bytes: Some(bytes),
                    ..live
                }
            }
        }
    }

    pub(crate) fn live(server: &Arc<Server>, tasks: &Tasks, task: watch::Receiver<Task>) -> Self {
        let id = task.borrow().id.clone();
        Self {
            server: Arc::clone(server),
            tasks: tasks.clone(),
            id,
            task,
            polled: None,
            until: None,
            _bytes: None,
        }
    }

    pub(crate) fn snapshot(&self, history_length: Option<usize>) -> a2a::Task {
        wire::task(&self.task.borrow(), history_length)
    }

    /// Waits until the task has ended or needs input.
    pub(crate) async fn settled(&mut self) -> Result<()> {
        while self.task.borrow_and_update().state == State::Working && self.advance().await? {}
        Ok(())
    }

    /// The task, and then its updates until it next ends or needs input. With `past_a_wait`, it
    /// stays open for a task that needs input now.
    pub(crate) fn updates(
        mut self,
        history_length: Option<usize>,
        past_a_wait: bool,
    ) -> impl Stream<Item = Result<StreamResponse>> + Send {
        let (first, sent, goes_on) = {
            let task = self.task.borrow_and_update();
            let goes_on = task.state == State::Working || past_a_wait && !task.state.is_terminal();
            (wire::task(&task, history_length), Sent::of(&task), goes_on)
        };
        let rest = stream::unfold(goes_on.then_some((self, sent)), |state| async {
            let (mut follower, mut sent) = state?;
            match follower.advance().await {
                Ok(true) => {}
                Ok(false) => return None,
                Err(error) => return Some((vec![Err(error)], None)),
            }
            let (updates, is_over) = sent.catch_up(&follower.task.borrow_and_update());
            Some((
                updates.into_iter().map(Ok).collect(),
                (!is_over).then_some((follower, sent)),
            ))
        });
        stream::iter([Ok(StreamResponse::Task(first))]).chain(rest.flat_map(stream::iter))
    }

    /// Waits for the next look at the task, and says whether there is one.
    async fn advance(&mut self) -> Result<bool> {
        let Some(polled) = &self.polled else {
            return Ok(self.task.changed().await.is_ok());
        };
        tokio::select! {
            () = self.server.runtime.stopping() => return Ok(false),
            () = tokio::time::sleep(self.server.settings.sync_interval) => {}
        }
        if self.until.is_some_and(|until| until < SystemTime::now()) {
            return Ok(false);
        }
        let task = self.tasks.get(&self.id).await?;
        Ok(task.map(|task| polled.send_replace(task)).is_some())
    }
}

impl Sent {
    fn of(task: &Task) -> Self {
        Self {
            changes: task.changes,
            draft: task.answer.draft,
            bytes: task.answer.text.len(),
            surfaces: task.surfaces.len(),
        }
    }

    /// The updates that bring a client to `task`, and whether they are the last.
    fn catch_up(&mut self, task: &Task) -> (Vec<StreamResponse>, bool) {
        let from = if task.answer.draft == self.draft {
            self.bytes
        } else {
            0
        };
        let has_changed = task.changes != self.changes;
        let has_more = task.answer.text.len() > from || task.state == State::Completed;
        let surfaces = task.surfaces.iter().skip(self.surfaces);
        let mut updates = Vec::from_iter(surfaces.map(|it| wire::surface_update(task, it)));
        updates.extend(has_more.then(|| wire::answer_update(task, from)));
        match task.state {
            _ if !has_changed => {}
            State::Working => updates.insert(0, wire::status_update(task)),
            _ => updates.push(wire::status_update(task)),
        }
        *self = Self::of(task);
        (updates, has_changed && task.state != State::Working)
    }
}
