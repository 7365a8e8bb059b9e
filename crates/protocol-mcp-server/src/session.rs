//! What one caller has negotiated, on either transport.

use std::sync::Arc;

use parking_lot::Mutex;
use toolrack_core::JsonObject;
use toolrack_http::Identity;
use toolrack_mcp_wire::Peer;
use toolrack_mcp_wire::names::{Era, revision};

use crate::ask::rounds::Rounds;
use crate::request::Request;
use crate::sink::Sink;
use crate::view::View;

/// A stream has one for as long as it lasts. Over HTTP, each request has its own.
pub(crate) struct Session {
    pub(crate) view: Arc<View>,
    pub(crate) caller: Option<Identity>,
    pub(crate) sink: Sink,
    /// Its revision is the one that the handshake settled, or that the headers name.
    pub(crate) peer: Peer<()>,
    /// What the handshake declared.
    pub(crate) capabilities: Mutex<Option<JsonObject>>,
    pub(crate) rounds: Rounds,
}

impl Session {
    pub(crate) fn new(view: Arc<View>, caller: Option<Identity>, sink: Sink) -> Arc<Self> {
        Arc::new(Self {
            view,
            caller,
            sink,
            peer: Peer::default(),
            capabilities: Mutex::default(),
            rounds: Rounds::default(),
        })
    }

    pub(crate) fn revision_of(&self, request: &Request) -> Option<&'static str> {
        let declared = request.revision().and_then(|it| revision::known(&*it));
        declared.or_else(|| self.peer.revision())
    }

    /// Whether the sender of `request` can show a form, and its answer can come back here.
    pub(crate) fn takes_questions(&self, request: &Request) -> bool {
        let modes = || match request.era {
            Era::Legacy => self.capabilities.lock().as_ref()?.get_object("elicitation"),
            Era::Modern => request.capabilities()?.get_object("elicitation"),
        };
        self.sink.is_stream() && modes().is_some_and(|it| it.is_empty() || it.contains_key("form"))
    }
}
