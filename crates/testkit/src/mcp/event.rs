use serde::{Deserialize, Serialize};

use super::{Revision, json::Object};

/// One thing that the server saw or did.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Event {
    /// The server began to serve a byte stream or a port, in the process with this id.
    Started(u32),
    /// A [`Fault::Wrapper`](super::Fault::Wrapper) began, in the process with this id.
    WrapperStarted(u32),
    /// A TCP connection was accepted.
    Connected,
    /// A line or an HTTP request came, whether or not it was then refused.
    Received(Message),
    /// `initialize` was answered with this revision, or `server/discover` with 2026-07-28.
    Handshake(Revision),
    /// A client began to listen for changes of the tool list. It gets every later notice.
    Listening,
    /// A tool began to run.
    Call(Call),
    /// A request reached a [`Step::Write`](super::Step::Write).
    Write(Call),
    /// The client cancelled the unanswered request with this id, given as JSON text.
    Cancelled(String),
    /// A new description or tool list took effect.
    Reconfigured,
    /// The client closed its side of a byte stream.
    InputClosed,
    /// A [`Fault::Stubborn`](super::Fault::Stubborn) server got SIGTERM.
    SigtermIgnored,
}

/// A line of a byte stream, or an HTTP request.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Message {
    text: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    method: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    http: Option<Head>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Head {
    pub(super) method: String,
    pub(super) path: String,
    pub(super) query: Option<String>,
    pub(super) headers: Vec<(String, String)>,
}

impl Message {
    pub(super) fn new(bytes: &[u8], http: Option<Head>) -> Self {
        let text = String::from_utf8_lossy(bytes).into_owned();
        Self {
            method: Object::new(&text).string("method"),
            text,
            http,
        }
    }

    /// The line or the body as it came. It is empty for a GET.
    pub fn text(&self) -> &str {
        &self.text
    }

    /// The JSON-RPC method.
    pub fn method(&self) -> Option<&str> {
        self.method.as_deref()
    }

    /// The JSON-RPC id, as JSON text.
    pub fn id(&self) -> Option<&str> {
        Object::new(&self.text).raw("id")
    }

    /// The JSON-RPC params, as JSON text.
    pub fn params(&self) -> Option<&str> {
        Object::new(&self.text).raw("params")
    }

    /// The HTTP method, such as `POST`.
    pub fn http_method(&self) -> Option<&str> {
        Some(&self.http.as_ref()?.method)
    }

    /// The HTTP path, without the query.
    pub fn path(&self) -> Option<&str> {
        Some(&self.http.as_ref()?.path)
    }

    /// The HTTP query, without the `?`.
    pub fn query(&self) -> Option<&str> {
        self.http.as_ref()?.query.as_deref()
    }

    /// The first HTTP header with this name, in any case.
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers()
            .find(|(own, _)| own.eq_ignore_ascii_case(name))
            .map(|(_, value)| value)
    }

    /// All HTTP headers, with names in lower case.
    pub fn headers(&self) -> impl Iterator<Item = (&str, &str)> {
        let headers = self.http.iter().flat_map(|head| &head.headers);
        headers.map(|(name, value)| (name.as_str(), value.as_str()))
    }
}

/// A call of a tool.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Call {
    pub(super) id: String,
    pub(super) tool: String,
    pub(super) arguments: Option<String>,
}

impl Call {
    /// The request's id, as JSON text.
    pub fn id(&self) -> &str {
        &self.id
    }

    /// The tool's name.
    pub fn tool(&self) -> &str {
        &self.tool
    }

    /// The arguments as they came, if there were any.
    pub fn arguments(&self) -> Option<&str> {
        self.arguments.as_deref()
    }
}
