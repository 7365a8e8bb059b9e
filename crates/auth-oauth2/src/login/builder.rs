//! Setting up a log-in.

use std::fmt;
use std::sync::Arc;

use aws_lc_rs::digest::{SHA256, digest};
use toolrack_core::{Result, Secret};
use url::Url;

use super::account::{Account, Settings};
use super::scope::is_scope;
use super::turn::Turns;
use super::{Login, TokenFolder, TokenStore};
use crate::SecretSource;
use crate::settings::invalid;
use crate::transport::{Throttle, Transport};

/// Sets up a [`Login`]. Most servers need none of its settings.
#[derive(Clone)]
#[must_use]
pub struct LoginBuilder {
    server: Secret,
    settings: Settings,
    transport: Transport,
    store: Option<Arc<dyn TokenStore>>,
}

impl Login {
    /// For the server at `url`. Each URL has a log-in of its own.
    pub fn builder(url: impl Into<Secret>) -> LoginBuilder {
        LoginBuilder {
            server: url.into(),
            settings: Settings::default(),
            transport: Transport::default(),
            store: None,
        }
    }
}

impl LoginBuilder {
    /// Sets the id that you registered with the issuer, or the URL of your client's metadata
    /// document. By default a log-in registers a client for itself.
    pub fn client_id(mut self, id: impl Into<String>) -> Self {
        self.settings.client_id = Some(id.into());
        self
    }

    /// Sets the secret of [`client_id`](Self::client_id).
    pub fn client_secret(mut self, secret: impl Into<SecretSource>) -> Self {
        self.settings.client_secret = Some(secret.into());
        self
    }

    /// Sets the issuer, in place of the one that the server names.
    pub fn issuer(mut self, url: impl Into<String>) -> Self {
        self.settings.issuer = Some(url.into());
        self
    }

    /// Sets the scopes to ask for, in place of those that the server names.
    pub fn scope(mut self, scope: impl Into<String>) -> Self {
        self.settings.scope = Some(scope.into());
        self
    }

    /// Sets `resource` (RFC 8707). The default is the server's name for itself, and `""` leaves the
    /// field out.
    pub fn resource(mut self, resource: impl Into<String>) -> Self {
        self.settings.resource = Some(resource.into());
        self
    }

    /// Sets the address on this machine that the browser comes back to. One with no port gets a
    /// free one. The default is `http://127.0.0.1/callback`.
    pub fn redirect_uri(mut self, url: impl Into<String>) -> Self {
        self.settings.redirect_uri = Some(url.into());
        self
    }

    /// Sets the port of [`redirect_uri`](Self::redirect_uri), whose default is then
    /// `http://localhost:PORT/callback`.
    pub fn redirect_port(mut self, port: u16) -> Self {
        self.settings.redirect_port = Some(port);
        self
    }

    /// Sets the command that a `LOGIN_REQUIRED` error tells its reader to run. Remote callers read
    /// it too.
    pub fn command(mut self, command: impl Into<String>) -> Self {
        self.settings.command = Some(command.into());
        self
    }

    /// Sets where the log-in is kept. The default is [`TokenFolder::of_user`], which the `toolrack`
    /// command uses too.
    pub fn store(mut self, store: impl TokenStore) -> Self {
        self.store = Some(Arc::new(store));
        self
    }

    /// Lets tokens travel unencrypted beyond this machine. The default is `false`.
    pub fn allow_http(mut self, allow: bool) -> Self {
        self.transport.allow_http = allow;
        self
    }

    /// Trusts the certificate authorities in `pem`, beside the system's.
    pub fn ca_certificate(mut self, pem: impl Into<Vec<u8>>) -> Self {
        self.transport.ca_certificate = pem.into();
        self
    }

    /// Checks the settings, and fails with `INVALID_CONFIG` if one is wrong. Nothing is read yet.
    pub fn build(self) -> Result<Login> {
        let settings = self.settings;
        if settings.client_secret.is_some() && settings.client_id.is_none() {
            return Err(invalid("`client_secret` needs a `client_id`"));
        }
        let mut scopes = settings.scope.iter().flat_map(|it| it.split_whitespace());
        if let Some(word) = scopes.find(|word| !is_scope(word)) {
            return Err(invalid(format!(
                "`scope` has {word:.80?}, and a scope is up to 256 ASCII characters with no quotes"
            )));
        }
        let transport = Transport {
            throttle: Throttle::default(),
            ..self.transport
        };
        toolrack_net::Client::check_pem(&transport.ca_certificate)?;
        let server = transport.configured("the server's URL", self.server.expose())?;
        let store = match self.store {
            Some(store) => store,
            None => Arc::new(TokenFolder::of_user()?),
        };
        Ok(Login::new(Account {
            key: key(&server),
            server,
            settings,
            transport,
            store,
            turns: Turns::default(),
        }))
    }
}

/// A digest, since a URL may hold a key. The query counts, since it may pick another server.
fn key(server: &Url) -> String {
    let origin = server.origin().ascii_serialization();
    let (path, query) = (server.path(), server.query().unwrap_or_default());
    let name = format!("{origin}{}?{query}", path.trim_end_matches('/'));
    let digest = digest(&SHA256, name.as_bytes());
    String::from_iter(digest.as_ref().iter().map(|byte| format!("{byte:02x}")))
}

impl fmt::Debug for LoginBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("LoginBuilder").finish_non_exhaustive()
    }
}
