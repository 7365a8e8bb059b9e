//! A tool that does nothing, so that a call can take the call path and be made elsewhere.

use std::sync::Arc;

use parking_lot::Mutex;
use toolrack_core::{FnTool, Json, Output, Tool, ToolCall, ToolDefinition};

/// In a call's context, where a stand-in leaves its name and the arguments that have reached it.
pub(super) struct Passed {
    /// A call that a hook makes on the way has the same extensions.
    call_id: String,
    call: Mutex<Option<(String, Json)>>,
}

impl Passed {
    pub(super) fn for_call(id: &str) -> Arc<Self> {
        Arc::new(Self {
            call_id: id.to_owned(),
            call: Mutex::new(None),
        })
    }

    /// Nothing, if a check or a hook has ended the call.
    pub(super) fn take(&self) -> Option<(String, Json)> {
        self.call.lock().take()
    }
}

pub(super) fn stand_in(name: &str, definition: ToolDefinition) -> Arc<dyn Tool> {
    let name = name.to_owned();
    let leave = move |call: ToolCall| {
        let context = call.run().context();
        if let Some(passed) = context.extension::<Arc<Passed>>()
            && context.call_id() == Some(&passed.call_id)
        {
            *passed.call.lock() = Some((name.clone(), call.arguments().clone()));
        }
        std::future::ready(Ok(Output::empty()))
    };
    Arc::new(FnTool::from_definition(definition, leave))
}
