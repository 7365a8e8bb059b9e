//! The envelope of a message that is too long to keep.

use bytes::Bytes;

/// A longer string is no id, key or method, and becomes `null`.
const MAX_STRING_BYTES: usize = 1024;
/// Only a batch of many thousands has a longer outline.
const MAX_BYTES: usize = 1 << 20;
/// After this much of one message, it is taken to have no end.
const ENDLESS_BYTES: usize = 256 << 20;

/// Takes a message or a batch in pieces, and keeps it with every payload emptied, as in
/// `{"jsonrpc":"2.0","result":{},"id":7}`. That says whose it was, wherever its id stands.
///
/// Whatever is around the JSON is dropped, and so is the `data:` after a line break in an event.
#[derive(Debug, Default)]
pub struct Outline {
    kept: Vec<u8>,
    state: State,
    depth: usize,
    /// Where in `kept` the text of the current string starts.
    string_start: usize,
    seen: usize,
}

#[derive(Debug, Default, Clone, Copy, PartialEq)]
enum State {
    #[default]
    Before,
    Tokens,
    String,
    Escape,
    FieldName,
    After,
}

impl Outline {
    /// Takes the next piece.
    pub fn push(&mut self, mut piece: &[u8]) {
        self.seen = self.seen.saturating_add(piece.len());
        loop {
            let plain = match self.state {
                State::Before => memchr::memchr2(b'{', b'[', piece),
                State::String => memchr::memchr2(b'"', b'\\', piece),
                State::FieldName => memchr::memchr(b':', piece),
                State::Tokens | State::Escape => Some(0),
                State::After => None,
            };
            let (plain, rest) = piece.split_at(plain.unwrap_or(piece.len()));
            if self.state == State::String {
                self.keep_in_string(plain);
            }
            let Some((&byte, rest)) = rest.split_first() else {
                return;
            };
            self.state = self.take(byte);
            piece = rest;
        }
    }

    /// Whether it has gone on so far past `max_bytes` that no end is to be expected.
    pub fn is_endless(&self, max_bytes: usize) -> bool {
        self.seen.saturating_sub(max_bytes) > ENDLESS_BYTES
    }

    /// The outline. It need not be JSON, since the message may not have been.
    pub fn finish(self) -> Bytes {
        self.kept.into()
    }

    fn take(&mut self, byte: u8) -> State {
        match (self.state, byte) {
            (State::FieldName, _) => {}
            (State::Escape, _) => {
                self.keep_in_string(&[byte]);
                return State::String;
            }
            (State::String, b'\\') => {
                self.keep_in_string(&[byte]);
                return State::Escape;
            }
            (State::String, _) if self.kept.len() - self.string_start > MAX_STRING_BYTES => {
                self.kept.truncate(self.string_start - 1);
                self.kept.extend(b"null");
            }
            (State::String, _) => self.keep(byte),
            (_, b'"') => {
                self.keep(byte);
                self.string_start = self.kept.len();
                return State::String;
            }
            (_, b'{' | b'[') => {
                self.keep(byte);
                self.depth += 1;
            }
            (_, b'}' | b']') => {
                self.depth -= 1;
                self.keep(byte);
                if self.depth == 0 {
                    return State::After;
                }
            }
            (_, b'\n') => return State::FieldName,
            (_, b' ' | b'\t' | b'\r') => {}
            _ => self.keep(byte),
        }
        State::Tokens
    }

    fn keep(&mut self, byte: u8) {
        if self.is_keeping() {
            self.kept.push(byte);
        }
    }

    /// Keeps a byte more than a string may have, which tells at its end that it was too long.
    fn keep_in_string(&mut self, text: &[u8]) {
        let room = self.string_start + MAX_STRING_BYTES + 1 - self.kept.len();
        if self.is_keeping() {
            self.kept.extend_from_slice(&text[..text.len().min(room)]);
        }
    }

    fn is_keeping(&self) -> bool {
        let is_batch = self.kept.first() == Some(&b'[');
        self.depth <= 1 + usize::from(is_batch) && self.kept.len() < MAX_BYTES
    }
}
