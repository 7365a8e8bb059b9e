//! What a token must say, and the caller that it names.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use toolrack_core::{JsonObject, Result};
use toolrack_http::Identity;

use crate::invalid;

/// Where issuers name the client: RFC 9068 and Cognito, OpenID Connect, Entra's version 1, Okta.
const CLIENT_CLAIMS: [&str; 4] = ["client_id", "azp", "appid", "cid"];

const MAX_QUOTED_CHARS: usize = 200;

/// Whom tokens must be from and for. There is no way to leave out both.
///
/// Set both where you can. With only an issuer, tokens must have no `aud`, since one that has is
/// meant for some other service.
///
/// ```
/// use toolrack_auth_jwt::Expected;
///
/// let expected = Expected::issuer("https://id.example.com").and_audience("tools");
/// ```
#[derive(Debug, Clone)]
#[must_use]
pub struct Expected {
    pub(crate) issuer: Option<String>,
    pub(crate) audience: Option<String>,
    /// With none, any client will do.
    pub(crate) client_ids: Vec<String>,
}

impl Expected {
    /// `iss` must be exactly `issuer`.
    pub fn issuer(issuer: impl Into<String>) -> Self {
        Self {
            issuer: Some(issuer.into()),
            audience: None,
            client_ids: Vec::new(),
        }
    }

    /// `aud` must be, or list, exactly `audience`.
    pub fn audience(audience: impl Into<String>) -> Self {
        Self {
            issuer: None,
            audience: Some(audience.into()),
            client_ids: Vec::new(),
        }
    }

    /// Also requires the [`audience`](Self::audience).
    pub fn and_audience(mut self, audience: impl Into<String>) -> Self {
        self.audience = Some(audience.into());
        self
    }

    pub(crate) fn check(&self) -> Result<()> {
        for (name, value) in [("issuer", &self.issuer), ("audience", &self.audience)] {
            if value.as_ref().is_some_and(|value| value.trim().is_empty()) {
                let message = format!("the JWT `{name}` is empty; set it to what tokens carry");
                return Err(invalid(message));
            }
        }
        Ok(())
    }

    /// The caller that `claims` name, if they are for us and hold now; or else the reason.
    pub(crate) fn identify(
        &self,
        claims: JsonObject,
        leeway: Duration,
    ) -> Result<Identity, String> {
        let issuer = claims.get_string("iss");
        if self.issuer.is_some() && self.issuer.as_deref() != issuer.as_deref() {
            return Err(unexpected(&claims, "iss", "the expected `issuer`"));
        }
        self.check_audience(&claims)?;
        self.check_client(&claims)?;
        let now = SystemTime::now();
        let expiry = time(&claims, "exp").and_then(|exp| exp.checked_add(leeway));
        let expiry = expiry.ok_or("the token has no usable `exp`")?;
        if expiry <= now {
            return Err("the token has expired".into());
        }
        if claims.contains_key("nbf") {
            let start = time(&claims, "nbf").ok_or("the token's `nbf` is not a time")?;
            if start.duration_since(now).is_ok_and(|wait| wait > leeway) {
                return Err("the token is not valid yet".into());
            }
        }
        let subject = claims.get_string("sub").filter(|sub| !sub.is_empty());
        let subject = subject.ok_or("the token has no `sub` to tell its caller by")?;
        // An unchecked `iss` could be any other strategy's, so it gets a range of ids of its own.
        let range = self.audience.as_deref().filter(|_| self.issuer.is_none());
        let authority = range.into_iter().chain([issuer.as_deref().unwrap_or("")]);
        let identity = Identity::qualified(authority, &subject);
        Ok(identity.with_expiry(expiry).with_claims(claims))
    }

    fn check_audience(&self, claims: &JsonObject) -> Result<(), String> {
        let named = claims.get("aud").filter(|aud| !aud.is_null());
        let named = named.map_or_else(Vec::new, |aud| aud.as_array().unwrap_or_else(|| vec![aud]));
        let is_named = |ours| {
            named
                .iter()
                .any(|aud| aud.as_string().as_deref() == Some(ours))
        };
        match (self.audience.as_deref(), named.is_empty()) {
            (None, true) => Ok(()),
            (Some(ours), false) if is_named(ours) => Ok(()),
            (Some(_), false) => Err(unexpected(claims, "aud", "the expected `audience`")),
            // Cognito names an audience only if the client asked for one.
            (Some(_), true) if !self.client_ids.is_empty() => Ok(()),
            (Some(_), true) => Err(
                "the token has no `aud`; for such an issuer, the operator sets `client_ids`".into(),
            ),
            // RFC 7519, section 4.1.3.
            (None, false) => {
                Err("the token has an `aud`, and this server has no `audience` set to match".into())
            }
        }
    }

    fn check_client(&self, claims: &JsonObject) -> Result<(), String> {
        if self.client_ids.is_empty() {
            return Ok(());
        }
        let claim = CLIENT_CLAIMS
            .into_iter()
            .find(|name| claims.get(name).is_some());
        let claim = claim.unwrap_or("client_id");
        match claims.get_string(claim) {
            Some(client) if self.client_ids.iter().any(|id| *id == client) => Ok(()),
            _ => Err(unexpected(claims, claim, "one of `client_ids`")),
        }
    }
}

/// Quotes the claim, which is a public name and the one thing that the operator needs to know.
fn unexpected(claims: &JsonObject, name: &str, wanted: &str) -> String {
    let found = claims.get(name);
    let found = found.as_ref().map_or("missing", |claim| claim.as_str());
    let found: String = found
        .chars()
        .filter(char::is_ascii_graphic)
        .take(MAX_QUOTED_CHARS)
        .collect();
    format!("the token's `{name}` is {found}, and must be {wanted}")
}

fn time(claims: &JsonObject, name: &str) -> Option<SystemTime> {
    let seconds = claims.get(name)?.as_str().parse().ok()?;
    UNIX_EPOCH.checked_add(Duration::try_from_secs_f64(seconds).ok()?)
}
