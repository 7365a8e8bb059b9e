//! What an HTTP error response proves about the request that it answers.
//!
//! Saying "it did not run" wrongly can run a write twice, so every doubt goes the other way.

use std::time::Duration;

use http::StatusCode;
use http::header::RETRY_AFTER;
use reqwest::Response;
use toolrack_core::{Error, ErrorKind};
use toolrack_mcp_wire::names::{code, meta};
use toolrack_mcp_wire::{Message, RpcError};
use toolrack_net::{read_body, shown};

use super::endpoint::has_type;
use super::{Exchange, Failure};

/// The most that is read of the body, and how long that may take.
const BODY_BYTES: usize = 64 << 10;
const BODY_TIMEOUT: Duration = Duration::from_secs(5);

/// Statuses that turn a request away before it is acted on. Proxies send others, such as 408, 499
/// and every 5xx, also after they have passed a request on.
const TURNED_AWAY: [u16; 16] = [
    400, 402, 404, 405, 406, 407, 410, 411, 413, 414, 415, 421, 422, 426, 428, 431,
];

/// How servers begin to say that they do not know our session or our revision.
const STALE_OPENINGS: [&str; 12] = [
    "session not found",
    "session has been terminated",
    "unknown session",
    "invalid session id",
    "invalid or missing session id",
    "invalid or expired session id",
    "missing session id",
    "no valid session id",
    "no transport found for session",
    "mcp-session-id",
    "server not initialized",
    "unsupported protocol version",
];

/// What the request relied on the server to remember.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Standing {
    /// Nothing: it is the handshake.
    Greeting,
    /// The revision that was agreed.
    Agreed,
    /// That, and a session.
    InSession,
}

/// Passes a success on, and turns any other status into what it proves.
pub(super) async fn accepted(
    response: Response,
    exchange: &Exchange,
    standing: Standing,
) -> Result<Response, Failure> {
    let status = response.status();
    if status.is_success() {
        return Ok(response);
    }
    let redactor = &exchange.settings.redactor;
    let mut problem = format!("{} answered HTTP {status}", shown(response.url()));
    if let Some(wait) = response.headers().get(RETRY_AFTER) {
        problem += &format!(" (Retry-After: {})", redactor.excerpt(wait.as_bytes()));
    }
    let is_page = has_type(&response, "text/html");
    let body = tokio::time::timeout(BODY_TIMEOUT, read_body(response, BODY_BYTES)).await;
    let body = body.ok().and_then(Result::ok).unwrap_or_default();
    let text = redactor.excerpt(&body);
    if !text.is_empty() && !is_page {
        problem += &format!(": {text}");
    }
    let message = Message::decode(body, toolrack_mcp_wire::MAX_DEPTH).ok();
    let error = message.as_ref().and_then(Message::error);
    // An error that names our request may be the tool's own, sent after it ran.
    let id = message.and_then(|message| message.id());
    let answers_call = error.is_some() && id.as_ref().and_then(super::exchange::our_id).is_some();

    let said = error
        .as_ref()
        .map_or(&text, |error| &error.message)
        .to_ascii_lowercase();
    let may_be_stale = match (status, standing) {
        (_, Standing::Greeting) => false,
        (StatusCode::NOT_FOUND, _) => standing == Standing::InSession,
        // Servers modelled on the TypeScript examples say 400 where the specification says 404.
        (StatusCode::BAD_REQUEST, _) => {
            ["session", "not initialized", "protocol"]
                .iter()
                .any(|word| said.contains(word))
                || error
                    .as_ref()
                    .is_some_and(|error| refuses_revision(error, exchange))
        }
        _ => false,
    };
    if may_be_stale {
        let certain = status == StatusCode::NOT_FOUND && !answers_call
            || error
                .as_ref()
                .is_some_and(|error| refuses_revision(error, exchange))
            || says_stale(&said, answers_call);
        if certain {
            return Err(Failure::SessionExpired(problem));
        }
        // This request is not sent again, but the next must not meet the same refusal.
        if !(exchange.is_modern() && error.as_ref().is_some_and(RpcError::is_modern)) {
            exchange.retire(&problem);
        }
    }

    let refused = |kind, problem| Failure::Refused(Some(status), Error::new(kind, problem));
    Err(match (status.as_u16(), error) {
        (401 | 403, _) => refused(ErrorKind::AuthFailed, problem),
        (429, _) => refused(ErrorKind::ServerUnavailable, problem),
        (500, Some(error)) if answers_call => Failure::Rpc(Some(status), exchange.redacted(error)),
        (code, Some(error)) if TURNED_AWAY.contains(&code) => {
            Failure::Rpc(Some(status), exchange.redacted(error))
        }
        (code, None) if TURNED_AWAY.contains(&code) => {
            refused(ErrorKind::ServerUnavailable, problem)
        }
        _ => Failure::Doubtful(status, problem),
    })
}

/// Whether the server was replaced by one that wants another revision.
fn refuses_revision(error: &RpcError, exchange: &Exchange) -> bool {
    let said = error.message.to_ascii_lowercase();
    let names_ours = exchange.revision().is_some_and(|ours| said.contains(ours));
    match error.code {
        code::UNSUPPORTED_VERSION => true,
        _ if names_ours && said.contains("unsupported") && said.contains("version") => true,
        _ if exchange.is_modern() => false,
        code::INVALID_PARAMS => error.message.contains(meta::PROTOCOL_VERSION),
        other => other == code::HEADER_MISMATCH,
    }
}

/// A tool may well complain of a "checkout session", so its answer must open with the words.
fn says_stale(said: &str, answers_call: bool) -> bool {
    let opening = ["bad request: ", "not found: "]
        .iter()
        .find_map(|status| said.strip_prefix(status));
    STALE_OPENINGS.iter().any(|words| {
        opening.unwrap_or(said).starts_with(words) || !answers_call && said.contains(words)
    }) || !answers_call
        && said.contains("session")
        && ["expired", "invalid", "unknown"]
            .iter()
            .any(|word| said.contains(word))
}
