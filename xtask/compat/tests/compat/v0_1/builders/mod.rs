//! Every builder, with every setter. What the programs share is here.

mod agents;
mod config;
mod gateway;
mod mcp_client;
mod models;
mod services;
mod tool_set;

use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use toolrack_core::{Approval, ApprovalRequest, FnTool, Hook, Limits, MemoryCredentials};
use toolrack_formats::{Structured, ViewOptions};

const MINUTE: Duration = Duration::from_secs(60);
const MIB: usize = 1 << 20;
/// Nothing listens here, and nothing below connects to it.
const NOWHERE: &str = "http://127.0.0.1:9/";

#[derive(Serialize, Deserialize, JsonSchema)]
struct Order {
    lamps: u32,
}

struct Quiet;

impl Hook for Quiet {}

fn secrets() -> MemoryCredentials {
    MemoryCredentials::new().with("token", "s3cret")
}

fn ship() -> FnTool {
    FnTool::new("ship", "Ships lamps.", |order: Order, _| async {
        Ok(order)
    })
    .with_hook(Quiet)
    .with_credential("token")
    .with_credential_provider(secrets())
    .with_retry_safe(false)
    .with_max_duration(MINUTE)
}

fn limits() -> Limits {
    Limits::new()
        .hook_timeout(MINUTE)
        .approval_timeout(MINUTE)
        .approval_lifetime(MINUTE)
        .max_pending_approvals(9)
        .store_timeout(MINUTE)
        .drain_timeout(MINUTE)
        .close_timeout(MINUTE)
        .event_capacity(64)
}

fn view() -> ViewOptions {
    ViewOptions::new()
        .max_text_bytes(MIB)
        .max_images(2)
        .max_image_bytes(MIB)
        .structured(Structured::IfNoText)
}

fn approve(_: &ApprovalRequest) -> Approval {
    Approval::Approved
}
