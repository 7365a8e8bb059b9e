//! Turning an issuer's "no" into an error that is safe to show.

use http::StatusCode;
use http::header::AUTHORIZATION;
use serde_json::Value;
use toolrack_core::{Error, ErrorKind, Result, Secret};
use toolrack_net::{Request, shown, url_secrets};
use url::form_urlencoded;

use crate::transport::may_pass;

const MAX_QUOTED_CHARS: usize = 300;

/// Text that shares this many bytes in a row with a secret is taken to repeat it.
const TELLING_RUN: usize = 8;

const PUBLIC_FIELDS: [&str; 6] = [
    "audience",
    "client_assertion_type",
    "client_id",
    "grant_type",
    "resource",
    "scope",
];

/// Fails if the answer to the token request `sent` is a refusal. Some come with status 200.
pub(crate) fn check(
    sent: &Request,
    secret: Option<&Secret>,
    status: StatusCode,
    body: &[u8],
) -> Result<()> {
    let answer: Value = serde_json::from_slice(body).unwrap_or_default();
    let code = answer["error"].as_str();
    if status.is_success() && (code.is_none() || answer["access_token"].is_string()) {
        return Ok(());
    }

    let secrets = secrets_in(sent, secret);
    let mut said = status.to_string();
    for text in [code, answer["error_description"].as_str()]
        .into_iter()
        .flatten()
    {
        let text = text.chars().take(MAX_QUOTED_CHARS);
        let text: String = text
            .map(|it| if it.is_control() { ' ' } else { it })
            .collect();
        if !secrets.iter().any(|secret| repeats(&text, secret)) {
            said = format!("{said}: {text}");
        }
    }

    let passing =
        may_pass(status) || matches!(code, Some("server_error" | "temporarily_unavailable"));
    let refusing = code.is_some() || matches!(status.as_u16(), 400 | 401 | 403);
    let (kind, verb, advice) = match code {
        _ if passing => (ErrorKind::ServerUnavailable, "is failing", ""),
        _ if !refusing => (
            ErrorKind::InvalidConfig,
            "gives no tokens",
            "; check `token_url`",
        ),
        Some("invalid_scope") => (ErrorKind::AuthFailed, "refused", "; check `scope`"),
        Some("invalid_target") => (ErrorKind::AuthFailed, "refused", "; check `resource`"),
        Some("invalid_client") | None if secret.is_some() => (
            ErrorKind::AuthFailed,
            "refused",
            "; check `client_id`, the secret and `auth_method`",
        ),
        _ => (ErrorKind::AuthFailed, "refused", ""),
    };
    let url = shown(&sent.url);
    let message = format!("the OAuth2 token endpoint {url} {verb} ({said}){advice}");
    Err(Error::new(kind, message))
}

/// Every secret of the request, both as we hold it and as it travelled.
fn secrets_in(sent: &Request, secret: Option<&Secret>) -> Vec<String> {
    let mut secrets: Vec<_> = form_urlencoded::parse(&sent.body)
        .filter(|(name, _)| !PUBLIC_FIELDS.contains(&name.as_ref()))
        .map(|(_, value)| value.into_owned())
        .chain(url_secrets(&sent.url))
        // Values as short as `v=2` are no keys, and would hide most of what an issuer says.
        .filter(|value| value.len() >= TELLING_RUN)
        .chain(secret.map(|secret| secret.expose().to_owned()))
        .collect();
    let encode = |secret: &String| form_urlencoded::byte_serialize(secret.as_bytes()).collect();
    secrets.extend(secrets.iter().map(encode).collect::<Vec<String>>());
    let basic = sent
        .headers
        .get(AUTHORIZATION)
        .and_then(|value| value.to_str().ok());
    secrets.extend(
        basic
            .and_then(|basic| basic.strip_prefix("Basic "))
            .map(str::to_owned),
    );
    secrets
}

/// Whether `text` has any telling part of `secret`: issuers cut short what they quote.
fn repeats(text: &str, secret: &str) -> bool {
    let run = secret.len().clamp(1, TELLING_RUN);
    let mut parts = secret.as_bytes().windows(run);
    parts.any(|part| text.as_bytes().windows(run).any(|seen| seen == part))
}
