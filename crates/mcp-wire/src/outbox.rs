//! Queues lines from many tasks and writes them in batches.

use std::io;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use parking_lot::Mutex;
use tokio::io::{AsyncWrite, AsyncWriteExt};
use tokio::sync::Notify;

use crate::encode::onto_one_line;

/// Past this much unwritten text, senders wait.
const HIGH_WATER: usize = 1 << 20;

/// The outgoing side of a newline-delimited stream.
///
/// Whatever is queued while one write is under way goes out in the next, so many calls in flight
/// share a system call. Positions in the stream are counted, so that after a failure the owner
/// can tell which messages never left.
#[derive(Debug, Default)]
pub struct Outbox {
    queue: Mutex<Queue>,
    /// Kept beside the queue, so that a call can ask without the lock.
    is_full: AtomicBool,
    written: AtomicU64,
    filled: Notify,
    emptied: Notify,
}

#[derive(Debug, Default)]
struct Queue {
    bytes: Vec<u8>,
    /// All bytes ever queued.
    total: u64,
    closed: bool,
}

impl Outbox {
    /// Waits until the queue is short, or closed. Call it before [`push`](Self::push), so that a
    /// peer that does not read costs bounded memory.
    pub async fn room(&self) {
        while self.is_full() {
            let emptied = self.emptied.notified();
            if self.is_full() {
                emptied.await;
            }
        }
    }

    /// Whether [`room`](Self::room) would wait.
    pub fn is_full(&self) -> bool {
        self.is_full.load(Ordering::SeqCst)
    }

    /// Queues the message that `write` appends. Gives the stream position at which its JSON ends,
    /// or `None` if the outbox is closed.
    pub fn push(&self, write: impl FnOnce(&mut Vec<u8>)) -> Option<u64> {
        let mut queue = self.queue.lock();
        if queue.closed {
            return None;
        }
        let start = queue.bytes.len();
        write(&mut queue.bytes);
        onto_one_line(&mut queue.bytes[start..]);
        queue.bytes.push(b'\n');
        queue.total += (queue.bytes.len() - start) as u64;
        let end = queue.total - 1;
        if queue.bytes.len() >= HIGH_WATER {
            self.is_full.store(true, Ordering::SeqCst);
        }
        drop(queue);
        if start == 0 {
            self.filled.notify_one();
        }
        Some(end)
    }

    /// Refuses further messages. Those already queued are still written.
    pub fn close(&self) {
        self.queue.lock().closed = true;
        self.is_full.store(false, Ordering::SeqCst);
        self.filled.notify_one();
        self.emptied.notify_waiters();
    }

    /// How many bytes the writer has taken. It is final once [`write_to`](Self::write_to) has
    /// returned or was dropped.
    pub fn written(&self) -> u64 {
        self.written.load(Ordering::Acquire)
    }

    /// Writes messages as they come, until the outbox is closed and empty. A failure closes it, so
    /// that nobody waits for room that will never come.
    ///
    /// While `is_busy`, the other ready tasks get to queue their messages first. tokio runs a woken
    /// task next, so each would get a write of its own.
    pub async fn write_to(
        &self,
        writer: &mut (impl AsyncWrite + Unpin),
        is_busy: impl Fn() -> bool,
    ) -> io::Result<()> {
        let written = self.write_batches(writer, is_busy).await;
        written.inspect_err(|_| self.close())
    }

    async fn write_batches(
        &self,
        writer: &mut (impl AsyncWrite + Unpin),
        is_busy: impl Fn() -> bool,
    ) -> io::Result<()> {
        let mut batch = Vec::new();
        loop {
            let closed = {
                let mut queue = self.queue.lock();
                std::mem::swap(&mut queue.bytes, &mut batch);
                if batch.len() >= HIGH_WATER {
                    self.is_full.store(false, Ordering::SeqCst);
                    self.emptied.notify_waiters();
                }
                queue.closed
            };
            if batch.is_empty() {
                if closed {
                    return Ok(());
                }
                self.filled.notified().await;
                if is_busy() {
                    tokio::task::yield_now().await;
                }
                continue;
            }
            let mut rest = &batch[..];
            while !rest.is_empty() {
                let count = writer.write(rest).await?;
                if count == 0 {
                    return Err(io::ErrorKind::WriteZero.into());
                }
                self.written.fetch_add(count as u64, Ordering::Release);
                rest = &rest[count..];
            }
            writer.flush().await?;
            // Fresh memory costs more than the write, so a large buffer stays while it is needed.
            batch.shrink_to(HIGH_WATER.max(2 * batch.len()));
            batch.clear();
        }
    }
}
