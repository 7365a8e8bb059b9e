//! The server, agents and caller that the stored files were written for.

use std::path::Path;
use std::sync::{Arc, Mutex};

use serde_json::{Value, json};
use toolrack_agent::{Agents, Delegates, RuntimeBuilderExt};
use toolrack_auth_api_key::{ApiKey, ApiKeys};
use toolrack_core::{
    Agent, CallContext, Content, FnTool, Output, Result, Runtime, ToolCall, ToolDefinition,
};
use toolrack_http::{Auth, Body, Host, HostService};
use toolrack_protocol_a2a_server::A2aServer;
use toolrack_store_sql::SqlStore;
use toolrack_testkit::mcp::{MockServer, MockTool, Step};
use toolrack_testkit::model::ScriptedModel;
use tower::ServiceExt;

const KEY: &str = "the-callers-new-key";

pub(crate) fn server() -> MockServer {
    let count = MockTool::new("countStock", [Step::Text("12".into())])
        .description("Counts the lamps, « é » and all.")
        .input_schema(
            r#"{"type":"object","properties":{"shelf":{"type":"number","maximum":1.50}}}"#,
        )
        .field("annotations", r#"{"readOnlyHint":true}"#);
    MockServer::new().tools([count])
}

pub(crate) fn ann() -> CallContext {
    CallContext::new()
        .with_caller("ann")
        .with_value("tenant", json!(7))
}

pub(crate) struct Shop {
    pub(crate) rack: Runtime,
    host: HostService,
    refunds: Arc<Mutex<Vec<Value>>>,
}

impl Shop {
    pub(crate) async fn open(folder: &Path, model: ScriptedModel) -> Result<Self> {
        let refunds = Arc::<Mutex<Vec<Value>>>::default();
        let made = Arc::clone(&refunds);
        // Spelled out, since an approval is bound to the definition.
        let definition = |name| {
            ToolDefinition::new(name, "A tool.").with_input_schema(json!({"type": "object"}))
        };
        let refund = FnTool::from_definition(definition("refund"), move |call: ToolCall| {
            let made = Arc::clone(&made);
            async move {
                let order = call.parse::<Value>()?["order"].take();
                let tenant = call.run().context().value("tenant");
                made.lock().unwrap().push(json!([order, tenant]));
                Ok(Output::from_text("Refunded."))
            }
        });
        let photo = FnTool::from_definition(definition("photo"), |_| async {
            Ok(Output::from_content([Content::from_image(
                b"\x89PNG\r\n\x1a\n",
                "image/png",
            )]))
        });
        // The caller's unnamed key was too short. Its successor takes over its id.
        let key = ApiKey::new(KEY)
            .name("key:a9538260915c7464dbe48615a66e295f")
            .agent("clerk");
        let host = Host::embedded();
        let service = host.service();
        let rack = Runtime::builder()
            .model(model)
            .store(SqlStore::sqlite(folder.join("state.db")))
            .agent(
                Agent::new("clerk")
                    .tool(refund)
                    .tool(photo)
                    .ask("tool:refund"),
            )
            .agent(Agent::new("lead").with(Delegates::new().agent("clerk")))
            .plugin(Agents::new())
            .plugin(A2aServer::new("clerk"))
            .plugin(Auth::new().strategy(ApiKeys::new([key])?))
            .plugin(host)
            .start()
            .await?;
        Ok(Self {
            rack,
            host: service,
            refunds,
        })
    }

    /// The order and the tenant of each.
    pub(crate) fn refunds(&self) -> Vec<Value> {
        self.refunds.lock().unwrap().clone()
    }

    /// Sends an A2A message as the caller who owns the stored tasks.
    pub(crate) async fn send(&self, text: &str, task: Option<&Value>) -> Result<Value> {
        let mut message =
            json!({"messageId": text, "role": "ROLE_USER", "parts": [{"text": text}]});
        if let Some(task) = task {
            message["taskId"] = task["id"].clone();
        }
        let body = json!({"jsonrpc": "2.0", "id": 1, "method": "SendMessage", "params": {"message": message}});
        let request = http::Request::post("http://localhost/a2a?A2A-Version=1.0");
        let request = request
            .header("authorization", format!("Bearer {KEY}"))
            .body(Body::from(body.to_string()));
        let Ok(response) = self.host.clone().oneshot(request.unwrap()).await;
        let mut reply: Value = serde_json::from_slice(&response.into_body().bytes().await?)?;
        Ok(reply["result"]["task"].take())
    }
}
