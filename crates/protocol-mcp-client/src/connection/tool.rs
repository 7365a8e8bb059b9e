//! A server's tool, as one of ours.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use async_trait::async_trait;
use toolrack_core::{ErrorKind, Origin, Output, Result, Tool, ToolCall, ToolDefinition};

use super::Shared;
use crate::session::{RemoteDefinition, Request};
use crate::{PLUGIN, clean_name};

/// It names no session, so a tool that was handed out keeps working across reconnections.
pub(super) struct RemoteTool {
    shared: Arc<Shared>,
    definition: ToolDefinition,
    superseded: AtomicBool,
}

impl RemoteTool {
    /// `name` is ours for it, without the server's prefix.
    pub(super) fn new(shared: &Arc<Shared>, name: &str, remote: RemoteDefinition) -> Self {
        let (settings, fields) = (&shared.settings, &remote.fields);
        let mut description = fields
            .get_string("description")
            .unwrap_or_default()
            .into_owned();
        // Other tools' descriptions, and the server's errors, use the original. Lock files hold
        // this sentence, so its wording may never change.
        if name != remote.name {
            let gap = if description.is_empty() { "" } else { "\n\n" };
            description += &format!("{gap}On its server this tool is called {:?}.", remote.name);
        }
        let is_detail =
            |key: &str| !matches!(key, "name" | "description" | "inputSchema" | "outputSchema");
        let mut definition = ToolDefinition::new(format!("{}__{name}", settings.name), description)
            .with_input_schema(remote.input_schema)
            .with_details(fields.filter(is_detail))
            .with_origin(Origin::Plugin(PLUGIN.to_owned()))
            .with_retry_safe(settings.filter.is_retry_safe(&remote.name))
            .with_max_duration(settings.common.max_duration)
            .with_folders(Arc::clone(&settings.folders))
            .with_server(&settings.name, &remote.name);
        if let Some(address) = &settings.address {
            definition = definition.with_address(Arc::clone(address));
        }
        if let Some(setting) = settings.filter.asked_by(&remote.name) {
            definition = definition.with_approval(format!("servers.{}.{setting}", settings.name));
        }
        let unrenamed = clean_name(&remote.name);
        if unrenamed != name {
            definition = definition.with_former_name(format!("{}__{unrenamed}", settings.name));
        }
        if let Some(schema) = fields.get_object("outputSchema") {
            definition = definition.with_output_schema(schema);
        }
        Self {
            shared: Arc::clone(shared),
            definition,
            superseded: AtomicBool::new(false),
        }
    }

    /// Records that the feed has another definition for this tool now, or none.
    pub(super) fn supersede(&self) {
        self.superseded.store(true, Ordering::Release);
    }

    pub(super) fn original_name(&self) -> &str {
        self.definition.original_name().unwrap_or_default()
    }
}

#[async_trait]
impl Tool for RemoteTool {
    fn definition(&self) -> &ToolDefinition {
        &self.definition
    }

    async fn call(&self, call: ToolCall) -> Result<Output> {
        let request = Request {
            subject: Some(("name", self.original_name())),
            arguments: Some(call.arguments()),
            run: Some(call.run()),
            superseded: call.is_pinned().then_some(&self.superseded),
            ..Request::new("tools/call")
        };
        let result = self
            .shared
            .request(request, self.definition.is_retry_safe());
        result.await.map(Output::from).inspect_err(|error| {
            if !error.may_have_run() && error.kind() != ErrorKind::ToolError {
                call.mark_unsent();
            }
        })
    }
}
