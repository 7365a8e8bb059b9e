//! The way to one origin: TCP, the environment's proxy, and TLS.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use http::header::{ACCEPT, ACCEPT_ENCODING, AUTHORIZATION, HOST, PROXY_AUTHORIZATION, USER_AGENT};
use http::{HeaderMap, HeaderValue, Uri};
use hyper::rt::{Read, Write};
use hyper_rustls::HttpsConnector;
use hyper_util::client::legacy::connect::proxy::Tunnel;
use hyper_util::client::legacy::connect::{Connection, HttpConnector};
use hyper_util::client::proxy::matcher::{Intercept, Matcher};
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use rustls::{ClientConfig, RootCertStore};
use rustls_platform_verifier::Verifier;
use toolrack_core::{Error, ErrorKind, Result};
use tower::{BoxError, ServiceExt};
use url::{Position, Url};

use super::sender;
use crate::client::{OUR_NAME, TCP_KEEPALIVE};
use crate::shown::basic_login;
use crate::{Client, Request, SendError, is_loopback};

/// How long a peer may leave our bytes or probes unacknowledged. HTTP/2's pings would not do, since
/// a server that is busy with a call may not answer them.
const DEAD_PEER_TIMEOUT: Duration = Duration::from_secs(30);

pub(super) trait Stream: Read + Write + Connection + Send + Unpin {}
impl<T: Read + Write + Connection + Send + Unpin> Stream for T {}

pub(super) struct Dialer {
    origin: Uri,
    proxy: Option<Intercept>,
    tcp: HttpConnector,
    /// It names no protocol, and so gets HTTP/1.1.
    tls: ClientConfig,
    offers_http2: AtomicBool,
    /// Whether opening a connection takes long enough to be felt.
    pub(super) is_costly: bool,
    /// What each request has, unless it has its own.
    headers: HeaderMap,
}

impl Dialer {
    pub(super) fn new(url: &Url, pem: &[u8]) -> Result<Self> {
        Client::check_pem(pem)?;
        Self::build(url, pem).map_err(|error| {
            let message = format!("no HTTP client could be made: {error}");
            Error::new(ErrorKind::InvalidConfig, message)
        })
    }

    fn build(url: &Url, pem: &[u8]) -> Result<Self, BoxError> {
        let origin: Uri = url.origin().ascii_serialization().parse()?;
        let proxy = (!is_loopback(url)).then(|| Matcher::from_system().intercept(&origin));
        let (proxy, is_https) = (proxy.flatten(), url.scheme() == "https");
        let mut tcp = HttpConnector::new();
        tcp.enforce_http(false);
        tcp.set_nodelay(true);
        tcp.set_keepalive(Some(TCP_KEEPALIVE));
        tcp.set_keepalive_interval(Some(DEAD_PEER_TIMEOUT / 2));
        #[cfg(target_os = "linux")]
        tcp.set_tcp_user_timeout(Some(DEAD_PEER_TIMEOUT));

        let host = &url[Position::BeforeHost..Position::AfterPort];
        let mut headers = HeaderMap::from_iter([
            (HOST, host.parse()?),
            (USER_AGENT, HeaderValue::from_static(OUR_NAME)),
            (ACCEPT, HeaderValue::from_static("*/*")),
            // With no such header, a server may pick any coding, and compressing holds events back.
            (ACCEPT_ENCODING, HeaderValue::from_static("identity")),
        ]);
        let login = proxy.as_ref().and_then(Intercept::basic_auth);
        // Inside a tunnel, the server would see it.
        headers.extend(
            login
                .filter(|_| !is_https)
                .map(|it| (PROXY_AUTHORIZATION, it.clone())),
        );

        let is_secure = |proxy: &Intercept| proxy.uri().scheme_str() == Some("https");
        Ok(Self {
            tls: tls(is_https || proxy.as_ref().is_some_and(is_secure), pem)?,
            offers_http2: AtomicBool::new(is_https),
            is_costly: is_https || !is_loopback(url),
            origin,
            proxy,
            tcp,
            headers,
        })
    }

    pub(super) fn offers_http2(&self) -> bool {
        self.offers_http2.load(Ordering::Relaxed)
    }

    pub(super) fn give_up_http2(&self) {
        self.offers_http2.store(false, Ordering::Relaxed);
    }

    pub(super) async fn dial(&self) -> Result<Box<dyn Stream>, BoxError> {
        let mut to_server = self.tls.clone();
        if self.offers_http2() {
            to_server.alpn_protocols.push(b"h2".into());
        }
        to_server.alpn_protocols.push(b"http/1.1".into());
        let origin = self.origin.clone();
        let Some(proxy) = &self.proxy else {
            let direct = HttpsConnector::from((self.tcp.clone(), to_server));
            return Ok(Box::new(direct.oneshot(origin).await?));
        };
        let to_proxy = HttpsConnector::from((self.tcp.clone(), self.tls.clone()));
        if self.is_forwarded() {
            return Ok(Box::new(to_proxy.oneshot(proxy.uri().clone()).await?));
        }
        let name = HeaderMap::from_iter([(USER_AGENT, HeaderValue::from_static(OUR_NAME))]);
        let tunnel = Tunnel::new(proxy.uri().clone(), to_proxy).with_headers(name);
        let tunnel = proxy
            .basic_auth()
            .into_iter()
            .cloned()
            .fold(tunnel, Tunnel::with_auth);
        let tunnelled = HttpsConnector::from((tunnel, to_server));
        Ok(Box::new(tunnelled.oneshot(origin).await?))
    }

    /// Whether a proxy reads each request, to pass it on.
    fn is_forwarded(&self) -> bool {
        self.proxy.is_some() && self.origin.scheme_str() == Some("http")
    }

    /// `request` as HTTP/1.1 has it on this way.
    pub(super) fn prepare(&self, request: &Request) -> Result<sender::Request, SendError> {
        let target = &request.url[Position::BeforePath..Position::AfterQuery];
        let target = match self.is_forwarded() {
            true => (request.url.origin().ascii_serialization() + target).parse(),
            false => target.parse::<Uri>(),
        };
        let mut hop = http::Request::new(request.body.clone().into());
        *hop.uri_mut() = target.map_err(|error| SendError::Unreachable(error.to_string()))?;
        *hop.method_mut() = request.method.clone();
        let headers = hop.headers_mut();
        headers.clone_from(&request.headers);
        let login = basic_login(&request.url).map(|it| format!("Basic {it}"));
        if let Some(Ok(mut login)) = login.map(HeaderValue::try_from) {
            login.set_sensitive(true);
            headers.entry(AUTHORIZATION).or_insert(login);
        }
        for (name, value) in &self.headers {
            headers.entry(name).or_insert_with(|| value.clone());
        }
        Ok(hop)
    }
}

fn tls(is_used: bool, pem: &[u8]) -> Result<ClientConfig, BoxError> {
    let provider = rustls::crypto::CryptoProvider::get_default().cloned();
    let provider = provider.unwrap_or_else(|| rustls::crypto::aws_lc_rs::default_provider().into());
    let builder = ClientConfig::builder_with_provider(Arc::clone(&provider));
    let builder = builder.with_safe_default_protocol_versions()?;
    // Loading the system's certificates takes longer than the rest of a start.
    if !is_used {
        return Ok(builder
            .with_root_certificates(RootCertStore::empty())
            .with_no_client_auth());
    }
    let roots = CertificateDer::pem_slice_iter(pem).collect::<Result<Vec<_>, _>>()?;
    let verifier = Arc::new(Verifier::new_with_extra_roots(roots, provider)?);
    Ok(builder
        .dangerous()
        .with_custom_certificate_verifier(verifier)
        .with_no_client_auth())
}
