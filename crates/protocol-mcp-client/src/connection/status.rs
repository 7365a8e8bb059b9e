//! How a connection is.

use std::sync::Arc;

use toolrack_core::Error;

use crate::Transport;

/// How a [`Connection`](crate::Connection) is at one moment.
///
/// In a runtime, each change of state is also an event of the type `mcp_server_state`, whose data
/// is `{"server", "state", "error"}`.
#[derive(Debug, Clone)]
pub struct Status {
    pub(super) state: State,
    pub(super) transport: Transport,
    pub(super) protocol: Option<&'static str>,
    pub(super) pid: Option<u32>,
    pub(super) tool_count: usize,
    pub(super) listed_names: Arc<[String]>,
    pub(super) unusable: Arc<[(String, String)]>,
    pub(super) last_error: Option<Error>,
}

/// Whether a server can be called.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum State {
    /// An attempt to connect is under way.
    Connecting,
    /// It is connected, and its tools are listed.
    Ready,
    /// It is [lazy](crate::Start::Lazy), and starts at its next call.
    Idle,
    /// It was lost or not reached. Unless reconnecting is off, another attempt follows.
    Down,
    /// We closed it.
    Closed,
}

impl Status {
    pub(super) fn connecting(transport: Transport) -> Self {
        Self {
            state: State::Connecting,
            transport,
            protocol: None,
            pid: None,
            tool_count: 0,
            listed_names: Arc::default(),
            unusable: Arc::default(),
            last_error: None,
        }
    }

    /// Whether the server can be called.
    pub fn state(&self) -> State {
        self.state
    }

    /// The transport last used; before that, the one to be tried first.
    pub fn transport(&self) -> Transport {
        self.transport
    }

    /// The revision last agreed on, such as `2025-11-25`.
    pub fn protocol(&self) -> Option<&str> {
        self.protocol
    }

    /// The id of its process, while it is a child that is ready.
    pub fn pid(&self) -> Option<u32> {
        self.pid.filter(|_| self.state == State::Ready)
    }

    /// How many tools were last taken from the server.
    pub fn tool_count(&self) -> usize {
        self.tool_count
    }

    /// The server's own names for the tools that it last listed, filtered out or not.
    pub fn listed_names(&self) -> &[String] {
        &self.listed_names
    }

    /// The tools that cannot work through toolrack, and so are not listed: the server's name for
    /// each, and why.
    pub fn unusable_tools(&self) -> &[(String, String)] {
        &self.unusable
    }

    /// The last failure to connect, to stay connected or to list. It stays after a recovery.
    pub fn last_error(&self) -> Option<&Error> {
        self.last_error.as_ref()
    }
}

impl State {
    /// `connecting`, `ready`, `idle`, `down` or `closed`.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Connecting => "connecting",
            Self::Ready => "ready",
            Self::Idle => "idle",
            Self::Down => "down",
            Self::Closed => "closed",
        }
    }
}
