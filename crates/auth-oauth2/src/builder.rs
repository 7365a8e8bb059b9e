//! Setting up a signer.

use std::fmt;
use std::time::Duration;

use toolrack_core::{Result, Secret};

use crate::discovery::Issuer;
use crate::fetcher::{Fetcher, Start};
use crate::settings::{AuthMethod, Proof, Settings, invalid};
use crate::transport::{Throttle, Transport};
use crate::{ClientCredentials, SecretSource};

/// The `issuer` that lets the server name one.
const DISCOVER: &str = "discover";

/// Sets up a [`ClientCredentials`] signer.
///
/// It needs an [`issuer`](Self::issuer) or a [`token_url`](Self::token_url). With neither, no
/// credential is sent, and signing fails with the issuer that the server names.
#[derive(Clone)]
#[must_use]
pub struct ClientCredentialsBuilder {
    settings: Settings,
    token_url: Option<String>,
    issuer: Option<String>,
    transport: Transport,
}

impl ClientCredentials {
    /// For a client that has a secret.
    pub fn with_secret(
        client_id: impl Into<String>,
        secret: impl Into<SecretSource>,
    ) -> ClientCredentialsBuilder {
        ClientCredentialsBuilder::new(client_id.into(), Proof::Secret, secret.into())
    }

    /// For a client that signs a JWT with its private key (`private_key_jwt`). The key is RSA,
    /// P-256, P-384 or Ed25519, as unencrypted PEM.
    pub fn with_private_key(
        client_id: impl Into<String>,
        pem: impl Into<SecretSource>,
    ) -> ClientCredentialsBuilder {
        ClientCredentialsBuilder::new(client_id.into(), Proof::PrivateKey, pem.into())
    }

    /// For a workload that is given a JWT by its platform, and shows it in place of a secret
    /// (RFC 7523, section 2.2), as Entra's federated credentials need.
    pub fn with_client_assertion(
        client_id: impl Into<String>,
        jwt: impl Into<SecretSource>,
    ) -> ClientCredentialsBuilder {
        ClientCredentialsBuilder::new(client_id.into(), Proof::ClientAssertion, jwt.into())
    }

    /// For a workload that is given a JWT by its platform, and trades it for a token with the
    /// JWT-bearer grant (RFC 7523, section 2.1).
    pub fn with_assertion(
        client_id: impl Into<String>,
        jwt: impl Into<SecretSource>,
    ) -> ClientCredentialsBuilder {
        ClientCredentialsBuilder::new(client_id.into(), Proof::Assertion, jwt.into())
    }
}

impl ClientCredentialsBuilder {
    fn new(client_id: String, proof: Proof, credential: SecretSource) -> Self {
        Self {
            settings: Settings {
                client_id,
                proof,
                credential,
                auth_method: None,
                key_id: None,
                certificate: None,
                assertion_audience: None,
                scope: None,
                audience: None,
                resource: None,
                fields: Vec::new(),
                default_lifetime: Duration::from_secs(300),
                timeout: Duration::from_secs(30),
            },
            token_url: None,
            issuer: None,
            transport: Transport::default(),
        }
    }

    /// Sets the token endpoint, in place of the one in the issuer's metadata.
    pub fn token_url(mut self, url: impl Into<String>) -> Self {
        self.token_url = Some(url.into());
        self
    }

    /// Sets the issuer, whose metadata names the token endpoint.
    ///
    /// `"discover"` lets the server name the issuer, and so decide who gets the credentials.
    pub fn issuer(mut self, url: impl Into<String>) -> Self {
        self.issuer = Some(url.into());
        self
    }

    /// Sets `scope`, sent as written. Where the server names the issuer, the default is what the
    /// server asks for, and `""` leaves the field out.
    pub fn scope(mut self, scope: impl Into<String>) -> Self {
        self.settings.scope = Some(scope.into());
        self
    }

    /// Sets `audience`, sent as written.
    pub fn audience(mut self, audience: impl Into<String>) -> Self {
        self.settings.audience = Some(audience.into());
        self
    }

    /// Sets `resource` (RFC 8707), sent as written. With an `issuer`, the default is the server's
    /// name for itself or else its URL, and `""` leaves the field out.
    pub fn resource(mut self, resource: impl Into<String>) -> Self {
        self.settings.resource = Some(resource.into());
        self
    }

    /// Adds a field to the token request, sent as written.
    pub fn field(mut self, name: impl Into<String>, value: impl Into<Secret>) -> Self {
        self.settings.fields.push((name.into(), value.into()));
        self
    }

    /// Sets where the secret goes. The default is Basic, unless the issuer's metadata offers only
    /// the body.
    pub fn auth_method(mut self, method: AuthMethod) -> Self {
        self.settings.auth_method = Some(method);
        self
    }

    /// Sets the `kid` of the JWT that the private key signs.
    pub fn key_id(mut self, id: impl Into<String>) -> Self {
        self.settings.key_id = Some(id.into());
        self
    }

    /// Sets the private key's certificate, as PEM, for an issuer that knows keys by their
    /// certificates, as Entra does. The JWT then has its thumbprint in `x5t#S256`, and an RSA key
    /// prefers PS256.
    pub fn certificate(mut self, pem: impl Into<SecretSource>) -> Self {
        self.settings.certificate = Some(pem.into());
        self
    }

    /// Sets the `aud` of the JWT that the private key signs. The default is the issuer, or the
    /// token URL if there is a [`certificate`](Self::certificate) or no issuer is known.
    pub fn assertion_audience(mut self, audience: impl Into<String>) -> Self {
        self.settings.assertion_audience = Some(audience.into());
        self
    }

    /// Sets how long a token without `expires_in` is taken to last. The default is 5 minutes.
    pub fn default_lifetime(mut self, lifetime: Duration) -> Self {
        self.settings.default_lifetime = lifetime;
        self
    }

    /// Sets how long getting a token may take, with discovery and reading the credential. The
    /// default is 30 seconds.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.settings.timeout = timeout;
        self
    }

    /// Lets credentials and tokens travel unencrypted beyond this machine. The default is `false`.
    pub fn allow_http(mut self, allow: bool) -> Self {
        self.transport.allow_http = allow;
        self
    }

    /// Trusts the certificate authorities in `pem`, beside the system's.
    pub fn ca_certificate(mut self, pem: impl Into<Vec<u8>>) -> Self {
        self.transport.ca_certificate = pem.into();
        self
    }

    /// Checks the settings, and fails with `INVALID_CONFIG` if one is wrong. Nothing is fetched
    /// until the first request is signed.
    pub fn build(self) -> Result<ClientCredentials> {
        self.settings.check()?;
        // Signers from clones of this builder may be different clients to the issuer.
        let transport = Transport {
            throttle: Throttle::default(),
            ..self.transport
        };
        toolrack_net::Client::check_pem(&transport.ca_certificate)?;
        let issuer = |name| Issuer::configured(name, &transport);
        let start = match (self.token_url, self.issuer.as_deref().map(str::trim)) {
            (Some(_), Some(DISCOVER)) => {
                return Err(invalid(
                    "give `token_url` or `issuer = \"discover\"`, not both",
                ));
            }
            (Some(url), name) => Start::TokenUrl(
                transport.configured("`token_url`", &url)?,
                name.map(issuer).transpose()?,
            ),
            (None, Some(DISCOVER)) => Start::Server { is_trusted: true },
            (None, Some(name)) => Start::Issuer(issuer(name)?),
            (None, None) => Start::Server { is_trusted: false },
        };
        let fetcher = Fetcher::new(self.settings, start, transport);
        Ok(ClientCredentials::new(fetcher))
    }
}

impl fmt::Debug for ClientCredentialsBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ClientCredentialsBuilder")
            .field("proof", &self.settings.proof)
            .finish_non_exhaustive()
    }
}
