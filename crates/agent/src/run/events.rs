//! A run as a stream of events.

use std::fmt;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use futures_core::Stream;
use futures_core::future::BoxFuture;
use futures_util::{FutureExt, StreamExt};
use toolrack_core::{Output, Result};

use super::Launch;
use super::reporter::Queue;
use crate::RunEvent;

/// The events of one run, in order and with none left out.
///
/// Reading it is what drives the run, so a slow reader slows the run, and dropping it cancels it.
///
/// ```
/// use toolrack_agent::{RunEventKind, RuntimeBuilderExt, RuntimeExt};
/// use toolrack_core::{Agent, Runtime};
/// use toolrack_testkit::model::{Reply, ScriptedModel};
///
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> toolrack_core::Result<()> {
/// # let model = ScriptedModel::new([Reply::text("Hello.")]);
/// # let rack = Runtime::builder().model(model).agent(Agent::new("host")).start().await?;
/// let mut events = rack.run("host", "Say hello.").stream();
/// while let Some(event) = events.recv().await {
///     match event.into_kind() {
///         RunEventKind::TextDelta { text, .. } => print!("{text}"),
///         RunEventKind::RunEnd { result, .. } => assert_eq!(result?.text(), "Hello."),
///         _ => {}
///     }
/// }
/// # Ok(())
/// # }
/// ```
#[must_use = "the run goes only as far as its events are read"]
pub struct RunEvents {
    run: Option<BoxFuture<'static, Result<Output>>>,
    queue: Queue,
}

impl RunEvents {
    pub(crate) fn new(launch: Launch) -> Self {
        let queue = Queue::default();
        let run = Some(launch.run(Some(Arc::clone(&queue))).boxed());
        Self { run, queue }
    }

    /// The next event, or `None` after `run_end`.
    pub async fn recv(&mut self) -> Option<RunEvent> {
        self.next().await
    }
}

impl Stream for RunEvents {
    type Item = RunEvent;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<RunEvent>> {
        let is_read = self.queue.lock().is_empty();
        if is_read
            && self
                .run
                .as_mut()
                .is_some_and(|run| run.poll_unpin(cx).is_ready())
        {
            self.run = None;
        }
        match self.queue.lock().pop_front() {
            None if self.run.is_some() => Poll::Pending,
            next => Poll::Ready(next),
        }
    }
}

impl fmt::Debug for RunEvents {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RunEvents").finish_non_exhaustive()
    }
}
