//! Accepts connections, and lets them finish at the end.
//!
//! `axum::serve` will not do: it has no header timeout or size cap to set, and cannot close an idle
//! connection to make room for a new one.

use std::io;
use std::net::SocketAddr;
use std::pin::Pin;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::{Abortable, Either, select};
use futures_util::stream::{FuturesUnordered, StreamExt};
use http::Request;
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use parking_lot::Mutex;
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use toolrack_core::{Handle, Result};
use tower_service::Service;

use super::admission::HostService;
use super::connections::{Connection, Connections};
use super::settings::{Limits, invalid};
use super::socket::Socket;

/// The cap on a request's line and headers; past it, 431. Every connection can make us hold twice
/// this much without showing a key.
const MAX_HEAD_BYTES: usize = 64 << 10;

/// With the usual 128, a burst of connections makes the next ones, probes too, wait for a second.
const BACKLOG: u32 = 4096;

/// hyper adds its timeout to the time of day, which must not overflow.
const LONGEST_TIMEOUT: Duration = Duration::from_secs(365 * 24 * 60 * 60);

const SLOW_HEADERS: &[u8] =
    b"HTTP/1.1 408 Request Timeout\r\nconnection: close\r\ncontent-length: 0\r\n\r\n";

#[derive(Debug)]
pub(super) struct Listener {
    address: SocketAddr,
    /// Here from the bind until accepting starts.
    socket: Mutex<Option<TcpListener>>,
    closing: CancellationToken,
    tasks: TaskTracker,
}

impl Listener {
    pub(super) async fn bind(address: &str, beyond_loopback: bool) -> Result<Self> {
        let failed = |hint: &str, cause| {
            invalid(format!("cannot listen on {address:?}; {hint}")).with_source(cause)
        };
        let found = tokio::net::lookup_host(address).await;
        let found = found.map_err(|cause| failed("write it like `127.0.0.1:8080`", cause))?;
        let mut candidates: Vec<_> = found.collect();
        // Where `localhost` means both, every client can reach IPv4.
        candidates.sort_by_key(SocketAddr::is_ipv6);
        let exposed = |candidate: &SocketAddr| !candidate.ip().to_canonical().is_loopback();
        if !beyond_loopback && candidates.iter().any(exposed) {
            return Err(invalid(format!(
                "listening on {address:?} would let anyone on the network use every route; \
                 turn on authentication, listen on 127.0.0.1, or set `allow_unauthenticated`"
            )));
        }
        let mut socket = Err(io::ErrorKind::AddrNotAvailable.into());
        for candidate in candidates {
            socket = socket.or_else(|_| listen(candidate));
        }
        let socket = socket.map_err(|cause| failed("choose another address or port", cause))?;
        Ok(Self {
            address: socket.local_addr()?,
            socket: Mutex::new(Some(socket)),
            closing: CancellationToken::new(),
            tasks: TaskTracker::new(),
        })
    }

    pub(super) fn address(&self) -> SocketAddr {
        self.address
    }

    pub(super) fn start(&self, runtime: &Handle, service: HostService, limits: Limits) {
        let Some(socket) = self.socket.lock().take() else {
            return;
        };
        tracing::info!(address = %self.address, "listening");
        let acceptor = Acceptor {
            runtime: runtime.clone(),
            service,
            limits,
            closing: self.closing.clone(),
            tasks: self.tasks.clone(),
        };
        let accepting = self
            .closing
            .clone()
            .run_until_cancelled_owned(acceptor.run(socket));
        runtime.spawn(self.tasks.track_future(async {
            accepting.await;
        }));
    }

    /// Stops accepting, and waits for responses under way. The runtime drops any that are left.
    pub(super) async fn drain(&self, limit: Duration) {
        self.closing.cancel();
        self.tasks.close();
        if timeout(limit, self.tasks.wait()).await.is_err() {
            let connections = self.tasks.len();
            tracing::warn!(
                connections,
                "closing connections that outlasted `drain_timeout`"
            );
        }
    }
}

fn listen(address: SocketAddr) -> io::Result<TcpListener> {
    let socket = match address {
        SocketAddr::V4(_) => TcpSocket::new_v4()?,
        SocketAddr::V6(_) => TcpSocket::new_v6()?,
    };
    // On Windows this would let another program take the port.
    socket.set_reuseaddr(cfg!(unix))?;
    socket.bind(address)?;
    socket.listen(BACKLOG)
}

struct Acceptor {
    runtime: Handle,
    service: HostService,
    limits: Limits,
    closing: CancellationToken,
    tasks: TaskTracker,
}

impl Acceptor {
    async fn run(self, socket: TcpListener) {
        let connections = Connections::new(self.limits.max_connections);
        loop {
            match socket.accept().await {
                Ok((stream, _)) => {
                    if connections.is_full() {
                        connections.evict();
                        // Lets the evicted connection close, and the newest ones be read.
                        tokio::task::yield_now().await;
                    }
                    self.spawn(stream, &connections);
                }
                Err(error) => {
                    // Most often the process is out of file descriptors.
                    tracing::warn!(%error, "could not accept a connection");
                    connections.evict();
                    sleep(Duration::from_millis(100)).await;
                }
            }
        }
    }

    fn spawn(&self, stream: TcpStream, connections: &Connections) {
        let (connection, evicted) = connections.add();
        let (host, closing) = (self.service.clone(), self.closing.child_token());
        let serving = serve(stream, host, connection.clone(), self.limits, closing);
        // Not an `async` block, which would hold this large future twice.
        let serving = Abortable::new(serving, evicted).map(move |_| connection.remove());
        self.runtime.spawn(self.tasks.track_future(serving));
    }
}

async fn serve(
    stream: TcpStream,
    host: HostService,
    connection: Connection,
    limits: Limits,
    closing: CancellationToken,
) {
    let service = service_fn(move |mut request: Request<Incoming>| {
        request.extensions_mut().insert(connection.clone());
        host.clone().call(request)
    });
    let socket = TokioIo::new(Socket::new(stream, limits.body_timeout));
    let mut connection = http1::Builder::new()
        .timer(TokioTimer::new())
        .header_read_timeout(limits.header_timeout.min(LONGEST_TIMEOUT))
        .max_buf_size(MAX_HEAD_BYTES)
        .serve_connection(socket, service);
    // In a set it is polled only once it fires. Alone, it takes two locks at each wake-up.
    let mut signal = FuturesUnordered::from_iter([closing.cancelled()]);
    let ended = match select(&mut connection, signal.next()).await {
        Either::Left((ended, _)) => ended,
        Either::Right(_) => {
            Pin::new(&mut connection).graceful_shutdown();
            (&mut connection).await
        }
    };
    let parts = connection.into_parts();
    // An idle connection gets no 408, which its client could take for the answer to a new request.
    let slow = ended.as_ref().is_err_and(hyper::Error::is_timeout) && !parts.read_buf.is_empty();
    if let Err(error) = ended {
        tracing::debug!(%error, "a connection ended early");
    }
    let response = if slow { SLOW_HEADERS } else { &[] };
    let close = Box::pin(parts.io.into_inner().close(response));
    closing.run_until_cancelled(close).await;
}
