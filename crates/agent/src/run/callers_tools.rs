//! The tools that a caller brings along, and runs itself.

use toolrack_core::{Error, ErrorKind, FnTool, Output, Result, ToolDefinition, ToolSet};

use crate::ModelTool;

/// A set that has their names and schemas, and whose calls do nothing. So they are offered to a
/// model, and its arguments are checked, as those of any other tool.
pub(super) fn stand_ins(tools: &[ModelTool], is_taken: impl Fn(&str) -> bool) -> Result<ToolSet> {
    let mut set = ToolSet::builder();
    for (place, tool) in tools.iter().enumerate() {
        if is_taken(tool.name()) {
            let message = format!(
                "the caller's tool `{}` has the name of one of the agent's own; rename it",
                tool.name().escape_debug()
            );
            return Err(Error::new(ErrorKind::ToolNameCollision, message));
        }
        // Only an alias may have capitals and hyphens.
        let definition = ToolDefinition::new(format!("callers_tool_{place}"), tool.description())
            .with_alias(tool.name())
            .with_input_schema(tool.input_schema());
        let nothing = |_| std::future::ready(Ok(Output::empty()));
        set = set.tool(FnTool::from_definition(definition, nothing));
    }
    set.build()
}
