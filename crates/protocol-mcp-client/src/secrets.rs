//! Guesses which of a server's settings are secrets, from their names and well-known prefixes.

use url::Url;

use crate::clean_name;

const SECRET_WORDS: &[&str] = &[
    "apikey",
    "auth",
    "authorization",
    "cookie",
    "credential",
    "credentials",
    "key",
    "pass",
    "passwd",
    "password",
    "pat",
    "pwd",
    "secret",
    "sig",
    "signature",
    "token",
];
const SECRET_PREFIXES: &[&str] = &[
    "AKIA",
    "Bearer ",
    "eyJ",
    "ghp_",
    "github_pat_",
    "glpat-",
    "sk-",
    "xoxb-",
    "xoxp-",
];

/// Each word of a command line as a value, with the flag that it belongs to, if any.
pub(crate) fn with_flags<'a>(
    words: impl Iterator<Item = &'a str>,
) -> impl Iterator<Item = (&'a str, &'a str)> {
    words.scan("", |flag, word| {
        let assignment = word.split_once('=').filter(|(name, _)| !name.contains('/'));
        let is_flag = word.starts_with('-') && assignment.is_none();
        let before = std::mem::replace(flag, if is_flag { word } else { "" });
        Some(assignment.unwrap_or((if is_flag { "" } else { before }, word)))
    })
}

pub(crate) fn is_secret(name: &str, value: &str) -> bool {
    let is_secret_name = |name: &str| {
        clean_name(name)
            .rsplit('_')
            .next()
            .is_some_and(|word| SECRET_WORDS.contains(&word))
    };
    let in_url = |url: Url| {
        url.password().is_some() || url.query_pairs().any(|(name, _)| is_secret_name(&name))
    };
    is_secret_name(name) && !matches!(value, "" | "true" | "false")
        || SECRET_PREFIXES
            .iter()
            .any(|prefix| value.starts_with(prefix))
        || Url::parse(value).is_ok_and(in_url)
}
