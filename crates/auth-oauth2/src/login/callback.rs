//! The loopback address that the browser comes back to, and the page that it sees there.

use std::convert::Infallible;
use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::select_all;
use http::header::{CACHE_CONTROL, CONTENT_SECURITY_POLICY, CONTENT_TYPE};
use http::{HeaderValue, Request, Response, StatusCode};
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use oauth2::RedirectUrl;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{mpsc, oneshot};
use tokio::task::JoinSet;
use tokio::time::timeout;
use toolrack_core::Result;
use toolrack_net::is_loopback;
use url::{Host, Url, form_urlencoded};

use super::account::Settings;
use super::record::LoginStatus;
use crate::settings::invalid;

/// Browsers open connections ahead of need, so one at a time would not do.
const MAX_CONNECTIONS: usize = 64;
const CONNECTION_TIMEOUT: Duration = Duration::from_secs(120);
const PAGE_TIMEOUT: Duration = Duration::from_secs(2);

type Landings = mpsc::Sender<(String, Browser)>;

/// A browser that waits for its page.
pub(super) struct Browser {
    page: oneshot::Sender<Response<String>>,
    connection: tokio::task::Id,
}

pub(super) struct Callback {
    pub(super) uri: RedirectUrl,
    listeners: Vec<TcpListener>,
    connections: JoinSet<()>,
}

impl Callback {
    pub(super) async fn listen(settings: &Settings) -> Result<Self> {
        let written = match (&settings.redirect_uri, settings.redirect_port) {
            (Some(uri), _) => uri.trim(),
            (None, Some(_)) => "http://localhost/callback",
            (None, None) => "http://127.0.0.1/callback",
        };
        let uri = RedirectUrl::new(written.to_owned()).ok();
        let mut uri = uri
            .filter(|uri| uri.url().scheme() == "http" && is_loopback(uri.url()))
            .ok_or_else(|| invalid("`redirect_uri` must be an http:// address on this machine"))?;
        let mut url = uri.url().clone();
        let wanted = settings.redirect_port.or(url.port()).unwrap_or(0);
        let (listeners, port) = bind(&url, wanted).await.map_err(|cause| {
            let message = format!(
                "cannot listen on port {wanted} for the browser to come back; another log-in may \
                 be under way"
            );
            invalid(message).with_source(cause)
        })?;
        // Issuers compare it as text, so it is rewritten only if it must be.
        if url.port() != Some(port) {
            let _ = url.set_port(Some(port));
            uri = RedirectUrl::from_url(url);
        }
        Ok(Self {
            uri,
            listeners,
            connections: JoinSet::new(),
        })
    }

    /// The query of the first request that is an issuer's answer.
    pub(super) async fn landing(&mut self) -> (String, Browser) {
        let (sender, mut landings) = mpsc::channel(1);
        loop {
            let accepted = select_all(self.listeners.iter().map(|it| Box::pin(it.accept())));
            tokio::select! {
                Some(landing) = landings.recv() => return landing,
                Some(_) = self.connections.join_next() => {}
                (accepted, ..) = accepted, if self.connections.len() < MAX_CONNECTIONS => {
                    if let Ok((stream, _)) = accepted {
                        let path = self.uri.url().path().to_owned();
                        self.connections.spawn(serve(stream, path, sender.clone()));
                    }
                }
            }
        }
    }

    pub(super) async fn show(&mut self, browser: Browser, outcome: &Result<LoginStatus>) {
        let _ = browser.page.send(match outcome {
            Ok(_) => page(
                StatusCode::OK,
                "You are logged in",
                "You can close this tab.",
            ),
            Err(error) => page(
                StatusCode::BAD_REQUEST,
                "You are not logged in",
                &error.to_string(),
            ),
        });
        let delivered = async {
            while let Some(ended) = self.connections.join_next_with_id().await
                && !matches!(ended, Ok((id, ())) if id == browser.connection)
            {}
        };
        let _ = timeout(PAGE_TIMEOUT, delivered).await;
    }
}

/// A browser may take `localhost` for either address.
async fn bind(url: &Url, port: u16) -> io::Result<(Vec<TcpListener>, u16)> {
    let address: IpAddr = match url.host() {
        Some(Host::Ipv4(address)) => address.into(),
        Some(Host::Ipv6(address)) => address.into(),
        _ => Ipv4Addr::LOCALHOST.into(),
    };
    let first = TcpListener::bind((address, port)).await?;
    let (port, mut listeners) = (first.local_addr()?.port(), vec![first]);
    if url.domain().is_some() {
        match TcpListener::bind((Ipv6Addr::LOCALHOST, port)).await {
            Err(error) if error.kind() == io::ErrorKind::AddrInUse => return Err(error),
            second => listeners.extend(second),
        }
    }
    Ok((listeners, port))
}

async fn serve(stream: TcpStream, path: String, landings: Landings) {
    let mut http = http1::Builder::new();
    let service = service_fn(|request| answer(request, &path, &landings).map(Ok::<_, Infallible>));
    let connection = http
        .keep_alive(false)
        .serve_connection(TokioIo::new(stream), service);
    let _ = timeout(CONNECTION_TIMEOUT, connection).await;
}

async fn answer(request: Request<Incoming>, path: &str, landings: &Landings) -> Response<String> {
    let query = request.uri().query().unwrap_or_default();
    let mut fields = form_urlencoded::parse(query.as_bytes());
    let is_answer = fields.any(|(name, _)| name == "code" || name == "error");
    if is_answer && request.uri().path() == path {
        let (page, shown) = oneshot::channel();
        let connection = tokio::task::id();
        let landing = (query.to_owned(), Browser { page, connection });
        let _ = landings.send(landing).await;
        if let Ok(page) = shown.await {
            return page;
        }
    }
    let text = "This address takes only the one answer to a log-in.";
    page(StatusCode::NOT_FOUND, "Nothing is here", text)
}

fn page(status: StatusCode, title: &str, text: &str) -> Response<String> {
    let text = text.replace('&', "&amp;").replace('<', "&lt;");
    let mut page = Response::new(format!(
        "<!doctype html>\n<html lang=\"en\"><meta name=\"color-scheme\" content=\"light dark\">\n\
         <title>{title}</title>\n\
         <body style=\"font: 1.1rem/1.5 system-ui; max-width: 36rem; margin: 20vh auto\">\n\
         <h1>{title}</h1>\n<p>{text}</p>\n<p><small>toolrack</small></p>\n"
    ));
    *page.status_mut() = status;
    let headers = [
        (CONTENT_TYPE, "text/html; charset=utf-8"),
        (CACHE_CONTROL, "no-store"),
        (
            CONTENT_SECURITY_POLICY,
            "default-src 'none'; style-src 'unsafe-inline'",
        ),
    ];
    let headers = headers.map(|(name, value)| (name, HeaderValue::from_static(value)));
    page.headers_mut().extend(headers);
    page
}
