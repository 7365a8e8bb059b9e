//! Special ways to reach a server.

use std::path::PathBuf;

use reqwest::dns::{Addrs, Name, Resolve, Resolving};
use reqwest::{ClientBuilder, Identity, Proxy};
use toolrack_core::{Error, ErrorKind, Result, Secret};
use url::Url;

/// What [`Client::with`](crate::Client::with) does beyond the usual.
#[derive(Clone, Default)]
pub struct Options {
    /// Trust none of the system's certificate authorities.
    pub without_system_roots: bool,
    /// A client certificate and its key, as one PEM text.
    pub identity: Option<Secret>,
    /// A proxy for every request, in place of the environment's.
    pub proxy: Option<Url>,
    /// Use none of the environment's proxies.
    pub without_proxy: bool,
    /// Another name for the server's host. A request to that name has TLS verify it instead.
    pub alias: Option<String>,
    /// The Unix socket to connect to.
    pub unix_socket: Option<PathBuf>,
}

impl Options {
    pub(crate) fn apply(&self, mut builder: ClientBuilder, url: &Url) -> Result<ClientBuilder> {
        let invalid = |message| Error::new(ErrorKind::InvalidConfig, message);
        if self.without_system_roots {
            builder = builder.tls_certs_only([]);
        }
        if let Some(pem) = &self.identity {
            builder =
                builder.identity(Identity::from_pem(pem.expose().as_bytes()).map_err(|_| {
                    invalid("the client certificate and its key must be unencrypted PEM")
                })?);
        }
        if self.without_proxy {
            builder = builder.no_proxy();
        }
        if let Some(proxy) = &self.proxy {
            let proxy = Proxy::all(proxy.clone());
            builder = builder.proxy(proxy.map_err(|_| invalid("the proxy's URL has no host"))?);
        }
        if let Some((name, host)) = self.alias.clone().zip(url.host_str()) {
            let host = host.trim_matches(['[', ']']).to_owned();
            builder = builder.dns_resolver(Alias { name, host });
        }
        match &self.unix_socket {
            None => Ok(builder),
            #[cfg(unix)]
            Some(path) => Ok(builder.unix_socket(path.clone())),
            #[cfg(not(unix))]
            Some(_) => Err(invalid("this system has no Unix sockets")),
        }
    }
}

/// The proxy's URL may hold a password.
impl std::fmt::Debug for Options {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Options").finish_non_exhaustive()
    }
}

/// Resolves `name` as `host`, and any other name, such as a proxy's, as itself.
struct Alias {
    name: String,
    host: String,
}

impl Resolve for Alias {
    fn resolve(&self, name: Name) -> Resolving {
        let host = match name.as_str() {
            name if name == self.name => self.host.clone(),
            other => other.to_owned(),
        };
        Box::pin(async { Ok(Box::new(tokio::net::lookup_host((host, 0)).await?) as Addrs) })
    }
}
