//! The revisions and transports that a server can be reached on.

use std::str::FromStr;

use toolrack_core::{Error, ErrorKind, Result};
use toolrack_mcp_wire::names::revision;

/// Which revision of MCP to ask a server for.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Protocol {
    /// `2025-11-25`, or an older one that the server answers with. It moves up to 2026-07-28 only
    /// if the server refuses and names that.
    #[default]
    V2025_11_25,
    /// `2026-07-28` and no other.
    V2026_07_28,
    /// `auto`: probe for 2026-07-28, and fall back.
    Auto,
}

impl FromStr for Protocol {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        match text {
            revision::LEGACY => Ok(Self::V2025_11_25),
            revision::MODERN => Ok(Self::V2026_07_28),
            _ if text.eq_ignore_ascii_case("auto") => Ok(Self::Auto),
            _ => Err(Error::new(
                ErrorKind::InvalidConfig,
                format!(r#"unknown protocol {text:?}: use "2025-11-25", "2026-07-28" or "auto""#),
            )),
        }
    }
}

/// How messages reach a server.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Transport {
    /// A child's standard input and output.
    Stdio,
    /// Streamable HTTP.
    Http,
    /// Legacy HTTP+SSE.
    Sse,
    /// A byte stream that the program supplied.
    Stream,
}

impl Transport {
    /// `stdio`, `http`, `sse` or `stream`.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Stdio => "stdio",
            Self::Http => "http",
            Self::Sse => "sse",
            Self::Stream => "stream",
        }
    }
}
