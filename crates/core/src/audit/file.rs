//! The audit trail as a file of JSON lines: the queue, and who gets to write it.

use std::cell::Cell;
use std::collections::VecDeque;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, mpsc};
use std::time::Duration;

use parking_lot::{Condvar, Mutex, MutexGuard};
use tokio::runtime::{Handle, RuntimeFlavor};
use tokio_util::task::TaskTracker;

use super::writer::{Line, Writer, failed};
use crate::{AuditRecord, AuditSink, ErrorKind, Result};

/// Past this, a line fails at once: the file has stalled, and would only fill the memory.
const MAX_WAITING_BYTES: usize = 64 << 20;

/// How long dropping waits for the lines of calls that were dropped just before.
const LAST_LINES_TIMEOUT: Duration = Duration::from_secs(1);

thread_local! {
    static WRITES_IN_PLACE: Cell<bool> = const { Cell::new(false) };
}

/// Appends JSON lines to a file, by default from a thread of its own.
///
/// Each line is handed to the operating system whole before its call goes on, so it survives a
/// kill, and several processes can share the file. Lines that wait together share one write. They
/// are not synced to disk. A file that is rotated away or deleted is made again.
///
/// ```no_run
/// use toolrack_core::{AuditFile, Runtime};
///
/// let builder = Runtime::builder().audit(AuditFile::open("audit.jsonl")?);
/// # Ok::<(), toolrack_core::Error>(())
/// ```
pub struct AuditFile {
    path: PathBuf,
    with_arguments: bool,
    queue: Arc<Queue>,
    thread: mpsc::Sender<Turn>,
}

struct Queue {
    state: Mutex<State>,
    emptied: Condvar,
}

struct State {
    lines: VecDeque<Line>,
    /// Those of `lines`, and of the lines that are being written.
    bytes: usize,
    /// `None` while a [`Turn`] has it.
    writer: Option<Writer>,
}

/// The duty to write the lines that wait. Dropping it does so, and so a runtime that ends loses none.
struct Turn(Arc<Queue>, Option<Writer>);

impl AuditFile {
    /// Opens `path`, making it and its folder if need be. A new file is readable by its owner alone.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        Self::start(path.as_ref(), true)
    }

    /// As [`open`](Self::open), but the file is opened for its first line.
    pub fn on_demand(path: impl AsRef<Path>) -> Result<Self> {
        Self::start(path.as_ref(), false)
    }

    fn start(given: &Path, opens_now: bool) -> Result<Self> {
        let unusable = |error| failed(ErrorKind::InvalidConfig, given, error);
        let path = std::path::absolute(given).map_err(unusable)?;
        let state = Mutex::new(State {
            lines: VecDeque::new(),
            bytes: 0,
            writer: Some(Writer::new(path.clone(), opens_now).map_err(unusable)?),
        });
        let ((thread, turns), emptied) = (mpsc::channel(), Condvar::new());
        let builder = std::thread::Builder::new().name("toolrack-audit".to_owned());
        builder
            .spawn(|| turns.into_iter().for_each(drop::<Turn>))
            .map_err(unusable)?;
        Ok(Self {
            path,
            with_arguments: false,
            queue: Arc::new(Queue { state, emptied }),
            thread,
        })
    }

    /// Also records each call's arguments. It is off by default, since they may hold secrets and
    /// personal data.
    #[must_use]
    pub fn record_arguments(mut self, record: bool) -> Self {
        self.with_arguments = record;
        self
    }

    /// For `on_thread_start` of a multi-thread tokio runtime: its workers then write a lone call's lines
    /// themselves, which is faster than waking another thread.
    ///
    /// They do so in `block_in_place`, so a file that stalls holds up nothing else. That can retire
    /// a worker's thread, and a child that dies with the thread that started it needs a long
    /// `thread_keep_alive`.
    pub fn write_in_place() {
        WRITES_IN_PLACE.set(true);
    }
}

impl AuditSink for AuditFile {
    fn record(&self, record: &AuditRecord<'_>) -> Result<()> {
        let text = record.to_line(self.with_arguments) + "\n";
        let without_arguments = self.with_arguments.then(|| record.to_line(false));
        let mut state = self.queue.state.lock();
        if state.bytes > MAX_WAITING_BYTES {
            let cause = io::Error::other("64 MiB of lines wait for it");
            return Err(failed(ErrorKind::AuditFailed, &self.path, cause));
        }
        state.bytes += text.len();
        state.lines.push_back(Line {
            text,
            without_arguments,
            receipt: record.defer(),
        });
        let Some(writer) = state.writer.take() else {
            return Ok(());
        };
        drop(state);
        // A runtime could not end while a worker waits for a pipe that nobody reads.
        let runtime = own_runtime().filter(|_| writer.has_plain_file());
        let turn = Turn(Arc::clone(&self.queue), Some(writer));
        match runtime {
            Some(runtime) => {
                let calls = record.run.services().lifecycle.in_flight.clone();
                runtime.spawn(turn.take(calls, self.thread.clone()));
            }
            None => drop(self.thread.send(turn)),
        }
        Ok(())
    }

    fn file(&self) -> Option<&Path> {
        Some(&self.path)
    }
}

/// This thread's runtime, if that writes in place.
fn own_runtime() -> Option<Handle> {
    let runtime = WRITES_IN_PLACE.get().then(Handle::try_current)?.ok();
    runtime.filter(|it| it.runtime_flavor() == RuntimeFlavor::MultiThread)
}

impl Drop for AuditFile {
    fn drop(&mut self) {
        // There, waiting could keep the turn from running.
        if own_runtime().is_none() {
            let Queue { state, emptied } = &*self.queue;
            emptied.wait_while_for(&mut state.lock(), |it| it.bytes > 0, LAST_LINES_TIMEOUT);
        }
    }
}

impl Turn {
    /// Lets the other calls that are ready add their lines. With others in flight, the worker has
    /// better things to do than to write.
    async fn take(self, calls: TaskTracker, thread: mpsc::Sender<Self>) {
        tokio::task::yield_now().await;
        if calls.len() > 1 {
            drop(thread.send(self));
        } else {
            tokio::task::block_in_place(|| drop(self));
        }
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        let Self(queue, writer) = self;
        let mut state = queue.state.lock();
        while let Some(writer) = writer.as_mut().filter(|_| !state.lines.is_empty()) {
            // A pipe keeps only short writes whole.
            let count = if writer.has_plain_file() {
                state.lines.len()
            } else {
                1
            };
            let lines = Vec::from_iter(state.lines.drain(..count));
            let bytes: usize = lines.iter().map(|line| line.text.len()).sum();
            MutexGuard::unlocked(&mut state, || writer.write(lines));
            state.bytes -= bytes;
        }
        state.writer = writer.take();
        queue.emptied.notify_all();
    }
}

impl std::fmt::Debug for AuditFile {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("AuditFile")
            .field("path", &self.path)
            .finish_non_exhaustive()
    }
}
