//! One run of a tool, task or agent: what it carries, and the steps that it passes.

mod backoff;
mod call_path;
mod chain;
mod consent;
mod context;
mod hook;
mod judge;
mod notice;
mod progress;
mod question;
mod record;
mod redact;
mod services;
mod spec;

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, Ordering};
use std::time::Duration;

use parking_lot::Mutex;

pub use backoff::Backoff;
pub(crate) use call_path::{Target, call, not_found};
pub use context::{CallContext, Cancellation};
pub use hook::{BeforeRun, Hook, OnError};
pub(crate) use judge::{explain, explain_with};
pub use notice::{LogLevel, Notice};
pub use progress::Progress;
pub use question::{Answer, Answerer, Question, QuestionKind};
pub use redact::Redact;
pub(crate) use services::{Lifecycle, Services, Settings, shielded};
pub use spec::RunSpec;

use self::chain::Chain;
use crate::limits::within;
use crate::policy::{Account, History};
use crate::{
    Error, ErrorKind, EventKind, ListedTool, Origin, Propagator, Result, RunKind, Schema, Secret,
    StoredApproval, ToolId,
};

const WAIT_REPORT_INTERVAL: Duration = Duration::from_secs(1);
/// Progress must grow, and a wait comes before the tool's own. So a wait counts in tiny steps.
const WAIT_STEP: f64 = 1.0 / (1 << 30) as f64;

/// One run of a tool, task or agent, as its hooks, its approver and the tool itself see it.
/// Clones refer to the same run.
#[derive(Clone)]
pub struct Run(Arc<RunState>);

struct RunState {
    kind: RunKind,
    subject: Subject,
    serial: u64,
    context: CallContext,
    scope: Arc<Scope>,
    /// Made when first asked for: most runs never are.
    cancellation: Mutex<Option<Cancellation>>,
    /// Set before the last event of a call is sent.
    ended: AtomicBool,
    /// Whether some attempt that has ended may have reached the tool's work.
    may_have_sent: AtomicBool,
    /// Whether the tool says that its current attempt did not.
    is_unsent: AtomicBool,
    /// The reports so far that it is waiting.
    waits: AtomicU32,
}

/// What is running.
enum Subject {
    Listed(ListedTool),
    /// A task, an agent, or a name that no tool has.
    Unlisted(ToolId),
}

/// What all runs of one agent share.
pub(crate) struct Scope {
    pub(crate) agent: String,
    pub(crate) services: Arc<Services>,
}

impl Run {
    fn new(scope: &Arc<Scope>, kind: RunKind, subject: Subject, context: CallContext) -> Self {
        static STARTED: AtomicU64 = AtomicU64::new(1);
        Self(Arc::new(RunState {
            kind,
            subject,
            serial: STARTED.fetch_add(1, Ordering::Relaxed),
            context,
            scope: Arc::clone(scope),
            cancellation: Mutex::new(None),
            ended: AtomicBool::new(false),
            may_have_sent: AtomicBool::new(false),
            is_unsent: AtomicBool::new(false),
            waits: AtomicU32::new(0),
        }))
    }

    /// The call that waits for `approval`, as far as the store tells. It never runs.
    pub(crate) fn awaiting(approval: &StoredApproval) -> Self {
        let settings = Settings::default();
        let lifecycle = Lifecycle::new(&settings.limits);
        let scope = Arc::new(Scope {
            agent: approval.agent().to_owned(),
            services: Arc::new(Services::new(settings, lifecycle)),
        });
        let context = CallContext::new();
        let context = approval
            .caller()
            .into_iter()
            .fold(context, CallContext::with_caller);
        let context = approval
            .run_id()
            .into_iter()
            .fold(context, CallContext::with_run_id);
        let context = approval
            .call_id()
            .into_iter()
            .fold(context, CallContext::with_call_id);
        let id = ToolId::new(&Origin::Tool, approval.tool());
        Self::new(&scope, RunKind::Tool, Subject::Unlisted(id), context)
    }

    /// What sort of thing is running.
    pub fn kind(&self) -> RunKind {
        self.0.kind
    }

    /// The id, and with it the name, of what is running.
    pub fn id(&self) -> &ToolId {
        match &self.0.subject {
            Subject::Listed(tool) => tool.id(),
            Subject::Unlisted(id) => id,
        }
    }

    /// A number that no other run in this process has. Retries keep it.
    pub fn serial(&self) -> u64 {
        self.0.serial
    }

    /// The agent on whose behalf it runs. A tool set without a runtime is the agent `default`.
    pub fn agent(&self) -> &str {
        &self.0.scope.agent
    }

    /// What the caller passed along.
    pub fn context(&self) -> &CallContext {
        &self.0.context
    }

    /// The context for calls that this run makes in turn: the caller's, without its call id and
    /// its progress sink. Such calls end with this run, and are still taken while a runtime that
    /// is stopping waits for it.
    pub fn nested_context(&self) -> CallContext {
        self.context().clone().nested(self.cancellation())
    }

    /// What carries this run's trace to another process, if a plugin has set one.
    pub fn propagator(&self) -> Option<&dyn Propagator> {
        self.services().settings.propagator.as_deref()
    }

    /// Fires when the run is given up: its future is dropped, the caller cancels, a deadline
    /// passes or the runtime stops. Hand it to work that is spawned off the run's own future.
    /// A retry after a deadline gets a new signal.
    pub fn cancellation(&self) -> Cancellation {
        self.0.cancellation.lock().get_or_insert_default().clone()
    }

    /// Tells the caller and the event stream how far the work has come. A report that comes
    /// after the end of a call is dropped.
    pub fn report(&self, mut progress: Progress) {
        let waits = self.0.waits.load(Ordering::Relaxed);
        if waits > 0 && progress.done <= f64::from(waits) * WAIT_STEP {
            progress.done = self.next_wait_step();
        }
        self.pass_on(progress);
    }

    /// Waits for a person's `decision`, and meanwhile reports `message` each second, so that the
    /// caller does not take the call for lost.
    pub async fn while_waiting<T>(&self, message: &str, decision: impl Future<Output = T>) -> T {
        let mut decision = std::pin::pin!(decision);
        loop {
            self.pass_on(Progress::new(self.next_wait_step()).with_message(message));
            if let Some(decided) = within(WAIT_REPORT_INTERVAL, &mut decision).await {
                return decided;
            }
        }
    }

    fn next_wait_step(&self) -> f64 {
        f64::from(self.0.waits.fetch_add(1, Ordering::Relaxed) + 1) * WAIT_STEP
    }

    fn pass_on(&self, progress: Progress) {
        let Some(progress) = self.chain().on_progress(progress) else {
            return;
        };
        let running = || !self.0.ended.load(Ordering::Acquire);
        // Asked under the stream's lock, so that no report can follow the result.
        self.emit_with(|| running().then(|| EventKind::ToolProgress(progress.clone())));
        if running() {
            self.0.context.report(progress);
        }
    }

    /// Passes `notice` to whoever made the call, even if that has ended.
    pub fn notify(&self, notice: Notice) {
        if let Some(sink) = self.context().notices()
            && let Some(notice) = self.chain().on_notice(notice)
        {
            sink(notice);
        }
    }

    /// Puts a question to whoever made the call, and waits for the answer. With
    /// [nobody to ask](CallContext::with_answerer), it is declined at once.
    ///
    /// It fails with `INVALID_ARGUMENTS` if what is accepted does not fit the schema of a form
    /// that is the tool's own.
    pub async fn ask(&self, question: Question) -> Result<Answer> {
        // The tool is under way, whatever the error's kind says.
        self.checked_answer(question)
            .await
            .map_err(Error::after_work)
    }

    async fn checked_answer(&self, question: Question) -> Result<Answer> {
        let is_own_form = question.kind() == QuestionKind::Form && question.server().is_none();
        let schema = is_own_form.then(|| Schema::compile(question.schema()));
        let schema = schema.transpose()?;
        let answerer = self.context().answerer_for(question.kind());
        let question = answerer.and_then(|_| self.chain().on_question(question));
        let Some((answerer, question)) = answerer.zip(question) else {
            return Ok(Answer::Declined);
        };
        let answer = answerer.answer(&question).await?;
        if let (Answer::Accepted(content), Some(schema)) = (&answer, schema) {
            self.services()
                .settings
                .limits
                .check_values(content.as_json())?;
            schema.validate(content.as_json()).map_err(|error| {
                let message = format!("the answer does not fit the question: {error}");
                Error::new(ErrorKind::InvalidArguments, message)
            })?;
        }
        Ok(answer)
    }

    /// Adds an event about this run to the stream.
    pub fn emit(&self, kind: EventKind) {
        self.emit_with(|| kind);
    }

    /// A credential that the tool [declared](crate::ToolDefinition::with_credential), from its
    /// own provider or else the runtime's.
    pub async fn credential(&self, name: &str) -> Result<Secret> {
        let owner = self.id().name();
        let tool = self.tool().map(ListedTool::tool);
        let Some(tool) = tool.filter(|t| t.definition().credentials().any(|known| known == name))
        else {
            let message = format!(
                "`{owner}` asked for the credential {name:?}, which it did not declare; declare \
                 it with `with_credential`"
            );
            return Err(Error::new(ErrorKind::CredentialNotDeclared, message));
        };
        let shared = self.services().settings.credentials.as_deref();
        let Some(provider) = tool.credential_provider().or(shared) else {
            let message =
                format!("`{owner}` needs the credential {name:?}, but no provider is set");
            return Err(Error::new(ErrorKind::CredentialNotFound, message));
        };
        provider.get(name).await
    }

    /// The tool, if it is a call to one that exists.
    pub(crate) fn tool(&self) -> Option<&ListedTool> {
        match &self.0.subject {
            Subject::Listed(tool) => Some(tool),
            Subject::Unlisted(_) => None,
        }
    }

    pub(crate) fn label(&self) -> Option<&str> {
        self.services().settings.label.as_deref()
    }

    pub(crate) fn mark_unsent(&self) {
        self.0.is_unsent.store(true, Ordering::Relaxed);
    }

    /// Takes note of an attempt's end. Only a failure can have been unsent.
    fn end_attempt(&self, has_failed: bool) {
        if !(self.0.is_unsent.swap(false, Ordering::Relaxed) && has_failed) {
            self.0.may_have_sent.store(true, Ordering::Relaxed);
        }
    }

    fn may_have_sent(&self) -> bool {
        self.0.may_have_sent.load(Ordering::Relaxed)
    }

    fn chain(&self) -> Chain<'_> {
        Chain::new(self, self.tool().and_then(|tool| tool.tool().hook()))
    }

    pub(crate) fn services(&self) -> &Services {
        &self.0.scope.services
    }

    fn history(&self) -> History<'_> {
        self.services().history(self.context())
    }

    fn account(&self) -> Account<'_> {
        self.services().account(self.context())
    }

    fn mark_ended(&self) {
        self.0.ended.store(true, Ordering::Release);
    }

    /// Forgets a signal that an earlier attempt's deadline fired.
    fn renew_cancellation(&self) {
        self.0
            .cancellation
            .lock()
            .take_if(|signal| signal.is_cancelled());
    }

    fn emit_with<K: Into<Option<EventKind>>>(&self, kind: impl FnOnce() -> K) {
        self.services()
            .lifecycle
            .events
            .emit(Some(self), self.context().caller(), || kind().into());
    }
}

impl fmt::Debug for Run {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Run")
            .field("id", self.id())
            .field("agent", &self.agent())
            .field("serial", &self.serial())
            .finish_non_exhaustive()
    }
}
