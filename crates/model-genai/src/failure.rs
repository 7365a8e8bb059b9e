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

/// What vendors call a passing fault, where no HTTP status says so. The case varies.
const PASSING_FAULTS: [&str; 16] = [
    "api_error",
    "conflict_error",
    "InternalServerException",
    "ModelNotReadyException",
    "ModelStreamErrorException",
    "ModelTimeoutException",
    "overloaded_error",
    "rate_limit_error",
    "rate_limit_exceeded",
    "RESOURCE_EXHAUSTED",
    "server_error",
    "server_is_overloaded",
    "ServiceUnavailableException",
    "ThrottlingException",
    "timeout_error",
    "UNAVAILABLE",
];

/// Parts of what vendors say when a conversation is too large, or holds something that they refuse.
#[rustfmt::skip]
const ABOUT_CONTENTS: [&str; 24] = [
    "context", "length", "too long", "too large", "too many", "exceed", "tokens", "size",
    "image", "media", "mime", "messages", "contents", "block", "turn", "role",
    "signature", "thinking", "reasoning", "tool_use", "tooluse", "tool_call", "function call",
    "invalid argument",
];

/// What llama.cpp says, with a status of 500, when its model cannot see.
const NO_IMAGES: &str = "image input is not supported";

/// Finish reasons for an answer that went wrong by chance, so that another may go right.
const PASSING_STOPS: [&str; 9] = [
    "error",
    "insufficient_system_resource",
    "MALFORMED_FUNCTION_CALL",
    "malformed_model_output",
    "MALFORMED_RESPONSE",
    "malformed_tool_use",
    "network_error",
    "schema_enforcement_failed",
    "UNEXPECTED_TOOL_CALL",
];

/// Makes the failures of one request.
#[derive(Clone)]
pub(crate) struct Failures {
    vendor: String,
    secrets: Vec<Secret>,
    /// What to check when the vendor refuses us.
    credentials: &'static str,
}

impl Failures {
    pub(crate) fn new(provider: Provider, url: &Url, key: Option<&Secret>) -> Self {
        let in_url = toolrack_net::url_secrets(url).into_iter().map(Secret::from);
        Self {
            vendor: format!("{provider} at {}", url.origin().ascii_serialization()),
            secrets: key.cloned().into_iter().chain(in_url).collect(),
            credentials: "the API key",
        }
    }

    pub(crate) fn signed_with(&mut self, secrets: impl Iterator<Item = Secret>) {
        self.secrets.extend(secrets);
        self.credentials = "the AWS credentials and their permissions";
    }

    pub(crate) fn no_credentials(&self, transient: bool, cause: &str) -> ModelFailure {
        let message = self.message("needs AWS credentials", cause);
        match transient {
            true => ModelFailure::transient(message),
            false => Error::new(ErrorKind::CredentialNotFound, message).into(),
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
            Value::String(name) => {
                is_among(&PASSING_FAULTS, name) || name.parse().is_ok_and(is_passing_status)
            }
            code => code.as_u64().is_some_and(is_passing_status),
        };
        let transient = ["type", "code", "status"]
            .iter()
            .any(|key| is_passing(&error[key]));
        let failure = self.failure(transient, "failed while answering", &vendor_message(body));
        with_wait(failure, &HeaderMap::new(), body)
    }

    pub(crate) fn unreadable(&self, cause: &str) -> ModelFailure {
        let what = "sent a stream that is cut or of another kind; check `base_url` and `provider`";
        self.failure(true, what, cause)
    }

    pub(crate) fn ended_early(&self, bytes_read: usize) -> ModelFailure {
        self.cut(match bytes_read {
            0 => "it held no events; check `base_url` and `provider`",
            _ => "it ended before the model had finished",
        })
    }

    pub(crate) fn no_embeddings(&self) -> ModelFailure {
        let detail =
            "its answer is cut, too large or of another kind; check `base_url` and `model`";
        self.failure(false, "gave no embeddings", detail)
    }

    pub(crate) fn length_in_call(&self) -> ModelFailure {
        let detail = "no call was made; raise `max_tokens`";
        self.failure(false, "ran out of tokens inside a tool call", detail)
    }

    pub(crate) fn context_full(&self) -> ModelFailure {
        let detail = "send less, or give the model a larger context";
        self.failure(false, "ran out of room for its answer", detail)
            .unfit()
    }

    pub(crate) fn stopped(&self, reason: &str) -> ModelFailure {
        // Gemini's OpenAI-compatible API puts `function_call_filter: ` before its own reason.
        let name = reason.rsplit(' ').next().unwrap_or(reason);
        self.failure(
            is_among(&PASSING_STOPS, name),
            "stopped without an answer",
            reason,
        )
    }

    pub(crate) fn too_large(&self, max_bytes: usize) -> ModelFailure {
        let vendor = &self.vendor;
        let message = format!("{vendor} sent over {max_bytes} bytes; raise `max_answer_bytes`");
        Error::new(ErrorKind::LimitExceeded, message).into()
    }

    pub(crate) fn status(
        &self,
        status: StatusCode,
        headers: &HeaderMap,
        body: &str,
    ) -> ModelFailure {
        let what = format!("answered {}", status.as_u16());
        if status.is_redirection() {
            let detail = "redirects are not followed; set `base_url` to the final address";
            return self.failure(false, &what, detail);
        }
        let body = serde_json::from_str(body).unwrap_or_else(|_| Value::from(body));
        let detail = vendor_message(&body);
        let should_retry = header(headers, "x-should-retry").and_then(|word| word.parse().ok());
        // Gemini refuses a key with a 400.
        let bad_key = google_detail(&body, "reason") == Some("API_KEY_INVALID");
        if (bad_key || matches!(status.as_u16(), 401 | 403)) && should_retry != Some(true) {
            let message = self.message(&format!("{what}; check {}", self.credentials), &detail);
            return Error::new(ErrorKind::AuthFailed, message).into();
        }
        if detail.contains(NO_IMAGES) {
            return self.failure(false, &what, &detail).unfit();
        }
        // AWS names the fault, and may send a passing one with a status of 400 or 424.
        let aws_fault = header(headers, "x-amzn-errortype").and_then(|name| name.split(':').next());
        let transient = should_retry.unwrap_or_else(|| {
            is_passing_status(status.as_u16().into())
                || aws_fault.is_some_and(|name| is_among(&PASSING_FAULTS, name))
        });
        let failure = self.failure(transient, &what, &detail);
        match status.as_u16() {
            413 if !transient => failure.unfit(),
            400 | 422 if !transient && blames_contents(&detail) => failure.unfit(),
            _ => with_wait(failure, headers, &body),
        }
    }

    pub(crate) fn transport(&self, error: genai::BoxError) -> ModelFailure {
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
        let secrets = self.secrets.iter();
        let secrets = secrets.filter(|secret| secret.expose().len() >= MIN_SECRET_BYTES);
        let detail = secrets.fold(detail.to_owned(), cut_out);
        let mut letters = detail.trim().chars();
        let printable = |letter: char| if letter.is_control() { ' ' } else { letter };
        let mut start: String = (letters.by_ref().take(EXCERPT_CHARS).map(printable)).collect();
        start.extend(letters.next().map(|_| '…'));
        let separator = if start.is_empty() { "" } else { ": " };
        format!("{} {what}{separator}{start}", self.vendor)
    }
}

fn is_passing_status(status: u64) -> bool {
    matches!(status, 408 | 409 | 429 | 500..600)
}

fn is_among(names: &[&str], name: &str) -> bool {
    names.iter().any(|known| known.eq_ignore_ascii_case(name))
}

fn header<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name)?.to_str().ok()
}

fn vendor_message(body: &Value) -> String {
    let places = ["/error/message", "/error", "/message", "/Message", ""];
    (places.iter())
        .find_map(|place| body.pointer(place)?.as_str())
        .map_or_else(|| body.to_string(), str::to_owned)
}

/// An empty account or a wrong setting gets a 400 too, and is no reason to leave history out.
fn blames_contents(detail: &str) -> bool {
    let said = detail.to_ascii_lowercase();
    ABOUT_CONTENTS.iter().any(|words| said.contains(words))
}

fn google_detail<'a>(body: &'a Value, field: &str) -> Option<&'a str> {
    let details = body["error"]["details"].as_array()?;
    details.iter().find_map(|detail| detail[field].as_str())
}

fn with_wait(failure: ModelFailure, headers: &HeaderMap, body: &Value) -> ModelFailure {
    match retry_after(headers, body) {
        Some(wait) if failure.is_transient() => failure.with_retry_after(wait),
        _ => failure,
    }
}

fn retry_after(headers: &HeaderMap, body: &Value) -> Option<Duration> {
    let header = |name| header(headers, name);
    let seconds = |text: &str| Duration::try_from_secs_f64(text.trim().parse().ok()?).ok();
    let until = |text: &str| {
        let date = httpdate::parse_http_date(text).ok()?;
        Some(date.duration_since(SystemTime::now()).unwrap_or_default())
    };
    ["retry-after-ms", "x-amz-retry-after"]
        .into_iter()
        .find_map(|name| seconds(header(name)?))
        .map(|wait| wait / 1000)
        .or_else(|| header("retry-after").and_then(|text| seconds(text).or_else(|| until(text))))
        .or_else(|| seconds(google_detail(body, "retryDelay")?.strip_suffix('s')?))
}
