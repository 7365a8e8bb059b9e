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

/// Whether a setting may be a secret.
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

/// Whether a setting can hardly be anything else. `PROJECT_KEY=shop` and `--credentials prod.json`
/// may be secrets, and may as well say where a server works.
pub(crate) fn is_surely_secret(name: &str, value: &str) -> bool {
    const ENDINGS: [&str; 10] = [
        "accesskey",
        "apikey",
        "authorization",
        "bearer",
        "cookie",
        "passwd",
        "password",
        "secret",
        "secretkey",
        "token",
    ];
    let letters = name.to_lowercase().replace(['_', '-'], "");
    let is_long_word = value.len() >= 16 && !value.contains(['/', '.', ' ', ':', '=']);
    ENDINGS.iter().any(|ending| letters.ends_with(ending))
        && !name.starts_with("--no-")
        && !value.starts_with("--")
        || is_long_word && is_secret(name, value)
}
