//! What a model is asked.

use toolrack_core::Json;

use crate::Message;

/// Everything that a [`Model`](crate::Model) needs for one answer.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct ModelRequest {
    system: Option<String>,
    pub(crate) messages: Vec<Message>,
    tools: Vec<ModelTool>,
    output_schema: Option<Json>,
}

impl ModelRequest {
    /// A request to continue `messages`.
    pub fn new(messages: impl IntoIterator<Item = Message>) -> Self {
        Self {
            messages: messages.into_iter().collect(),
            ..Self::default()
        }
    }

    /// Sets the system prompt.
    #[must_use]
    pub fn with_system(mut self, system: impl Into<String>) -> Self {
        self.system = Some(system.into());
        self
    }

    /// Sets the tools.
    #[must_use]
    pub fn with_tools(mut self, tools: impl IntoIterator<Item = ModelTool>) -> Self {
        self.tools = tools.into_iter().collect();
        self
    }

    /// Sets the schema of the final answer.
    #[must_use]
    pub fn with_output_schema(mut self, schema: impl Into<Json>) -> Self {
        self.output_schema = Some(schema.into());
        self
    }

    /// The system prompt.
    pub fn system(&self) -> Option<&str> {
        self.system.as_deref()
    }

    /// The conversation, oldest first. Each message with calls is followed by all their results.
    pub fn messages(&self) -> &[Message] {
        &self.messages
    }

    /// The tools that the model may call, under names that every vendor takes.
    pub fn tools(&self) -> &[ModelTool] {
        &self.tools
    }

    /// The JSON Schema that the final answer must fit. The system prompt says so already, and the
    /// loop checks it, so a model may ignore this or have its vendor enforce it.
    pub fn output_schema(&self) -> Option<&Json> {
        self.output_schema.as_ref()
    }
}

/// A tool as a model is told of it.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct ModelTool {
    name: String,
    description: String,
    input_schema: Json,
}

impl ModelTool {
    /// A tool whose arguments fit `input_schema`.
    pub fn new(
        name: impl Into<String>,
        description: impl Into<String>,
        input_schema: impl Into<Json>,
    ) -> Self {
        Self {
            name: name.into(),
            description: description.into(),
            input_schema: input_schema.into(),
        }
    }

    /// The name that the model calls.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// What the tool does.
    pub fn description(&self) -> &str {
        &self.description
    }

    /// The JSON Schema of its arguments.
    pub fn input_schema(&self) -> &Json {
        &self.input_schema
    }
}
