//! Puts JSON that was sent inside a string in that string's place, and changes nothing else.

use std::borrow::Cow;

use super::scan::{self, Fault, Scanner};
use super::{Json, unescape};

/// One step into a value.
pub(crate) enum Key<'a> {
    Member(Cow<'a, str>),
    Item(usize),
}

/// Is given the path to a string, and the JSON that is all of its text.
type Choose<'a> = &'a mut dyn FnMut(&[Key<'_>], &str) -> bool;

impl Json {
    /// This value with the strings that `choose` picks replaced, if it picks any. It recurses, so
    /// it is for a value whose tree has been built.
    pub(crate) fn unquoted(&self, choose: Choose<'_>) -> Option<Self> {
        let mut walk = Walk {
            text: self.as_str(),
            choose,
            path: Vec::new(),
            out: String::new(),
            copied: 0,
        };
        walk.value(0).ok()?;
        (walk.copied > 0).then(|| Self::trusted(walk.out + &walk.text[walk.copied..]))
    }
}

struct Walk<'a, 'c> {
    text: &'a str,
    choose: Choose<'c>,
    path: Vec<Key<'a>>,
    out: String,
    /// How much of `text` has gone into `out`.
    copied: usize,
}

impl<'a> Walk<'a, '_> {
    /// Passes the value that starts at `at`, and gives its end.
    fn value(&mut self, at: usize) -> Result<usize, Fault> {
        let (text, bytes) = (self.text, self.text.as_bytes());
        match bytes.get(at) {
            Some(b'{') => scan::sequence_end(bytes, at, *b"{}", |key_start| {
                let (key_end, start) = Scanner::new(bytes).key(key_start)?;
                self.inside(Key::Member(unescape(&text[key_start..key_end])), start)
            }),
            Some(b'[') => {
                let mut count = 0;
                scan::sequence_end(bytes, at, *b"[]", |start| {
                    count += 1;
                    self.inside(Key::Item(count - 1), start)
                })
            }
            Some(b'"') => {
                let end = Scanner::new(bytes).string_end(at)?;
                let inner = unescape(&text[at..end]);
                if scan::document(inner.as_bytes()) == Ok(0..inner.len())
                    && (self.choose)(&self.path, &inner)
                {
                    self.out.extend([&text[self.copied..at], &inner]);
                    self.copied = end;
                }
                Ok(end)
            }
            _ => Scanner::new(bytes).value_end(at, 0),
        }
    }

    fn inside(&mut self, key: Key<'a>, at: usize) -> Result<usize, Fault> {
        self.path.push(key);
        let end = self.value(at);
        self.path.pop();
        end
    }
}
