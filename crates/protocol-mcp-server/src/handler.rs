//! All that it takes to answer a request, on either transport.

use std::sync::Arc;

use parking_lot::Mutex;
use toolrack_core::CallContext;
use toolrack_http::Identity;
use toolrack_mcp_wire::names::{Era, revision};

use crate::abilities::Abilities;
use crate::request::Request;
use crate::session::Session;
use crate::sink::Sink;
use crate::view::View;

/// A stream has one for as long as it lasts. Over HTTP, each request has its own.
pub(crate) struct Handler {
    pub(crate) view: Arc<View>,
    pub(crate) caller: Option<Identity>,
    pub(crate) session: Arc<Session>,
    /// Where the messages go that come before a reply.
    pub(crate) sink: Sink,
    /// What the calls of an older client share, until it changes a setting.
    pub(crate) legacy_context: Mutex<Option<CallContext>>,
}

impl Handler {
    pub(crate) fn new(
        view: Arc<View>,
        caller: Option<Identity>,
        session: Arc<Session>,
        sink: Sink,
    ) -> Self {
        Self {
            view,
            caller,
            session,
            sink,
            legacy_context: Mutex::default(),
        }
    }

    pub(crate) fn revision_of(&self, request: &Request) -> Option<&'static str> {
        let declared = request.revision().and_then(|it| revision::known(&*it));
        declared.or_else(|| self.session.peer.revision())
    }

    pub(crate) fn abilities_of(&self, request: &Request) -> Abilities {
        match request.era {
            Era::Legacy => self.session.abilities(),
            Era::Modern => Abilities::declared(&request.capabilities().unwrap_or_default()),
        }
    }

    /// A context that says who is calling and in which conversation, and no more.
    pub(crate) fn bare_context(&self) -> CallContext {
        let context = self.caller.as_ref().map(Identity::call_context);
        let client = self.session.id.iter().cloned();
        let context = client.fold(context.unwrap_or_default(), CallContext::with_client);
        let conversation = self.view.settings().conversation.iter().cloned();
        conversation.fold(context, CallContext::with_conversation)
    }
}
