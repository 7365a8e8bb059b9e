//! One message a line over a pair of byte streams: a child's stdio, or the program's own.

use std::ffi::OsStr;
use std::pin::pin;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use async_trait::async_trait;
use futures_util::FutureExt;
use futures_util::future::FusedFuture;
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt};
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use toolrack_core::Result;
use toolrack_mcp_wire::{LineReader, Message, Outbox};

use super::child::{Child, Patience, unread_bytes};
use super::inbox::{Inbox, Outlet};
use super::stderr::StderrTail;
use super::{Failure, Link, LinkState, Outgoing};
use crate::server::{ProcessOptions, Reader, Writer};
use crate::settings::Settings;

/// How long the last messages in either direction get once a connection is ending.
const LAST_WORDS: Duration = Duration::from_millis(500);

pub(crate) struct StreamLink(Arc<Shared>);

struct Shared {
    state: Arc<LinkState>,
    outbox: Outbox,
    /// How much of our output the server can have read, known once the connection has ended.
    delivered: OnceLock<u64>,
    patience: OnceLock<Patience>,
    closing: CancellationToken,
    stderr: Option<StderrTail>,
}

impl StreamLink {
    /// Starts `program`. `tasks` is done once it and its own children are gone.
    pub(crate) fn spawn(
        settings: &Arc<Settings>,
        program: &OsStr,
        options: &ProcessOptions,
        tasks: &TaskTracker,
    ) -> Result<Self> {
        let (mut child, mut stdin, stdout) = Child::spawn(settings, program, options)?;
        let link = Self::new(settings, Some(child.stderr.clone()));
        let shared = Arc::clone(&link.0);
        let _ = child.id().map(|pid| link.state().pid.set(pid));
        tasks.spawn(async move {
            let mut reading = pin!(shared.read(stdout).fuse());
            let ending = tokio::select! {
                ending = shared.run(&mut reading, &mut stdin) => ending,
                () = child.exited() => Ending::Broken,
            };
            shared.outbox.close();
            if let Ending::Closed = ending {
                shared.finish(0, &Failure::closed());
                drop(stdin);
                let patience = shared.patience.get().copied().unwrap_or(Patience::Little);
                // Reading goes on, so that a child with more to say is not stuck saying it.
                let drain = async {
                    finish_reading(&mut reading).await;
                    std::future::pending().await
                };
                return tokio::select! { () = child.stop(patience) => {}, () = drain => {} };
            }
            if let Ending::Broken = ending {
                let _ = timeout(LAST_WORDS, child.exited()).await;
            }
            let fate = child.kill().await;
            // Answers that it wrote before it died still count.
            let _ = timeout(LAST_WORDS, finish_reading(&mut reading)).await;
            let failure = match ending {
                Ending::Failed(failure) => failure,
                _ => Failure::Lost(fate),
            };
            shared.finish(unread_bytes(&stdin).await, &failure);
        });
        Ok(link)
    }

    pub(crate) fn over(
        settings: &Arc<Settings>,
        (reader, mut writer): (Reader, Writer),
        tasks: &TaskTracker,
    ) -> Self {
        let link = Self::new(settings, None);
        let shared = Arc::clone(&link.0);
        tasks.spawn(async move {
            let mut reading = pin!(shared.read(reader).fuse());
            let ending = shared.run(&mut reading, &mut writer).await;
            shared.outbox.close();
            let failure = match ending {
                Ending::Closed => Failure::closed(),
                Ending::Failed(failure) => failure,
                Ending::Broken => {
                    let _ = timeout(LAST_WORDS, finish_reading(&mut reading)).await;
                    Failure::Lost("its stream ended".to_owned())
                }
            };
            shared.finish(0, &failure);
            let _ = timeout(LAST_WORDS, writer.shutdown()).await;
        });
        link
    }

    fn new(settings: &Arc<Settings>, stderr: Option<StderrTail>) -> Self {
        Self(Arc::new(Shared {
            state: LinkState::new(settings),
            outbox: Outbox::default(),
            delivered: OnceLock::new(),
            patience: OnceLock::new(),
            closing: CancellationToken::new(),
            stderr,
        }))
    }
}

enum Ending {
    /// We ended it.
    Closed,
    /// The server did.
    Broken,
    /// The server sent something that we cannot go on from.
    Failed(Failure),
}

impl Shared {
    async fn read(self: &Arc<Self>, reader: impl AsyncRead + Unpin) -> Ending {
        let mut lines = LineReader::new(reader, self.state.settings.common.max_message_bytes);
        let inbox = Inbox::new(self);
        while let Ok(Some(line)) = lines.next().await {
            if let Err(failure) = inbox.receive(line, None).await {
                return Ending::Failed(failure);
            }
        }
        Ending::Broken
    }

    /// Queues a message that gets no answer. A server that has stopped reading would let these pile
    /// up, and it shows in the next request.
    fn push(&self, message: Vec<u8>) {
        if !self.outbox.is_full() {
            self.state.note_one_way();
            self.outbox.push(|out| out.extend(message));
        }
    }

    /// Moves messages both ways until either side stops.
    async fn run(
        &self,
        reading: impl Future<Output = Ending>,
        writer: &mut (impl AsyncWrite + Unpin),
    ) -> Ending {
        let is_busy = || self.state.peer.waiting() > 1;
        let stuck = async {
            self.closing.cancelled().await;
            tokio::time::sleep(LAST_WORDS).await;
        };
        tokio::select! {
            biased;
            written = self.outbox.write_to(writer, is_busy) => match written {
                Ok(()) => Ending::Closed,
                Err(_) => Ending::Broken,
            },
            ending = reading => ending,
            () = stuck => Ending::Closed,
        }
    }

    fn finish(&self, unread: u64, failure: &Failure) {
        self.delivered
            .get_or_init(|| self.outbox.written().saturating_sub(unread));
        self.state.end(failure);
    }

    fn begin_close(&self, patience: Patience) {
        self.patience.get_or_init(|| patience);
        self.outbox.close();
        self.closing.cancel();
    }
}

impl Outlet for Shared {
    fn state(&self) -> &LinkState {
        &self.state
    }

    fn reply(self: &Arc<Self>, message: Vec<u8>) {
        self.push(message);
    }

    async fn answer(&self, message: Vec<u8>) {
        self.outbox.room().await;
        self.state.note_one_way();
        self.outbox.push(|out| out.extend(message));
    }
}

async fn finish_reading(reading: impl FusedFuture) {
    if !reading.is_terminated() {
        reading.await;
    }
}

#[async_trait]
impl Link for StreamLink {
    fn state(&self) -> &LinkState {
        &self.0.state
    }

    async fn send(&self, request: Outgoing<'_>) -> Result<Message, Failure> {
        self.0.outbox.room().await;
        let end = self.0.outbox.push(|out| request.write(out));
        let outcome = request.pending.answer().await;
        // JSON that lacks even its last byte cannot have been acted on.
        let undelivered = |delivered| end.is_none_or(|end| end > delivered);
        match outcome {
            Err(failure) if self.0.delivered.get().copied().is_some_and(undelivered) => {
                Err(Failure::NotSent(failure.to_string()))
            }
            outcome => outcome,
        }
    }

    async fn notify(&self, message: Vec<u8>) -> Result<(), Failure> {
        self.0.push(message);
        Ok(())
    }

    fn cancel(&self, message: Vec<u8>) {
        self.0.push(message);
    }

    fn stderr_clause(&self) -> String {
        let stderr = self.0.stderr.as_ref();
        stderr.map(StderrTail::clause).unwrap_or_default()
    }

    async fn close(&self) {
        self.0.begin_close(Patience::Full);
    }
}

impl Drop for StreamLink {
    fn drop(&mut self) {
        self.0.begin_close(Patience::Little);
    }
}
