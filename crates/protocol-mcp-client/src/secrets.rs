//! Guesses which of a server's settings are secrets, from their names and well-known prefixes.

use url::Url;

use crate::clean_name;

pub(crate) const SECRET_WORDS: &[&str] = &[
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

/// The part of a setting's `value` that says where to go, rather than who is asking.
pub(crate) fn public(name: &str, value: &str) -> String {
    match is_surely_secret(name, value) {
        true => String::new(),
        false => without_secrets(value),
    }
}

/// A URL, command line or connection string without the one word that is each secret's value.
pub(crate) fn without_secrets(text: &str) -> String {
    const BREAKS: [char; 11] = ['\0', ' ', '\n', '=', ':', ';', '&', '?', '@', '"', '\''];
    let (mut kept, mut name, mut follows_user) = (String::new(), "", false);
    for piece in text.split_inclusive(BREAKS) {
        let word = piece.strip_suffix(BREAKS).unwrap_or(piece);
        let end = &piece[word.len()..];
        if !(follows_user && end == "@" || is_surely_secret(name, word)) {
            kept += word;
        }
        kept += end;
        follows_user = word.starts_with("//") && end == ":";
        if !word.is_empty() {
            let is_name = matches!(end, "=" | ":") || word.starts_with('-') || word == "Bearer";
            name = if is_name && !word.contains('/') {
                word
            } else {
                ""
            };
        }
    }
    kept
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_the_value_of_a_secret_is_left_out() {
        for (written, kept) in [
            (
                "API_TOKEN=x python s.py prod",
                "API_TOKEN= python s.py prod",
            ),
            ("password=x host=prod", "password= host=prod"),
            ("Server=prod;Password=x;", "Server=prod;Password=;"),
            ("--api-key\0x\0prod", "--api-key\0\0prod"),
            ("Authorization: Bearer x", "Authorization:  "),
            (
                "postgres://app:x@prod:5432/db",
                "postgres://app:@prod:5432/db",
            ),
            (
                "https://h/token?env=prod&token=x",
                "https://h/token?env=prod&token=",
            ),
            ("--key 0123456789abcdef", "--key "),
        ] {
            assert_eq!(super::without_secrets(written), kept);
        }
        for public in [
            "--no-token prod.db",
            "--credentials prod.json",
            "PROJECT_KEY=prod",
            "npm:server@1",
        ] {
            assert_eq!(super::without_secrets(public), public);
        }
    }
}
