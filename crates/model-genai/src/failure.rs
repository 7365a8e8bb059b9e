//! What went wrong, in words that are safe to show, and whether to try again.

use std::time::{Duration, SystemTime};

use http::{HeaderMap, StatusCode};
use serde_json::Value;
use toolrack_agent::ModelFailure;
use toolrack_core::{Error, ErrorKind, Secret};
use url::Url;

use crate::Provider;

/// Shorter values are no secrets, and cutting them would garble the text.
const MIN_SECRET_BYTES: usize = 5;
const EXCERPT_CHARS: usize = 500;

/// What vendors call a passing fault in an error event, which has no HTTP status of its own.
const PASSING_FAULTS: [&str; 7] = [
    "api_error",
    "overloaded_error",
    "rate_limit_error",
    "rate_limit_exceeded",
    "server_error",
    "server_is_overloaded",
    "timeout_error",
];

/// Makes the failures of one request.
pub(crate) struct Failures {
    provider: Provider,
    vendor: String,
    secrets: Vec<Secret>,
}

impl Failures {
    pub(crate) fn new(provider: Provider, url: &Url, key: Option<&Secret>) -> Self {
        let in_url = toolrack_net::url_secrets(url).into_iter().map(Secret::from);
        let mut secrets: Vec<_> = key.cloned().into_iter().chain(in_url).collect();
        secrets.retain(|secret| secret.expose().len() >= MIN_SECRET_BYTES);
        Self {
            provider,
            vendor: format!("{provider} at {}", url.origin().ascii_serialization()),
            secrets,
        }
    }

    pub(crate) fn of(&self, error: genai::Error) -> ModelFailure {
        match error {
            genai::Error::HttpError {
                status,
                body,
                headers,
                ..
            } => self.status(status, &headers, &body),
            genai::Error::ChatResponse { body, .. } => self.event(&body),
            genai::Error::WebStream { error, .. } => match error.downcast::<genai::Error>() {
                Ok(error) => self.of(*error),
                Err(error) => self.transport(error),
            },
            // A body that ends inside an event leaves half of its JSON.
            genai::Error::StreamParse { serde_error, .. } if serde_error.is_eof() => {
                self.cut("it ended inside an event")
            }
            other => self.failure(false, "gave no usable answer", &other.to_string()),
        }
    }

    /// An error that came inside a stream.
    pub(crate) fn event(&self, body: &Value) -> ModelFailure {
        let error = body.get("error").unwrap_or(body);
        let is_passing = |field: &Value| match field {
            Value::String(name) => PASSING_FAULTS.contains(&name.as_str()),
            code => matches!(code.as_u64(), Some(429 | 500..600)),
        };
        // genai hides the type of Bedrock's exceptions, and most of those in a stream do pass.
        let transient = self.provider == Provider::Bedrock
            || is_passing(&error["type"])
            || is_passing(&error["code"]);
        self.failure(transient, "failed while answering", &vendor_message(body))
    }

    pub(crate) fn ended_early(&self, bytes_read: usize) -> ModelFailure {
        self.cut(match bytes_read {
            0 => "it held no events; check `base_url` and `provider`",
            _ => "it ended before the model had finished",
        })
    }

    pub(crate) fn length_in_call(&self) -> ModelFailure {
        let detail = "no call was made; raise `max_tokens`";
        self.failure(false, "ran out of tokens inside a tool call", detail)
    }

    pub(crate) fn stopped(&self, reason: &str) -> ModelFailure {
        self.failure(false, "stopped without an answer", reason)
    }

    pub(crate) fn too_large(&self, max_bytes: usize) -> ModelFailure {
        let vendor = &self.vendor;
        let message = format!("{vendor} sent over {max_bytes} bytes; raise `max_answer_bytes`");
        Error::new(ErrorKind::LimitExceeded, message).into()
    }

    fn status(&self, status: StatusCode, headers: &HeaderMap, body: &str) -> ModelFailure {
        let what = format!("answered {}", status.as_u16());
        if status.is_redirection() {
            let detail = "redirects are not followed; set `base_url` to the final address";
            return self.failure(false, &what, detail);
        }
        let body = serde_json::from_str(body).unwrap_or_else(|_| Value::from(body));
        let detail = vendor_message(&body);
        // Gemini refuses a key with a 400.
        let bad_key = google_detail(&body, "reason") == Some("API_KEY_INVALID");
        if bad_key || matches!(status.as_u16(), 401 | 403) {
            let message = self.message(&format!("{what}; check the API key"), &detail);
            return Error::new(ErrorKind::AuthFailed, message).into();
        }
        let transient = status == StatusCode::TOO_MANY_REQUESTS || status.is_server_error();
        let failure = self.failure(transient, &what, &detail);
        match retry_after(headers, &body) {
            Some(wait) if transient => failure.with_retry_after(wait),
            _ => failure,
        }
    }

    fn transport(&self, error: genai::BoxError) -> ModelFailure {
        match error.downcast::<reqwest::Error>() {
            Ok(error) if error.is_connect() || error.is_builder() => {
                let transient = error.is_connect();
                let cause = toolrack_net::describe(*error);
                self.failure(transient, "cannot be reached", &cause)
            }
            Ok(error) => self.cut(&toolrack_net::describe(*error)),
            Err(error) => self.cut(&error.to_string()),
        }
    }

    fn cut(&self, cause: &str) -> ModelFailure {
        self.failure(true, "sent a stream that was cut", cause)
    }

    fn failure(&self, transient: bool, what: &str, detail: &str) -> ModelFailure {
        let message = self.message(what, detail);
        if transient {
            ModelFailure::transient(message)
        } else {
            ModelFailure::permanent(message)
        }
    }

    /// Ends with the start of `detail`, on one line and without our secrets.
    fn message(&self, what: &str, detail: &str) -> String {
        let cut_out = |text: String, secret: &Secret| text.replace(secret.expose(), "***");
        let detail = self.secrets.iter().fold(detail.to_owned(), cut_out);
        let mut letters = detail.trim().chars();
        let printable = |letter: char| if letter.is_control() { ' ' } else { letter };
        let mut start: String = (letters.by_ref().take(EXCERPT_CHARS).map(printable)).collect();
        start.extend(letters.next().map(|_| '…'));
        let separator = if start.is_empty() { "" } else { ": " };
        format!("{} {what}{separator}{start}", self.vendor)
    }
}

fn vendor_message(body: &Value) -> String {
    let places = ["/error/message", "/error", "/message", "/Message", ""];
    (places.iter())
        .find_map(|place| body.pointer(place)?.as_str())
        .map_or_else(|| body.to_string(), str::to_owned)
}

fn google_detail<'a>(body: &'a Value, field: &str) -> Option<&'a str> {
    let details = body["error"]["details"].as_array()?;
    details.iter().find_map(|detail| detail[field].as_str())
}

fn retry_after(headers: &HeaderMap, body: &Value) -> Option<Duration> {
    let header = |name| headers.get(name)?.to_str().ok();
    let seconds = |text: &str| Duration::try_from_secs_f64(text.trim().parse().ok()?).ok();
    let until = |text: &str| {
        let date = httpdate::parse_http_date(text).ok()?;
        Some(date.duration_since(SystemTime::now()).unwrap_or_default())
    };
    (header("retry-after-ms").and_then(seconds))
        .map(|wait| wait / 1000)
        .or_else(|| header("retry-after").and_then(|text| seconds(text).or_else(|| until(text))))
        .or_else(|| seconds(google_detail(body, "retryDelay")?.strip_suffix('s')?))
}
