//! What every run of one runtime shares, and the guards around code that is not ours.

use std::any::Any;
use std::fmt::Display;
use std::mem::take;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::PathBuf;
use std::pin::Pin;
use std::sync::{Arc, OnceLock};
use std::task::{Context, Poll};

use arc_swap::ArcSwapOption;
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::audit::Auditor;
use crate::event::Bus;
use crate::policy::{Account, History, ProtectedFiles, Watchlist};
use crate::store::Bounded;
use crate::{
    Approvals, Approver, CallContext, CredentialProvider, Error, ErrorKind, Hook, Limits,
    MemoryStore, Origin, Propagator, Result, Run, Store, ToolDefinition,
};

/// The settings that a runtime and a lone tool set both have.
#[derive(Clone, Default)]
pub(crate) struct Settings {
    /// In the order that they run, after the run's own.
    pub(crate) hooks: Vec<Arc<dyn Hook>>,
    pub(crate) approver: Option<Arc<dyn Approver>>,
    pub(crate) credentials: Option<Arc<dyn CredentialProvider>>,
    pub(crate) store: Option<Arc<dyn Store>>,
    pub(crate) auditor: Option<Arc<Auditor>>,
    pub(crate) propagator: Option<Arc<dyn Propagator>>,
    pub(crate) limits: Limits,
    pub(crate) validate_output: bool,
    pub(crate) protected: Vec<PathBuf>,
    pub(crate) label: Option<String>,
    pub(crate) approve_command: Option<String>,
    pub(crate) watchlist: Arc<Watchlist>,
}

pub(crate) struct Services {
    pub(crate) settings: Settings,
    pub(crate) lifecycle: Arc<Lifecycle>,
    auditor: ArcSwapOption<Auditor>,
    protected: ArcSwapOption<ProtectedFiles>,
    /// What those were made from.
    protected_paths: Mutex<Vec<PathBuf>>,
    /// Stands in for the store in what needs none.
    memory: MemoryStore,
    /// Set if approvals with no caller must not hold in other runtimes.
    pub(crate) instance: OnceLock<u128>,
}

impl Services {
    pub(crate) fn new(mut settings: Settings, lifecycle: Arc<Lifecycle>) -> Self {
        settings.store = settings
            .store
            .take()
            .map(|store| Bounded::wrap(store, &settings.limits));
        let (auditor, mut files) = (settings.auditor.take(), take(&mut settings.protected));
        files.extend(settings.store.iter().flat_map(|store| store.files()));
        files.extend(
            auditor
                .iter()
                .filter_map(|it| it.sink.file())
                .map(PathBuf::from),
        );
        let services = Self {
            auditor: ArcSwapOption::new(auditor),
            protected: ArcSwapOption::empty(),
            protected_paths: Mutex::default(),
            memory: MemoryStore::new(),
            instance: OnceLock::new(),
            settings,
            lifecycle,
        };
        services.protect(files);
        services
    }

    pub(crate) fn auditor(&self) -> Option<Arc<Auditor>> {
        self.auditor.load_full()
    }

    pub(crate) fn set_auditor(&self, auditor: Option<Arc<Auditor>>) {
        let file = auditor.as_ref().and_then(|it| it.sink.file());
        self.protect(file.map(PathBuf::from));
        self.auditor.store(auditor);
    }

    /// The files that a call to `tool` must not reach unasked.
    pub(crate) fn protected_from(&self, tool: &ToolDefinition) -> Option<Arc<ProtectedFiles>> {
        // The calls that an agent makes in turn are judged on their own.
        let is_run = matches!(
            tool.origin(),
            Some(Origin::Agent | Origin::Task | Origin::Core)
        );
        (!is_run).then(|| self.protected.load_full())?
    }

    pub(crate) fn protect(&self, more: impl IntoIterator<Item = PathBuf>) {
        let mut paths = self.protected_paths.lock();
        for path in more {
            if !paths.contains(&path) {
                paths.push(path);
            }
        }
        self.protected
            .store(ProtectedFiles::new(paths.iter().cloned()));
    }

    pub(crate) fn approvals(&self) -> Option<Approvals> {
        let (store, limits) = (self.settings.store.clone()?, &self.settings.limits);
        Some(Approvals::with(store, self.auditor(), limits))
    }

    /// Where budgets and callers' conversations are kept.
    pub(crate) fn ledger(&self) -> &dyn Store {
        self.settings.store.as_deref().unwrap_or(&self.memory)
    }

    pub(crate) fn account<'a>(&'a self, context: &'a CallContext) -> Account<'a> {
        let (store, caller) = (self.ledger(), context.caller());
        Account { store, caller }
    }

    pub(crate) fn history<'a>(&'a self, context: &'a CallContext) -> History<'a> {
        let services = self;
        History { services, context }
    }

    /// A scope says which runtimes are replicas, and so takes the place of this.
    pub(crate) fn instance(&self) -> Option<u128> {
        let is_unscoped = self.settings.store.as_ref()?.scope().is_none();
        self.instance.get().copied().filter(|_| is_unscoped)
    }
}

/// The parts that exist before any plugin has started, and that stopping acts on.
pub(crate) struct Lifecycle {
    pub(crate) events: Bus,
    /// Counts runs in flight. Closed when new ones are refused.
    pub(crate) in_flight: TaskTracker,
    /// Fires when runs in flight have had their time.
    pub(crate) abort: CancellationToken,
}

impl Lifecycle {
    pub(crate) fn new(limits: &Limits) -> Arc<Self> {
        Arc::new(Self {
            events: Bus::new(limits.event_capacity),
            in_flight: TaskTracker::new(),
            abort: CancellationToken::new(),
        })
    }

    /// Runs `work` unless the runtime has stopped, and until the caller or the runtime gives up.
    pub(super) async fn admit<T>(
        &self,
        run: &Run,
        // By reference, or this future would hold it twice.
        work: Pin<&mut impl Future<Output = Result<T>>>,
    ) -> Result<T> {
        let name = run.id().name();
        let is_draining = || run.context().is_nested() && !self.abort.is_cancelled();
        if self.in_flight.is_closed() && !is_draining() {
            let message = format!("`{name}` was not run: the runtime has stopped or was dropped");
            return Err(Error::new(ErrorKind::NotRunning, message));
        }
        let caller = run.context().cancellation();
        let cancelled = async {
            match caller {
                Some(signal) => signal.cancelled().await,
                None => std::future::pending().await,
            }
        };
        let reason = tokio::select! {
            biased;
            () = cancelled => "the caller cancelled it",
            done = work => return done,
            () = async { self.abort.cancelled().await } => "the runtime stopped",
        };
        run.cancellation().cancel();
        let message = format!("`{name}` did not finish: {reason}");
        Err(Error::new(ErrorKind::Cancelled, message))
    }
}

/// Runs `work`, turning a panic into an error about `culprit`.
pub(crate) fn shielded<C, F>(culprit: C, work: F) -> Shielded<C, F> {
    Shielded { culprit, work }
}

pin_project_lite::pin_project! {
    /// Written out, since combinators would copy `work` and its output at each level.
    pub(crate) struct Shielded<C, F> {
        culprit: C,
        #[pin]
        work: F,
    }
}

impl<C: Display, T, F: Future<Output = Result<T>>> Future for Shielded<C, F> {
    type Output = Result<T>;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Result<T>> {
        let this = self.project();
        catch_unwind(AssertUnwindSafe(|| this.work.poll(cx))).unwrap_or_else(|payload| {
            let error = Error::new(ErrorKind::Panicked, format!("{} panicked", this.culprit));
            Poll::Ready(Err(error.with_source(panic_text(&*payload))))
        })
    }
}

fn panic_text(payload: &(dyn Any + Send)) -> &str {
    let formatted = payload.downcast_ref::<String>().map(String::as_str);
    formatted
        .or_else(|| payload.downcast_ref::<&str>().copied())
        .unwrap_or("no message")
}
