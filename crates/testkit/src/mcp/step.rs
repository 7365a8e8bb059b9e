use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{HttpReply, MockTool, duration_text};

/// One thing that the server does about a request.
///
/// Steps run in order, and go on after one has answered: `[Echo, Exit(0)]` answers and then exits.
/// If none answers, the request gets its normal answer at the end. JSON is given as text and sent
/// unchecked, except that line breaks become spaces where they would split a frame.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
#[non_exhaustive]
pub enum Step {
    /// Gives the normal answer now. In a tool's own steps, that is [`Step::Echo`].
    Proceed,
    /// Answers with the arguments as they came, as text and as `structuredContent`.
    Echo,
    /// Answers with one text block.
    Text(String),
    /// Answers with `isError` and this text.
    ToolError(String),
    /// Answers with exactly this `result`. Nothing is added, not even `resultType`.
    Result(String),
    /// Answers with a JSON-RPC error.
    Error {
        /// The error's `code`.
        code: i64,
        /// The error's `message`.
        message: String,
    },
    /// Answers with this whole message, in which `$ID` stands for the request's id.
    Reply(String),
    /// Answers with an error whose id is `null`.
    NullIdError,
    /// Answers with a result under an id that the client never used.
    WrongId,
    /// Answers with the server's `{"env":{…},"cwd":…,"pid":…}`, as text and as `structuredContent`.
    Environment,
    /// Answers with a text block of this many bytes.
    Large(usize),
    /// Answers with `structuredContent` that holds arrays nested this deep.
    Nested(usize),
    /// Starts an answer, and sends bytes with no line break until the client goes away.
    Endless,
    /// Answers the POST with this, such as a bare 202. Over a byte stream, never answers.
    Http(HttpReply),
    /// Ends the Streamable HTTP response cleanly, as an event stream with no answer in it. On the
    /// other transports, never answers.
    EndResponse,
    /// Never answers, and holds the request open until it is cancelled.
    Hang,
    /// Drops the connection without answering. A stdio server exits with status 0.
    Disconnect,
    /// Exits with this status. In process, it ends the byte stream or the HTTP listener that the
    /// request came through. Over HTTP it cuts short an answer too large for the socket's buffer.
    Exit(i32),

    /// Answers `input_required` with only a `requestState` for this many rounds, and then goes on
    /// to the next step.
    InputRounds(u32),
    /// Answers `input_required` with these `inputRequests`, whatever the client has declared.
    /// Answers the retry with its `inputResponses`, as text and as `structuredContent`.
    InputRequests(String),
    /// Sends the client a request, whatever it has declared. Answers with the client's whole
    /// response, as text and as `structuredContent`.
    Ask {
        /// Such as `sampling/createMessage`, `elicitation/create`, `roots/list` or `ping`.
        method: String,
        /// The request's `params`.
        params: String,
    },
    /// Has the client confirm the call, by a request or on 2026-07-28 by `input_required`. The
    /// form's message is the arguments. Unless it is accepted with the same as its content, the call
    /// ends with `isError` and a text such as `decline: not confirmed`.
    Confirm,

    /// Records an [`Event::Write`](super::Event::Write): the side effect that must not happen twice.
    Write,
    /// Waits.
    Sleep(#[serde(with = "duration_text")] Duration),
    /// Waits `interval` and reports progress, `count` times. Without a progress token it only waits.
    Progress {
        /// How many reports there are.
        count: u32,
        /// The wait before each.
        #[serde(with = "duration_text")]
        interval: Duration,
    },
    /// Waits until this many requests, to any tool, are waiting at a barrier of this size.
    Barrier(usize),
    /// Sends this message ahead of the answer. `$ID` stands for the request's id.
    Send(String),
    /// Sends these bytes with no framing. Over HTTP they go into an event stream.
    Bytes(Vec<u8>),
    /// Writes this to stderr, if the server is a child process.
    Stderr(String),
    /// Makes a Streamable HTTP response resumable: sends a priming event with an id and this
    /// `retry`, and ends the response. The rest goes to the GET that brings that `Last-Event-ID`.
    Suspend(#[serde(with = "duration_text")] Duration),
    /// Replaces the tool list, and tells listening clients.
    SetTools(Vec<MockTool>),
    /// Tells listening clients this many times that the tool list changed.
    NotifyToolsChanged(usize),
    /// Ends every open `subscriptions/listen` request with a result.
    EndSubscriptions,
    /// Forgets every HTTP session and ends their GET streams. Requests in flight go on.
    ForgetSessions,
    /// Forgets that this client has sent `initialize`, and keeps its connection.
    ForgetHandshake,
}
