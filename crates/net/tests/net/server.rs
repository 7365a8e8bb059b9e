//! A server behind TLS that tells which connection each request came on.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::{HeaderMap, Method, Response};
use http_body_util::Full;
use hyper::body::Incoming;
use hyper::server::conn::{http1, http2};
use hyper_util::rt::{TokioExecutor, TokioIo};
use rustls::ServerConfig;
use rustls::crypto::aws_lc_rs::default_provider;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;
use tokio::task::AbortHandle;
use tokio_rustls::TlsAcceptor;
use tokio_rustls::server::TlsStream;
use toolrack_net::{Pool, Request, SendError};
use url::Url;

pub(crate) const BOTH: &[&str] = &["h2", "http/1.1"];
pub(crate) const HTTP1: &[&str] = &["http/1.1"];

/// The most requests at once on one of its HTTP/2 connections.
pub(crate) const STREAMS: u32 = 70;

#[derive(Default)]
pub(crate) struct Seen {
    pub(crate) connections: Vec<AbortHandle>,
    /// How many of those the client has closed.
    pub(crate) closed: usize,
    pub(crate) requests: Vec<http::request::Parts>,
}

pub(crate) struct Server {
    pub(crate) url: Url,
    pub(crate) pool: Pool,
    pub(crate) seen: watch::Sender<Seen>,
}

impl Server {
    pub(crate) async fn start(protocols: &[&str]) -> Self {
        Self::failing_first(protocols, None).await
    }

    /// Its first connection answers its first request with `frames` of HTTP/2, and closes.
    pub(crate) async fn failing_first(protocols: &[&str], mut frames: Option<Vec<u8>>) -> Self {
        let made = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
        let mut tls = ServerConfig::builder_with_provider(default_provider().into())
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_no_client_auth()
            .with_single_cert(vec![made.cert.der().clone()], made.signing_key.into())
            .unwrap();
        tls.alpn_protocols = protocols.iter().map(|it| it.as_bytes().into()).collect();
        let tls = TlsAcceptor::from(Arc::new(tls));
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = Url::parse(&format!("https://{}", listener.local_addr().unwrap())).unwrap();
        let seen = watch::Sender::<Seen>::default();
        let record = seen.clone();
        tokio::spawn(async move {
            for number in 0.. {
                let accepting = tls.accept(listener.accept().await.unwrap().0);
                let (seen, frames) = (record.clone(), frames.take());
                let task = tokio::spawn(async move {
                    match (accepting.await.unwrap(), frames) {
                        (stream, Some(frames)) => fail(stream, &frames).await,
                        (stream, None) => serve(stream, number, &seen).await,
                    }
                    seen.send_modify(|seen| seen.closed += 1);
                });
                record.send_modify(|seen| seen.connections.push(task.abort_handle()));
            }
        });
        let pool = Pool::trusting(&url, made.cert.pem().as_bytes()).unwrap();
        Self { url, pool, seen }
    }

    pub(crate) fn request(&self, path: &str) -> Request {
        Request {
            method: Method::POST,
            url: self.url.join(path).unwrap(),
            headers: HeaderMap::new(),
            body: "{}".into(),
        }
    }

    /// The number of the connection that has answered, from 0.
    pub(crate) async fn post(&self, path: &str) -> Result<usize, SendError> {
        let response = soon(self.pool.send(self.request(path))).await?;
        Ok(soon(response.text()).await.unwrap().parse().unwrap())
    }

    pub(crate) fn connections(&self) -> usize {
        self.seen.borrow().connections.len()
    }

    pub(crate) async fn wait_until(&self, condition: impl Fn(&Seen) -> bool) {
        soon(self.seen.subscribe().wait_for(condition))
            .await
            .unwrap();
    }
}

/// Fails a test that would hang.
pub(crate) async fn soon<T>(work: impl Future<Output = T>) -> T {
    tokio::time::timeout(Duration::from_secs(30), work)
        .await
        .expect("it ends")
}

async fn serve(stream: TlsStream<TcpStream>, number: usize, seen: &watch::Sender<Seen>) {
    let is_http2 = stream.get_ref().1.alpn_protocol() == Some(b"h2");
    let service = hyper::service::service_fn(|request| respond(request, number, seen.clone()));
    let _ = if is_http2 {
        let mut builder = http2::Builder::new(TokioExecutor::new());
        builder.max_concurrent_streams(STREAMS);
        builder
            .serve_connection(TokioIo::new(stream), service)
            .await
    } else {
        http1::Builder::new()
            .serve_connection(TokioIo::new(stream), service)
            .await
    };
}

/// `/after/N` answers once the server has had that many requests, `/large` with 4 MB, and
/// `/close` as its connection's last.
async fn respond(
    request: http::Request<Incoming>,
    connection: usize,
    seen: watch::Sender<Seen>,
) -> Result<Response<Full<Bytes>>, Infallible> {
    let (path, (head, _body)) = (request.uri().path().to_owned(), request.into_parts());
    seen.send_modify(|seen| seen.requests.push(head));
    if let Some(count) = path.strip_prefix("/after/") {
        let is_time = |seen: &Seen| seen.requests.len() >= count.parse().unwrap();
        seen.subscribe().wait_for(is_time).await.unwrap();
    }
    let mut response = Response::new(match &*path {
        "/large" => vec![0; 4 << 20].into(),
        _ => connection.to_string().into(),
    });
    if path == "/close" {
        response
            .headers_mut()
            .insert("connection", "close".parse().unwrap());
    }
    Ok(response)
}

pub(crate) fn frame(kind: u8, stream: u32, words: &[u32]) -> Vec<u8> {
    let length = (words.len() as u32 * 4).to_be_bytes();
    let head = [&length[1..], &[kind, 0], &stream.to_be_bytes()].concat();
    head.into_iter()
        .chain(words.iter().flat_map(|it| it.to_be_bytes()))
        .collect()
}

async fn fail(mut stream: TlsStream<TcpStream>, frames: &[u8]) {
    const DATA: u8 = 0;
    const SETTINGS: u8 = 4;
    let (mut preface, mut head) = ([0; 24], [0xff; 9]);
    stream.read_exact(&mut preface).await.unwrap();
    stream.write_all(&frame(SETTINGS, 0, &[])).await.unwrap();
    while head[3] != DATA {
        stream.read_exact(&mut head).await.unwrap();
        let length = u32::from_be_bytes([0, head[0], head[1], head[2]]);
        stream
            .read_exact(&mut vec![0; length as usize])
            .await
            .unwrap();
    }
    stream.write_all(frames).await.unwrap();
    stream.shutdown().await.unwrap();
    let _ = stream.read_to_end(&mut Vec::new()).await;
}
