//! The server that does nothing, as if it were hosted: behind TLS, and a relay that delays.

use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use anyhow::Result;
use clap::Parser;
use hyper::server::conn::{http1, http2};
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use rustls::ServerConfig;
use rustls::crypto::aws_lc_rs::default_provider;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::tcp::{OwnedReadHalf, OwnedWriteHalf};
use tokio::net::{TcpListener, TcpStream};
use tokio::time::{Instant, sleep, sleep_until};
use tokio_rustls::TlsAcceptor;

use super::upstream::{self, Answers, Replies, respond};

const ONE_WAY: Duration = Duration::from_millis(40);

/// When Node and uvicorn close an idle connection.
const HTTP1_IDLE_TIMEOUT: Duration = Duration::from_secs(5);

/// It runs for as long as the runtime does.
pub(crate) struct Distant {
    pub(crate) url: String,
    pub(crate) certificate: String,
    connections: Arc<AtomicUsize>,
}

impl Distant {
    /// `protocol` is the one that it offers: `h2` or `http/1.1`.
    pub(crate) async fn start(protocol: &str) -> Result<Self> {
        let made = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()])?;
        let builder = ServerConfig::builder_with_provider(default_provider().into());
        let builder = builder
            .with_safe_default_protocol_versions()?
            .with_no_client_auth();
        let mut tls =
            builder.with_single_cert(vec![made.cert.der().clone()], made.signing_key.into())?;
        tls.alpn_protocols = vec![protocol.into()];
        let tls = TlsAcceptor::from(Arc::new(tls));
        let answers = Arc::new(Answers::new(&upstream::Options::parse_from(["upstream"]))?);
        let server = listen(move |socket| serve(socket, tls.clone(), Arc::clone(&answers))).await?;

        let connections = Arc::new(AtomicUsize::new(0));
        let count = Arc::clone(&connections);
        let front = listen(move |socket| {
            count.fetch_add(1, Ordering::Relaxed);
            relay(socket, server)
        });
        Ok(Self {
            url: format!("https://{}/mcp", front.await?),
            certificate: made.cert.pem(),
            connections,
        })
    }

    /// How many connections have been opened since this was last asked.
    pub(crate) fn new_connections(&self) -> usize {
        self.connections.swap(0, Ordering::Relaxed)
    }
}

async fn listen<F: Future<Output = Result<()>> + Send + 'static>(
    handle: impl Fn(TcpStream) -> F + Send + 'static,
) -> Result<SocketAddr> {
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let address = listener.local_addr()?;
    tokio::spawn(async move {
        while let Ok((socket, _)) = listener.accept().await {
            let _ = socket.set_nodelay(true);
            tokio::spawn(handle(socket));
        }
    });
    Ok(address)
}

async fn serve(socket: TcpStream, tls: TlsAcceptor, answers: Arc<Answers>) -> Result<()> {
    let stream = tls.accept(socket).await?;
    let is_http2 = stream.get_ref().1.alpn_protocol() == Some(b"h2");
    let service = move |request| respond(Arc::clone(&answers), Replies::Json, request);
    let (stream, service) = (TokioIo::new(stream), hyper::service::service_fn(service));
    if is_http2 {
        let builder = http2::Builder::new(TokioExecutor::new());
        return Ok(builder.serve_connection(stream, service).await?);
    }
    let mut builder = http1::Builder::new();
    builder
        .timer(TokioTimer::new())
        .header_read_timeout(HTTP1_IDLE_TIMEOUT);
    Ok(builder.serve_connection(stream, service).await?)
}

async fn relay(near: TcpStream, server: SocketAddr) -> Result<()> {
    // The round trip of TCP's handshake, which the kernel has answered at once.
    sleep(2 * ONE_WAY).await;
    let far = TcpStream::connect(server).await?;
    far.set_nodelay(true)?;
    let (near, far) = (near.into_split(), far.into_split());
    let _ = tokio::join!(delay(near.0, far.1), delay(far.0, near.1));
    Ok(())
}

/// Passes each chunk on, and then the end, a fixed time after it came.
async fn delay(mut from: OwnedReadHalf, mut to: OwnedWriteHalf) -> Result<()> {
    let (sender, mut on_the_way) = tokio::sync::mpsc::channel(1024);
    tokio::spawn(async move {
        loop {
            let mut chunk = Vec::with_capacity(1 << 16);
            let count = from.read_buf(&mut chunk).await.unwrap_or(0);
            if sender
                .send((Instant::now() + ONE_WAY, chunk))
                .await
                .is_err()
                || count == 0
            {
                break;
            }
        }
    });
    while let Some((due, chunk)) = on_the_way.recv().await {
        sleep_until(due).await;
        to.write_all(&chunk).await?;
    }
    Ok(())
}
