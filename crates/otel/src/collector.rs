//! Posts one signal's exports to its collector.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use http::header::{CONTENT_TYPE, RETRY_AFTER};
use http::{HeaderMap, HeaderValue, Method};
use opentelemetry_sdk::error::{OTelSdkError, OTelSdkResult};
use tokio::runtime::{self, Runtime};
use toolrack_core::{Backoff, Cancellation, Result};
use toolrack_net::{Client, Request, SendError, read_body, shown};
use url::Url;

const RETRIES: Backoff = Backoff::new(3).first_delay(Duration::from_millis(100));
const MAX_ANSWER_BYTES: usize = 64 * 1024;

#[derive(Debug)]
pub(crate) struct Collector {
    destination: Destination,
    /// The SDK exports from threads of its own. With a runtime that only they drive, an export
    /// neither waits for the program's runtime nor takes its time. It is `None` only in `drop`.
    runtime: Option<Runtime>,
    abandoned: Cancellation,
    is_failing: AtomicBool,
}

pub(crate) struct Destination {
    pub(crate) client: Client,
    pub(crate) url: Url,
    pub(crate) headers: HeaderMap,
    pub(crate) timeout: Duration,
}

impl Collector {
    /// Once `abandoned` fires, every export ends at once.
    pub(crate) fn new(mut destination: Destination, abandoned: Cancellation) -> Result<Self> {
        let protobuf = HeaderValue::from_static("application/x-protobuf");
        destination.headers.insert(CONTENT_TYPE, protobuf);
        Ok(Self {
            destination,
            runtime: Some(
                runtime::Builder::new_current_thread()
                    .enable_all()
                    .build()?,
            ),
            abandoned,
            is_failing: AtomicBool::new(false),
        })
    }

    /// Blocks until `message` is delivered or given up.
    pub(crate) fn export(&self, message: &impl prost::Message) -> OTelSdkResult {
        let Destination { url, timeout, .. } = &self.destination;
        let delivery = async {
            let delivery = self.destination.deliver(message.encode_to_vec());
            tokio::select! {
                biased;
                () = self.abandoned.cancelled() => None,
                outcome = delivery => Some(outcome),
                () = tokio::time::sleep(*timeout) => {
                    Some(Err(format!("it took nothing within {timeout:?}")))
                }
            }
        };
        let outcome = (self.runtime.as_ref()).and_then(|runtime| runtime.block_on(delivery));
        let outcome = outcome.ok_or(OTelSdkError::AlreadyShutdown)?;
        // One line for an outage, however long it lasts.
        let was_failing = self.is_failing.swap(outcome.is_err(), Ordering::Relaxed);
        match &outcome {
            Err(cause) if !was_failing => {
                let url = shown(url);
                tracing::warn!(
                    "telemetry is dropped until the collector at {url} takes it: {cause}"
                );
            }
            Ok(()) if was_failing => {
                tracing::info!("the collector at {} takes telemetry again", shown(url));
            }
            _ => {}
        }
        outcome.map_err(OTelSdkError::InternalFailure)
    }
}

impl Drop for Collector {
    fn drop(&mut self) {
        // A plain drop would panic inside the program's runtime.
        if let Some(runtime) = self.runtime.take() {
            runtime.shutdown_background();
        }
    }
}

impl Destination {
    async fn deliver(&self, body: Vec<u8>) -> Result<(), String> {
        let request = Request {
            method: Method::POST,
            url: self.url.clone(),
            headers: self.headers.clone(),
            body: body.into(),
        };
        let mut retries = 0;
        loop {
            let (cause, asked_pause) = match self.client.send_once(request.clone()).await {
                Ok(response) => {
                    let status = response.status();
                    let asked_pause = retry_after(response.headers());
                    // Read only so that the connection can be used again.
                    let _ = read_body(response, MAX_ANSWER_BYTES).await;
                    let cause = format!("it answered HTTP {status}");
                    match status.as_u16() {
                        200..300 => return Ok(()),
                        429 | 502..=504 => (cause, asked_pause),
                        _ => return Err(cause),
                    }
                }
                Err(SendError::Interrupted(cause)) => (cause, None),
                // Waiting for a collector that is not there would hold up every stop.
                Err(unreachable) => return Err(unreachable.to_string()),
            };
            let pause = RETRIES.delay(retries).ok_or(cause)?;
            tokio::time::sleep(asked_pause.unwrap_or(pause)).await;
            retries += 1;
        }
    }
}

impl std::fmt::Debug for Destination {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&shown(&self.url))
    }
}

fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    let seconds = headers.get(RETRY_AFTER)?.to_str().ok()?.parse().ok()?;
    Some(Duration::from_secs(seconds))
}
