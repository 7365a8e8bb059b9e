//! The HTTP+SSE transport of 2024-11-05: one event stream in, and a POST for each message out.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use http::header::ACCEPT;
use http::{HeaderMap, HeaderValue, Method};
use tokio::time::timeout;
use tokio_util::task::AbortOnDropHandle;
use toolrack_mcp_wire::{Line, Message};
use toolrack_net::shown;
use url::Url;

use super::event_stream::EventStream;
use super::http::{EVENT_STREAM, Http, has_type};
use super::{Failure, Link, LinkState, Outgoing};
use crate::settings::{Endpoint, Settings};

/// How long a POST that is under way when the stream ends gets to prove that it did not arrive.
const POST_GRACE: Duration = Duration::from_secs(2);

pub(crate) struct LegacySse {
    http: Arc<Http>,
    _reading: AbortOnDropHandle<()>,
}

impl LegacySse {
    /// Opens the stream, and waits for the server to say where messages go.
    pub(crate) async fn open(
        settings: &Arc<Settings>,
        endpoint: &Arc<Endpoint>,
    ) -> Result<Self, Failure> {
        let http = Http::new(settings, endpoint);
        let headers = HeaderMap::from_iter([(ACCEPT, HeaderValue::from_static(EVENT_STREAM))]);
        let response = http.send(Method::GET, headers, "".into()).await?;
        let response = http.accepted(response, true).await?;
        let stream_url = response.url().clone();
        if !has_type(&response, EVENT_STREAM) {
            let problem = format!("{} is not an event stream", shown(&stream_url));
            return Err(Failure::Garbled(problem));
        }

        let mut events = EventStream::new(http.body(response));
        events.skips_long = true;
        let ended = || Failure::Lost("its event stream ended".to_owned());
        let Some(Line::Complete(announced)) = events.next("endpoint").await? else {
            return Err(ended());
        };
        let announced = String::from_utf8_lossy(&announced);
        let url = post_url(endpoint, &stream_url, announced.trim())?;
        http.legacy_url.get_or_init(|| url);

        let reader = Arc::clone(&http);
        let _reading = AbortOnDropHandle::new(tokio::spawn(async move {
            loop {
                match reader.receive_event(&mut events, None).await {
                    Ok(true) => {}
                    end => return reader.state.end(&end.err().unwrap_or_else(ended)),
                }
            }
        }));
        Ok(Self { http, _reading })
    }
}

/// Resolves the `endpoint` event as a browser would, but only within the stream's origin.
fn post_url(endpoint: &Endpoint, stream_url: &Url, announced: &str) -> Result<Url, Failure> {
    let refused = |problem| Failure::unavailable(None, problem);
    let mut url = stream_url
        .join(announced)
        .map_err(|error| refused(format!("the endpoint that it announced is no URL: {error}")))?;
    if let Some(chosen) = &endpoint.sse_endpoint {
        let queries: Vec<_> = chosen.query().into_iter().chain(url.query()).collect();
        let query = queries.join("&");
        url = chosen.clone();
        url.set_query(Some(&*query).filter(|query| !query.is_empty()));
    } else if url.origin() != stream_url.origin() {
        return Err(refused(format!(
            "it announced an endpoint on another origin, {}, which would get our headers; if you \
             trust it, set `sse_endpoint`",
            shown(&url)
        )));
    }
    if url.origin() == endpoint.url.origin() {
        let _ = url.set_username(endpoint.url.username());
        let _ = url.set_password(endpoint.url.password());
    }
    Ok(url)
}

#[async_trait]
impl Link for LegacySse {
    fn state(&self) -> &LinkState {
        &self.http.state
    }

    async fn send(&self, request: Outgoing<'_>) -> Result<Message, Failure> {
        let mut posting = pin!(self.http.hand_over(request.to_bytes()));
        tokio::select! {
            biased;
            outcome = request.pending.answer() => match outcome {
                Err(lost @ Failure::Lost(_)) => {
                    let posted = timeout(POST_GRACE, posting).await;
                    Err(posted.ok().and_then(Result::err).unwrap_or(lost))
                }
                outcome => outcome,
            },
            posted = &mut posting => match posted {
                Ok(()) => request.pending.answer().await,
                Err(Failure::SessionExpired(problem)) if request.method == "initialize" => {
                    let hint = "if a proxy hides the server's real path, set `sse_endpoint`";
                    Err(Failure::NotSent(format!("{problem}; {hint}")))
                }
                Err(failure) => Err(failure),
            },
        }
    }

    async fn notify(&self, message: Vec<u8>) -> Result<(), Failure> {
        self.http.notify(message).await
    }

    fn cancel(&self, message: Vec<u8>) {
        self.http.cancel(message);
    }

    async fn close(&self) {
        self.http.close().await;
    }
}
