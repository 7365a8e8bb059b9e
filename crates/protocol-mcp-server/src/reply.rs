//! A response that is not yet written, so that its payload is copied once, into the transport.

use http::StatusCode;
use toolrack_core::{Error, ErrorKind, Json, JsonObject, Output};
use toolrack_mcp_wire::names::{Era, code, meta};
use toolrack_mcp_wire::{RpcError, encode};

pub(crate) struct Reply {
    id: Option<Json>,
    payload: Payload,
    /// It counts over HTTP, if nothing has been sent before the reply.
    pub(crate) status: StatusCode,
}

enum Payload {
    /// With whether it is a tool's.
    Output(Output, Era, bool),
    Result(Json),
    /// A whole message, from another replica.
    Written(Json),
    Error(Box<RpcError>),
}

impl Reply {
    pub(crate) fn output(id: Json, output: Output, era: Era) -> Self {
        Self::with(Some(id), Payload::Output(output, era, true))
    }

    /// The same for a prompt or a resource.
    pub(crate) fn document(id: Json, output: Output, era: Era) -> Self {
        Self::with(Some(id), Payload::Output(output, era, false))
    }

    pub(crate) fn written(id: Json, message: Json) -> Self {
        Self::with(Some(id), Payload::Written(message))
    }

    pub(crate) fn new(id: Option<Json>, outcome: Result<Json, RpcError>) -> Self {
        let payload = outcome.map_or_else(|error| Payload::Error(error.into()), Payload::Result);
        Self::with(id, payload)
    }

    fn with(id: Option<Json>, payload: Payload) -> Self {
        let status = StatusCode::OK;
        Self {
            id,
            payload,
            status,
        }
    }

    pub(crate) fn status(self, status: StatusCode) -> Self {
        Self { status, ..self }
    }

    /// Refuses a message that is no request which we can take.
    pub(crate) fn invalid(id: Option<Json>, message: impl Into<String>) -> Self {
        Self::new(id, Err(RpcError::new(code::INVALID_REQUEST, message)))
    }

    /// Tells of `error` in text that starts with its code: in a result, which the model reads, for a
    /// call in the era `call`, and otherwise in an error.
    pub(crate) fn failure(id: Json, call: Option<Era>, error: &Error) -> Self {
        let text = format!("{}: {}", error.code(), error.clone().without_causes());
        match call {
            Some(era) => Self::output(id, Output::error(text), era),
            None => Self::new(Some(id), Err(RpcError::new(code::INTERNAL_ERROR, text))),
        }
    }

    fn id(&self) -> &Json {
        static UNKNOWN: Json = Json::NULL;
        self.id.as_ref().unwrap_or(&UNKNOWN)
    }

    pub(crate) fn error_code(&self) -> Option<i64> {
        match &self.payload {
            Payload::Error(error) => Some(error.code),
            _ => None,
        }
    }

    /// The result, if it is a tool's or tells of a tool's failure.
    pub(crate) fn tool_output(&mut self) -> Option<&mut Output> {
        match &mut self.payload {
            Payload::Output(output, _, true) => Some(output),
            _ => None,
        }
    }

    pub(crate) fn is_tool_error(&self) -> bool {
        matches!(&self.payload, Payload::Output(output, ..) if output.is_error())
    }

    /// The size of the message, or a little more.
    pub(crate) fn size(&self) -> usize {
        let payload = match &self.payload {
            Payload::Output(output, ..) => output.as_object().as_json().as_str(),
            Payload::Result(text) | Payload::Written(text) => text.as_str(),
            Payload::Error(error) => &error.message,
        };
        payload.len() + self.id().as_str().len() + 96
    }

    /// An error in place of this reply, which there is no room for.
    pub(crate) fn dropped(self, cause: &str) -> Self {
        let (call, what) = match self.payload {
            Payload::Output(_, era, true) => (Some(era), "the call ran, but its result"),
            _ => (None, "the answer"),
        };
        let error = Error::new(
            ErrorKind::LimitExceeded,
            format!("{what} was dropped: {cause}"),
        );
        Self::failure(self.id().clone(), call, &error)
    }

    /// Appends the message to `out`.
    pub(crate) fn write(&self, out: &mut Vec<u8>) {
        // All at once, so that closing the envelope does not move a large payload.
        out.reserve(self.size());
        match &self.payload {
            Payload::Output(output, era, _) => {
                encode::response(out, self.id(), |out| write_result(out, output, *era));
            }
            Payload::Result(result) => {
                encode::response(out, self.id(), |out| encode::raw(out, &[result.as_str()]));
            }
            Payload::Written(message) => encode::raw(out, &[message.as_str()]),
            Payload::Error(error) => encode::error(out, self.id.as_ref(), error),
        }
    }
}

/// Appends the result as it came, but for what the caller must have or must not see.
fn write_result(out: &mut Vec<u8>, output: &Output, era: Era) {
    let result = output.as_object();
    let start = out.len();
    match result
        .get_object("_meta")
        .filter(|all| all.contains_key(meta::SERVER_INFO))
    {
        Some(all) => write_open_without_server_info(out, result, &all),
        None => {
            let text = result.as_json().as_str();
            encode::raw(out, &[&text[..text.len() - 1]]);
        }
    }
    if era == Era::Modern && !result.contains_key("resultType") {
        separate(out, start);
        encode::raw(out, &[r#""resultType":"complete""#]);
    }
    out.push(b'}');
}

/// Appends `result` without the closing brace, and without the server's name in `all`, its `_meta`.
/// Unlike [`JsonObject::with`], this keeps the order and does not index a large result again.
fn write_open_without_server_info(out: &mut Vec<u8>, result: &JsonObject, all: &JsonObject) {
    let others = || all.iter().filter(|(key, _)| key != meta::SERVER_INFO);
    let start = out.len();
    out.push(b'{');
    // Once only, however often the key is repeated.
    let mut is_meta_due = others().next().is_some();
    for (key, value) in result.iter() {
        if key != "_meta" {
            write_member(out, start, &key, value.as_str());
        } else if std::mem::take(&mut is_meta_due) {
            write_member(out, start, &key, "{");
            let inner = out.len() - 1;
            others().for_each(|(key, value)| write_member(out, inner, &key, value.as_str()));
            out.push(b'}');
        }
    }
}

/// Appends a member to the open object at `start`.
fn write_member(out: &mut Vec<u8>, start: usize, key: &str, value: &str) {
    separate(out, start);
    encode::string(out, key);
    encode::raw(out, &[":", value]);
}

/// Appends a comma if the open object at `start` has a member.
fn separate(out: &mut Vec<u8>, start: usize) {
    if out[start..].trim_ascii_end() != b"{" {
        out.push(b',');
    }
}
