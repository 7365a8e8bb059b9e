//! Stderr for a gateway, whose callers must not wait for whoever reads its log.

use std::io::{self, Write};
use std::sync::OnceLock;
use std::time::Duration;

use parking_lot::{Condvar, Mutex};

/// Past this, messages are counted and dropped.
const MAX_WAITING_BYTES: usize = 4 << 20;

const FLUSH_TIMEOUT: Duration = Duration::from_secs(2);

static IS_STARTED: OnceLock<bool> = OnceLock::new();
static CHANGED: Condvar = Condvar::new();
static QUEUE: Mutex<Queue> = Mutex::new(Queue {
    text: String::new(),
    dropped: 0,
    is_writing: false,
});

struct Queue {
    text: String,
    dropped: u64,
    is_writing: bool,
}

/// From now on, a thread of its own writes to stderr.
pub(crate) fn start() {
    IS_STARTED.get_or_init(|| std::thread::Builder::new().spawn(write_all).is_ok());
}

/// False if the caller has to write `text` itself.
pub(super) fn push(text: &str) -> bool {
    if IS_STARTED.get() != Some(&true) {
        return false;
    }
    let mut queue = QUEUE.lock();
    if queue.text.len() < MAX_WAITING_BYTES {
        queue.text += text;
    } else {
        queue.dropped += 1;
    }
    CHANGED.notify_all();
    true
}

pub(crate) fn flush() {
    let is_busy = |queue: &mut Queue| queue.is_writing || !queue.text.is_empty();
    CHANGED.wait_while_for(&mut QUEUE.lock(), is_busy, FLUSH_TIMEOUT);
}

fn write_all() {
    loop {
        let mut queue = QUEUE.lock();
        queue.is_writing = false;
        CHANGED.notify_all();
        CHANGED.wait_while(&mut queue, |queue| queue.text.is_empty());
        queue.is_writing = true;
        let mut text = std::mem::take(&mut queue.text);
        if let dropped @ 1.. = std::mem::take(&mut queue.dropped) {
            text += &format!("warning: stderr was not read, and lacks {dropped} message(s) here\n");
        }
        drop(queue);
        let _ = io::stderr().write_all(text.as_bytes());
    }
}
