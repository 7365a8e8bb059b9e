//! Sends each request to its method, and answers those that set up a session.

use std::time::Duration;

use rmcp::model::{
    DiscoverResult, InitializeRequestParams, ProtocolVersion, ServerCapabilities, ServerConfig,
};
use serde_json::json;
use toolrack_core::{Error, Json, JsonObject};
use toolrack_mcp_wire::RpcError;
use toolrack_mcp_wire::names::{APPS, Era, code, revision};

use crate::abilities::Abilities;
use crate::handler::Handler;
use crate::reply::Reply;
use crate::request::{Kind, Request, excerpt};

/// How long a greeting waits for the instructions of servers that are still starting.
const INSTRUCTIONS_WAIT: Duration = Duration::from_secs(1);

impl Handler {
    /// Dropping the future cancels the request.
    pub(crate) async fn answer(&self, request: &mut Request) -> Reply {
        match request.kind {
            Kind::Call | Kind::Get | Kind::Read => self.call(request).await,
            // On the heap, so that a call's future stays small.
            _ => request.reply(Box::pin(self.answer_other(request)).await),
        }
    }

    async fn answer_other(&self, request: &Request) -> Result<Json, RpcError> {
        let not_found = |message: &str| Err(RpcError::new(code::METHOD_NOT_FOUND, message));
        let uri = || request.subject().ok_or_else(|| request.lacks_subject());
        match (request.kind, request.era) {
            (Kind::Tools | Kind::Prompts | Kind::Resources | Kind::Templates, _) => {
                return self.list(request).await;
            }
            _ if request.is_malformed() => {
                let message = "the request's `id` or `params` are malformed";
                return Err(RpcError::new(code::INVALID_REQUEST, message));
            }
            (Kind::Complete, _) => return self.complete(request).await,
            (Kind::Listen, Era::Modern) => return self.listen(request).await.map_err(invalid),
            (Kind::Discover, _) => return self.discover().await.map_err(invalid),
            (Kind::Initialize, Era::Legacy) => {
                return self.initialize(request).await.map_err(invalid);
            }
            (Kind::Initialize, _) => {
                return not_found("2026-07-28 has no `initialize`; use `server/discover`");
            }
            (Kind::Ping, Era::Legacy) => {}
            (Kind::SetLevel, Era::Legacy) => {
                let level = request.params.get("level").unwrap_or(Json::NULL);
                *self.session.log_level.lock() = Some(level.parse().map_err(invalid)?);
            }
            (Kind::Subscribe, Era::Legacy) => {
                let subscribed = self.subscribe(&uri()?).await;
                subscribed.map_err(|error| self.rpc_error(request, error))?;
            }
            (Kind::Unsubscribe, Era::Legacy) => self.session.unsubscribe(&uri()?),
            _ => return not_found(excerpt(&request.method())),
        }
        *self.legacy_context.lock() = None;
        Ok(JsonObject::new().into())
    }

    async fn initialize(&self, request: &Request) -> Result<Json, Error> {
        let params: InitializeRequestParams = request.params.as_json().parse()?;
        let agreed = match revision::known(params.protocol_version.as_str()) {
            None | Some(revision::MODERN) => revision::LEGACY,
            Some(asked) => asked,
        };
        let declared = request.params.get_object("capabilities");
        let abilities = Abilities::declared(&declared.unwrap_or_default());
        self.session.negotiate(agreed, abilities);
        *self.session.client_name.lock() = request.client_name();
        *self.legacy_context.lock() = None;
        let info = self.describe(abilities.shows_apps()).await?;
        Json::new(&info.with_protocol_version(version(agreed)))
    }

    async fn discover(&self) -> Result<Json, Error> {
        let (revisions, info) = (revision::ALL.map(version), self.describe(true).await?);
        Json::new(&DiscoverResult::from_server_info(revisions.into(), info))
    }

    /// Everything is declared, since a server that has it may come later.
    async fn describe(&self, with_apps: bool) -> Result<ServerConfig, Error> {
        let (tools, settings) = (&self.view.tools, self.view.settings());
        let mut capabilities = json!({
            "tools": {"listChanged": true},
            "prompts": {"listChanged": true},
            "resources": {"listChanged": true, "subscribe": true},
            "completions": {},
            "logging": {},
        });
        if with_apps {
            capabilities["extensions"] = json!({APPS: {}});
        }
        let capabilities: ServerCapabilities = serde_json::from_value(capabilities)?;
        let _ = tokio::time::timeout(INSTRUCTIONS_WAIT, tools.settled()).await;
        let mut info = ServerConfig::new(capabilities).with_server_info(settings.identity.clone());
        let texts = settings
            .instructions
            .iter()
            .cloned()
            .chain(tools.instructions());
        info.instructions = texts.reduce(|ours, theirs| ours + "\n\n" + &theirs);
        Ok(info)
    }
}

fn version(revision: &str) -> ProtocolVersion {
    serde_json::from_value(revision.into()).unwrap_or_default()
}

pub(crate) fn invalid(error: Error) -> RpcError {
    let message = format!(
        "the request's `params` are malformed: {:.128}",
        error.to_string()
    );
    RpcError::new(code::INVALID_PARAMS, message)
}
