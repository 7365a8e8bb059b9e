//! `RunAgentInput`, as far as we read it.

use std::borrow::Cow;
use std::collections::HashMap;

use serde::Deserialize;
use serde_json::value::RawValue;
use toolrack_agent::ModelTool;
use toolrack_core::{Json, JsonObject, Output};
use toolrack_protocol_a2ui::Action;

use crate::front_end_tools::{self, Advertised};

const MAX_ID_BYTES: usize = 256;
const MAX_DEPTH: usize = 128;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Wire<'a> {
    thread_id: String,
    run_id: String,
    protocol_version: Option<String>,
    #[serde(borrow)]
    messages: Vec<Message<'a>>,
    tools: Option<Vec<Advertised>>,
    context: Option<Vec<Context>>,
    resume: Option<Vec<Answer>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Message<'a> {
    #[serde(borrow)]
    role: Cow<'a, str>,
    /// Left as text: a tree of it could be a hundred times the size.
    #[serde(borrow)]
    content: Option<&'a RawValue>,
    tool_call_id: Option<String>,
    error: Option<String>,
}

#[derive(Deserialize)]
struct Context {
    description: String,
    value: String,
}

/// What the caller says to one interrupt.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Answer {
    pub(crate) interrupt_id: String,
    status: Status,
    payload: Option<Payload>,
}

#[derive(Deserialize, PartialEq)]
#[serde(rename_all = "lowercase")]
enum Status {
    Resolved,
    Cancelled,
}

/// Closed, so that a misspelt refusal or edited arguments are not taken for a plain "go on".
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Payload {
    approved: Option<bool>,
}

impl Answer {
    pub(crate) fn is_cancelled(&self) -> bool {
        self.status == Status::Cancelled
    }

    /// `None` leaves the decision to the operator.
    pub(crate) fn consents(&self) -> Option<bool> {
        match self.status {
            Status::Cancelled => Some(false),
            Status::Resolved => self.payload.as_ref()?.approved,
        }
    }
}

pub(crate) struct Input {
    pub(crate) thread_id: String,
    pub(crate) run_id: String,
    /// The user's action on a surface, or else the last message if it is the user's. The thread has
    /// the earlier ones.
    pub(crate) message: Option<String>,
    pub(crate) action: Option<Action>,
    pub(crate) tools: Vec<ModelTool>,
    /// The content and the error of each `tool` message, by the id of its call.
    results: HashMap<String, (Json, Option<String>)>,
    /// Whether something other than the user has spoken before that message.
    pub(crate) follows_an_answer: bool,
    /// Whether the user's message before it has the same words.
    pub(crate) is_said_twice: bool,
    /// The page's `context`, as text for the model.
    pub(crate) context: String,
    pub(crate) answers: Vec<Answer>,
    /// `state`, `tools`, `context` and `forwardedProps`, as they came.
    pub(crate) for_hooks: Json,
}

impl Input {
    /// The error is for the sender.
    pub(crate) fn read(body: &[u8]) -> Result<Self, String> {
        let object = JsonObject::from_bytes(body.to_vec(), MAX_DEPTH);
        let object = object.map_err(|error| format!("{error:#}"))?;
        let mut json = serde_json::Deserializer::from_str(object.as_json().as_str());
        let wire: Wire = serde_path_to_error::deserialize(&mut json).map_err(|e| e.to_string())?;

        for (key, id) in [("threadId", &wire.thread_id), ("runId", &wire.run_id)] {
            if id.is_empty() || id.len() > MAX_ID_BYTES || id.contains(char::is_control) {
                return Err(format!(
                    "`{key}` must be 1 to {MAX_ID_BYTES} bytes, with no control characters"
                ));
            }
        }
        let major =
            (wire.protocol_version.as_deref()).and_then(|version| version.split('.').next());
        if !matches!(major, None | Some("0" | "1")) {
            return Err("`protocolVersion` is not supported; this server speaks 1.0".to_owned());
        }
        // What the front end keeps only to show it may come after what it has to say.
        let is_said = |message: &&Message| !matches!(&*message.role, "activity" | "reasoning");
        let (last, action) = (wire.messages.iter().rfind(is_said), action_in(&object)?);
        let message = match (&action, last) {
            (Some(action), _) => Some(action.to_string()),
            (None, Some(last)) if last.role == "user" => Some(text_of(json_of(last.content))?),
            _ => None,
        };
        let answers = wire.resume.unwrap_or_default();
        if message.is_none() && answers.is_empty() && last.is_none_or(|last| last.role != "tool") {
            let problem =
                "the last of `messages` must be the user's or a tool's, unless there is a `resume`";
            return Err(problem.to_owned());
        }
        let results = wire.messages.iter().filter_map(|message| {
            let id = message.tool_call_id.clone()?;
            Some((id, (json_of(message.content), message.error.clone())))
        });
        let mut of_user = wire.messages.iter().filter(|it| it.role == "user");
        let before = of_user
            .nth_back(1)
            .map(|it| text_of(json_of(it.content)).ok());
        let context = wire.context.iter().flatten();
        let context = context.map(|item| format!("{}: {}\n", item.description, item.value));
        Ok(Self {
            is_said_twice: before.as_ref() == Some(&message),
            message,
            action,
            tools: front_end_tools::read(wire.tools.unwrap_or_default())?,
            results: results.collect(),
            follows_an_answer: wire
                .messages
                .iter()
                .any(|message| message.role == "assistant"),
            context: context.collect(),
            for_hooks: (object
                .filter(|key| matches!(key, "state" | "tools" | "context" | "forwardedProps")))
            .into(),
            thread_id: wire.thread_id,
            run_id: wire.run_id,
            answers,
        })
    }

    pub(crate) fn has_result(&self, call_id: &str) -> bool {
        self.results.contains_key(call_id)
    }

    pub(crate) fn result_of(&self, call_id: &str) -> Option<Output> {
        let (content, error) = self.results.get(call_id)?;
        Some(front_end_tools::output(content, error.as_deref()))
    }
}

/// AG-UI's own A2UI middleware looks for it there too.
fn action_in(input: &JsonObject) -> Result<Option<Action>, String> {
    let find = || {
        input
            .get_object("forwardedProps")?
            .get_object("a2uiAction")?
            .get("userAction")
    };
    let action = find().map_or(Ok(None), |action| action.parse());
    action.map_err(|error| format!("forwardedProps.a2uiAction.userAction: {error}"))
}

fn json_of(content: Option<&RawValue>) -> Json {
    let content = content.and_then(|content| content.get().parse().ok());
    content.unwrap_or(Json::NULL)
}

fn text_of(content: Json) -> Result<String, String> {
    let text_in = |part: Json| {
        let part = part.as_object()?;
        let text = part.get_string("text")?;
        (part.get_string("type")? == "text").then(|| text.into_owned())
    };
    let text = match content.items() {
        Some(parts) => {
            let texts: Option<Vec<_>> = parts.map(text_in).collect();
            texts.map(|texts| texts.join("\n"))
        }
        None => content.as_string().map(Cow::into_owned),
    };
    match text {
        Some(text) if text.trim().is_empty() => Err("the user's message is empty".to_owned()),
        Some(text) => Ok(text),
        None => Err("the user's `content` must be text, or parts of the type `text`".to_owned()),
    }
}
