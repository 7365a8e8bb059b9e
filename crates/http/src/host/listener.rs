//! Accepts connections, and lets them finish at the end.

use std::net::SocketAddr;
use std::pin::Pin;
use std::time::Duration;

use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use parking_lot::Mutex;
use tokio::net::{TcpListener, TcpStream};
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use toolrack_core::{Handle, Result};

use super::socket::Socket;
use super::{HostService, Limits, invalid, slots};

/// The cap on a request's line and headers; past it, 431.
const MAX_HEAD_BYTES: usize = 128 << 10;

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
        let socket = TcpListener::bind(candidates.as_slice()).await;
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
        let accepting = (self.closing.clone()).run_until_cancelled_owned(acceptor.run(socket));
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

struct Acceptor {
    runtime: Handle,
    service: HostService,
    limits: Limits,
    closing: CancellationToken,
    tasks: TaskTracker,
}

impl Acceptor {
    async fn run(self, socket: TcpListener) {
        let connections = slots(self.limits.max_connections);
        while let Ok(slot) = connections.clone().acquire_owned().await {
            match socket.accept().await {
                Ok((stream, _)) => {
                    let closing = self.closing.child_token();
                    let serving = serve(stream, self.service.clone(), self.limits, closing);
                    self.runtime.spawn(self.tasks.track_future(async move {
                        serving.await;
                        drop(slot);
                    }));
                }
                Err(error) => {
                    // Most often the process is out of file descriptors, which time may cure.
                    tracing::warn!(%error, "could not accept a connection");
                    sleep(Duration::from_millis(100)).await;
                }
            }
        }
    }
}

async fn serve(
    stream: TcpStream,
    service: HostService,
    limits: Limits,
    closing: CancellationToken,
) {
    let socket = TokioIo::new(Socket::new(stream, limits.body_timeout));
    let mut connection = http1::Builder::new()
        .timer(TokioTimer::new())
        .header_read_timeout(limits.header_timeout.min(LONGEST_TIMEOUT))
        .max_buf_size(MAX_HEAD_BYTES)
        .serve_connection(socket, TowerToHyperService::new(service));
    let ended = match closing.run_until_cancelled(&mut connection).await {
        Some(ended) => ended,
        None => {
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
    let last_words = if slow { SLOW_HEADERS } else { &[] };
    (closing.run_until_cancelled(parts.io.into_inner().close(last_words))).await;
}
