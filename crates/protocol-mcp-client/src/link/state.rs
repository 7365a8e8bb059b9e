//! What every transport keeps for one connection.

use std::sync::atomic::Ordering;
use std::sync::{Arc, OnceLock};

use toolrack_mcp_wire::names::Era;
use toolrack_mcp_wire::{Peer, RpcError};

use super::callers::Callers;
use super::cookies::Cookies;
use super::failure::Failure;
use super::freshness::Freshness;
use super::liveness::Liveness;
use super::notices::Listeners;
use super::roots::GivenRoots;
use super::strays::Strays;
use crate::redact::Redactor;
use crate::settings::Settings;

/// The most of an error's `data` that is kept.
const ERROR_DATA_BYTES: usize = 1 << 20;

pub(crate) struct LinkState {
    pub(crate) settings: Arc<Settings>,
    pub(crate) peer: Peer<Failure>,
    pub(crate) liveness: Liveness,
    pub(crate) freshness: Freshness,
    pub(crate) strays: Strays,
    pub(crate) callers: Callers,
    pub(crate) listeners: Listeners,
    pub(crate) roots: GivenRoots,
    pub(crate) pid: OnceLock<u32>,
    pub(super) cookies: Cookies,
}

impl LinkState {
    pub(super) fn new(settings: &Arc<Settings>) -> Arc<Self> {
        Arc::new(Self {
            settings: Arc::clone(settings),
            peer: Peer::default(),
            liveness: Liveness::default(),
            freshness: Freshness::default(),
            strays: Strays::default(),
            callers: Callers::default(),
            listeners: Listeners::default(),
            roots: GivenRoots::default(),
            pid: OnceLock::new(),
            cookies: Cookies::default(),
        })
    }

    pub(crate) fn is_modern(&self) -> bool {
        self.peer.era() == Era::Modern
    }

    /// Records that we are sending a message which should get no answer.
    pub(super) fn note_one_way(&self) {
        let next_id = self.peer.last_id() + 1;
        self.strays.after_one_way.store(next_id, Ordering::Relaxed);
    }

    /// Retires the connection, and fails every request in flight.
    pub(super) fn end(&self, failure: &Failure) {
        self.liveness.retire(&failure.to_string());
        self.peer.close(failure);
        self.peer.abort_all();
    }

    /// The start of `text`, on one line and without secrets or cookies.
    pub(super) fn excerpt(&self, text: &[u8]) -> String {
        let text = self.redact(&String::from_utf8_lossy(text));
        Redactor::default().excerpt(text.as_bytes())
    }

    pub(super) fn redact(&self, text: &str) -> String {
        self.cookies.redact(&self.settings.redactor.redact(text))
    }

    pub(super) fn redacted(&self, error: RpcError) -> RpcError {
        let data = error
            .data
            .filter(|it| it.as_str().len() <= ERROR_DATA_BYTES);
        RpcError {
            code: error.code,
            message: self.redact(&error.message),
            data: data.and_then(|data| self.redact(data.as_str()).parse().ok()),
        }
    }
}
