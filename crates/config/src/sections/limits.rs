//! `[limits]`

use std::num::{NonZeroU32, NonZeroUsize};
use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;
use toolrack_core::{Limits, Result};

use crate::text::{Expander, Setting};

/// The runtime's timeouts and capacities.
#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "Limits")]
pub(crate) struct LimitsSection {
    /// The time for one hook. Default: `"60s"`.
    hook_timeout: Option<Setting<Duration>>,
    /// The time for an answer to an `ask` on the spot, as at the prompt. Default: `"10m"`.
    approval_timeout: Option<Setting<Duration>>,
    /// How long a stored approval lasts from its request, and from its decision. Default: `"24h"`.
    approval_lifetime: Option<Setting<Duration>>,
    /// The most undecided approvals of one caller. Default: `100`.
    max_pending_approvals: Option<NonZeroU32>,
    /// How long a call counts for flows, over HTTP and between commands. Default: `"24h"`.
    conversation_lifetime: Option<Setting<Duration>>,
    /// The time for one read or write of the store. Default: `"10s"`.
    pub(crate) store_timeout: Option<Setting<Duration>>,
    /// The time for one line to be written to the audit file. Default: `"5s"`.
    audit_timeout: Option<Setting<Duration>>,
    /// The time for calls in flight at a stop, before they are cancelled. Default: `"25s"`.
    drain_timeout: Option<Setting<Duration>>,
    /// The time for each plugin to close. Default: `"30s"`.
    close_timeout: Option<Setting<Duration>>,
    /// How many events a subscriber may fall behind. Default: `1024`.
    event_capacity: Option<NonZeroUsize>,
    /// The most JSON values in a call's arguments, or in a validated result. Default: `1000000`.
    max_values: Option<NonZeroUsize>,
}

impl LimitsSection {
    pub(crate) async fn build(&self, expand: &Expander) -> Result<Limits> {
        let limits = apply!(self => Limits::new(), counts: [
            max_pending_approvals, event_capacity, max_values,
        ]);
        Ok(apply!(self => limits, expand, durations: [
            hook_timeout, approval_timeout, approval_lifetime, conversation_lifetime, store_timeout,
            audit_timeout, drain_timeout, close_timeout,
        ]))
    }
}
