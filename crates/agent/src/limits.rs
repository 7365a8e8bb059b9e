//! The bounds of a run.

use std::time::Duration;

use toolrack_core::Backoff;
use toolrack_formats::ViewOptions;

const DAY: Duration = Duration::from_secs(24 * 60 * 60);

/// The deadlines and caps of a run, set on the [runtime](crate::RuntimeBuilderExt::run_limits) or
/// on one [agent](crate::AgentExt::run_limits).
///
/// ```
/// use std::time::Duration;
/// use toolrack_agent::RunLimits;
///
/// let limits = RunLimits::new().idle_timeout(Duration::from_secs(30)).max_concurrent_calls(4);
/// ```
#[derive(Debug, Clone)]
#[must_use]
pub struct RunLimits {
    pub(crate) max_steps: u32,
    pub(crate) max_repairs: u32,
    pub(crate) max_depth: u32,
    pub(crate) max_calls_per_step: usize,
    pub(crate) max_concurrent_calls: usize,
    pub(crate) retries: Backoff,
    pub(crate) max_retry_after: Duration,
    pub(crate) idle_timeout: Duration,
    pub(crate) answer_timeout: Duration,
    pub(crate) skills_timeout: Duration,
    pub(crate) max_input_bytes: usize,
    pub(crate) max_answer_bytes: usize,
    pub(crate) max_history_bytes: usize,
    pub(crate) max_thread_bytes: usize,
    pub(crate) max_threads: u32,
    pub(crate) thread_lifetime: Duration,
    pub(crate) max_suspended_bytes: usize,
    pub(crate) suspended_lifetime: Duration,
    pub(crate) view: ViewOptions,
    pub(crate) portable_schemas: bool,
}

macro_rules! setters {
    ($($(#[$doc:meta])+ $name:ident: $type:ty,)+) => {$(
        $(#[$doc])+
        pub fn $name(mut self, $name: $type) -> Self {
            self.$name = $name;
            self
        }
    )+};
}

impl RunLimits {
    /// The defaults.
    pub fn new() -> Self {
        Self {
            max_steps: 20,
            max_repairs: 2,
            max_depth: 4,
            max_calls_per_step: 128,
            max_concurrent_calls: 16,
            retries: Backoff::new(4).first_delay(Duration::from_secs(1)),
            max_retry_after: Duration::from_secs(60),
            idle_timeout: Duration::from_secs(120),
            answer_timeout: Duration::from_secs(15 * 60),
            skills_timeout: Duration::from_secs(60),
            max_input_bytes: 4 << 20,
            max_answer_bytes: 4 << 20,
            max_history_bytes: 512 << 10,
            max_thread_bytes: 16 << 20,
            max_threads: 10_000,
            thread_lifetime: 30 * DAY,
            max_suspended_bytes: 32 << 20,
            suspended_lifetime: 7 * DAY,
            view: ViewOptions::new(),
            portable_schemas: false,
        }
    }

    setters! {
        /// The most answers that a model may take to finish: 20 by default. A run whose last one
        /// still asks for tools fails, and those calls are not made.
        max_steps: u32,
        /// How often a model may mend an answer that misses the output schema. The default is 2.
        max_repairs: u32,
        /// How many runs may lie around this one, as when agents call agents. The default is 4.
        max_depth: u32,
        /// The most calls in one answer. The default is 128.
        max_calls_per_step: usize,
        /// How many of one answer's calls run at once: 16 by default, and at least 1.
        max_concurrent_calls: usize,
        /// How a transient failure of the model is retried: by default 4 times, from 1 second.
        retries: Backoff,
        /// The longest wait that a vendor may ask for, past which the run fails at once. The
        /// default is 60 seconds.
        max_retry_after: Duration,
        /// How long a model may be silent before the request is retried. The default is 2 minutes.
        idle_timeout: Duration,
        /// How long one attempt at an answer may take. The default is 15 minutes.
        answer_timeout: Duration,
        /// How long one source may take to list its skills. The default is 60 seconds.
        skills_timeout: Duration,
        /// The largest input. The default is 4 MiB.
        max_input_bytes: usize,
        /// The largest answer, with its calls. The default is 4 MiB.
        max_answer_bytes: usize,
        /// How much of a thread the model is sent, from its newest turn back. The default is 512 KiB.
        max_history_bytes: usize,
        /// The size at which a thread is full, and takes no more runs or calls. Nothing is dropped
        /// from it. The default is 16 MiB.
        max_thread_bytes: usize,
        /// The most threads that one caller may have with one agent. The default is 10,000.
        max_threads: u32,
        /// How long a thread is kept after its last run. The default is 30 days.
        thread_lifetime: Duration,
        /// The largest run that can be suspended. The default is 32 MiB.
        max_suspended_bytes: usize,
        /// How long a suspended run can be resumed. The default is 7 days.
        suspended_lifetime: Duration,
        /// What a model sees of a tool's result, with its size cap.
        view: ViewOptions,
        /// Whether tools' schemas are rewritten to what every vendor takes. By default they are not.
        portable_schemas: bool,
    }
}

impl Default for RunLimits {
    fn default() -> Self {
        Self::new()
    }
}
