//! Asking a model that talks to a stand-in, and gathering what it says.

use futures_util::StreamExt;
use serde_json::{Value, json};
use toolrack_agent::{
    AssistantMessage, Message, Model, ModelEvent, ModelFailure, ModelRequest, ModelTool, Part,
    StopReason, ToolResult, ToolUse, Usage,
};
use toolrack_model_genai::{GenaiModel, GenaiModelBuilder, Provider};
use toolrack_testkit::vendor::{MockVendor, Reply, VendorRequest, Wire};

pub(crate) const KEY: &str = "sk-canary/0123456789";
pub(crate) const SCRIPTED: [Provider; 2] = [Provider::OpenAi, Provider::Anthropic];
pub(crate) const ALL: [Provider; 5] = [
    Provider::OpenAi,
    Provider::Anthropic,
    Provider::Gemini,
    Provider::Bedrock,
    Provider::Ollama,
];

/// Arguments that no parse would give back: a long number, a duplicate key, spaces and an escape.
pub(crate) const AS_WRITTEN: &str =
    r#"{"id": 123456789012345678901234567890, "a":1.50,"a":"\u00e9 é🦀"}"#;

pub(crate) struct Bench {
    pub(crate) provider: Provider,
    pub(crate) vendor: MockVendor,
}

#[derive(Debug, Default)]
pub(crate) struct Heard {
    pub(crate) texts: Vec<String>,
    pub(crate) calls: Vec<ToolUse>,
    pub(crate) payload: Option<toolrack_core::Json>,
    pub(crate) usage: Option<Usage>,
    pub(crate) stop: Option<StopReason>,
    pub(crate) failure: Option<ModelFailure>,
}

impl Bench {
    pub(crate) async fn new(provider: Provider, replies: impl IntoIterator<Item = Reply>) -> Self {
        let wire = match provider {
            Provider::Anthropic => Wire::Anthropic,
            _ => Wire::OpenAi,
        };
        let vendor = MockVendor::listen(wire, replies).await.unwrap();
        Self { provider, vendor }
    }

    pub(crate) fn keyless(&self) -> GenaiModelBuilder {
        GenaiModel::builder(self.provider, "some-model").base_url(self.vendor.url())
    }

    pub(crate) fn model(&self) -> GenaiModelBuilder {
        self.keyless().api_key(KEY)
    }

    pub(crate) async fn ask(&self, request: &ModelRequest) -> Heard {
        ask(self.model(), request).await
    }

    pub(crate) fn last(&self) -> VendorRequest {
        self.vendor.requests().pop().expect("a request")
    }
}

impl Heard {
    pub(crate) fn text(&self) -> String {
        self.texts.concat()
    }

    /// The failure, which must have come in place of any call or end.
    #[track_caller]
    pub(crate) fn failed(self) -> ModelFailure {
        assert!(self.calls.is_empty() && self.stop.is_none(), "{self:?}");
        self.failure.expect("a failure")
    }

    /// The request that a run would send next.
    pub(crate) fn follow_up(&self) -> ModelRequest {
        let calls = self.calls.iter().cloned();
        let mut answer = calls.fold(AssistantMessage::new(self.text()), |answer, call| {
            answer.with_tool_use(call)
        });
        if let Some(payload) = &self.payload {
            answer = answer.with_payload(payload);
        }
        let result = |call| ToolResult::new(call, [Part::Text("done".into())], false);
        ModelRequest::new([
            Message::User("Hi".into()),
            Message::Assistant(answer),
            Message::ToolResults(self.calls.iter().map(result).collect()),
        ])
    }
}

pub(crate) async fn ask(model: GenaiModelBuilder, request: &ModelRequest) -> Heard {
    listen(&model.build().unwrap(), request).await
}

pub(crate) async fn listen(model: &GenaiModel, request: &ModelRequest) -> Heard {
    let mut heard = Heard::default();
    let mut events = match model.stream(request).await {
        Ok(events) => events,
        Err(failure) => Box::pin(futures_util::stream::iter([Err(failure)])),
    };
    while let Some(event) = events.next().await {
        assert!(heard.stop.is_none() && heard.failure.is_none(), "{event:?}");
        match event {
            Ok(ModelEvent::Text(text)) => heard.texts.push(text),
            Ok(ModelEvent::ToolUse(call)) => heard.calls.push(call),
            Ok(ModelEvent::Payload(payload)) => heard.payload = Some(payload),
            Ok(ModelEvent::Usage(usage)) => heard.usage = Some(usage),
            Ok(ModelEvent::End(stop)) => heard.stop = Some(stop),
            Ok(_) => {}
            Err(failure) => heard.failure = Some(failure),
        }
    }
    heard
}

/// What one request with `reply` comes to.
pub(crate) async fn hear(provider: Provider, reply: Reply) -> Heard {
    Bench::new(provider, [reply]).await.ask(&hello()).await
}

/// The body that `request` is sent as, with 100 tokens and a temperature of 0.5.
pub(crate) async fn sent(provider: Provider, request: &ModelRequest) -> VendorRequest {
    let bench = Bench::new(provider, []).await;
    ask(bench.model().max_tokens(100).temperature(0.5), request).await;
    bench.last()
}

pub(crate) fn sse(events: impl IntoIterator<Item = impl std::fmt::Display>) -> Reply {
    let events = events.into_iter().map(|data| format!("data: {data}\n\n"));
    Reply::raw("text/event-stream", events)
}

pub(crate) fn hello() -> ModelRequest {
    ModelRequest::new([Message::User("Hi".into())])
}

pub(crate) fn schema() -> Value {
    json!({"type": "object", "properties": {"n": {"type": "integer"}}})
}

/// A step with two calls: one gave text and an image, and one had broken arguments and failed.
pub(crate) fn second_step() -> ModelRequest {
    let good = ToolUse::new("c1", "look", r#"{"n":1}"#);
    let bad = ToolUse::new("c2", "look", r#"{"n":"#);
    let image = Part::Image {
        mime_type: "image/png".into(),
        base64: PNG.into(),
    };
    let results = vec![
        ToolResult::new(&good, [Part::Text("a cat".into()), image], false),
        ToolResult::new(&bad, [Part::Text("not JSON".into())], true),
    ];
    let answer = (AssistantMessage::new("Looking.").with_tool_use(good)).with_tool_use(bad);
    ModelRequest::new([
        Message::User("Hi".into()),
        Message::Assistant(answer),
        Message::ToolResults(results),
    ])
    .with_system("Be brief.")
    .with_tools([ModelTool::new("look", "Looks.", schema())])
}

pub(crate) const CAPTION: &str = "An image from the tool look (call c1):";
/// The start of a PNG of one pixel.
pub(crate) const PNG: &str = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAAB";
