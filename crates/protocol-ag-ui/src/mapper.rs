//! From our events to AG-UI's.

use serde_json::{Value, json};
use toolrack_agent::{RunEvent, RunEventKind, Usage};
use toolrack_core::{Error, ErrorKind, Json, JsonObject, Output, Result, StoredApproval};
use toolrack_protocol_a2ui::{Screen, Surface};

/// Turns the events of one run into AG-UI events, in an order that its clients accept.
///
/// | Ours | AG-UI's |
/// |---|---|
/// | `run_start` | `RUN_STARTED` |
/// | `routed` | `CUSTOM`, named `toolrack.routed` |
/// | `text_delta` | `TEXT_MESSAGE_START`, `_CONTENT` and `_END` |
/// | `tool_call` | `TOOL_CALL_START`, `_ARGS` and `_END` |
/// | `tool_result` | `TOOL_CALL_RESULT` |
/// | A surface on its [screen](Self::screen) | `ACTIVITY_SNAPSHOT`, of the type `a2ui-surface` |
/// | `retry` | `CUSTOM`, named `toolrack.message_withdrawn`, if text was sent already |
/// | `turns_left_out` | `CUSTOM`, named `toolrack.turns_left_out` |
/// | `run_end` | `RUN_ERROR`, or `RUN_FINISHED` with the outcome `success`, `interrupt` or `cancelled` |
///
/// ```
/// use toolrack_agent::{RuntimeBuilderExt, RuntimeExt};
/// use toolrack_core::{Agent, Runtime};
/// use toolrack_protocol_ag_ui::EventMapper;
/// # use toolrack_testkit::model::{Reply, ScriptedModel};
///
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> toolrack_core::Result<()> {
/// # let model = ScriptedModel::new([Reply::text("Hello.")]);
/// # let rack = Runtime::builder().model(model).agent(Agent::new("host")).start().await?;
/// let mut mapper = EventMapper::new("thread-1", "run-1");
/// let mut run = rack.run("host", "Say hello.").stream();
/// while let Some(event) = run.recv().await {
///     for event in mapper.map(&event) {
///         println!("{}", event.as_json());
///     }
/// }
/// # Ok(())
/// # }
/// ```
#[derive(Debug)]
pub struct EventMapper {
    thread_id: String,
    run_id: String,
    allow_self_approval: bool,
    screen: Screen,
    /// The calls that have no result yet.
    pending: Vec<String>,
    /// How many message ids have been given out.
    messages: u64,
    /// The assistant's message that the next call belongs to.
    current: Option<Spoken>,
    interrupts: Vec<Value>,
    queued: Vec<JsonObject>,
}

#[derive(Debug)]
struct Spoken {
    id: String,
    text: String,
    is_open: bool,
}

impl EventMapper {
    /// For the run that the client knows by these ids. Messages' ids start with `run_id`, so give
    /// each run of a thread another, resumed ones too.
    pub fn new(thread_id: impl Into<String>, run_id: impl Into<String>) -> Self {
        Self {
            thread_id: thread_id.into(),
            run_id: run_id.into(),
            allow_self_approval: false,
            screen: Screen::new(),
            pending: Vec::new(),
            messages: 0,
            current: None,
            interrupts: Vec::new(),
            queued: Vec::new(),
        }
    }

    /// Makes interrupts ask the user for a decision, and show the arguments as they would be sent.
    /// By default they say that the operator decides.
    #[must_use]
    pub fn allow_self_approval(mut self, allow: bool) -> Self {
        self.allow_self_approval = allow;
        self
    }

    /// Sends the surfaces of `screen`, which is in the run's context.
    #[must_use]
    pub fn screen(mut self, screen: Screen) -> Self {
        self.screen = screen;
        self
    }

    /// The AG-UI events for the run's next event. There may be none.
    pub fn map(&mut self, event: &RunEvent) -> Vec<JsonObject> {
        for surface in self.screen.take() {
            self.show(&surface);
        }
        match event.kind() {
            RunEventKind::RunStart { .. } => self.start(),
            RunEventKind::Routed(route) => {
                self.push(json!({"type": "CUSTOM", "name": "toolrack.routed", "value": route}));
            }
            RunEventKind::TurnsLeftOut {
                turns, shortened, ..
            } => {
                let value = json!({"turns": turns, "shortened": shortened});
                let name = "toolrack.turns_left_out";
                self.push(json!({"type": "CUSTOM", "name": name, "value": value}));
            }
            RunEventKind::TextDelta { text, .. } => self.speak(text),
            RunEventKind::Retry { .. } => self.withdraw(),
            RunEventKind::ToolCall {
                call_id,
                tool,
                arguments,
                ..
            } => self.call(call_id, tool, arguments),
            RunEventKind::ToolResult {
                call_id, result, ..
            } => self.result(call_id, result),
            RunEventKind::ApprovalRequired(approval) => {
                self.interrupts
                    .push(self.interrupt(approval, event.run_id()));
            }
            RunEventKind::RunEnd { result, usage, .. } => self.end(result.clone(), Some(*usage)),
            _ => {}
        }
        std::mem::take(&mut self.queued)
    }

    /// A whole stream, for a run that does not begin.
    pub(crate) fn end_early(&mut self, error: Error) -> Vec<JsonObject> {
        self.start();
        self.end(Err(error), None);
        std::mem::take(&mut self.queued)
    }

    fn start(&mut self) {
        let (thread, run) = (&self.thread_id, &self.run_id);
        self.push(json!({"type": "RUN_STARTED", "threadId": thread, "runId": run, "protocolVersion": "1.0"}));
    }

    fn speak(&mut self, delta: &str) {
        if delta.is_empty() {
            return;
        }
        let mut spoken = match self.current.take() {
            Some(spoken) if spoken.is_open => spoken,
            _ => {
                let id = self.next_id();
                self.push(
                    json!({"type": "TEXT_MESSAGE_START", "messageId": id, "role": "assistant"}),
                );
                Spoken {
                    id,
                    text: String::new(),
                    is_open: true,
                }
            }
        };
        self.push(json!({"type": "TEXT_MESSAGE_CONTENT", "messageId": spoken.id, "delta": delta}));
        spoken.text += delta;
        self.current = Some(spoken);
    }

    /// Ends the text of the current message, and takes that message.
    fn close(&mut self) -> Option<Spoken> {
        let spoken = self.current.take()?;
        if spoken.is_open {
            self.push(json!({"type": "TEXT_MESSAGE_END", "messageId": spoken.id}));
        }
        Some(spoken)
    }

    /// The protocol has no way to take text back.
    fn withdraw(&mut self) {
        if let Some(Spoken { id, .. }) = self.close().filter(|spoken| spoken.is_open) {
            let name = "toolrack.message_withdrawn";
            self.push(json!({"type": "CUSTOM", "name": name, "value": {"messageId": id}}));
        }
    }

    fn call(&mut self, id: &str, tool: &str, arguments: &Json) {
        let parent = match self.close() {
            Some(spoken) => spoken.id,
            None => self.next_id(),
        };
        self.push(json!({"type": "TOOL_CALL_START", "toolCallId": id, "toolCallName": tool, "parentMessageId": parent}));
        self.push(json!({"type": "TOOL_CALL_ARGS", "toolCallId": id, "delta": arguments.as_str()}));
        self.push(json!({"type": "TOOL_CALL_END", "toolCallId": id}));
        self.pending.push(id.to_owned());
        self.current = Some(Spoken {
            id: parent,
            text: String::new(),
            is_open: false,
        });
    }

    /// In the form of AG-UI's own A2UI middleware, which front ends know how to show.
    fn show(&mut self, surface: &Surface) {
        self.push(json!({
            "type": "ACTIVITY_SNAPSHOT", "messageId": surface.id(), "activityType": "a2ui-surface",
            "content": {"a2ui_operations": surface.messages()},
        }));
    }

    fn result(&mut self, call_id: &str, result: &Result<Output>) {
        self.close();
        self.pending.retain(|id| id != call_id);
        let (content, code) = match result {
            Ok(output) => (
                content(output),
                output.is_error().then(|| ErrorKind::ToolError.code()),
            ),
            Err(error) => (format!("{}: {error}", error.code()), Some(error.code())),
        };
        let mut event = json!({
            "type": "TOOL_CALL_RESULT", "messageId": self.next_id(), "toolCallId": call_id,
            "role": "tool", "content": content,
        });
        if let Some(code) = code {
            event["metadata"] = json!({"toolrack": {"error": code}});
        }
        self.push(event);
    }

    fn interrupt(&self, approval: &StoredApproval, run_id: &str) -> Value {
        let (id, tool) = (approval.id(), approval.tool());
        let mut interrupt = json!({
            "id": id,
            "reason": "confirmation",
            "message": format!("`{tool}` waits for an operator to decide the approval {id}."),
            "expiresAt": humantime::format_rfc3339_seconds(approval.expires_at()).to_string(),
            "metadata": {"toolrack": {"approvalId": id, "tool": tool}},
        });
        // The client has not seen the calls of an agent that this one called.
        if let Some(call_id) = approval
            .call_id()
            .filter(|_| approval.run_id() == Some(run_id))
        {
            (interrupt["reason"], interrupt["toolCallId"]) = (json!("tool_call"), json!(call_id));
        }
        // A hook may have added to the arguments, so only one who decides gets to see them.
        if self.allow_self_approval {
            interrupt["message"] = format!("Approve the call to `{tool}`?").into();
            interrupt["metadata"]["toolrack"]["arguments"] = approval.arguments().as_str().into();
            interrupt["responseSchema"] = json!({
                "type": "object",
                "properties": {"approved": {"type": "boolean"}},
                "required": ["approved"],
                "additionalProperties": false,
            });
        }
        interrupt
    }

    fn end(&mut self, result: Result<Output>, usage: Option<Usage>) {
        if let Ok(output) = &result {
            self.say_if_unsaid(output);
        }
        self.close();
        let interrupts = std::mem::take(&mut self.interrupts);
        let finished = |outcome| json!({"type": "RUN_FINISHED", "threadId": self.thread_id, "runId": self.run_id, "outcome": outcome});
        let structured = result.as_ref().ok().and_then(Output::structured);
        let mut event = match result {
            Ok(_) if self.pending.is_empty() => finished(json!({"type": "success"})),
            Ok(_) => finished(json!({"type": "success", "pendingToolCallIds": self.pending})),
            Err(error) if error.kind() == ErrorKind::Cancelled => {
                finished(json!({"type": "cancelled"}))
            }
            Err(error) if error.kind() == ErrorKind::ApprovalRequired && !interrupts.is_empty() => {
                finished(json!({"type": "interrupt", "interrupts": interrupts}))
            }
            Err(error) => {
                let error = error.for_remote_caller();
                json!({"type": "RUN_ERROR", "code": error.code(), "message": error.to_string()})
            }
        };
        if let Some(usage) = usage.filter(|usage| *usage != Usage::default()) {
            event["usage"] = json!([{"inputTokens": usage.input_tokens(), "outputTokens": usage.output_tokens()}]);
        }
        let event = Json::from(event).as_object().unwrap_or_default();
        self.queued
            .push(match structured.filter(|value| !value.is_null()) {
                Some(value) => event.with("result", value),
                None => event,
            });
    }

    /// A hook may have given an answer of its own, or changed the model's.
    fn say_if_unsaid(&mut self, output: &Output) {
        let said = self.current.as_ref().map_or("", |spoken| &spoken.text);
        let text = content(output);
        if text != said && (said.is_empty() || output.structured().is_none()) {
            self.withdraw();
            self.speak(&text);
        }
    }

    fn next_id(&mut self) -> String {
        self.messages += 1;
        format!("{}-{}", self.run_id, self.messages)
    }

    fn push(&mut self, event: Value) {
        self.queued.extend(Json::from(event).as_object());
    }
}

/// Blocks that are not text are described, since clients before 1.0 take only text here.
fn content(output: &Output) -> String {
    let (mut lines, mut has_text) = (Vec::new(), false);
    for block in output.content() {
        has_text |= block.text().is_some();
        lines.push(match block.text() {
            Some(text) => text.into_owned(),
            None => {
                let link = block.uri().filter(|uri| !uri.starts_with("data:"));
                format!(
                    "[{}]",
                    link.or(block.mime_type()).unwrap_or("content".into())
                )
            }
        });
    }
    lines.extend(
        output
            .structured()
            .filter(|_| !has_text)
            .map(|value| value.to_string()),
    );
    lines.join("\n")
}
