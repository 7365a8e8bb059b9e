//! Output from a server that answers no request by its id.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering};

#[derive(Default)]
pub(crate) struct Strays {
    /// The first thing that the server sent which was not JSON-RPC.
    pub(crate) noise: OnceLock<String>,
    /// The highest id that the server has answered, and the first id after our last notification.
    last_answered: AtomicU64,
    pub(super) after_one_way: AtomicU64,
}

impl Strays {
    pub(super) fn note_answered(&self, id: u64) {
        self.last_answered.fetch_max(id, Ordering::Relaxed);
    }

    /// Whether an error with no id may be a simple server's reply to a notification.
    pub(super) fn may_answer_notification(&self) -> bool {
        self.last_answered.load(Ordering::Relaxed) < self.after_one_way.load(Ordering::Relaxed)
    }
}

/// The id of a response that is not valid JSON, as with Python's `NaN`. Only the ends are looked
/// at, since a result may have ids of its own. A wrong guess can only make an outcome unknown.
pub(super) fn broken_answer_id(line: &[u8]) -> Option<u64> {
    let ends = [
        &line[..line.len().min(48)],
        &line[line.len().saturating_sub(48)..],
    ];
    let [start, end] = ends.map(String::from_utf8_lossy);
    let has = |part| start.contains(part) || end.contains(part);
    if !start.starts_with('{') || !has(r#""jsonrpc""#) || has(r#""method""#) {
        return None;
    }
    let envelope = start.split(r#""result""#).next().unwrap_or_default();
    let in_envelope = envelope.split_once(r#""id":"#);
    let (_, after) = in_envelope.or_else(|| end.rsplit_once(r#""id":"#))?;
    let mut digits = after.trim_start().split(|it: char| !it.is_ascii_digit());
    digits.next()?.parse().ok()
}
