//! Which texts of another client's file must not be committed or shown.

use url::Url;

use crate::clean_name;
use crate::secrets::{SECRET_WORDS, is_secret, is_surely_secret, without_secrets};

/// Wherever in a name one of these stands, even a short value may be a secret.
const STRONG_WORDS: [&str; 5] = ["passphrase", "passwd", "password", "secret", "token"];
/// A name that ends in one of these has a setting for a secret, and not the secret.
const ABOUT_A_SECRET: [&str; 10] = [
    "count", "dir", "file", "header", "limit", "method", "mode", "name", "path", "type",
];
const SCHEMES: [&str; 3] = ["Basic", "Bearer", "Token"];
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
        || masked(scheme_aside) != scheme_aside
}

/// What a person must see of an argument that holds a secret, since it may be a command or say where
/// code comes from. `name` is its flag, or the variable that it starts by setting.
pub(super) fn outline(name: &str, text: &str) -> Option<String> {
    let has_words = text.contains(char::is_whitespace);
    if !has_words && has_password_in_url(text) {
        return url_masked(text);
    }
    let may_be_code = has_words || name.len() == 2 || text.contains("://");
    let is_flags_value = name.starts_with('-') && is_named_secret(name, text);
    (may_be_code && !is_flags_value)
        .then(|| masked(text))
        .filter(|it| it != MASK)
}

fn is_secret_value(name: &str, value: &str) -> bool {
    let is_word = !value.contains(|it: char| !it.is_ascii_alphanumeric() && !"_-".contains(it));
    let is_package = value.starts_with("sk-") && value.len() < 20;
    is_named_secret(name, value)
        || is_secret("", value) && !is_package
        || is_word && value.split(['_', '-']).any(is_key)
        || has_password_in_url(value)
}

fn is_named_secret(name: &str, value: &str) -> bool {
    let words = clean_name(name);
    let last_word = words.rsplit('_').next().unwrap_or_default();
    let is_choice = name == "--auth" && value.chars().all(|it| it.is_ascii_lowercase());
    let is_switch = matches!(value, "" | "true" | "false") || name.starts_with("--no-");
    if is_choice || is_switch || ABOUT_A_SECRET.contains(&last_word) {
        return false;
    }
    let is_place = value.starts_with(['/', '.', '~']) || value.contains("://");
    let is_telling = |word: &str| {
        STRONG_WORDS.contains(&word) || value.len() >= 16 && SECRET_WORDS.contains(&word)
    };
    // The stand-in keeps the value from deciding.
    is_secret(name, "x")
        || is_surely_secret(name, "x")
        || !is_place && value.parse::<u32>().is_err() && words.split('_').any(is_telling)
}

/// A password may have characters that keep its URL from being parsed.
fn has_password_in_url(text: &str) -> bool {
    let user = text.split_once("://").and_then(|it| it.1.split_once('@'));
    let name = user.and_then(|it| it.0.split_once(':'));
    name.is_some_and(|it| !it.0.contains(['/', ' ']) && !it.1.contains(['/', ' ']))
}

/// Whether it is long and has digits, as a random key does.
fn is_key(text: &str) -> bool {
    text.len() >= 20 && text.contains(|it: char| it.is_ascii_digit())
}

/// Some services put the key in the path, or in place of a user.
fn has_key_in_url(text: &str) -> bool {
    let url = Url::parse(text).ok().filter(Url::has_host);
    // A repository's path has its commit.
    url.is_some_and(|url| {
        is_key(url.username())
            || !url.scheme().starts_with("git") && url.path().split('/').any(is_key)
    })
}

fn url_masked(text: &str) -> Option<String> {
    let url = Url::parse(text).ok()?;
    Some(format!("{}://{}/{MASK}", url.scheme(), url.host_str()?))
}

/// A command line, connection string or JSON text, with `***` for each word that seems to be a secret.
pub fn masked(text: &str) -> String {
    let is_break = |it: char| it.is_whitespace() || ";&|$`()<>{}[],\"'\\".contains(it);
    let (mut kept, mut name, mut is_assigned) = (String::new(), "", false);
    for piece in text.split_inclusive(is_break) {
        let word = piece.strip_suffix(is_break).unwrap_or(piece);
        // A URL, a mount and an image's digest assign nothing.
        let assigns =
            |at: &usize| !word[..*at].contains(['/', '@']) && !word[*at..].starts_with(":/");
        let place = word.find(['=', ':']).filter(assigns);
        let (key, value) = word.split_at(place.map_or(0, |at| at + 1));
        if key.len() > 1 {
            name = &key[..key.len() - 1];
        }
        is_assigned |= !key.is_empty();
        let owner = if is_assigned { name } else { "" };
        let is_hidden = !value.is_empty()
            && !value.starts_with('-')
            && !SCHEMES.contains(&value)
            && (is_secret_value(owner, value) || has_key_in_url(value));
        let mask = is_hidden.then(|| url_masked(value).unwrap_or(MASK.into()));
        kept.extend([key, mask.as_deref().unwrap_or(value), &piece[word.len()..]]);
        if !(value.is_empty() || is_assigned && SCHEMES.contains(&value)) {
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
            ("--header", "Authorization: Basic x"),
            ("DB", "postgres://app:p#ss@db/app"),
        ] {
            assert!(holds_secret(name, text, true), "{name}");
        }
        for (name, text) in [
            ("TOKEN_FILE", "/run/token"),
            ("AUTH_URL", "https://id.example.com/authorize"),
            ("AUTH_TYPE", "service_principal"),
            ("TOKEN_PATH", "token.json"),
            ("--auth", "azcli"),
            ("--no-auth", "stdio"),
            ("-y", "sk-learn-mcp"),
            ("-v", "mcp-auth:/data"),
            ("-v", "/.aws/credentials:/root/.aws/credentials:ro"),
            ("", &format!("mcp/github@sha256:{KEY}")),
            ("--from", &format!("git+https://example.com/a/b@{KEY}")),
            ("TOKEN_BUDGET", "100000"),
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
            ("--password", "p$ss word", None),
            ("", "Server=db;Password=p$ss", None),
            ("", "postgres://app:p#ss@db/app", None),
            ("", "postgres://app:p$ss@db/app", Some("postgres://db/***")),
            (
                "-c",
                "rm x; run --token a b",
                Some("rm x; run --token *** b"),
            ),
            ("-c", "run --token $(rm x)", Some("run --token $(rm x)")),
            ("-c", "ghp_a;./x", Some("***;./x")),
            ("-c", "run https://h/?key=a", Some("run https://h/***")),
            ("A_TOKEN", "A_TOKEN=a run", Some("A_TOKEN=*** run")),
            (
                "--header",
                "Authorization: Basic a",
                Some("Authorization: Basic ***"),
            ),
            (
                "--config",
                r#"{"apiKey": "a"}"#,
                Some(r#"{"apiKey": "***"}"#),
            ),
        ] {
            assert_eq!(outline(name, text).as_deref(), shown);
        }
    }
}
