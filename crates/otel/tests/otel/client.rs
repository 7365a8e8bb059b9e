//! A traced runtime in the test's own process, and the server behind it.

use serde_json::{Value, json};
use toolrack_core::{Agent, CallContext, Json, Output, Result, Runtime, ToolSet};
use toolrack_otel::{Otel, OtelBuilder};
use toolrack_protocol_mcp_client::{self as mcp, McpClient, Server};
use toolrack_testkit::mcp::{MockServer, MockTool, RunningServer, Step};
use tracing::subscriber::DefaultGuard;
use tracing_subscriber::prelude::*;

use crate::receiver::PATIENCE;

pub(crate) struct Client {
    pub(crate) tools: ToolSet,
    pub(crate) otel: Otel,
    rack: Runtime,
    _subscriber: DefaultGuard,
}

pub(crate) fn exporting_to(url: &str) -> OtelBuilder {
    (Otel::builder().endpoint(url))
        .default_service_name("client")
        .flush_timeout(PATIENCE)
}

impl Client {
    pub(crate) async fn start(otel: OtelBuilder, server: Server) -> Self {
        let otel = otel.build().unwrap().unwrap();
        let subscriber = tracing_subscriber::registry().with(otel.layer());
        let subscriber = tracing::subscriber::set_default(subscriber);
        let rack = Runtime::builder()
            .plugin(otel.clone())
            .agent(Agent::new("caller").with(mcp::servers([server.name()])))
            .plugin(McpClient::new().server(server));
        let rack = rack.start().await.unwrap();
        Self {
            tools: rack.tools("caller").await.unwrap(),
            otel,
            rack,
            _subscriber: subscriber,
        }
    }

    pub(crate) async fn call(&self, name: &str) -> Result<Output> {
        self.tools.call(name, json!({})).await
    }

    pub(crate) async fn call_with_meta(&self, name: &str, meta: Value) -> Result<Output> {
        let context = CallContext::new().with_meta(Json::from(meta).as_object().unwrap());
        self.tools.call_with(name, json!({}), context).await
    }

    pub(crate) async fn stop(self) {
        self.rack.stop().await.unwrap();
    }
}

/// A server over HTTP with sessions, whose tool `work` takes `step`, and its URL.
pub(crate) async fn upstream(step: Step) -> (RunningServer, String) {
    let server = MockServer::new().sessions(true);
    let server = server.tool(MockTool::new("work", [step])).start();
    let url = server.listen().await.unwrap();
    (server, url)
}

/// The last call that `server` got.
pub(crate) fn last_call(server: &RunningServer) -> Value {
    let seen = server.record().seen();
    serde_json::from_str(seen.requests("tools/call").last().unwrap().text()).unwrap()
}
