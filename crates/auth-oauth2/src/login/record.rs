//! What is kept of a log-in. A change to these fields needs a new `VERSION`, and a way to read the old.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use oauth2::{AccessToken, RefreshToken, TokenResponse};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use toolrack_core::{Error, ErrorKind, Result, Secret};
use url::Url;

use super::client::Client;
use super::scope::Scopes;
use crate::answer::Answer;

const VERSION: u64 = 1;

/// Issuers round the time of issue down to a second, so a token can die this much early.
const ROUNDING: Duration = Duration::from_secs(1);
const MAX_RENEWAL_MARGIN: Duration = Duration::from_secs(300);
const MAX_TRANSIT_MARGIN: Duration = Duration::from_secs(5);

#[derive(Clone, Deserialize, Serialize)]
pub(super) struct Record {
    version: u64,
    pub(super) grant: Grant,
    pub(super) tokens: Tokens,
}

/// Who issued the tokens, to whom and for what. A refresh goes by this alone, so a server cannot
/// divert it by naming another issuer later.
#[derive(Clone, Deserialize, Serialize)]
pub(super) struct Grant {
    pub(super) issuer: String,
    pub(super) token_endpoint: Url,
    pub(super) revocation_endpoint: Option<Url>,
    pub(super) client: Client,
    /// The token goes to this URL and those under it.
    pub(super) audience: Url,
    /// Sent as `resource`.
    pub(super) resource: Option<String>,
    pub(super) asked_scope: Scopes,
    /// What the server has refused requests for the lack of.
    pub(super) wanted_scope: Scopes,
}

#[derive(Clone, Deserialize, Serialize)]
pub(super) struct Tokens {
    pub(super) access_token: AccessToken,
    pub(super) refresh_token: Option<RefreshToken>,
    pub(super) scope: Scopes,
    /// Milliseconds since 1970, by the wall clock, which goes on while a machine sleeps.
    requested_at: u64,
    lifetime_ms: Option<u64>,
}

impl Record {
    pub(super) fn new(grant: Grant, tokens: Tokens) -> Self {
        Self {
            version: VERSION,
            grant,
            tokens,
        }
    }

    /// `None` if it is damaged. serde's message is dropped, since it may quote a token.
    pub(super) fn read(text: &Secret) -> Result<Option<Self>> {
        let text = toolrack_core::text::without_bom(text.expose());
        let value: Value = serde_json::from_str(text).unwrap_or_default();
        check_version(&value, VERSION)?;
        Ok(serde_json::from_value(value).ok())
    }

    pub(super) fn write(&self) -> Result<Secret> {
        Ok(serde_json::to_string_pretty(self)?.into())
    }

    /// Tells a person who has just logged in why they will be asked to do so again.
    pub(super) fn warn_of_shortfalls(&self) {
        let (wanted, tokens) = (self.grant.wanted_scope.iter(), &self.tokens);
        for scope in wanted.filter(|scope| !tokens.scope.has(scope)) {
            tracing::warn!("the issuer did not grant the scope `{scope}`, which the server wants");
        }
        if let (None, Some(millis)) = (&tokens.refresh_token, tokens.lifetime_ms) {
            tracing::warn!(
                "the issuer gave no refresh token, so this log-in ends in {:?}; many give one only \
                 if `scope` has `offline_access`",
                Duration::from_millis(millis)
            );
        }
    }

    pub(super) fn status(&self) -> LoginStatus {
        LoginStatus {
            issuer: self.grant.issuer.clone(),
            scope: self.tokens.scope.to_string(),
        }
    }
}

pub(super) fn check_version(stored: &Value, known: u64) -> Result<()> {
    match stored["version"].as_u64() {
        Some(version) if version > known => Err(Error::new(
            ErrorKind::InvalidConfig,
            format!(
                "its log-in is stored in format {version}, and this release reads only up to \
                 {known}; upgrade toolrack"
            ),
        )),
        _ => Ok(()),
    }
}

impl Tokens {
    /// An answer that names no scope has granted `asked`.
    pub(super) fn new(answer: &Answer, requested_at: SystemTime, asked: &Scopes) -> Self {
        let millis = |span: Duration| u64::try_from(span.as_millis()).unwrap_or(u64::MAX);
        // Some issuers write 0 for a token that does not expire.
        let lifetime = answer.expires_in().filter(|it| !it.is_zero());
        Self {
            access_token: answer.access_token().clone(),
            refresh_token: answer.refresh_token().cloned(),
            scope: Scopes::listed(&answer.scope).unwrap_or_else(|| asked.clone()),
            requested_at: millis(requested_at.duration_since(UNIX_EPOCH).unwrap_or_default()),
            lifetime_ms: lifetime.map(millis),
        }
    }

    pub(super) fn are(&self, other: &Self) -> bool {
        self.requested_at == other.requested_at
            && self.access_token.secret() == other.access_token.secret()
    }

    /// Whether it is time to refresh.
    pub(super) fn are_due(&self, now: SystemTime) -> bool {
        self.refresh_token.is_some() && self.end_within(4, MAX_RENEWAL_MARGIN, now)
    }

    /// Whether the access token could be dead on arrival. Some servers end the whole log-in then.
    pub(super) fn have_expired(&self, now: SystemTime) -> bool {
        self.end_within(8, MAX_TRANSIT_MARGIN, now)
    }

    /// Whether no more than one of `parts` of the lifetime is left, and no more than `at_most`.
    fn end_within(&self, parts: u32, at_most: Duration, now: SystemTime) -> bool {
        let now = now.duration_since(UNIX_EPOCH).unwrap_or_default();
        let age = now.saturating_sub(Duration::from_millis(self.requested_at));
        self.lifetime_ms.is_some_and(|stated| {
            let stated = Duration::from_millis(stated);
            let lifetime = stated.saturating_sub(ROUNDING).max(stated / 2);
            age >= lifetime - (lifetime / parts).min(at_most)
        })
    }
}

/// A stored log-in, without its secrets.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct LoginStatus {
    issuer: String,
    scope: String,
}

impl LoginStatus {
    /// Who issued its tokens.
    pub fn issuer(&self) -> &str {
        &self.issuer
    }

    /// The scopes that were granted, with spaces between them. It may be empty.
    pub fn scope(&self) -> &str {
        &self.scope
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_token_is_renewed_and_given_up_before_an_issuer_that_rounds_can_end_it() {
        let at = |millis| UNIX_EPOCH + Duration::from_millis(millis);
        for (expires_in, due, expired) in [
            (1, 375, 438),
            (2, 750, 875),
            (61, 45_000, 55_000),
            (3600, 3_299_000, 3_594_000),
        ] {
            let answer =
                json!({"access_token": "a", "refresh_token": "r", "expires_in": expires_in});
            let answer = serde_json::from_value(answer).unwrap();
            let tokens = Tokens::new(&answer, at(0), &Scopes::default());
            assert!(!tokens.are_due(at(due - 1)) && tokens.are_due(at(due)));
            assert!(!tokens.have_expired(at(expired - 1)) && tokens.have_expired(at(expired)));
        }
    }
}
