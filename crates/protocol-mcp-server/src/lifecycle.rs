//! The requests that rmcp answers: the handshake, discovery, pings, subscriptions and unknown
//! methods.
//!
//! Each gets an rmcp service of its own, so that no state outlives a request on any transport.

use std::borrow::Cow;
use std::sync::Arc;
use std::time::SystemTime;

use rmcp::model::{
    ClientJsonRpcMessage, Implementation, JsonRpcMessage, ProtocolVersion, ServerCapabilities,
    ServerConfig, SubscriptionFilter,
};
use rmcp::service::{SubscriptionContext, serve_directly};
use rmcp::transport::OneshotTransport;
use rmcp::{ErrorData, RoleServer, ServerHandler};
use toolrack_core::{Json, ToolList};
use toolrack_mcp_wire::RpcError;
use toolrack_mcp_wire::names::{code, revision};

use crate::exchange::{Exchange, Notifier, Reply};
use crate::offer::{Caller, Offer};
use crate::request::{Era, Method, Request};

pub(crate) struct Lifecycle {
    offer: Arc<Offer>,
    /// Taken before a subscription is acknowledged, so that no change after that is missed.
    seen: ToolList,
    tells_of_changes: bool,
    expires_at: Option<SystemTime>,
}

impl Lifecycle {
    pub(crate) fn new(offer: Arc<Offer>, caller: &Caller) -> Self {
        Self {
            seen: offer.tools.list(),
            offer,
            tells_of_changes: caller.hears_changes,
            expires_at: caller.expires_at,
        }
    }

    pub(crate) fn start(self, request: Request, era: Era) -> Exchange {
        Exchange::notifying(|notifier| async move {
            match self.answer(&request, era, notifier).await {
                Ok(result) => Reply::result(request.id, result),
                Err(error) => request.refuse(error),
            }
        })
    }

    async fn answer(self, request: &Request, era: Era, out: Notifier) -> Result<Json, RpcError> {
        if (request.method, era) == (Method::Initialize, Era::Modern) {
            let message = "2026-07-28 has no `initialize`; use `server/discover`";
            return Err(RpcError::new(code::METHOD_NOT_FOUND, message));
        }
        let Ok(message @ ClientJsonRpcMessage::Request(_)) = request.message.as_json().parse()
        else {
            let message = "the request's `id` or `params` are malformed";
            return Err(RpcError::new(code::INVALID_REQUEST, message));
        };
        let (transport, mut sent) = OneshotTransport::<RoleServer>::new(message);
        // Dropping this cancels the handler.
        let _service = serve_directly(self, transport, None);
        while let Some(message) = sent.recv().await {
            match message {
                JsonRpcMessage::Response(response) => {
                    return Json::new(&response.result).map_err(internal);
                }
                JsonRpcMessage::Error(failure) => return Err(from_rmcp(failure.error)),
                notification => {
                    let encoded = serde_json::to_vec(&notification).map_err(internal)?;
                    out.send(encoded).await.map_err(internal)?;
                }
            }
        }
        Err(internal("the request ended without an answer"))
    }
}

impl ServerHandler for Lifecycle {
    fn get_info(&self) -> ServerConfig {
        let server = &self.offer.server;
        let mut capabilities = ServerCapabilities::builder().enable_tools().build();
        if let Some(tools) = &mut capabilities.tools {
            tools.list_changed = Some(self.tells_of_changes);
        }
        let mut info = ServerConfig::new(capabilities)
            .with_protocol_version(ProtocolVersion::V_2025_11_25)
            .with_server_info(Implementation::new(&server.name, &server.version));
        info.instructions.clone_from(&server.instructions);
        info
    }

    /// Not rmcp's own list, which may gain a revision that our `tools/call` does not speak.
    fn supported_protocol_versions(&self) -> Cow<'static, [ProtocolVersion]> {
        let known = |name: &&str| {
            let mut versions = ProtocolVersion::KNOWN_VERSIONS.iter();
            versions.find(|version| version.as_str() == *name).cloned()
        };
        revision::ALL.iter().filter_map(known).collect()
    }

    /// rmcp narrows this to the capabilities that we declare.
    fn accepted_subscription_filter(
        &self,
        requested: &SubscriptionFilter,
    ) -> Option<SubscriptionFilter> {
        Some(requested.clone())
    }

    async fn listen(&self, subscription: SubscriptionContext) -> Result<(), ErrorData> {
        let wanted = subscription.accepted().tools_list_changed == Some(true);
        let tell = async {
            let mut seen = self.seen.clone();
            loop {
                seen = self.offer.tools.changed(&seen).await;
                if subscription
                    .sink()
                    .notify_tool_list_changed()
                    .await
                    .is_err()
                {
                    return;
                }
            }
        };
        // The client then subscribes again, with a credential that is checked afresh.
        let left =
            (self.expires_at).map(|end| end.duration_since(SystemTime::now()).unwrap_or_default());
        tokio::select! {
            () = tokio::time::sleep(left.unwrap_or_default()), if left.is_some() => {}
            () = tell, if wanted => {}
            () = subscription.cancelled() => {}
            () = self.offer.closing.clone() => {}
        }
        Ok(())
    }
}

fn from_rmcp(error: ErrorData) -> RpcError {
    RpcError {
        data: error.data.map(Json::from),
        ..RpcError::new(error.code.0.into(), error.message)
    }
}

fn internal(cause: impl ToString) -> RpcError {
    RpcError::new(code::INTERNAL_ERROR, cause.to_string())
}
