//! Building the client, and sending with it.

use std::error::Error as StdError;
use std::time::Duration;

use bytes::{Bytes, BytesMut};
use http::header::{ACCEPT_ENCODING, CONTENT_ENCODING};
use http::{HeaderMap, HeaderValue, Method};
use toolrack_core::{Error, ErrorKind, Result};
use url::{Host, Url};

use crate::{Options, redirect, shown};

pub(crate) const OUR_NAME: &str = concat!("toolrack/", env!("CARGO_PKG_VERSION"));

pub(crate) const TCP_KEEPALIVE: Duration = Duration::from_secs(30);

pub(crate) const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

/// Under the five seconds after which Node and uvicorn close an idle connection. A request that
/// meets that close on its way cannot be told from one that ran.
pub(crate) const IDLE_TIMEOUT: Duration = Duration::from_secs(4);

/// A pooled HTTP client for one origin. Clones share the pool.
///
/// It has no deadline for a whole request, which would cut streams: each caller sets its own.
#[derive(Clone)]
pub struct Client(reqwest::Client);

/// A request that can be sent more than once.
#[derive(Clone)]
pub struct Request {
    /// The method.
    pub method: Method,
    /// The address, which may hold secrets.
    pub url: Url,
    /// The headers, which may hold secrets.
    pub headers: HeaderMap,
    /// The body.
    pub body: Bytes,
}

/// Why no response came. The text is safe to show.
#[derive(Debug)]
pub enum SendError {
    /// No connection was made, so the server did not get the request.
    Unreachable(String),
    /// The server answered with a redirect that we don't follow.
    Redirected(String),
    /// The connection broke, perhaps after the server got the request.
    Interrupted(String),
}

/// Why a body was not read.
#[derive(Debug)]
pub enum BodyError {
    /// It is longer than the cap.
    TooLarge,
    /// The connection broke, or the body cannot be decoded. The text is safe to show.
    Interrupted(String),
}

impl Client {
    /// A client for `url`'s origin that trusts the system's certificate authorities.
    pub fn new(url: &Url) -> Result<Self> {
        Self::trusting(url, &[])
    }

    /// A client that also trusts the certificates in `pem`, if there are any.
    pub fn trusting(url: &Url, pem: &[u8]) -> Result<Self> {
        Self::with(url, pem, &Options::default())
    }

    /// Like [`trusting`](Self::trusting), for a server that is reached in a special way.
    pub fn with(url: &Url, pem: &[u8], options: &Options) -> Result<Self> {
        let invalid = |message: String| Error::new(ErrorKind::InvalidConfig, message);
        let roots = certificates(pem)?;
        let identity = [(ACCEPT_ENCODING, HeaderValue::from_static("identity"))];
        let mut builder = reqwest::Client::builder()
            .user_agent(OUR_NAME)
            .redirect(reqwest::redirect::Policy::none())
            .referer(false)
            // With no such header, a server may pick any coding, and compressing holds events back.
            .default_headers(identity.into_iter().collect())
            // For a server that compresses all the same. Caps count the bytes that come out.
            .gzip(true)
            // On HTTP/2 reqwest has all requests share one connection. Those past the server's
            // stream limit wait unsent, and many fail whenever it retires the connection.
            .http1_only()
            .connect_timeout(CONNECT_TIMEOUT)
            .pool_idle_timeout(IDLE_TIMEOUT)
            .tcp_keepalive(TCP_KEEPALIVE)
            .tcp_nodelay(true);
        builder = match url.scheme() {
            "https" => builder.tls_certs_merge(roots),
            // Loading the system's certificates takes longer than the rest of a start.
            _ if is_loopback(url) => builder.tls_certs_only([]),
            _ => builder,
        };
        if is_loopback(url) {
            builder = builder.no_proxy();
        }
        let client = options.apply(builder, url)?.build().map_err(|error| {
            invalid(format!("no HTTP client could be made: {}", describe(error)))
        })?;
        Ok(Self(client))
    }

    /// Fails if [`trusting`](Self::trusting) would refuse `pem`, for a client that is made later.
    pub fn check_pem(pem: &[u8]) -> Result<()> {
        certificates(pem).map(drop)
    }

    /// The client itself, for a library that sends its own requests. It follows no redirect.
    pub fn reqwest(&self) -> reqwest::Client {
        self.0.clone()
    }

    /// Sends `request`, following a few redirects within its origin.
    pub async fn send(&self, request: Request) -> Result<reqwest::Response, SendError> {
        redirect::follow(request, |hop| self.send_once(hop)).await
    }

    /// Sends `request`, and gives a redirect back like any other response.
    pub async fn send_once(&self, request: Request) -> Result<reqwest::Response, SendError> {
        let mut builder = (self.0.request(request.method, request.url)).headers(request.headers);
        if !request.body.is_empty() {
            builder = builder.body(request.body);
        }
        builder.send().await.map_err(|error| {
            if error.is_connect() || error.is_builder() {
                SendError::Unreachable(describe(error))
            } else {
                SendError::Interrupted(describe(error))
            }
        })
    }
}

impl std::fmt::Debug for Client {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Client").finish_non_exhaustive()
    }
}

impl std::fmt::Debug for Request {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} {}", self.method, shown(&self.url))
    }
}

impl std::fmt::Display for SendError {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let (Self::Unreachable(text) | Self::Redirected(text) | Self::Interrupted(text)) = self;
        f.write_str(text)
    }
}

/// Fails, in words that are safe to show, if the body is compressed in a way that we cannot undo.
pub fn check_encoding(response: &reqwest::Response) -> Result<(), String> {
    // Servers also put charsets and other words here, over a body that is plain.
    const CODINGS: [&str; 5] = ["br", "compress", "deflate", "gzip", "zstd"];
    let headers = response.headers().get_all(CONTENT_ENCODING);
    let coding = headers.iter().find_map(|header| {
        let header = header.to_str().ok()?.to_ascii_lowercase();
        CODINGS.into_iter().find(|coding| header.contains(coding))
    });
    match coding.filter(|_| response.content_length() != Some(0)) {
        Some(coding) => Err(format!(
            "its answer is compressed with {coding}, though we sent `Accept-Encoding: identity`; \
             only a plain `Content-Encoding: gzip` can be read"
        )),
        None => Ok(()),
    }
}

/// Reads a whole body of up to `max_bytes`.
pub async fn read_body(
    mut response: reqwest::Response,
    max_bytes: usize,
) -> Result<Bytes, BodyError> {
    check_encoding(&response).map_err(BodyError::Interrupted)?;
    let declared = response.content_length().unwrap_or(0);
    let declared = (usize::try_from(declared).ok())
        .filter(|&length| length <= max_bytes)
        .ok_or(BodyError::TooLarge)?;
    let mut body = BytesMut::with_capacity(declared);
    let interrupted = |error| BodyError::Interrupted(describe(error));
    while let Some(chunk) = response.chunk().await.map_err(interrupted)? {
        if body.len() + chunk.len() > max_bytes {
            return Err(BodyError::TooLarge);
        }
        body.extend_from_slice(&chunk);
    }
    Ok(body.freeze())
}

/// The root cause of `error`, which is the useful part, without the URL that reqwest adds.
pub fn describe(error: reqwest::Error) -> String {
    root_cause(&error.without_url())
}

/// `error`, and then each of its causes.
pub(crate) fn causes<'a>(
    error: &'a (dyn StdError + 'static),
) -> impl Iterator<Item = &'a (dyn StdError + 'static)> {
    std::iter::successors(Some(error), |&cause| cause.source())
}

pub(crate) fn root_cause(error: &(dyn StdError + 'static)) -> String {
    let cause = causes(error).last().unwrap_or(error).to_string();
    if cause.contains("UnknownIssuer") {
        return cause + "; trust its CA with a `ca_file` setting, or with SSL_CERT_FILE";
    }
    cause
}

/// Whether `url` names this machine.
pub fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(Host::Domain(name)) => name == "localhost",
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.to_canonical().is_loopback(),
        None => false,
    }
}

fn certificates(pem: &[u8]) -> Result<Vec<reqwest::Certificate>> {
    (reqwest::Certificate::from_pem_bundle(pem).ok())
        .filter(|roots| !roots.is_empty() || pem.is_empty())
        .ok_or_else(|| {
            Error::new(
                ErrorKind::InvalidConfig,
                "the CA certificate is not in PEM form",
            )
        })
}
