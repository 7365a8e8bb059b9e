//! `[tasks.NAME]`

use schemars::JsonSchema;
use serde::Deserialize;

use crate::file::Located;
use crate::text::{Text, Tree};

/// One model call with schemas, and no tools.
#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "Task")]
#[cfg_attr(not(feature = "models"), allow(dead_code))]
pub(crate) struct TaskSection {
    /// The name of a `[models.NAME]`. Default: that of the agent which calls it.
    pub(crate) model: Option<Text>,
    /// The system prompt. Default: none.
    prompt: Option<Text>,
    /// What the task is for, shown to those who have it as a tool. Default: none.
    description: Option<Text>,
    /// A JSON Schema for its input: a table, or JSON in a string. Default: text.
    input_schema: Option<Located<Tree>>,
    /// A JSON Schema for its answer: a table, or JSON in a string. Default: text.
    output_schema: Option<Located<Tree>>,
}

#[cfg(feature = "models")]
impl TaskSection {
    /// The task without its model.
    pub(crate) async fn build(
        &self,
        name: &str,
        expand: &crate::text::Expander,
    ) -> toolrack_core::Result<toolrack_agent::Task> {
        use super::agent::schema;

        let description = expand.optional(&self.description).await?;
        let description = description.unwrap_or_else(|| format!("Does the task `{name}`."));
        let mut task = toolrack_agent::Task::new(name, description);
        if let Some(prompt) = expand.optional(&self.prompt).await? {
            task = task.prompt(prompt);
        }
        if let Some(tree) = &self.input_schema {
            task = task.input_schema(schema(tree, expand).await?);
        }
        if let Some(tree) = &self.output_schema {
            task = task.output_schema(schema(tree, expand).await?);
        }
        Ok(task)
    }
}
