//! Reads what a client sent, and checks what holds on every transport.

use std::borrow::Cow;
use std::ops::Deref;
use std::sync::Arc;

use bytes::Bytes;
use rmcp::model::RequestId;
use serde_json::json;
use toolrack_core::{Error, Json, JsonObject};
use toolrack_mcp_wire::names::{Era, code, meta, revision};
use toolrack_mcp_wire::{self as wire, Message, Received, RpcError, Undecodable};
use toolrack_search::Menu;

use crate::reply::Reply;
use crate::settings::Settings;

/// The one revision that has JSON-RPC batches.
pub(crate) const WITH_BATCHES: &str = "2025-03-26";
/// Starts each `requestState` that we give out. Any other is ignored.
pub(crate) const STATE_PREFIX: &str = "toolrack-";
const MAX_CLIENT_NAME_BYTES: usize = 64;

/// A message, or the reply that refuses it.
pub(crate) type Decoded = Result<Message, Reply>;

/// One line or body.
pub(crate) enum Incoming {
    One(Decoded),
    Batch(Vec<Decoded>),
}

pub(crate) struct Request {
    raw: wire::Request,
    pub(crate) kind: Kind,
    /// The transport sets it, from [`check_era`](Self::check_era).
    pub(crate) era: Era,
    /// Whether it came inside a `call_tool`.
    pub(crate) was_wrapped: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Kind {
    Call,
    Get,
    Read,
    Tools,
    Prompts,
    Resources,
    Templates,
    Complete,
    Subscribe,
    Unsubscribe,
    SetLevel,
    Initialize,
    Discover,
    Listen,
    Ping,
    Other,
}

impl Kind {
    pub(crate) fn of(method: &str) -> Self {
        match method {
            "tools/call" => Self::Call,
            "prompts/get" => Self::Get,
            "resources/read" => Self::Read,
            "tools/list" => Self::Tools,
            "prompts/list" => Self::Prompts,
            "resources/list" => Self::Resources,
            "resources/templates/list" => Self::Templates,
            "completion/complete" => Self::Complete,
            "resources/subscribe" => Self::Subscribe,
            "resources/unsubscribe" => Self::Unsubscribe,
            "logging/setLevel" => Self::SetLevel,
            "initialize" => Self::Initialize,
            "server/discover" => Self::Discover,
            "subscriptions/listen" => Self::Listen,
            "ping" => Self::Ping,
            _ => Self::Other,
        }
    }

    /// Whether it takes the call path.
    pub(crate) fn is_call(self) -> bool {
        matches!(self, Self::Call | Self::Get | Self::Read)
    }

    /// The parameter that says what it is about.
    fn subject_key(self) -> &'static str {
        match self {
            Self::Read | Self::Subscribe | Self::Unsubscribe => "uri",
            _ => "name",
        }
    }
}

impl Incoming {
    /// `takes_batches` says whether the client is on [`WITH_BATCHES`].
    pub(crate) fn decode(bytes: Bytes, settings: &Settings, takes_batches: bool) -> Self {
        let batch = match Message::decode(&bytes, settings.max_depth) {
            Err(Undecodable::Batch(batch)) => batch,
            message => return Self::One(message.map_err(|why| refusal(why, settings))),
        };
        let (limit, items) = (settings.max_batch, batch.items().into_iter().flatten());
        let items: Vec<_> = items.take(limit.saturating_add(1)).collect();
        let problem = match items.len() {
            _ if !takes_batches => {
                format!("only {WITH_BATCHES} has batches; send each message alone")
            }
            0 => "the batch is empty".to_owned(),
            n if n > limit => {
                format!("the batch is past the server's `max_batch` of {limit}; nothing ran")
            }
            _ => return Self::Batch(items.iter().map(|item| member(item, settings)).collect()),
        };
        Self::One(Err(Reply::invalid(None, problem)))
    }
}

fn member(item: &Json, settings: &Settings) -> Decoded {
    let bytes = Bytes::copy_from_slice(item.as_str().as_bytes());
    let message =
        Message::decode(&bytes, settings.max_depth).map_err(|it| refusal(it, settings))?;
    let kind = message.method().as_deref().map(Kind::of);
    match (kind, message.request_id()) {
        (Some(Kind::Initialize | Kind::Listen), id @ Some(_)) => {
            let problem = "this request cannot be part of a batch; send it alone";
            Err(Reply::invalid(id, problem))
        }
        _ => Ok(message),
    }
}

fn refusal(why: Undecodable, settings: &Settings) -> Reply {
    match why {
        Undecodable::NotJson(error) => {
            let message = format!("the message is not JSON: {error}");
            Reply::new(None, Err(RpcError::new(code::PARSE_ERROR, message)))
        }
        Undecodable::NotJsonRpc => Reply::invalid(None, "the message is not JSON-RPC 2.0"),
        Undecodable::Batch(_) => Reply::invalid(None, "a batch cannot hold another"),
        Undecodable::TooDeep(message) => {
            let limit = settings.max_depth;
            let problem = format!("the message is nested past the server's `max_depth` of {limit}");
            Reply::invalid(message.request_id(), problem)
        }
    }
}

/// The answer to a message that was not read, because of its size.
pub(crate) fn too_large(id: Option<Json>, settings: &Settings) -> Reply {
    let limit = settings.max_message_bytes;
    let problem = format!("the message is past the server's `max_message_bytes` of {limit}");
    Reply::invalid(id, problem)
}

impl Request {
    /// The request in a message, or the reply that refuses it. Notifications and responses have
    /// neither.
    pub(crate) fn read(
        message: Result<Received, Reply>,
        settings: &Settings,
    ) -> Option<Result<Self, Reply>> {
        let (id, problem) = match message {
            Err(refusal) => return Some(Err(refusal)),
            Ok(Received::Request(raw)) => {
                let (kind, limit) = (Kind::of(&raw.method()), settings.max_metadata_values);
                let arguments = raw.params.get("arguments").filter(|_| kind == Kind::Call);
                if !has_much_metadata(raw.message.as_json(), arguments, limit) {
                    return Some(Ok(Self {
                        raw,
                        kind,
                        era: Era::Legacy,
                        was_wrapped: false,
                    }));
                }
                let problem = format!(
                    "apart from a call's arguments, the request holds more JSON values than the \
                     server's `max_metadata_values` of {limit}; send fewer, or raise that under \
                     `[serve.mcp_limits]`"
                );
                (Some(raw.id), problem)
            }
            Ok(Received::Notification(message)) if message.has("id") => {
                (None, "an `id` is a string or a number".to_owned())
            }
            Ok(Received::Stray(it)) if !it.has("result") && !it.has("error") => {
                (it.request_id(), "a request needs a `method`".to_owned())
            }
            _ => return None,
        };
        Some(Err(Reply::invalid(id, problem)))
    }

    /// Whether its id is no integer or string, or its `params` or their `_meta` no object.
    pub(crate) fn is_malformed(&self) -> bool {
        let envelope = self.message.as_json().as_object().unwrap_or_default();
        let parts = [envelope.get("params"), self.params.get("_meta")];
        let is_odd = |part: Json| !part.is_null() && !part.as_str().starts_with('{');
        self.id.parse::<RequestId>().is_err() || parts.into_iter().flatten().any(is_odd)
    }

    /// The name of its tool or prompt, or the URI of its resource.
    pub(crate) fn subject(&self) -> Option<Cow<'_, str>> {
        self.params.get_string(self.kind.subject_key())
    }

    pub(crate) fn lacks_subject(&self) -> RpcError {
        let (method, key) = (self.method(), self.kind.subject_key());
        let message = format!("`{method}` needs a `{key}` in its `params`");
        RpcError::new(code::INVALID_PARAMS, message)
    }

    pub(crate) fn arguments(&self) -> Json {
        let given = self.params.get("arguments").filter(|it| !it.is_null());
        given.unwrap_or_else(|| JsonObject::new().into())
    }

    /// Turns a `call_tool` into the call that it stands for.
    pub(crate) async fn unwrap_call(&mut self, menu: &Menu) {
        let (outer, arguments) = (self.subject().unwrap_or_default(), self.arguments());
        if let Some((name, arguments)) = menu.inner_call(&outer, &arguments).await {
            let params = self.params.with("arguments", arguments);
            self.raw.params = params.with("name", json!(name));
            self.was_wrapped = true;
        }
    }

    /// The `requestState` of a call that is repeated with an answer.
    pub(crate) fn state(&self) -> Option<String> {
        let state = self.params.get_string("requestState")?;
        state.starts_with(STATE_PREFIX).then(|| state.into_owned())
    }

    /// The revision that `_meta` names.
    pub(crate) fn revision(&self) -> Option<Cow<'_, str>> {
        self.meta.as_ref()?.get_string(meta::PROTOCOL_VERSION)
    }

    /// What the client calls itself: in the handshake, or in each request.
    pub(crate) fn client_name(&self) -> Option<Arc<str>> {
        let info = match self.kind {
            Kind::Initialize => self.params.get_object("clientInfo"),
            _ => self.meta.as_ref()?.get_object(meta::CLIENT_INFO),
        }?;
        let name = info.get_string("name").filter(|name| !name.is_empty())?;
        Some(name[..name.floor_char_boundary(MAX_CLIENT_NAME_BYTES)].into())
    }

    /// The capabilities that `_meta` declares.
    pub(crate) fn capabilities(&self) -> Option<JsonObject> {
        self.meta.as_ref()?.get_object(meta::CLIENT_CAPABILITIES)
    }

    /// Works out the request's era, and checks that it has what that era requires. `announced` is
    /// the revision that the transport names, if it does.
    pub(crate) fn check_era(&self, announced: Option<&str>) -> Result<Era, RpcError> {
        let declared = self.revision();
        let named = match (declared.as_deref(), self.kind) {
            (Some(declared), _) => Some(declared),
            // The handshake settles the revision, whichever the client would have liked.
            (None, Kind::Initialize) => return Ok(Era::Legacy),
            (None, _) => announced,
        };
        let field = |key| self.meta.as_ref()?.get(key);
        let is_modern = match named {
            Some(named) => {
                revision::known(named).ok_or_else(|| unsupported(named))? == revision::MODERN
            }
            None => field(meta::CLIENT_CAPABILITIES)
                .or(field(meta::PROTOCOL_VERSION))
                .is_some(),
        };
        let missing = match declared {
            _ if !is_modern && self.kind != Kind::Discover => return Ok(Era::Legacy),
            None => meta::PROTOCOL_VERSION,
            Some(_) if self.capabilities().is_none() => meta::CLIENT_CAPABILITIES,
            Some(_) => return Ok(Era::Modern),
        };
        let message = format!("`{missing}` in the request's `_meta` is missing or malformed");
        Err(RpcError::new(code::INVALID_PARAMS, message))
    }

    pub(crate) fn reply(&self, outcome: Result<Json, RpcError>) -> Reply {
        Reply::new(Some(self.id.clone()), outcome)
    }

    pub(crate) fn refuse(&self, code: i64, message: impl Into<String>) -> Reply {
        self.reply(Err(RpcError::new(code, message)))
    }

    pub(crate) fn fail(&self, error: &Error) -> Reply {
        let call = (self.kind == Kind::Call).then_some(self.era);
        Reply::failure(self.id.clone(), call, error)
    }
}

impl Deref for Request {
    type Target = wire::Request;

    fn deref(&self) -> &wire::Request {
        &self.raw
    }
}

/// The start of a client's `text`, so that a huge value does not make a huge error.
pub(crate) fn excerpt(text: &str) -> &str {
    &text[..text.floor_char_boundary(128)]
}

fn unsupported(requested: &str) -> RpcError {
    let supported = revision::ALL.join(", ");
    let message = format!("unsupported protocol version; this server speaks {supported}");
    RpcError {
        data: Some(json!({"supported": revision::ALL, "requested": excerpt(requested)}).into()),
        ..RpcError::new(code::UNSUPPORTED_VERSION, message)
    }
}

/// Whether `message` has more than `limit` values beside `arguments`. Some are read into trees.
fn has_much_metadata(message: &Json, arguments: Option<Json>, limit: usize) -> bool {
    let arguments = arguments.unwrap_or(Json::NULL);
    let bytes = message.as_str().len() - arguments.as_str().len();
    bytes > limit && message.value_count() - arguments.value_count() > limit
}
