//! The ordered stream of what happens.

use std::borrow::Cow;
use std::fmt;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Context, Poll};
use std::time::SystemTime;

use futures_core::Stream;
use futures_util::StreamExt;
use parking_lot::Mutex;
use serde::ser::{Serialize, SerializeMap, Serializer};
use tokio::sync::broadcast;
use tokio_stream::wrappers::BroadcastStream;
use tokio_stream::wrappers::errors::BroadcastStreamRecvError;

use crate::{Error, Json, Output, Progress, Run, RunKind};

/// Something that happened.
///
/// It serialises as one flat object with a `type`, a `seq` and a `time`, then `agent`, `tool`,
/// `call`, `kind`, `caller`, `run_id` and `call_id` where they apply, then the field that its
/// [`EventKind`] names. The JSON that it carries has no line breaks, so an event fits on one line.
#[derive(Debug, Clone)]
pub struct Event {
    seq: u64,
    time: SystemTime,
    subject: Option<Subject>,
    caller: Option<Arc<str>>,
    kind: EventKind,
}

#[derive(Debug, Clone)]
struct Subject {
    agent: Arc<str>,
    tool: Arc<str>,
    call: u64,
    kind: RunKind,
    run_id: Option<Arc<str>>,
    call_id: Option<Arc<str>>,
}

/// What an [`Event`] says.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub enum EventKind {
    /// `tool_call`: a call began, with these `arguments`. One result or error follows.
    ToolCall(Json),
    /// `tool_progress`: a running tool reported `progress`.
    ToolProgress(Progress),
    /// `tool_result`: a call ended with this `output`.
    ToolResult(Output),
    /// `tool_error`: a call was refused, failed or was dropped, with this `error`.
    ToolError(Error),
    /// `missed`: this subscriber fell behind and lost `count` events.
    Missed(u64),
    /// A plugin's own event: its `type` and its `data`.
    Custom(Cow<'static, str>, Json),
}

impl Event {
    /// The event's place in the stream, from 1. A [`EventKind::Missed`] has none, and gives 0.
    pub fn seq(&self) -> u64 {
        self.seq
    }

    /// When it happened.
    pub fn time(&self) -> SystemTime {
        self.time
    }

    /// What happened.
    pub fn kind(&self) -> &EventKind {
        &self.kind
    }

    /// The agent on whose behalf it happened.
    pub fn agent(&self) -> Option<&str> {
        self.subject.as_ref().map(|subject| &*subject.agent)
    }

    /// The name of the tool.
    pub fn tool(&self) -> Option<&str> {
        self.subject.as_ref().map(|subject| &*subject.tool)
    }

    /// The [`Run::serial`] that all events of one call share.
    pub fn call(&self) -> Option<u64> {
        self.subject.as_ref().map(|subject| subject.call)
    }

    /// What sort of thing was running.
    pub fn run_kind(&self) -> Option<RunKind> {
        self.subject.as_ref().map(|subject| subject.kind)
    }

    /// [Who made the call](crate::CallContext::with_caller).
    pub fn caller(&self) -> Option<&str> {
        self.caller.as_deref()
    }

    /// The caller's [run id](crate::CallContext::with_run_id).
    pub fn run_id(&self) -> Option<&str> {
        self.subject.as_ref()?.run_id.as_deref()
    }

    /// The caller's [call id](crate::CallContext::with_call_id).
    pub fn call_id(&self) -> Option<&str> {
        self.subject.as_ref()?.call_id.as_deref()
    }
}

impl EventKind {
    /// The `type` under which it serialises.
    pub fn name(&self) -> &str {
        match self {
            Self::ToolCall(_) => "tool_call",
            Self::ToolProgress(_) => "tool_progress",
            Self::ToolResult(_) => "tool_result",
            Self::ToolError(_) => "tool_error",
            Self::Missed(_) => "missed",
            Self::Custom(name, _) => name,
        }
    }
}

impl Serialize for Event {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut map = serializer.serialize_map(None)?;
        map.serialize_entry("type", self.kind.name())?;
        map.serialize_entry("seq", &self.seq)?;
        let time = humantime::format_rfc3339_millis(self.time.max(SystemTime::UNIX_EPOCH));
        map.serialize_entry("time", &format_args!("{time}"))?;
        if let Some(subject) = &self.subject {
            map.serialize_entry("agent", &subject.agent)?;
            map.serialize_entry("tool", &subject.tool)?;
            map.serialize_entry("call", &subject.call)?;
        }
        let optional = [
            ("kind", self.run_kind().and_then(RunKind::label)),
            ("caller", self.caller()),
            ("run_id", self.run_id()),
            ("call_id", self.call_id()),
        ];
        for (key, value) in optional.into_iter().filter(|(_, value)| value.is_some()) {
            map.serialize_entry(key, &value)?;
        }
        match &self.kind {
            EventKind::ToolCall(arguments) => {
                map.serialize_entry("arguments", &arguments.on_one_line())
            }
            EventKind::ToolProgress(progress) => map.serialize_entry("progress", progress),
            EventKind::ToolResult(output) => {
                map.serialize_entry("output", &output.as_object().as_json().on_one_line())
            }
            EventKind::ToolError(error) => map.serialize_entry("error", error),
            EventKind::Missed(count) => map.serialize_entry("count", count),
            EventKind::Custom(_, data) => map.serialize_entry("data", &data.on_one_line()),
        }?;
        map.end()
    }
}

/// A subscription to every [`Event`] from the moment it was made. It is also a [`Stream`].
///
/// A subscriber never slows a call. One that falls more than
/// [`event_capacity`](crate::Limits::event_capacity) behind gets [`EventKind::Missed`] in place
/// of the oldest events.
pub struct Events(BroadcastStream<Event>);

impl Events {
    /// The next event, or `None` after the last one of a runtime that has stopped.
    pub async fn recv(&mut self) -> Option<Event> {
        self.next().await
    }
}

impl Stream for Events {
    type Item = Event;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Event>> {
        let missed = |BroadcastStreamRecvError::Lagged(count)| Event {
            seq: 0,
            time: SystemTime::now(),
            subject: None,
            caller: None,
            kind: EventKind::Missed(count),
        };
        let next = self.0.poll_next_unpin(cx);
        next.map(|item| item.map(|event| event.unwrap_or_else(missed)))
    }
}

impl fmt::Debug for Events {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Events").finish_non_exhaustive()
    }
}

/// The sending side. One lock numbers and sends, so every subscriber sees the same order.
pub(crate) struct Bus {
    state: Mutex<BusState>,
    /// Whether that has a sender, which spares most calls the lock.
    is_heard: AtomicBool,
}

struct BusState {
    capacity: usize,
    /// Made for the first subscriber and dropped after the last, so that nobody pays for events
    /// that nobody reads.
    sender: Option<broadcast::Sender<Event>>,
    sent: u64,
    closed: bool,
}

impl Bus {
    pub(crate) fn new(capacity: usize) -> Self {
        let state = Mutex::new(BusState {
            capacity,
            sender: None,
            sent: 0,
            closed: false,
        });
        let is_heard = AtomicBool::new(false);
        Self { state, is_heard }
    }

    pub(crate) fn subscribe(&self) -> Events {
        let state = &mut *self.state.lock();
        if state.closed {
            return Self::ended();
        }
        self.is_heard.store(true, Ordering::Relaxed);
        let sender = state
            .sender
            .get_or_insert_with(|| broadcast::Sender::new(state.capacity));
        Events(sender.subscribe().into())
    }

    /// A subscription with no events.
    pub(crate) fn ended() -> Events {
        Events(broadcast::channel(1).1.into())
    }

    pub(crate) fn emit(
        &self,
        run: Option<&Run>,
        caller: Option<&str>,
        kind: impl FnOnce() -> Option<EventKind>,
    ) {
        if !self.is_heard.load(Ordering::Relaxed) {
            return;
        }
        let state = &mut *self.state.lock();
        let Some(sender) = &state.sender else { return };
        let Some(kind) = kind() else { return };
        state.sent += 1;
        let event = Event {
            seq: state.sent,
            time: SystemTime::now(),
            subject: run.map(|run| Subject {
                agent: run.agent().into(),
                tool: run.id().name().into(),
                call: run.serial(),
                kind: run.kind(),
                run_id: run.context().run_id().map(Arc::from),
                call_id: run.context().call_id().map(Arc::from),
            }),
            caller: caller.map(Arc::from),
            kind,
        };
        if sender.send(event).is_err() {
            state.sender = None;
            self.is_heard.store(false, Ordering::Relaxed);
        }
    }

    pub(crate) fn close(&self) {
        let mut state = self.state.lock();
        state.closed = true;
        state.sender = None;
    }
}
