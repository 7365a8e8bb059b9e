//! A server's tool, prompt or resource, as something that takes the call path.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use async_trait::async_trait;
use serde_json::json;
use toolrack_core::{
    CallContext, ErrorKind, JsonObject, Output, Result, RunKind, Tool, ToolCall, ToolDefinition,
};
use toolrack_mcp_wire::names::code;

use super::Shared;
use crate::session::Request;

/// It names no session, so one that was handed out keeps working across reconnections.
pub(super) struct RemoteTool {
    shared: Arc<Shared>,
    kind: RunKind,
    definition: ToolDefinition,
    superseded: AtomicBool,
}

impl RemoteTool {
    pub(super) fn new(shared: &Arc<Shared>, kind: RunKind, definition: ToolDefinition) -> Self {
        Self {
            shared: Arc::clone(shared),
            kind,
            definition,
            superseded: AtomicBool::new(false),
        }
    }

    /// Records that the feed has another definition for it now, or none.
    pub(super) fn supersede(&self) {
        self.superseded.store(true, Ordering::Release);
    }

    pub(super) fn original_name(&self) -> &str {
        self.definition.original_name().unwrap_or_default()
    }
}

/// An entry that has not changed is the same one.
impl PartialEq for RemoteTool {
    fn eq(&self, other: &Self) -> bool {
        std::ptr::eq(self, other)
    }
}

#[async_trait]
impl Tool for RemoteTool {
    fn definition(&self) -> &ToolDefinition {
        &self.definition
    }

    async fn call(&self, call: ToolCall) -> Result<Output> {
        let (method, key, arguments) = match self.kind {
            RunKind::Resource => ("resources/read", "uri", None),
            RunKind::Prompt => ("prompts/get", "name", Some(call.arguments())),
            _ => ("tools/call", "name", Some(call.arguments())),
        };
        // A lazy server's call may have been judged on definitions that it no longer has.
        let is_pinned = call.is_pinned() || self.shared.is_lazy();
        let is_pinned = is_pinned && self.kind != RunKind::Resource;
        let request = Request {
            subject: Some((key, self.original_name())),
            arguments,
            run: Some(call.run()),
            superseded: is_pinned.then_some(&self.superseded),
            ..Request::new(method)
        };
        let result = self
            .shared
            .request(&request, self.definition.is_retry_safe());
        result.await.map(Output::from).inspect_err(|error| {
            if !error.may_have_run() && error.kind() != ErrorKind::ToolError {
                call.mark_unsent();
            }
        })
    }

    async fn complete(&self, request: &JsonObject, context: &CallContext) -> Result<JsonObject> {
        let none = || JsonObject::new().with("completion", json!({"values": []}));
        let reference = match self.kind {
            _ if !self.shared.has_roots_for(context) => return Ok(none()),
            RunKind::Resource => json!({"type": "ref/resource", "uri": self.original_name()}),
            RunKind::Prompt => json!({"type": "ref/prompt", "name": self.original_name()}),
            _ => return Ok(none()),
        };
        let params = request.filter(|key| matches!(key, "argument" | "context"));
        let request = Request {
            extra: Some(&params.with("ref", reference)),
            visitor: Some(context),
            ..Request::new("completion/complete")
        };
        // Servers of 2024-11-05 had no way to declare that they complete.
        match self.shared.read(request).await {
            Err(error) if error.rpc_code() == Some(code::METHOD_NOT_FOUND) => Ok(none()),
            result => result,
        }
    }
}
