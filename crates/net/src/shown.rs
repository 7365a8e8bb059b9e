//! URLs as they may appear in messages.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use percent_encoding::percent_decode_str;
use url::Url;

/// Path segments that are words of a protocol rather than anybody's key.
const PLAIN_SEGMENTS: [&str; 21] = [
    ".well-known",
    "auth",
    "certs",
    "events",
    "jwks",
    "jwks.json",
    "message",
    "messages",
    "oauth",
    "oauth-authorization-server",
    "oauth-protected-resource",
    "oauth2",
    "openid-configuration",
    "openid-connect",
    "protocol",
    "proxy",
    "realms",
    "server",
    "stream",
    "token",
    "tools",
];

/// `url` without its user, password, query and fragment, and with `***` for each path segment
/// that could be a key.
pub fn shown(url: &Url) -> String {
    let segments = url.path().split('/');
    let masked: Vec<_> = segments
        .map(|segment| if is_plain(segment) { segment } else { "***" })
        .collect();
    url.origin().ascii_serialization() + &masked.join("/")
}

/// The parts of `url` that [`shown`] hides, as written and as decoded, for cutting out of text
/// that a server sends back.
pub fn url_secrets(url: &Url) -> Vec<String> {
    let segments = url.path().split('/').filter(|segment| !is_plain(segment));
    let pairs = url.query().unwrap_or_default().split('&');
    let values = pairs.map(|pair| pair.split_once('=').map_or(pair, |(_, value)| value));
    let login = [url.username(), url.password().unwrap_or_default()];
    let written = segments.chain(values).chain(login).map(str::to_owned);
    let decoded = url.query_pairs().map(|(_, value)| value.into_owned());
    let login = decoded_login(url).into_iter().chain(basic_login(url));
    written.chain(decoded).chain(login).collect()
}

/// The log-in in `url` as it is sent, in a `Basic` header.
pub(crate) fn basic_login(url: &Url) -> Option<String> {
    let has_login = !url.username().is_empty() || url.password().is_some();
    has_login.then(|| STANDARD.encode(decoded_login(url).join(":")))
}

fn decoded_login(url: &Url) -> [String; 2] {
    let login = [url.username(), url.password().unwrap_or_default()];
    login.map(|part| percent_decode_str(part).decode_utf8_lossy().into_owned())
}

fn is_plain(segment: &str) -> bool {
    segment.len() <= 3 || PLAIN_SEGMENTS.contains(&segment)
}
