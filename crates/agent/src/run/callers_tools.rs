//! The tools that a caller brings along, and runs itself.
//!
//! A call of one takes the call path like any other, and ends at a stand-in. Only a call that gets
//! there is handed to the caller.

use std::collections::HashSet;
use std::sync::Arc;

use toolrack_core::text::clean_name;
use toolrack_core::{Error, ErrorKind, Result, Tool, ToolDefinition, ToolFeed};

use super::stand_in::stand_in;
use crate::ModelTool;

pub(super) struct CallersTools {
    pub(super) feed: ToolFeed,
    /// Each tool's name, and the cleaned one in its id.
    names: HashSet<String>,
}

impl CallersTools {
    pub(super) fn new(tools: &[ModelTool], is_taken: impl Fn(&str) -> bool) -> Result<Self> {
        if let Some(tool) = tools.iter().find(|tool| is_taken(tool.name())) {
            let message = format!(
                "the caller's tool `{}` has the name of one of the agent's own; rename it",
                tool.name().escape_debug()
            );
            return Err(Error::new(ErrorKind::ToolNameCollision, message));
        }
        let names = tools.iter().map(ModelTool::name);
        Ok(Self {
            feed: tools.iter().map(stand_in_for).collect(),
            names: names
                .flat_map(|it| [it.to_owned(), clean_name(it)])
                .collect(),
        })
    }

    pub(super) fn is_empty(&self) -> bool {
        self.names.is_empty()
    }

    pub(super) fn has(&self, name: &str) -> bool {
        self.names.contains(name)
    }
}

fn stand_in_for(tool: &ModelTool) -> Arc<dyn Tool> {
    let definition = ToolDefinition::new(clean_name(tool.name()), tool.description())
        .with_alias(tool.name())
        .with_input_schema(tool.input_schema());
    stand_in(tool.name(), definition)
}
