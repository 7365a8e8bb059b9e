//! Which texts of another client's file must not be committed or shown.

use url::Url;

use crate::clean_name;
use crate::secrets::{SECRET_WORDS, is_secret, is_surely_secret, without_secrets};

/// Wherever in a name one of these stands, even a short value may be a secret.
const STRONG_WORDS: [&str; 5] = ["passphrase", "passwd", "password", "secret", "token"];
const MASK: &str = "***";

/// Whether `text`, in the setting `name`, must stay out of a file that is committed. Unless it
/// `is_whole`, references stand beside it, and it may be no more than the `Bearer ` before one.
pub(super) fn holds_secret(name: &str, text: &str, is_whole: bool) -> bool {
    let is_flag = text.starts_with("--") && !text.contains('=');
    let has_value = is_whole || text.split([' ', '/']).any(|word| word.len() >= 16);
    let scheme_aside = text.trim_end().trim_end_matches("Bearer");
    has_value && !is_flag && is_secret_value(name, text)
        || has_key_in_url(text)
        || without_secrets(scheme_aside) != scheme_aside
        || words_masked(scheme_aside) != scheme_aside
}

/// What a person can be shown of such a text, unless it is all secret. Of an argument it hides only
/// single words, so no command can pass for a secret.
pub(super) fn outline(name: &str, text: &str, is_argument: bool) -> Option<String> {
    let flag = if name.starts_with('-') { name } else { "" };
    match Url::parse(text) {
        _ if !is_argument && is_named_secret(name, text) => None,
        Ok(url) if url.has_host() && !text.contains(char::is_whitespace) => url_masked(&url),
        _ => {
            let masked = words_masked(&format!("{flag} {text}"));
            let shown = masked.strip_prefix(flag).unwrap_or(&masked).trim_start();
            (shown != MASK).then(|| shown.to_owned())
        }
    }
}

fn is_secret_value(name: &str, value: &str) -> bool {
    let is_word = !value.contains(|it: char| !it.is_ascii_alphanumeric() && !"_-".contains(it));
    is_named_secret(name, value) || is_secret("", value) || is_word && has_key(value)
}

fn is_named_secret(name: &str, value: &str) -> bool {
    let is_plain = matches!(value, "" | "true" | "false") || value.parse::<u16>().is_ok();
    let is_place = value.starts_with(['/', '.', '~']) || value.contains("://");
    let words = clean_name(name);
    let is_telling = |word: &str| {
        STRONG_WORDS.contains(&word) || value.len() >= 16 && SECRET_WORDS.contains(&word)
    };
    // The stand-in keeps the value from deciding.
    !matches!(value, "" | "true" | "false") && (is_secret(name, "x") || is_surely_secret(name, "x"))
        || !is_plain && !is_place && words.split('_').any(is_telling)
}

/// Whether it has a long run of letters and digits, as a random key does.
fn has_key(text: &str) -> bool {
    let mut runs = text.split(|it: char| !it.is_ascii_alphanumeric());
    runs.any(|it| it.len() >= 20 && it.contains(|it: char| it.is_ascii_digit()))
}

/// Some services put the key in the path, or in place of a user.
fn has_key_in_url(text: &str) -> bool {
    let is_key = |it: &str| it.len() >= 20 && it.contains(|it: char| it.is_ascii_digit());
    let url = Url::parse(text).ok().filter(Url::has_host);
    url.is_some_and(|url| url.path().split('/').chain([url.username()]).any(is_key))
}

fn url_masked(url: &Url) -> Option<String> {
    Some(format!("{}://{}/{MASK}", url.scheme(), url.host_str()?))
}

/// A command line, connection string or JSON text, with a mask for each word that is a secret.
fn words_masked(text: &str) -> String {
    let is_break = |it: char| it.is_whitespace() || ";&|$`()<>{}[],\"'\\".contains(it);
    let (mut kept, mut name, mut is_assigned) = (String::new(), "", false);
    for piece in text.split_inclusive(is_break) {
        let word = piece.strip_suffix(is_break).unwrap_or(piece);
        let is_url = word.split('=').next().is_some_and(|it| it.contains("://"));
        let place = word.find(['=', ':']).filter(|_| !is_url);
        let (key, value) = word.split_at(place.map_or(0, |at| at + 1));
        if key.len() > 1 {
            name = &key[..key.len() - 1];
        }
        is_assigned |= !key.is_empty();
        let owner = if is_assigned { name } else { "" };
        let is_hidden = !value.starts_with('-')
            && value != "Bearer"
            && (is_secret_value(owner, value) || has_key_in_url(value));
        let url = Url::parse(value).ok().as_ref().and_then(url_masked);
        let mask = is_hidden.then(|| url.unwrap_or(MASK.into()));
        kept.extend([key, mask.as_deref().unwrap_or(value), &piece[word.len()..]]);
        if !value.is_empty() {
            (name, is_assigned) = (value, value.starts_with('-') || value == "Bearer");
        }
        is_assigned &= !piece.ends_with([';', '&', '|', '\n', '$', '`', '(']);
    }
    kept
}

#[cfg(test)]
mod tests {
    use super::{holds_secret, outline};

    const KEY: &str = "0123456789abcdef0123456789abcdef";

    #[test]
    fn secrets_are_told_from_settings() {
        for (name, text) in [
            ("PGPASSWORD", "x"),
            ("NGROK_AUTHTOKEN", "x"),
            ("API_TOKEN_PROD", "x"),
            ("KEY_PASSPHRASE", "two words"),
            ("FIGMA", &format!("figd_{KEY}")),
            ("SENTRY_DSN", &format!("https://{KEY}@example.com/1")),
            ("--config", r#"{"apiKey":"x"}"#),
            ("--config", r#"{"db": {"password": "x"}}"#),
            ("-c", "PGPASSWORD=x psql"),
        ] {
            assert!(holds_secret(name, text, true), "{name}");
        }
        for (name, text) in [
            ("TOKEN_FILE", "/run/token"),
            ("AUTH_URL", "https://id.example.com/authorize"),
            ("AUTH_MODE", "oauth"),
            ("TOKEN_LIMIT", "4096"),
            (
                "-y",
                "@modelcontextprotocol/server-sequential-thinking@2025.7.1",
            ),
            ("-e", "GITHUB_TOKEN"),
            ("-c", "get token now"),
            ("", "ghcr.io/github/github-mcp-server:latest"),
        ] {
            assert!(!holds_secret(name, text, true), "{text}");
        }
    }

    #[test]
    fn an_outline_hides_secrets_and_no_command() {
        for (name, text, shown) in [
            ("API_KEY", "p$ss word", None),
            (
                "-c",
                "rm x; run --token a b",
                Some("rm x; run --token *** b"),
            ),
            ("-c", "run --token $(rm x)", Some("run --token $(rm x)")),
            ("-c", "sk-a;rm x", Some("***;rm x")),
            ("A_TOKEN", "A_TOKEN=a run", Some("A_TOKEN=*** run")),
            ("--token", "a", None),
            ("--token", "a;rm x", Some("***;rm x")),
            (
                "--header",
                "Authorization: Bearer a",
                Some("Authorization: Bearer ***"),
            ),
            (
                "",
                r#"{"apiKey":"a","n":1}"#,
                Some(r#"{"apiKey":"***","n":1}"#),
            ),
            (
                "DB",
                "postgres://app:p$ss@db/app",
                Some("postgres://db/***"),
            ),
            ("-c", "run https://h/?key=a", Some("run https://h/***")),
        ] {
            assert_eq!(outline(name, text, name != "API_KEY").as_deref(), shown);
        }
    }
}
