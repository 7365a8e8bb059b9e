//! Which URLs may be used, and sending to them.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::header::ACCEPT;
use http::{HeaderMap, HeaderValue, Method, StatusCode};
use parking_lot::Mutex;
use tokio::time::Instant;
use toolrack_core::{Error, ErrorKind, Result, text};
use toolrack_net::{
    BodyError, Client, Request, SendError, is_loopback, read_body, retry_after, shown,
};
use url::{Origin, Url};

const MAX_BODY_BYTES: usize = 256 * 1024;

#[derive(Clone, Default)]
pub(crate) struct Transport {
    pub(crate) allow_http: bool,
    pub(crate) ca_certificate: Vec<u8>,
    pub(crate) throttle: Throttle,
}

/// The last `Retry-After` that an origin sent. Clones share it.
#[derive(Clone, Default)]
pub(crate) struct Throttle(Arc<Mutex<Option<(Origin, Instant)>>>);

impl Throttle {
    /// What is left of the pause, if anything.
    pub(crate) fn remaining(&self) -> Option<Duration> {
        let (_, until) = self.0.lock().clone()?;
        until.checked_duration_since(Instant::now())
    }

    fn holds(&self, url: &Url) -> bool {
        let last = self.0.lock();
        last.as_ref()
            .is_some_and(|(origin, until)| *origin == url.origin() && Instant::now() < *until)
    }

    /// The end of a message about a failure.
    pub(crate) fn note(&self) -> String {
        self.remaining()
            .map(|left| format!("; it asks for a pause of {:.0} s", left.as_secs_f64()))
            .unwrap_or_default()
    }
}

/// A URL to send to, and how to name it in messages.
#[derive(Clone)]
pub(crate) struct Target {
    pub(crate) url: Url,
    pub(crate) name: String,
    pub(crate) throttle: Throttle,
    client: Client,
}

impl Transport {
    /// A URL from the user's settings.
    pub(crate) fn configured(&self, what: &str, text: &str) -> Result<Url> {
        let url = Url::parse(text).ok();
        let Some(url) = url.filter(|url| matches!(url.scheme(), "http" | "https")) else {
            return Err(invalid(format!(
                "{what} is not a URL that starts with https://"
            )));
        };
        if !url.username().is_empty() || url.password().is_some() {
            return Err(invalid(format!("{what} must not hold a user or password")));
        }
        self.require_tls(what, &url)?;
        Ok(url)
    }

    /// A URL that `source` named. To a remote source, this machine's plain ports are closed too.
    pub(crate) fn discovered(&self, what: &str, text: &str, source: &Url) -> Result<Url> {
        let what = format!("the `{what}` that {} names", shown(source));
        let url = self.configured(&what, text)?;
        if url.scheme() == "http" && !is_loopback(source) && !self.allow_http {
            return Err(plain_http(&what, &url));
        }
        Ok(url)
    }

    pub(crate) fn require_tls(&self, what: &str, url: &Url) -> Result<()> {
        if url.scheme() == "https" || is_loopback(url) || self.allow_http {
            return Ok(());
        }
        Err(plain_http(what, url))
    }

    /// A URL whose path may hold a key.
    pub(crate) fn target(&self, url: Url) -> Result<Target> {
        Ok(Target {
            client: Client::trusting(&url, &self.ca_certificate)?,
            throttle: self.throttle.clone(),
            name: shown(&url),
            url,
        })
    }
}

pub(crate) enum FetchError {
    /// Nothing usable is at the URL.
    Absent(String),
    /// A later try may succeed.
    Unavailable(String),
}

impl Target {
    /// For a URL that an issuer publishes. Its path is a tenant's or a realm's name, and no key.
    pub(crate) fn public(mut self) -> Self {
        self.name = self.url.origin().ascii_serialization() + self.url.path();
        self
    }

    /// Another `url` of the same origin, on the same connections.
    pub(crate) fn sibling(&self, url: Url) -> Self {
        Self {
            name: shown(&url),
            url,
            ..self.clone()
        }
    }

    /// Gets the JSON document.
    pub(crate) async fn get<T: serde::de::DeserializeOwned>(&self) -> Result<T, FetchError> {
        let request = Request {
            method: Method::GET,
            url: self.url.clone(),
            headers: HeaderMap::from_iter([(ACCEPT, HeaderValue::from_static("application/json"))]),
            body: Bytes::new(),
        };
        let (name, (status, body)) = (&self.name, self.send(request).await?);
        if is_transient(status) {
            let pause = self.throttle.note();
            return Err(FetchError::Unavailable(format!(
                "{name} answers {status}{pause}"
            )));
        }
        if !status.is_success() {
            return Err(FetchError::Absent(format!("{name} answers {status}")));
        }
        serde_json::from_slice(&body)
            .map_err(|_| FetchError::Absent(format!("{name} does not answer with metadata")))
    }

    /// The start of the answer to `request`, whose body may be a stream without end.
    #[cfg(feature = "login")]
    pub(crate) async fn head_of(&self, request: Request) -> Result<(StatusCode, HeaderMap)> {
        let response = self.client.send(request).await.map_err(|error| {
            let message = format!("{} cannot be reached: {error}", self.name);
            Error::new(ErrorKind::ServerUnavailable, message)
        })?;
        Ok((response.status(), response.headers().clone()))
    }

    /// Sends `request` and reads the whole answer. The deadline is the caller's.
    pub(crate) async fn send(&self, request: Request) -> Result<(StatusCode, Bytes), FetchError> {
        let url = &self.name;
        if self.throttle.holds(&self.url) {
            let text = format!("{url} is not asked during that origin's `Retry-After`");
            return Err(FetchError::Unavailable(text));
        }
        let response = self
            .client
            .send(request)
            .await
            .map_err(|error| match error {
                SendError::Redirected(why) => FetchError::Absent(format!("{url}: {why}")),
                error => FetchError::Unavailable(format!("{url} does not answer: {error}")),
            })?;
        let status = response.status();
        if let Some(pause) = retry_after(response.headers()).filter(|_| !status.is_success()) {
            *self.throttle.0.lock() = Some((self.url.origin(), Instant::now() + pause));
        }
        match read_body(response, MAX_BODY_BYTES).await {
            Ok(body) => match text::decode(&body) {
                Ok(text) => Ok((status, text.into_owned().into())),
                Err(_) => Ok((status, body)),
            },
            Err(BodyError::TooLarge) => Err(FetchError::Absent(format!(
                "{url} answers with more than {MAX_BODY_BYTES} bytes"
            ))),
            Err(BodyError::Interrupted(why)) => Err(FetchError::Unavailable(format!(
                "{url} broke off its answer: {why}"
            ))),
        }
    }
}

impl FetchError {
    pub(crate) fn text(&self) -> &str {
        let (Self::Absent(text) | Self::Unavailable(text)) = self;
        text
    }
}

pub(crate) fn is_transient(status: StatusCode) -> bool {
    status.is_server_error()
        || matches!(
            status,
            StatusCode::REQUEST_TIMEOUT | StatusCode::TOO_MANY_REQUESTS
        )
}

fn plain_http(what: &str, url: &Url) -> Error {
    invalid(format!(
        "{what} ({}) is plain http, over which OAuth2 credentials can be read or diverted; use \
         https, or set `allow_http`",
        shown(url)
    ))
}

fn invalid(message: String) -> Error {
    Error::new(ErrorKind::InvalidConfig, message)
}
