//! `[agents.NAME.limits]`

use std::num::{NonZeroU32, NonZeroUsize};
use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;

use crate::text::Setting;

/// The deadlines and caps of an agent's runs.
#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "RunLimits")]
#[cfg_attr(not(feature = "models"), allow(dead_code))]
pub(super) struct RunLimitsSection {
    /// The most answers from the model in one run. Default: `20`.
    max_steps: Option<NonZeroU32>,
    /// How often the model may mend an answer that misses the output schema. Default: `2`.
    max_repairs: Option<u32>,
    /// How many runs may lie around this agent's, as when agents call agents. Default: `4`.
    max_depth: Option<u32>,
    /// The most calls in one answer. Default: `128`.
    max_calls_per_step: Option<NonZeroUsize>,
    /// How many of one answer's calls run at once. Default: `16`.
    max_concurrent_calls: Option<NonZeroUsize>,
    /// How often a request to the model is sent again after a passing failure. Default: `4`.
    retries: Option<u32>,
    /// The longest wait that a vendor may ask for. Default: `"60s"`.
    max_retry_after: Option<Setting<Duration>>,
    /// How long the model may be silent. Default: `"2m"`.
    idle_timeout: Option<Setting<Duration>>,
    /// The time for one attempt at an answer. Default: `"15m"`.
    answer_timeout: Option<Setting<Duration>>,
    /// The time for one source to list its skills. Default: `"60s"`.
    skills_timeout: Option<Setting<Duration>>,
    /// The largest input. Default: `4194304`.
    max_input_bytes: Option<NonZeroUsize>,
    /// The largest answer, with its calls. Default: `4194304`.
    max_answer_bytes: Option<NonZeroUsize>,
    /// How much of a thread the model is sent, from its newest turn back. Default: `524288`.
    max_history_bytes: Option<NonZeroUsize>,
    /// The size at which a thread is full, and takes no more runs. Default: `16777216`.
    max_thread_bytes: Option<NonZeroUsize>,
    /// The most threads that one caller may have with the agent. Default: `10000`.
    max_threads: Option<NonZeroU32>,
    /// How long a thread is kept after its last run. Default: `"30d"`.
    thread_lifetime: Option<Setting<Duration>>,
    /// The largest run that can be suspended. Default: `33554432`.
    max_suspended_bytes: Option<NonZeroUsize>,
    /// How long a suspended run can be resumed. Default: `"7d"`.
    suspended_lifetime: Option<Setting<Duration>>,
    /// A result with more text than this reaches the model in pages. Default: `100000`.
    max_text_bytes: Option<NonZeroUsize>,
    /// How many of a result's images it sees. Use 0 for a model that takes none. Default: `20`.
    max_images: Option<usize>,
    /// The largest image that it sees. Default: `3750000`.
    max_image_bytes: Option<NonZeroUsize>,
}

#[cfg(feature = "models")]
impl RunLimitsSection {
    pub(super) async fn build(
        &self,
        expand: &crate::text::Expander,
    ) -> toolrack_core::Result<toolrack_agent::RunLimits> {
        use toolrack_agent::RunLimits;
        use toolrack_core::Backoff;
        use toolrack_formats::ViewOptions;

        let view = apply!(self => ViewOptions::new(), counts: [
            max_text_bytes, max_images, max_image_bytes,
        ]);
        let mut limits = apply!(self => RunLimits::new().view(view), counts: [
            max_steps, max_repairs, max_depth, max_calls_per_step, max_concurrent_calls,
            max_input_bytes, max_answer_bytes, max_history_bytes, max_thread_bytes, max_threads,
            max_suspended_bytes,
        ]);
        if let Some(retries) = self.retries {
            limits = limits.retries(Backoff::new(retries).first_delay(Duration::from_secs(1)));
        }
        Ok(apply!(self => limits, expand, durations: [
            max_retry_after, idle_timeout, answer_timeout, skills_timeout, thread_lifetime,
            suspended_lifetime,
        ]))
    }
}
