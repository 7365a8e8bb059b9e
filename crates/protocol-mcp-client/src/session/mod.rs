//! One negotiated connection.

mod greeting;
mod handshake;
mod health;
mod listing;
mod notices;
mod pages;
mod preparation;
mod request;
mod revisions;

use std::collections::HashMap;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use http::HeaderMap;
use parking_lot::RwLock;
use toolrack_core::LogLevel;
use toolrack_mcp_wire::headers::{self, ParamHeaders};
use toolrack_mcp_wire::names::Era;

use greeting::Capabilities;
pub(crate) use handshake::connect;
pub(crate) use health::Diagnosis;
pub(crate) use listing::{RemoteDefinition, Tools};
pub(crate) use pages::List;
pub(crate) use request::Request;

use crate::Transport;
use crate::link::{Failure, Link, LinkState, Liveness, Outcome, Outgoing};
use crate::settings::Settings;

pub(crate) struct Session {
    link: Arc<dyn Link>,
    pub(crate) capabilities: Capabilities,
    pub(crate) transport: Transport,
    pub(crate) era: Era,
    pub(crate) health: health::Health,
    /// The level that the server has been told to log at, before 2026-07-28.
    log_level: tokio::sync::Mutex<Option<LogLevel>>,
    /// By the server's tool names, and only where there are any.
    param_headers: RwLock<HashMap<String, ParamHeaders>>,
    /// Held during a listing that is made to mend `param_headers`.
    repairing_headers: tokio::sync::Mutex<()>,
}

impl Session {
    pub(crate) fn state(&self) -> &LinkState {
        self.link.state()
    }

    pub(crate) fn liveness(&self) -> &Liveness {
        &self.state().liveness
    }

    fn settings(&self) -> &Arc<Settings> {
        &self.state().settings
    }

    /// Sends `request` once, and waits until it is answered or has been silent for `patience`.
    /// Dropping the future tells the server to stop.
    pub(crate) async fn send(&self, request: &Request<'_>, patience: Duration) -> Outcome {
        let (pending, state) = (self.link.pending(request.run).await?, self.state());
        if let Some(span) = request.span {
            span.sending(&*self.link, pending.id);
        }
        let params =
            |out: &mut Vec<u8>| request.write_params(out, pending.id, self.era, &state.settings);
        let mirrored = || self.mirrored_headers(request);
        let result = pin!(self.link.result(Outgoing {
            pending: &pending,
            method: request.method,
            params: &params,
            mirrored: &mirrored,
        }));
        let _visit = request.visitor.map(|it| state.callers.visit(it));
        let report = |progress| _ = request.run.map(|run| run.report(progress));
        let cancel = |message| {
            request
                .run
                .inspect(|run| state.callers.note_abandoned(pending.id, run));
            self.link.cancel(message);
        };
        let outcome = pending.follow(result, patience, report, cancel).await;
        outcome.unwrap_or(Err(Failure::Silent(patience)))
    }

    pub(crate) async fn close(&self) {
        self.link.close().await;
    }

    fn mirrors_headers(&self) -> bool {
        self.era == Era::Modern && self.transport == Transport::Http
    }

    fn mirrored_headers(&self, request: &Request<'_>) -> Option<HeaderMap> {
        let (_, subject) = request.subject.filter(|_| self.mirrors_headers())?;
        let mut mirrored = HeaderMap::with_capacity(8);
        mirrored.insert(headers::NAME, headers::encode_value(subject));
        let marks = self.param_headers.read();
        let marked = marks
            .get(subject)
            .filter(|_| request.method == "tools/call");
        if let Some((marked, arguments)) = marked.zip(request.arguments) {
            for (header, argument) in marked.arguments(arguments) {
                let text = argument.as_ref().and_then(headers::header_text);
                mirrored.extend(text.map(|text| (header.clone(), headers::encode_value(&text))));
            }
        }
        Some(mirrored)
    }
}
