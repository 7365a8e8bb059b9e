//! Reading `WWW-Authenticate`.
//!
//! It accepts a URL without quotes. That breaks the grammar, so a strict parser such as
//! `http-auth` would drop the whole challenge.

use http::HeaderMap;
use http::header::WWW_AUTHENTICATE;

/// What the `Bearer` challenge of a 401 or 403 says about getting a token.
#[derive(Clone, Default, PartialEq, Eq)]
pub(crate) struct Challenge {
    pub(crate) metadata_url: Option<String>,
    pub(crate) scope: Option<String>,
    pub(crate) error: Option<String>,
}

impl Challenge {
    pub(crate) fn read(headers: &HeaderMap) -> Self {
        let (mut challenge, mut in_bearer) = (Self::default(), false);
        let values = headers.get_all(WWW_AUTHENTICATE).iter();
        for item in values.flat_map(|value| items(&String::from_utf8_lossy(value.as_bytes()))) {
            // An item is `scheme`, `scheme name=value` or `name=value`.
            let (words, value) = match item.split_once('=') {
                Some((words, value)) => (words, Some(value.trim().to_owned())),
                None => (item.as_str(), None),
            };
            let mut words = words.split_whitespace();
            let name = value.as_ref().and_then(|_| words.next_back());
            if let Some(scheme) = words.next() {
                in_bearer = scheme.eq_ignore_ascii_case("bearer");
            }
            match name.map(str::to_ascii_lowercase).as_deref() {
                Some("resource_metadata") if in_bearer => challenge.metadata_url = value,
                Some("scope") if in_bearer => challenge.scope = value,
                Some("error") if in_bearer => challenge.error = value,
                _ => {}
            }
        }
        challenge
    }
}

/// Splits at the commas outside quotes, and takes the quoting off.
fn items(header: &str) -> Vec<String> {
    let (mut items, mut item, mut quoted) = (Vec::new(), String::new(), false);
    let mut letters = header.chars();
    while let Some(letter) = letters.next() {
        match letter {
            '"' => quoted = !quoted,
            '\\' if quoted => item.extend(letters.next()),
            ',' if !quoted => items.push(std::mem::take(&mut item)),
            _ => item.push(letter),
        }
    }
    items.push(item);
    items
}
