//! A token response as issuers write it, which the oauth2 crate's own type would often refuse.

use std::time::Duration;

use http::HeaderValue;
use oauth2::basic::{BasicErrorResponse, BasicTokenIntrospectionResponse, BasicTokenType};
use oauth2::{AccessToken, RefreshToken, Scope, StandardRevocableToken, TokenResponse};
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;

/// What issuers give as a bearer token's `token_type`. The second is Apigee's.
const BEARER_NAMES: [&str; 3] = ["Bearer", "BearerToken", ""];

pub(crate) type OAuthClient = oauth2::Client<
    BasicErrorResponse,
    Answer,
    BasicTokenIntrospectionResponse,
    StandardRevocableToken,
    BasicErrorResponse,
>;

#[derive(Debug, Deserialize, Serialize)]
pub(crate) struct Answer {
    access_token: AccessToken,
    token_type: Option<String>,
    #[serde(default)]
    expires_in: Value,
    #[serde(default, deserialize_with = "token_or_none")]
    refresh_token: Option<RefreshToken>,
    /// Text, or at some issuers a list.
    #[serde(default)]
    pub(crate) scope: Value,
}

impl Answer {
    /// The `Authorization` header, or what is wrong with the token.
    pub(crate) fn header(&self) -> Result<HeaderValue, &'static str> {
        let kind = self.token_type.as_deref().unwrap_or_default();
        if !BEARER_NAMES.iter().any(|it| kind.eq_ignore_ascii_case(it)) {
            return Err("a `token_type` other than Bearer");
        }
        bearer(&self.access_token).ok_or("an `access_token` that no header can carry")
    }
}

/// Issuers write `null`, `""` or `false` for no token.
fn token_or_none<'de, D: Deserializer<'de>>(field: D) -> Result<Option<RefreshToken>, D::Error> {
    Ok(match Value::deserialize(field)? {
        Value::String(token) if !token.is_empty() => Some(RefreshToken::new(token)),
        _ => None,
    })
}

pub(crate) fn bearer(token: &AccessToken) -> Option<HeaderValue> {
    let token = Some(token.secret().trim()).filter(|token| !token.is_empty())?;
    let mut header = HeaderValue::try_from(format!("Bearer {token}")).ok()?;
    header.set_sensitive(true);
    Some(header)
}

impl TokenResponse for Answer {
    type TokenType = BasicTokenType;

    fn access_token(&self) -> &AccessToken {
        &self.access_token
    }

    fn token_type(&self) -> &BasicTokenType {
        &BasicTokenType::Bearer
    }

    fn expires_in(&self) -> Option<Duration> {
        let seconds: f64 = match &self.expires_in {
            Value::String(text) => text.trim().parse().ok()?,
            number => number.as_f64()?,
        };
        Duration::try_from_secs_f64(seconds.max(0.0)).ok()
    }

    fn refresh_token(&self) -> Option<&RefreshToken> {
        self.refresh_token.as_ref()
    }

    fn scopes(&self) -> Option<&Vec<Scope>> {
        None
    }
}
