//! Drains a child's stderr, so that it never blocks, and keeps the end for error messages.

use std::sync::Arc;

use parking_lot::Mutex;
use tokio::io::AsyncReadExt;
use tokio::process::ChildStderr;
use tokio_util::task::AbortOnDropHandle;

use crate::settings::Settings;

/// How much is kept. It is well over what is shown, so that a secret which the cut falls in is
/// still whole when it is looked for.
const KEPT_BYTES: usize = 16 << 10;
const SHOWN_BYTES: usize = 2 << 10;

const OPENING: &str = "; its stderr ends:\n";

/// `message` without any quote of a child's stderr. That is for the log and the server's status:
/// it may hold one caller's arguments, so it must not reach another in a failed call.
pub(crate) fn without_stderr(message: &str) -> &str {
    message.split(OPENING).next().unwrap_or(message)
}

#[derive(Clone)]
pub(super) struct StderrTail {
    settings: Arc<Settings>,
    tail: Arc<Mutex<Vec<u8>>>,
    /// Goes before the quote.
    advice: Arc<str>,
}

impl StderrTail {
    /// Starts draining. The task ends with the pipe, or when its handle is dropped.
    pub(super) fn drain(
        settings: &Arc<Settings>,
        stderr: ChildStderr,
        advice: &str,
    ) -> (Self, AbortOnDropHandle<()>) {
        let (settings, tail) = (Arc::clone(settings), Arc::default());
        let draining = tokio::spawn(drain(Arc::clone(&settings), stderr, Arc::clone(&tail)));
        let tail = Self {
            settings,
            tail,
            advice: advice.into(),
        };
        (tail, AbortOnDropHandle::new(draining))
    }

    /// A clause that quotes the redacted end of what the child wrote, if it wrote anything.
    pub(super) fn clause(&self) -> String {
        let text = self
            .settings
            .redactor
            .redact(&String::from_utf8_lossy(&self.tail.lock()));
        let text = text.trim();
        match &text[text.ceil_char_boundary(text.len().saturating_sub(SHOWN_BYTES))..] {
            "" => self.advice.to_string(),
            end => format!("{}{OPENING}{end}", self.advice),
        }
    }
}

async fn drain(settings: Arc<Settings>, mut stderr: ChildStderr, tail: Arc<Mutex<Vec<u8>>>) {
    let mut chunk = vec![0; 8 << 10];
    // How much of the tail's end is a line that has not been logged yet.
    let mut unlogged = 0;
    while let Ok(count @ 1..) = stderr.read(&mut chunk).await {
        unlogged = append(&settings, &mut tail.lock(), &chunk[..count], unlogged);
        // A flood must not hold the thread, even while each of its lines is logged.
        tokio::task::yield_now().await;
    }
}

/// Adds `chunk` to `tail` and logs the lines that it completes. Gives the new `unlogged`.
fn append(settings: &Settings, tail: &mut Vec<u8>, chunk: &[u8], unlogged: usize) -> usize {
    tail.extend_from_slice(chunk);
    let mut fresh = &tail[tail.len().saturating_sub(unlogged + chunk.len())..];
    while let Some(end) = memchr::memchr(b'\n', fresh) {
        tracing::debug!(
            server = settings.name,
            line = settings.redactor.excerpt(&fresh[..end]),
            "stderr"
        );
        fresh = &fresh[end + 1..];
    }
    let unlogged = fresh.len();
    tail.drain(..tail.len().saturating_sub(KEPT_BYTES));
    unlogged
}
