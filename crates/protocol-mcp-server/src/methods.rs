//! Answers each method but `tools/call`, in rmcp's types.

use std::sync::Arc;
use std::time::SystemTime;

use rmcp::model::{
    DiscoverResult, InitializeRequestParams, ProtocolVersion, ServerCapabilities, ServerConfig,
    SubscriptionFilter, SubscriptionsListenResult,
};
use serde_json::json;
use toolrack_core::{Error, Json, JsonObject, ToolList};
use toolrack_http::Identity;
use toolrack_mcp_wire::names::{Era, code, meta, revision};
use toolrack_mcp_wire::{RpcError, encode};

use crate::reply::Reply;
use crate::request::{Kind, Request, excerpt};
use crate::session::Session;

impl Session {
    /// Dropping the future cancels the request.
    pub(crate) async fn answer(self: &Arc<Self>, request: Request) -> Reply {
        let not_found = |message: &str| Err(RpcError::new(code::METHOD_NOT_FOUND, message));
        let outcome = match (request.kind, request.era) {
            (Kind::Call, _) => return self.call(request).await,
            (Kind::List, _) => Box::pin(self.list(&request)).await,
            _ if request.is_malformed() => {
                let message = "the request's `id` or `params` are malformed";
                Err(RpcError::new(code::INVALID_REQUEST, message))
            }
            (Kind::Listen, Era::Modern) => Box::pin(self.listen(&request)).await.map_err(invalid),
            (Kind::Discover, _) => self.discover().map_err(invalid),
            (Kind::Ping, Era::Legacy) => Ok(JsonObject::new().into()),
            (Kind::Initialize, Era::Legacy) => self.initialize(&request).map_err(invalid),
            (Kind::Initialize, _) => {
                not_found("2026-07-28 has no `initialize`; use `server/discover`")
            }
            _ => not_found(excerpt(&request.method())),
        };
        request.reply(outcome)
    }

    async fn list(&self, request: &Request) -> Result<Json, RpcError> {
        let cursor = request.params.get_string("cursor");
        if cursor.is_some_and(|cursor| !cursor.is_empty()) {
            let message = "this server gave out no cursor; its list is one page";
            return Err(RpcError::new(code::INVALID_PARAMS, message));
        }
        // Some clients list only once.
        self.view.tools.settled().await;
        Ok(self.view.listing().result(request.era, &self.view.settings))
    }

    fn initialize(&self, request: &Request) -> Result<Json, Error> {
        let params: InitializeRequestParams = request.params.as_json().parse()?;
        let agreed = match revision::known(params.protocol_version.as_str()) {
            None | Some(revision::MODERN) => revision::LEGACY,
            Some(asked) => asked,
        };
        self.peer.set_revision(Some(agreed));
        *self.capabilities.lock() = request.params.get_object("capabilities");
        // Over HTTP, a notice would need a stream that is tied to one replica.
        let info = self.describe(self.sink.is_stream());
        Json::new(&info.with_protocol_version(version(agreed)))
    }

    fn discover(&self) -> Result<Json, Error> {
        let (revisions, info) = (revision::ALL.map(version), self.describe(true));
        Json::new(&DiscoverResult::from_server_info(revisions.into(), info))
    }

    fn describe(&self, announces_changes: bool) -> ServerConfig {
        let (mut capabilities, settings) = (ServerCapabilities::default(), &self.view.settings);
        capabilities.tools.get_or_insert_default().list_changed = Some(announces_changes);
        let mut info = ServerConfig::new(capabilities).with_server_info(settings.identity.clone());
        info.instructions.clone_from(&settings.instructions);
        info
    }

    async fn listen(&self, request: &Request) -> Result<Json, Error> {
        let wanted = request.params.get("notifications").unwrap_or(Json::NULL);
        let (wanted, mut granted) = (
            wanted.parse::<SubscriptionFilter>()?,
            SubscriptionFilter::new(),
        );
        granted.tools_list_changed = wanted.tools_list_changed.filter(|is_on| *is_on);

        // Taken before the acknowledgement, so that no change after that is missed.
        let seen = self.view.tools.list();
        let tag = JsonObject::new().with("_meta", json!({meta::SUBSCRIPTION_ID: request.id}));
        let params = tag.with("notifications", json!(granted));
        let notice = encode::notification("notifications/subscriptions/acknowledged", params);
        self.sink.send(notice).await;
        // The client then subscribes again, with a credential that is checked afresh.
        let expiry = self.caller.as_ref().and_then(Identity::expires_at);
        let left = expiry.map(|end| end.duration_since(SystemTime::now()).unwrap_or_default());
        tokio::select! {
            () = tokio::time::sleep(left.unwrap_or_default()), if left.is_some() => {}
            () = self.announce_changes(seen, tag), if granted.tools_list_changed.is_some() => {}
            () = self.view.closing.cancelled() => {}
        }
        let mut result = SubscriptionsListenResult::complete(request.id.parse()?);
        result
            .meta
            .set_server_info(self.view.settings.identity.clone());
        Json::new(&result)
    }

    /// Sends a notice with `params` for each list after `seen`, until the agent is removed.
    pub(crate) async fn announce_changes(&self, mut seen: ToolList, params: JsonObject) {
        let notice = encode::notification("notifications/tools/list_changed", params);
        while !self.view.tools.is_removed() {
            seen = self.view.tools.changed(&seen).await;
            self.sink.send(notice.clone()).await;
        }
    }
}

fn version(revision: &str) -> ProtocolVersion {
    serde_json::from_value(revision.into()).unwrap_or_default()
}

fn invalid(error: Error) -> RpcError {
    let message = format!(
        "the request's `params` are malformed: {:.128}",
        error.to_string()
    );
    RpcError::new(code::INVALID_PARAMS, message)
}
