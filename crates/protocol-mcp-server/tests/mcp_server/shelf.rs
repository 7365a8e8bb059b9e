//! The tools that the tests serve.

use std::sync::Arc;

use serde_json::{Value, json};
use tokio::sync::Semaphore;
use toolrack_core::{
    Error, ErrorKind, FnTool, Json, JsonObject, Output, Permissions, Progress, Tool,
    ToolDefinition, ToolFeed, ToolSet,
};
use toolrack_protocol_mcp_server::McpServer;

use crate::peer::soon;

pub(crate) struct Shelf {
    pub(crate) tools: ToolSet,
    pub(crate) feed: ToolFeed,
    /// Counts calls to `wait` that have begun.
    pub(crate) entered: Arc<Semaphore>,
    /// Each permit lets one of them finish.
    pub(crate) gate: Arc<Semaphore>,
    /// Counts those that were dropped unfinished.
    pub(crate) dropped: Arc<Semaphore>,
}

impl Shelf {
    pub(crate) fn new() -> Self {
        let [entered, gate, dropped] = [0; 3].map(|permits| Arc::new(Semaphore::new(permits)));
        let signals = [&entered, &gate, &dropped].map(Arc::clone);
        let wait = FnTool::from_definition(ToolDefinition::new("wait", "Waits."), move |call| {
            let [entered, gate, dropped] = signals.clone();
            async move {
                let mut unfinished = Unfinished(Some(dropped));
                call.report(Progress::new(0.0));
                entered.add_permits(1);
                gate.acquire().await.unwrap().forget();
                unfinished.0.take();
                Ok(Output::from_text("released"))
            }
        });
        let count = FnTool::new("count", "Reports progress.", |(), call| async move {
            call.report(Progress::new(1.0).with_total(2.0).with_message("a\nb"));
            call.report(Progress::new(f64::NAN));
            call.report(Progress::new(2.0));
            Ok("counted")
        });
        let meta = FnTool::new(
            "meta",
            "Returns the call's `_meta`.",
            |(), call| async move {
                let meta = call.run().context().meta();
                Ok(meta.map_or("none".to_owned(), |meta| meta.as_json().to_string()))
            },
        );
        let lost = FnTool::new("lost", "Finds its server's tool gone.", |(), _call| async {
            Err::<(), _>(Error::new(ErrorKind::ToolNotFound, "gone upstream"))
        });
        let panics = FnTool::from_definition(ToolDefinition::new("panics", ""), |_| async {
            panic!("on purpose")
        });
        let region = json!({"type": "string", "x-mcp-header": "Region"});
        let shard = json!({"type": "integer", "x-mcp-header": "Shard"});
        let routed = json!({"type": "object", "properties": {"region": region, "shard": shard}});
        let feed = ToolFeed::new();
        let tools = ToolSet::builder()
            .tool(mirror(ToolDefinition::new(
                "mirror",
                "Its result is its arguments.",
            )))
            .tool(mirror(
                ToolDefinition::new("routed", "").with_input_schema(routed),
            ))
            .tool(mirror(ToolDefinition::new("denied", "")))
            .tool(mirror(ToolDefinition::new("guarded", "")))
            .tool(wait)
            .tool(count)
            .tool(meta)
            .tool(lost)
            .tool(panics)
            .feed(feed.clone())
            .permissions(Permissions::new().deny("tool:denied*").ask("tool:guarded"))
            .build()
            .unwrap();
        Self {
            tools,
            feed,
            entered,
            gate,
            dropped,
        }
    }

    pub(crate) fn server(&self) -> McpServer {
        McpServer::tools(self.tools.clone())
    }

    pub(crate) fn offer(&self, definitions: impl IntoIterator<Item = ToolDefinition>) {
        let tool = |definition| Arc::new(mirror(definition)) as Arc<dyn Tool>;
        self.feed.replace(definitions.into_iter().map(tool));
    }
}

/// Waits for one more of what `counter` counts.
pub(crate) async fn one_more(counter: &Semaphore) {
    soon(counter.acquire()).await.unwrap().forget();
}

pub(crate) fn mirror(definition: ToolDefinition) -> FnTool {
    FnTool::from_definition(definition, |call| async move {
        Ok(Output::from(call.arguments().as_object().unwrap()))
    })
}

pub(crate) fn object(value: Value) -> JsonObject {
    Json::from(value).as_object().unwrap()
}

struct Unfinished(Option<Arc<Semaphore>>);

impl Drop for Unfinished {
    fn drop(&mut self) {
        self.0.iter().for_each(|dropped| dropped.add_permits(1));
    }
}
