//! What a caller passes along with a call.

use std::any::Any;
use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use tokio_util::sync::{CancellationToken, DropGuard};

use crate::extensions::Extensions;
use crate::{
    Answerer, Approver, Conversation, Json, JsonObject, LogLevel, Notice, Progress, QuestionKind,
};

/// What a caller passes along with a call, for its hooks, its approver and the tool.
///
/// Only [`meta`](Self::with_meta) ever leaves the process. Cloning is cheap.
///
/// ```
/// use serde_json::json;
/// use toolrack_core::CallContext;
///
/// let context = CallContext::new()
///     .with_caller("billing")
///     .with_value("tenant", json!("acme"))
///     .on_progress(|progress| eprintln!("{} done", progress.done()));
/// assert_eq!(context.value("tenant").unwrap().as_string().unwrap(), "acme");
/// ```
#[derive(Clone, Default)]
pub struct CallContext(Option<Arc<Fields>>);

type NoticeSink = dyn Fn(Notice) + Send + Sync;

#[derive(Clone, Default)]
struct Fields {
    caller: Option<Arc<str>>,
    may_run: Option<Arc<[String]>>,
    client: Option<Arc<str>>,
    client_name: Option<Arc<str>>,
    run_id: Option<Arc<str>>,
    call_id: Option<Arc<str>>,
    conversation: Option<Conversation>,
    values: BTreeMap<String, Json>,
    meta: Option<JsonObject>,
    cancellation: Option<Cancellation>,
    progress: Option<Arc<dyn Fn(Progress) + Send + Sync>>,
    notices: Option<Arc<NoticeSink>>,
    log_level: Option<LogLevel>,
    approver: Option<Arc<dyn Approver>>,
    approval_wait: Option<(Duration, Cancellation)>,
    answerer: Option<Arc<dyn Answerer>>,
    extensions: Extensions,
    /// Whether the call is a part of a run that was admitted already.
    nested: bool,
}

impl CallContext {
    /// A context with nothing in it.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets who is calling: an identity that the program has verified.
    #[must_use]
    pub fn with_caller(self, caller: impl Into<Arc<str>>) -> Self {
        self.edit(|fields| fields.caller = Some(caller.into()))
    }

    /// Sets the only agents that a router may pick for this caller. By default it may pick any.
    #[must_use]
    pub fn with_may_run(self, agents: impl Into<Arc<[String]>>) -> Self {
        self.edit(|fields| fields.may_run = Some(agents.into()))
    }

    /// Sets the id of the connection or session that the call came on. See
    /// [`has_client_of`](Self::has_client_of).
    #[must_use]
    pub fn with_client(self, client: impl Into<Arc<str>>) -> Self {
        self.edit(|fields| fields.client = Some(client.into()))
    }

    /// Sets what the calling program calls itself, for the audit trail. Nothing has verified it.
    #[must_use]
    pub fn with_client_name(self, name: impl Into<Arc<str>>) -> Self {
        self.edit(|fields| fields.client_name = Some(name.into()))
    }

    /// Sets the id of the larger run that the call is part of. Events carry it.
    #[must_use]
    pub fn with_run_id(self, run_id: impl Into<Arc<str>>) -> Self {
        self.edit(|fields| fields.run_id = Some(run_id.into()))
    }

    /// Sets the call's id within its [run](Self::with_run_id), such as the one that a model gave
    /// it. Events carry it, and a stored approval is then good for that call of that run alone.
    #[must_use]
    pub fn with_call_id(self, call_id: impl Into<Arc<str>>) -> Self {
        self.edit(|fields| fields.call_id = Some(call_id.into()))
    }

    /// Sets the conversation that the call is part of. Without one, it is part of its caller's.
    #[must_use]
    pub fn with_conversation(self, conversation: Conversation) -> Self {
        self.edit(|fields| fields.conversation = Some(conversation))
    }

    /// Sets one of the caller's own values, such as a tenant, a request id or a flag.
    #[must_use]
    pub fn with_value(self, key: impl Into<String>, value: impl Into<Json>) -> Self {
        self.edit(|fields| drop(fields.values.insert(key.into(), value.into())))
    }

    /// Sets the `_meta` that goes to the tool, and on to its server.
    #[must_use]
    pub fn with_meta(self, meta: JsonObject) -> Self {
        self.edit(|fields| fields.meta = Some(meta))
    }

    /// Lets `cancellation` end the call, as dropping its future does.
    #[must_use]
    pub fn with_cancellation(self, cancellation: Cancellation) -> Self {
        self.edit(|fields| fields.cancellation = Some(cancellation))
    }

    /// Asks `approver` about this call, in place of the runtime's.
    #[must_use]
    pub fn with_approver(self, approver: impl Approver) -> Self {
        self.edit(|fields| fields.approver = Some(Arc::new(approver)))
    }

    /// Holds a call whose [stored approval](crate::Approvals) is pending for up to `limit`, or until
    /// `give_up` fires, so that it can go on once someone decides.
    #[must_use]
    pub fn with_approval_wait(self, limit: Duration, give_up: Cancellation) -> Self {
        self.edit(|fields| fields.approval_wait = Some((limit, give_up)))
    }

    /// Passes the [questions](crate::Run::ask) of this call, and of those that it makes, to
    /// `answerer`.
    #[must_use]
    pub fn with_answerer(self, answerer: impl Answerer) -> Self {
        self.edit(|fields| fields.answerer = Some(Arc::new(answerer)))
    }

    /// Sets a value that is found by its type.
    #[must_use]
    pub fn with_extension<T: Any + Send + Sync>(self, value: T) -> Self {
        self.edit(|fields| fields.extensions.push(value))
    }

    /// Passes the tool's progress reports to `sink`, which must not block.
    #[must_use]
    pub fn on_progress(self, sink: impl Fn(Progress) + Send + Sync + 'static) -> Self {
        self.edit(|fields| fields.progress = Some(Arc::new(sink)))
    }

    /// Passes the server's log messages and other notices to `sink`, which must not block.
    #[must_use]
    pub fn on_notice(self, sink: impl Fn(Notice) + Send + Sync + 'static) -> Self {
        self.edit(|fields| fields.notices = Some(Arc::new(sink)))
    }

    /// Asks the server for log messages of `level` and graver. Without it, many send none. A server
    /// that others use too may send more.
    #[must_use]
    pub fn with_log_level(self, level: LogLevel) -> Self {
        self.edit(|fields| fields.log_level = Some(level))
    }

    /// The least grave log messages that the caller asks for.
    pub fn log_level(&self) -> Option<LogLevel> {
        self.0.as_ref()?.log_level
    }

    /// The id of the connection or session that the call came on.
    pub fn client(&self) -> Option<&str> {
        self.0.as_ref()?.client.as_deref()
    }

    /// What the calling program calls itself.
    pub fn client_name(&self) -> Option<&str> {
        self.0.as_ref()?.client_name.as_deref()
    }

    /// Whether somebody would answer a question of `kind`.
    pub fn takes(&self, kind: QuestionKind) -> bool {
        self.answerer_for(kind).is_some()
    }

    /// Whether what is meant for one of the two calls may be shown to the other. They have one
    /// caller, and one [client](Self::with_client), or else the very same answerer and sink.
    pub fn has_client_of(&self, other: &Self) -> bool {
        fn address<T: ?Sized>(it: Option<&Arc<T>>) -> Option<*const ()> {
            it.map(|it| Arc::as_ptr(it).cast())
        }
        let listeners = |it: &Self| {
            let fields = it.0.as_ref().filter(|fields| fields.client.is_none());
            let answerer = address(fields.and_then(|it| it.answerer.as_ref()));
            (answerer, address(fields.and_then(|it| it.notices.as_ref())))
        };
        (self.caller(), self.client(), listeners(self))
            == (other.caller(), other.client(), listeners(other))
    }

    /// Who is calling.
    pub fn caller(&self) -> Option<&str> {
        self.0.as_ref()?.caller.as_deref()
    }

    /// The agents that the caller [is limited to](Self::with_may_run).
    pub fn may_run(&self) -> Option<&[String]> {
        self.0.as_ref()?.may_run.as_deref()
    }

    /// The id of the larger run that the call is part of.
    pub fn run_id(&self) -> Option<&str> {
        self.0.as_ref()?.run_id.as_deref()
    }

    /// The call's id within its run.
    pub fn call_id(&self) -> Option<&str> {
        self.0.as_ref()?.call_id.as_deref()
    }

    /// The conversation that was set.
    pub fn conversation(&self) -> Option<&Conversation> {
        self.0.as_ref()?.conversation.as_ref()
    }

    /// All of the caller's own values, sorted by key.
    pub fn values(&self) -> impl Iterator<Item = (&str, &Json)> {
        let values = self.0.iter().flat_map(|fields| &fields.values);
        values.map(|(key, value)| (key.as_str(), value))
    }

    /// One of the caller's own values.
    pub fn value(&self, key: &str) -> Option<&Json> {
        self.0.as_ref()?.values.get(key)
    }

    /// The call's `_meta`.
    pub fn meta(&self) -> Option<&JsonObject> {
        self.0.as_ref()?.meta.as_ref()
    }

    /// The value of type `T`.
    pub fn extension<T: Any + Send + Sync>(&self) -> Option<Arc<T>> {
        self.0.as_ref()?.extensions.last()
    }

    pub(super) fn nested(self, cancellation: Cancellation) -> Self {
        self.edit(|fields| {
            fields.nested = true;
            // A run would begin one of its own.
            fields
                .conversation
                .get_or_insert_with(Conversation::of_caller);
            fields.cancellation = Some(cancellation);
            fields.call_id = None;
            fields.progress = None;
        })
    }

    pub(super) fn is_nested(&self) -> bool {
        self.0.as_ref().is_some_and(|fields| fields.nested)
    }

    pub(super) fn cancellation(&self) -> Option<&Cancellation> {
        self.0.as_ref()?.cancellation.as_ref()
    }

    /// Waits for `work`, or until the caller cancels.
    pub(crate) async fn unless_cancelled(&self, work: impl Future<Output = ()>) {
        match self.cancellation() {
            Some(signal) => signal.0.run_until_cancelled(work).await.unwrap_or(()),
            None => work.await,
        }
    }

    pub(super) fn approver(&self) -> Option<&dyn Approver> {
        self.0.as_ref()?.approver.as_deref()
    }

    pub(super) fn approval_wait(&self) -> Option<&(Duration, Cancellation)> {
        self.0.as_ref()?.approval_wait.as_ref()
    }

    pub(super) fn answerer_for(&self, kind: QuestionKind) -> Option<&dyn Answerer> {
        let answerer = self.0.as_ref()?.answerer.as_deref();
        answerer.filter(|it| it.takes(kind))
    }

    pub(super) fn notices(&self) -> Option<&NoticeSink> {
        self.0.as_ref()?.notices.as_deref()
    }

    pub(super) fn report(&self, progress: Progress) {
        if let Some(sink) = self.0.as_ref().and_then(|fields| fields.progress.as_ref()) {
            sink(progress);
        }
    }

    fn edit(mut self, change: impl FnOnce(&mut Fields)) -> Self {
        change(Arc::make_mut(self.0.get_or_insert_default()));
        self
    }
}

/// Leaves out the values and `_meta`, where callers put tokens.
impl fmt::Debug for CallContext {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("CallContext")
            .field("caller", &self.caller())
            .field("run_id", &self.run_id())
            .finish_non_exhaustive()
    }
}

/// A signal that work is no longer wanted. Clones share it.
///
/// ```
/// use toolrack_core::Cancellation;
///
/// let signal = Cancellation::new();
/// signal.clone().cancel();
/// assert!(signal.is_cancelled());
/// ```
#[derive(Debug, Clone, Default)]
pub struct Cancellation(CancellationToken);

impl Cancellation {
    /// A signal that has not fired.
    pub fn new() -> Self {
        Self::default()
    }

    /// Fires the signal.
    pub fn cancel(&self) {
        self.0.cancel();
    }

    /// Whether it has fired.
    pub fn is_cancelled(&self) -> bool {
        self.0.is_cancelled()
    }

    /// Waits until it fires.
    pub async fn cancelled(&self) {
        self.0.cancelled().await;
    }

    pub(super) fn on_drop(self) -> DropGuard {
        self.0.drop_guard()
    }
}
