//! A quoted value in `WWW-Authenticate` comes back as it was, and sets no other.

use http::header::WWW_AUTHENTICATE;
use http::{HeaderMap, HeaderValue};

use crate::challenge::Challenge;

pub(crate) fn check(data: &[u8]) {
    read(data);
    let text = String::from_utf8_lossy(data);
    let quoted = text.replace('\\', "\\\\").replace('"', "\\\"");
    let header = format!(r#"Basic error="{quoted}", Bearer realm="{quoted}", scope="{quoted}""#);
    if let Some(challenge) = read(header.as_bytes()) {
        assert_eq!(challenge.scope.as_deref(), Some(text.trim()));
        assert_eq!((challenge.error, challenge.metadata_url), (None, None));
    }
}

fn read(header: &[u8]) -> Option<Challenge> {
    let header = (WWW_AUTHENTICATE, HeaderValue::from_bytes(header).ok()?);
    Some(Challenge::read(&HeaderMap::from_iter([header])))
}
