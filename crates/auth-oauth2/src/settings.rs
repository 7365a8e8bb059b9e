//! The signer's settings, and the checks on them.

use std::str::FromStr;
use std::time::Duration;

use oauth2::AuthType;
use serde::Deserialize;
use toolrack_core::{Error, ErrorKind, Result, Secret};

use crate::SecretSource;
use crate::assertion::{PrivateKey, thumbprint};

/// Fields that the signer fills in, or that have a method of their own.
const RESERVED_FIELDS: [&str; 7] = [
    "assertion",
    "client_assertion",
    "client_assertion_type",
    "client_id",
    "client_secret",
    "grant_type",
    "scope",
];

/// Where a token request carries the client secret. It parses from `basic` or `post`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(try_from = "String")]
#[non_exhaustive]
pub enum AuthMethod {
    /// In the `Authorization` header: `client_secret_basic`.
    Basic,
    /// In the body: `client_secret_post`.
    Post,
}

impl FromStr for AuthMethod {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        match name {
            "basic" | "client_secret_basic" => Ok(Self::Basic),
            "post" | "client_secret_post" => Ok(Self::Post),
            _ => Err(invalid("`auth_method` must be \"basic\" or \"post\"")),
        }
    }
}

impl AuthMethod {
    pub(crate) fn auth_type(self) -> AuthType {
        match self {
            Self::Basic => AuthType::BasicAuth,
            Self::Post => AuthType::RequestBody,
        }
    }
}

impl TryFrom<String> for AuthMethod {
    type Error = Error;

    fn try_from(name: String) -> Result<Self> {
        name.parse()
    }
}

/// What the credential is.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Proof {
    Secret,
    PrivateKey,
    /// Somebody else's JWT, as the client's credential.
    ClientAssertion,
    /// Somebody else's JWT, as the grant.
    Assertion,
}

/// What goes into a token request.
#[derive(Clone)]
pub(crate) struct Settings {
    pub(crate) client_id: String,
    pub(crate) proof: Proof,
    pub(crate) credential: SecretSource,
    pub(crate) auth_method: Option<AuthMethod>,
    pub(crate) key_id: Option<String>,
    pub(crate) certificate: Option<SecretSource>,
    pub(crate) assertion_audience: Option<String>,
    pub(crate) scope: Option<String>,
    pub(crate) audience: Option<String>,
    pub(crate) resource: Option<String>,
    pub(crate) fields: Vec<(String, Secret)>,
    pub(crate) default_lifetime: Duration,
    pub(crate) timeout: Duration,
}

impl Settings {
    pub(crate) fn names_resource(&self) -> bool {
        self.resource.is_some() || self.fields.iter().any(|(name, _)| name == "resource")
    }

    pub(crate) fn check(&self) -> Result<()> {
        if self.client_id.trim().is_empty() {
            return Err(invalid("the OAuth2 `client_id` is empty"));
        }
        if self.timeout.is_zero() {
            return Err(invalid("the OAuth2 `timeout` must be more than zero"));
        }
        if self.auth_method.is_some() && self.proof != Proof::Secret {
            return Err(invalid("`auth_method` applies only to a client secret"));
        }
        let signs = self.proof == Proof::PrivateKey;
        let shapes_jwt = self.key_id.is_some()
            || self.certificate.is_some()
            || self.assertion_audience.is_some();
        if shapes_jwt && !signs {
            return Err(invalid(
                "`key_id`, `certificate` and `assertion_audience` apply only to a private key",
            ));
        }
        if let Some(pem) = self.certificate.as_ref().and_then(SecretSource::fixed) {
            thumbprint(&pem?)?;
        }
        let mut names = self.fields.iter().map(|(name, _)| name.as_str());
        if let Some(name) = names.find(|name| RESERVED_FIELDS.contains(name)) {
            return Err(invalid(format!(
                "`{name}` cannot be an extra field, since the OAuth2 signer sets it"
            )));
        }
        match self.credential.fixed().transpose()? {
            Some(pem) if signs => PrivateKey::parse(&pem).map(drop),
            _ => Ok(()),
        }
    }
}

pub(crate) fn invalid(message: impl Into<String>) -> Error {
    Error::new(ErrorKind::InvalidConfig, message)
}
