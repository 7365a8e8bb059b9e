//! Cuts a server's secrets out of text that came back from it.

use std::collections::VecDeque;

use http::HeaderMap;
use parking_lot::Mutex;
use toolrack_core::Secret;

/// Shorter values, such as `DEBUG=1`, are no secrets, and cutting them would garble the text.
const MIN_LENGTH: usize = 5;

/// How much of a server's text goes into one of our messages.
const EXCERPT_CHARS: usize = 500;

/// How many of the values that signers have set are remembered. Tokens come and go, and a server
/// quotes only the one that it was just sent.
const SIGNED_KEPT: usize = 32;

#[derive(Default)]
pub(crate) struct Redactor {
    fixed: Vec<Secret>,
    signed: Mutex<VecDeque<Secret>>,
}

impl Redactor {
    pub(crate) fn add(&mut self, value: &str) {
        self.fixed.push(value.into());
    }

    /// Remembers the secrets among the headers that were just signed.
    pub(crate) fn add_signed(&self, headers: &HeaderMap) {
        let secrets = headers.values().filter(|value| value.is_sensitive());
        let mut signed = self.signed.lock();
        for value in secrets.filter_map(|value| str::from_utf8(value.as_bytes()).ok()) {
            if !signed.iter().any(|known| known.expose() == value) {
                signed.truncate(SIGNED_KEPT - 1);
                signed.push_front(value.into());
            }
        }
    }

    pub(crate) fn redact(&self, text: &str) -> String {
        let signed = self.signed.lock().clone();
        let secrets = self.fixed.iter().chain(&signed).map(Secret::expose);
        // A server that quotes `Bearer abc` or a PEM key may quote only a part of it.
        let parts = secrets.flat_map(|secret| {
            let token = secret.split_once(' ').map(|(_, token)| token);
            [secret].into_iter().chain(token).chain(secret.lines())
        });
        let parts = parts.filter(|part| part.len() >= MIN_LENGTH && *part != "false");
        let mut spellings: Vec<_> = parts.flat_map(spellings).collect();
        // Longest first, so that a secret which holds another goes whole.
        spellings.sort_by(|a, b| (b.len(), b).cmp(&(a.len(), a)));
        spellings.dedup();
        spellings
            .iter()
            .fold(text.to_owned(), |text, secret| text.replace(secret, "***"))
    }

    /// The start of `text`, redacted and on one line.
    pub(crate) fn excerpt(&self, text: &[u8]) -> String {
        let text = self.redact(&String::from_utf8_lossy(text));
        let mut letters = text.trim().chars();
        let printable = |letter: char| if letter.is_control() { ' ' } else { letter };
        let mut start: String = letters
            .by_ref()
            .take(EXCERPT_CHARS)
            .map(printable)
            .collect();
        start.extend(letters.next().map(|_| '…'));
        start
    }
}

/// `secret` as it is, in a JSON string with or without PHP's `\/`, and in a query.
fn spellings(secret: &str) -> [String; 4] {
    let quoted = serde_json::Value::from(secret).to_string();
    let escaped = &quoted[1..quoted.len() - 1];
    let in_query = url::form_urlencoded::byte_serialize(secret.as_bytes()).collect();
    [
        secret.to_owned(),
        escaped.to_owned(),
        escaped.replace('/', "\\/"),
        in_query,
    ]
}
