//! Tools that count their calls, and readers of what a run did.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use futures_util::StreamExt;
use serde_json::{Value, json};
use tokio::sync::Notify;
use toolrack_agent::{Message, RunEvents, RuntimeBuilderExt, ToolResult};
use toolrack_core::{Agent, CallContext, FnTool, Output, Runtime, RuntimeBuilder, ToolDefinition};
use toolrack_testkit::model::{Reply, ScriptedModel};

/// Counts the calls of its tools. Clones share the count.
#[derive(Clone, Default)]
pub(crate) struct Counter(Arc<(AtomicUsize, Notify)>);

impl Counter {
    /// A tool that answers `NAME ran`.
    pub(crate) fn tool(&self, name: &str) -> FnTool {
        let (counter, text) = (self.clone(), format!("{name} ran"));
        FnTool::from_definition(ToolDefinition::new(name, "Works."), move |_| {
            counter.bump();
            std::future::ready(Ok(Output::from_text(&text)))
        })
    }

    /// A tool that never answers.
    pub(crate) fn hanging_tool(&self, name: &str) -> FnTool {
        let counter = self.clone();
        FnTool::from_definition(ToolDefinition::new(name, "Works."), move |_| {
            counter.bump();
            std::future::pending()
        })
    }

    pub(crate) fn bump(&self) {
        self.0.0.fetch_add(1, SeqCst);
        self.0.1.notify_one();
    }

    pub(crate) fn get(&self) -> usize {
        self.0.0.load(SeqCst)
    }

    pub(crate) async fn bumped(&self) {
        self.0.1.notified().await;
    }
}

pub(crate) fn builder(model: &ScriptedModel, agent: Agent) -> RuntimeBuilder {
    Runtime::builder().model(model.clone()).agent(agent)
}

pub(crate) async fn start(model: &ScriptedModel, agent: Agent) -> Runtime {
    builder(model, agent).start().await.unwrap()
}

pub(crate) fn call(tool: &str) -> Reply {
    Reply::call(tool, json!({}))
}

pub(crate) fn caller(name: &str) -> CallContext {
    CallContext::new().with_caller(name)
}

/// Each event as it serialises.
pub(crate) async fn collect(events: RunEvents) -> Vec<Value> {
    let lines = events.map(|event| serde_json::to_string(&event).unwrap());
    let lines = lines.inspect(|line| assert!(!line.contains('\n'), "{line}"));
    lines
        .map(|line| serde_json::from_str(&line).unwrap())
        .collect()
        .await
}

pub(crate) fn types(events: &[Value]) -> String {
    let types = events.iter().map(|event| event["type"].as_str().unwrap());
    Vec::from_iter(types).join(" ")
}

/// The results that end the model's latest request.
pub(crate) fn last_results(model: &ScriptedModel) -> Vec<ToolResult> {
    match model.requests().last().unwrap().messages().last() {
        Some(Message::ToolResults(results)) => results.clone(),
        other => panic!("the request ends with {other:?}"),
    }
}

pub(crate) fn last_texts(model: &ScriptedModel) -> Vec<String> {
    last_results(model).iter().map(ToolResult::text).collect()
}

/// The model's latest request, a message a line.
pub(crate) fn transcript(model: &ScriptedModel) -> Vec<String> {
    let request = model.requests().pop().unwrap();
    let lines = request.messages().iter().map(|message| match message {
        Message::User(text) => text.clone(),
        Message::Assistant(answer) => match answer.tool_uses() {
            [] => answer.text().to_owned(),
            [first, ..] => format!("call {}", first.name()),
        },
        Message::ToolResults(results) => results[0].text(),
        other => panic!("{other:?}"),
    });
    lines.collect()
}
