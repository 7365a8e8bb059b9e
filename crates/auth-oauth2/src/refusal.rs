//! Turning an issuer's "no" into an error that is safe to show.

use http::StatusCode;
use http::header::AUTHORIZATION;
use serde_json::Value;
use toolrack_core::{Error, ErrorKind, Result, Secret};
use toolrack_net::{Request, url_secrets};
use url::form_urlencoded;

use crate::settings::Proof;
use crate::transport::{Target, is_transient};

const MAX_QUOTED_CHARS: usize = 300;

/// Text that shares this many bytes in a row with a secret is taken to repeat it.
const TELLING_RUN: usize = 8;

const PUBLIC_FIELDS: [&str; 8] = [
    "audience",
    "client_assertion_type",
    "client_id",
    "grant_type",
    "redirect_uri",
    "resource",
    "scope",
    "token_type_hint",
];

/// A request to an issuer, as it was sent.
pub(crate) struct Attempt<'a> {
    pub(crate) request: &'a Request,
    pub(crate) target: &'a Target,
    pub(crate) role: &'a str,
    pub(crate) proof: Option<Proof>,
    pub(crate) secret: Option<&'a Secret>,
}

impl Attempt<'_> {
    /// Fails if the answer is a refusal. Some come with status 200.
    pub(crate) fn check(&self, status: StatusCode, body: &[u8]) -> Result<()> {
        let answer: Value = serde_json::from_slice(body).unwrap_or_default();
        let (code, description) = (
            answer["error"].as_str(),
            answer["error_description"].as_str(),
        );
        if status.is_success() && (code.is_none() || answer["access_token"].is_string()) {
            return Ok(());
        }

        let secrets = self.secrets();
        let mut said = status.to_string();
        for text in [code, description].into_iter().flatten() {
            let text = quotable(text);
            if !secrets.iter().any(|secret| repeats(&text, secret)) {
                said = format!("{said}: {text}");
            }
        }

        let transient = is_transient(status)
            || matches!(code, Some("server_error" | "temporarily_unavailable"));
        let (kind, verb, advice) = if transient {
            (ErrorKind::ServerUnavailable, "is failing", "")
        } else if code.is_none() && self.proof.is_none() && !matches!(status.as_u16(), 400 | 401) {
            // A firewall's or a proxy's page is no reason to send a person to log in again.
            (ErrorKind::ServerUnavailable, "is not working", "")
        } else if code.is_some() || matches!(status.as_u16(), 400 | 401 | 403) {
            let advice = self.advice(code, description.unwrap_or_default());
            (ErrorKind::AuthFailed, "refused", advice)
        } else {
            (
                ErrorKind::InvalidConfig,
                "gives no tokens",
                "; check `token_url`",
            )
        };
        let (url, pause) = (&self.target.name, self.target.throttle.note());
        let role = self.role;
        let message = format!("the OAuth2 {role} endpoint {url} {verb} ({said}){advice}{pause}");
        Err(Error::new(kind, message))
    }

    /// The settings that may be behind a refusal.
    fn advice(&self, code: Option<&str>, description: &str) -> &'static str {
        // Entra refuses the field as an `invalid_request`.
        let is_resource = code == Some("invalid_target")
            || code == Some("invalid_request") && description.contains("resource");
        match (code, self.proof) {
            _ if is_resource => "; check `resource`, or leave it out with `resource = \"\"`",
            (Some("invalid_scope"), _) => "; check `scope`",
            (Some("invalid_client"), None) => "; check `client_id` and `client_secret`",
            (Some("invalid_client") | None, Some(Proof::Secret)) => {
                "; check `client_id`, the secret and `auth_method`"
            }
            (_, Some(Proof::Secret) | None) => "",
            (_, Some(Proof::PrivateKey)) => {
                "; check `client_id`, the key, its `key_id` or `certificate`, and \
                 `assertion_audience`, which for Okta and some others must be this endpoint's URL"
            }
            (_, Some(Proof::ClientAssertion)) => {
                "; check `client_id`, and that the issuer trusts the `iss`, `sub` and `aud` of \
                 `client_assertion`"
            }
            (_, Some(Proof::Assertion)) => {
                "; if the issuer takes the JWT in place of a secret, as Entra does, give it as \
                 `client_assertion`"
            }
        }
    }

    /// Every secret of the request, both as we hold it and as it travelled.
    fn secrets(&self) -> Vec<String> {
        let sent = self.request;
        let in_url = url_secrets(&sent.url).into_iter();
        let mut secrets: Vec<_> = form_urlencoded::parse(&sent.body)
            .filter(|(name, _)| !PUBLIC_FIELDS.contains(&name.as_ref()))
            .map(|(_, value)| value.into_owned())
            .chain(in_url.filter(|part| !self.target.name.contains(part)))
            // Values as short as `v=2` are no keys, and would hide most of what an issuer says.
            .filter(|value| value.len() >= TELLING_RUN)
            .chain(self.secret.iter().map(|secret| secret.expose().to_owned()))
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
}

/// The start of an issuer's text, on one line.
pub(crate) fn quotable(text: &str) -> String {
    let start = text.chars().take(MAX_QUOTED_CHARS);
    start
        .map(|it| if it.is_control() { ' ' } else { it })
        .collect()
}

/// Whether `text` has any telling part of `secret`: issuers cut short what they quote.
fn repeats(text: &str, secret: &str) -> bool {
    let run = secret.len().clamp(1, TELLING_RUN);
    let mut parts = secret.as_bytes().windows(run);
    parts.any(|part| text.as_bytes().windows(run).any(|seen| seen == part))
}
