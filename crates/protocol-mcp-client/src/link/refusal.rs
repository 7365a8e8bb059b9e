//! What an HTTP error response proves about the request that it answers.
//!
//! Saying "it did not run" wrongly can run a write twice, so every doubt goes the other way.

use std::time::Duration;

use http::header::RETRY_AFTER;
use reqwest::Response;
use toolrack_core::{Error, ErrorKind};
use toolrack_mcp_wire::Message;
use toolrack_net::{check_encoding, read_body, shown};

use super::failure::Failure;
use super::http::{Http, has_type};

/// The most that is read of the body, and how long that may take.
const BODY_BYTES: usize = 64 << 10;
const BODY_TIMEOUT: Duration = Duration::from_secs(5);

/// Statuses that turn a request away before it is acted on. Proxies send others, such as 408, 499
/// and every 5xx, also after they have passed a request on.
const TURNED_AWAY: [u16; 16] = [
    400, 402, 404, 405, 406, 407, 410, 411, 413, 414, 415, 421, 422, 426, 428, 431,
];

impl Http {
    /// Passes a readable success on, and turns any other response into what it proves. A 404 for an
    /// `optional` request does not say that the session is gone.
    pub(super) async fn accepted(
        &self,
        response: Response,
        optional: bool,
    ) -> Result<Response, Failure> {
        let state = &self.state;
        let status = response.status();
        if status.is_success() {
            check_encoding(&response).map_err(Failure::Garbled)?;
            return Ok(response);
        }
        let mut problem = format!("{} answered HTTP {status}", shown(response.url()));
        if let Some(wait) = response.headers().get(RETRY_AFTER) {
            problem += &format!(" (Retry-After: {})", state.excerpt(wait.as_bytes()));
        }
        let is_page = has_type(&response, "text/html");
        let body = tokio::time::timeout(BODY_TIMEOUT, read_body(response, BODY_BYTES)).await;
        let body = body.ok().and_then(Result::ok).unwrap_or_default();
        let message = Message::decode(&body, toolrack_mcp_wire::MAX_DEPTH).ok();
        let error = message.as_ref().and_then(Message::error);
        // Without its envelope, the same refusal of two requests reads the same.
        let text = match error.clone() {
            Some(error) => state.excerpt(Failure::Rpc(None, error).to_string().as_bytes()),
            None => state.excerpt(&body),
        };
        if !text.is_empty() && !is_page {
            problem += &format!(": {text}");
        }
        // An error that names our request may be the tool's own, sent after it ran.
        let answers_call = error.is_some() && message.is_some_and(|it| it.our_id().is_some());

        let in_session =
            !optional && (self.session.get().is_some() || self.legacy_url.get().is_some());
        let is_turned_away = TURNED_AWAY.contains(&status.as_u16());
        Err(match (status.as_u16(), error) {
            (404, _) if in_session && !answers_call => Failure::SessionExpired(problem),
            (401 | 403, _) => {
                Failure::Refused(Some(status), Error::new(ErrorKind::AuthFailed, problem))
            }
            (code, Some(error)) if is_turned_away || code == 500 && answers_call => {
                Failure::Rpc(Some(status), state.redacted(error))
            }
            (code, _) if is_turned_away || code == 429 => {
                Failure::unavailable(Some(status), problem)
            }
            _ => Failure::Doubtful(status, problem),
        })
    }
}
