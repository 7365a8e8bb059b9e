//! The plugin that serves routes.

mod admission;
mod connections;
mod cors;
mod listener;
mod origins;
mod request_body;
mod response_body;
mod router;
mod settings;
mod socket;
mod ticket;

use std::net::SocketAddr;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

pub use admission::HostService;
use admission::{Serving, Shared};
use listener::Listener;
use origins::Origins;
use router::Router;
use settings::Limits;
use toolrack_core::{Handle, Plugin, Result, Setup, async_trait};

use crate::auth::Gate;
use crate::route::Hosted;

/// The plugin `http`, which serves every [`Route`](crate::Route) inside every
/// [`Middleware`](crate::Middleware), and `/healthz` and `/readyz`.
///
/// It speaks HTTP/1.1 without TLS and keeps no state per client. It refuses a request whose `Host`
/// or `Origin` it does not know, which keeps web pages away from a server on loopback.
///
/// Callers share `max_in_flight`, `max_connections` and `max_buffered_bytes` as
/// [`Quota`](crate::Quota)s. With auth on, the callers of public routes together get a quarter.
///
/// ```
/// use toolrack_core::Runtime;
/// use toolrack_http::Host;
///
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> toolrack_core::Result<()> {
/// let host = Host::bind("127.0.0.1:0").allowed_hosts(["tools.example.com"]);
/// let handle = host.handle();
/// let rack = Runtime::builder().plugin(host).start().await?;
/// println!("listening on {}", handle.address().unwrap());
/// rack.stop().await
/// # }
/// ```
#[derive(Debug)]
#[must_use]
pub struct Host {
    address: Option<String>,
    allow_unauthenticated: bool,
    allowed_hosts: Vec<String>,
    allowed_origins: Vec<String>,
    limits: Limits,
    shared: Arc<Shared>,
    started: Option<Started>,
}

#[derive(Debug)]
struct Started {
    runtime: Handle,
    origins: Origins,
    listener: OnceLock<Listener>,
}

impl Host {
    /// A host that listens on `address`, such as `127.0.0.1:8080`. Port 0 picks a free port.
    pub fn bind(address: impl ToString) -> Self {
        Self {
            address: Some(address.to_string()),
            ..Self::embedded()
        }
    }

    /// A host that does not listen. Mount its [`service`](Self::service) in your own server, which
    /// then decides who can reach it and how connections are limited.
    pub fn embedded() -> Self {
        Self {
            address: None,
            allow_unauthenticated: false,
            allowed_hosts: Vec::new(),
            allowed_origins: Vec::new(),
            limits: Limits {
                max_body_bytes: 16 << 20,
                max_buffered_bytes: 256 << 20,
                max_in_flight: 1024,
                max_connections: 4096,
                header_timeout: Duration::from_secs(75),
                body_timeout: Duration::from_secs(30),
                drain_timeout: Duration::from_secs(5),
            },
            shared: Arc::default(),
            started: None,
        }
    }

    /// Adds values of the `Host` header to accept, beside loopback and the bound address: `name`
    /// for any port, `name:port` for one, or `*` for any host.
    pub fn allowed_hosts(mut self, hosts: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.allowed_hosts.extend(hosts.into_iter().map(Into::into));
        self
    }

    /// Adds values of the `Origin` header to accept, beside the host's own: `scheme://name[:port]`,
    /// or `*` for any. A request without the header, as from anything but a browser, always passes.
    pub fn allowed_origins(mut self, origins: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.allowed_origins
            .extend(origins.into_iter().map(Into::into));
        self
    }

    /// Allows listening beyond loopback without [`Auth`](crate::Auth), where anyone who can connect
    /// can use every route. By default that fails the start.
    pub fn allow_unauthenticated(mut self, allow: bool) -> Self {
        self.allow_unauthenticated = allow;
        self
    }

    /// The largest request body; past it, 413. The default is 16 MiB.
    pub fn max_body_bytes(mut self, bytes: usize) -> Self {
        self.limits.max_body_bytes = bytes;
        self
    }

    /// The most bytes in the bodies of requests in progress; past it, 429. As many may be in
    /// responses that wait for their readers; past it, a response is dropped for a 507. Bodies of
    /// up to 64 KiB are not counted. The default is 256 MiB.
    pub fn max_buffered_bytes(mut self, bytes: usize) -> Self {
        self.limits.max_buffered_bytes = bytes;
        self
    }

    /// The most requests in progress, streams included unless [`LongLived`](crate::LongLived);
    /// past it, 429. The default is 1,024.
    pub fn max_in_flight(mut self, requests: usize) -> Self {
        self.limits.max_in_flight = requests;
        self
    }

    /// The most connections with a request in progress; past it, 429. The default is 4,096, and the
    /// process's limit on open files may lower it.
    ///
    /// Another 64 may be open, so that probes get through. Past that, an idle connection is closed
    /// for each new one, first of all those that have shown no credential.
    pub fn max_connections(mut self, connections: usize) -> Self {
        self.limits.max_connections = connections;
        self
    }

    /// How long a connection has to deliver its next request's headers. Past it, an idle one is
    /// closed and a slow one gets 408. The default is 75 seconds, which outlasts the 60 for which
    /// load balancers commonly keep an idle connection.
    pub fn header_timeout(mut self, timeout: Duration) -> Self {
        self.limits.header_timeout = timeout;
        self
    }

    /// How long a client has to send a request's body, or else 408; and how long it may leave a
    /// response unread, or else lose the connection. The default is 30 seconds.
    pub fn body_timeout(mut self, timeout: Duration) -> Self {
        self.limits.body_timeout = timeout;
        self
    }

    /// How long responses may take to finish once the runtime's tool calls have drained. The
    /// default is 5 seconds.
    pub fn drain_timeout(mut self, timeout: Duration) -> Self {
        self.limits.drain_timeout = timeout;
        self
    }

    /// A handle that outlives passing the host to the runtime.
    pub fn handle(&self) -> HostHandle {
        HostHandle(Arc::clone(&self.shared))
    }

    /// The host as a tower service. It answers 503 until the runtime has started.
    ///
    /// ```
    /// use toolrack_http::Host;
    ///
    /// let host = Host::embedded();
    /// let app: axum::Router = axum::Router::new().nest_service("/tools", host.service());
    /// ```
    pub fn service(&self) -> HostService {
        HostService(Arc::clone(&self.shared))
    }
}

#[async_trait]
impl Plugin for Host {
    fn name(&self) -> &str {
        "http"
    }

    async fn init(&mut self, setup: &mut Setup) -> Result<()> {
        self.limits.check()?;
        if self.address.is_some() {
            self.limits.max_connections = connections::affordable(self.limits.max_connections);
        }
        self.started = Some(Started {
            runtime: setup.handle(),
            origins: Origins::new(&self.allowed_hosts, &self.allowed_origins)?,
            listener: OnceLock::new(),
        });
        setup.contribute(Hosted);
        Ok(())
    }

    /// Binds only now, when it is known whether any plugin turned auth on.
    async fn ready(&self) -> Result<()> {
        let Some(started) = &self.started else {
            return Ok(());
        };
        let runtime = &started.runtime;
        let gate = runtime.contributions::<Gate>().pop();
        let beyond_loopback = gate.is_some() || self.allow_unauthenticated;
        // The program may have a host for each tenant, and we cannot tell their callers apart.
        if gate.is_none() && self.address.is_none() {
            runtime.isolate_anonymous_approvals();
        }
        let router = Router::new(runtime.contributions(), gate, &runtime.contributions())?;
        let mut origins = started.origins.clone();
        if let Some(address) = &self.address {
            let bound = Listener::bind(address, beyond_loopback).await?;
            origins.allow_address(bound.address().ip());
            self.shared.address.get_or_init(|| bound.address());
            started.listener.get_or_init(|| bound);
        }
        self.shared
            .serving
            .get_or_init(|| Serving::new(runtime.clone(), origins, router, self.limits));
        if let Some(listener) = started.listener.get() {
            listener.start(runtime, self.service(), self.limits);
        }
        Ok(())
    }

    async fn close(&self) -> Result<()> {
        if let Some(listener) = self.started.as_ref().and_then(|s| s.listener.get()) {
            listener.drain(self.limits.drain_timeout).await;
        }
        Ok(())
    }
}

/// Tells where a [`Host`] listens. Take it before the start, and read it after.
#[derive(Debug, Clone)]
pub struct HostHandle(Arc<Shared>);

impl HostHandle {
    /// The bound address, with the real port where 0 was asked for. It is `None` before the start,
    /// and for a host that does not listen.
    pub fn address(&self) -> Option<SocketAddr> {
        self.0.address.get().copied()
    }
}
