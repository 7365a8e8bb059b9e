//! The settings and the state that requests and workers share.

use std::time::Duration;

use http::{Response, StatusCode};
use toolrack_core::Handle;
use toolrack_http::{Body, Identity, Quota, respond};

use crate::running::Workers;

/// The tasks in memory may together be this many times `max_message_bytes`.
const MESSAGES_HELD: usize = 16;

#[derive(Debug, Clone)]
pub(crate) struct Settings {
    pub(crate) agent: String,
    pub(crate) path: String,
    pub(crate) url: Option<String>,
    pub(crate) version: String,
    pub(crate) public_card: bool,
    pub(crate) allow_self_approval: bool,
    pub(crate) max_running: usize,
    pub(crate) max_followers: usize,
    pub(crate) max_tasks: u32,
    pub(crate) max_message_bytes: usize,
    pub(crate) max_values: usize,
    pub(crate) task_lifetime: Duration,
    pub(crate) sync_interval: Duration,
    pub(crate) lease: Duration,
}

pub(crate) struct Server {
    pub(crate) settings: Settings,
    pub(crate) runtime: Handle,
    pub(crate) workers: Workers,
    pub(crate) followers: Quota,
    /// For the copies of tasks that workers and followers hold.
    pub(crate) task_bytes: Quota,
}

impl Server {
    pub(crate) fn new(settings: Settings, runtime: Handle) -> Self {
        Self {
            workers: Workers::new(settings.max_running),
            followers: Quota::new(settings.max_followers),
            task_bytes: Quota::new(settings.max_message_bytes.saturating_mul(MESSAGES_HELD)),
            settings,
            runtime,
        }
    }

    /// The 403 for a caller who may not run the agent.
    pub(crate) fn refusal(&self, identity: Option<&Identity>) -> Option<Response<Body>> {
        let is_barred = identity.is_some_and(|identity| !identity.may_run(&self.settings.agent));
        is_barred
            .then(|| respond::text(StatusCode::FORBIDDEN, "this caller may not run this agent"))
    }
}
