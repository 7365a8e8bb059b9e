//! Why a request got no result, sorted by what that proves about whether it ran.

use std::fmt;
use std::time::Duration;

use http::StatusCode;
use toolrack_core::{Error, ErrorKind};
use toolrack_mcp_wire::{Message, RpcError};

/// The most of an error's `data` that goes into its message.
const SHOWN_DATA_BYTES: usize = 2048;

/// All that a failure displays is redacted already.
#[derive(Debug, Clone)]
pub(crate) enum Failure {
    /// It did not reach the server, and the connection is gone.
    NotSent(String),
    /// A 404 says that the server no longer knows our session, so it did not run the request.
    SessionExpired(String),
    /// It was turned away, by an HTTP status or before it left, and did not run.
    Refused(Option<StatusCode>, Error),
    /// The server answered with a JSON-RPC error.
    Rpc(Option<StatusCode>, RpcError),
    /// It may have reached the server, and the connection broke.
    Lost(String),
    /// An HTTP status came that does not say whether it ran.
    Doubtful(StatusCode, String),
    /// It was sent, and what came back is unusable. Asking again would not help.
    Garbled(String),
    /// It was sent, and the response is nested deeper than this.
    TooDeep(usize, Message),
    /// It was sent, and nothing came for this long.
    Silent(Duration),
}

impl Failure {
    pub(crate) fn too_large(max_bytes: usize) -> Self {
        Self::Garbled(format!(
            "it sent a message larger than `max_message_bytes` ({max_bytes})"
        ))
    }

    pub(super) fn unavailable(status: Option<StatusCode>, problem: String) -> Self {
        Self::Refused(status, Error::new(ErrorKind::ServerUnavailable, problem))
    }

    pub(super) fn closed() -> Self {
        Self::Lost("the connection was closed".to_owned())
    }

    pub(crate) fn status(&self) -> Option<StatusCode> {
        match self {
            Self::Refused(status, _) | Self::Rpc(status, _) => *status,
            Self::Doubtful(status, _) => Some(*status),
            _ => None,
        }
    }

    pub(crate) fn rpc_code(&self) -> Option<i64> {
        match self {
            Self::Rpc(_, error) => Some(error.code),
            _ => None,
        }
    }

    /// Whether the server is busy or out of reach, which says nothing about the request.
    pub(crate) fn is_outage(&self) -> bool {
        // A 409 is for a stream whose last connection the server still takes for open.
        let status = self.status().map(|status| status.as_u16());
        matches!(self, Self::Lost(_) | Self::Refused(None, _)) && !self.needs_login()
            || matches!(status, Some(408 | 409 | 429 | 502..))
    }

    pub(crate) fn needs_login(&self) -> bool {
        self.setup_kind() == ErrorKind::LoginRequired
    }

    /// Whether the same GET may work a little later.
    pub(super) fn may_pass(&self) -> bool {
        self.is_outage() || self.status() == Some(StatusCode::INTERNAL_SERVER_ERROR)
    }

    /// The kind of error that this is when it ends a handshake or a listing, where nothing of the
    /// caller's can have run.
    pub(crate) fn setup_kind(&self) -> ErrorKind {
        match self {
            Self::Refused(_, error) => error.kind(),
            _ => ErrorKind::ServerUnavailable,
        }
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NotSent(text)
            | Self::SessionExpired(text)
            | Self::Lost(text)
            | Self::Doubtful(_, text)
            | Self::Garbled(text) => f.write_str(text),
            Self::Refused(_, error) => write!(f, "{error:#}"),
            Self::Rpc(status, error) => {
                write!(f, "{} (JSON-RPC error {}", error.message, error.code)?;
                if let Some(status) = status {
                    write!(f, ", HTTP {}", status.as_u16())?;
                }
                if let Some(data) = &error.data
                    && data.as_str().len() <= SHOWN_DATA_BYTES
                {
                    write!(f, ", data {data}")?;
                }
                f.write_str(")")
            }
            Self::TooDeep(max, _) => {
                write!(f, "its answer is nested deeper than `max_depth` ({max})")
            }
            Self::Silent(limit) => {
                let limit = humantime::format_duration(*limit);
                write!(
                    f,
                    "no answer or progress came within its `timeout` of {limit}"
                )
            }
        }
    }
}
