use std::{fmt, time::Duration};

use serde::{Deserialize, Serialize};

use super::{
    Step,
    json::{Object, quote},
};

/// A tool: the definition that is listed, and the steps that a call takes.
///
/// ```
/// use toolrack_testkit::mcp::{MockTool, Step};
///
/// let search = MockTool::new("search", [Step::Text("no hits".into())])
///     .description("Searches the documents.")
///     .input_schema(r#"{"type":"object","required":["query"]}"#);
/// let broken = MockTool::raw(r#"{"name":"broken","inputSchema":null}"#, []);
/// ```
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[must_use]
pub struct MockTool {
    definition: String,
    #[serde(default)]
    pub(super) steps: Vec<Step>,
}

impl MockTool {
    /// A tool that takes any object. If no step answers, the call ends with [`Step::Echo`].
    pub fn new(name: impl AsRef<str>, steps: impl IntoIterator<Item = Step>) -> Self {
        let name = quote(name.as_ref());
        Self::raw(
            format_args!(r#"{{"name":{name},"inputSchema":{{"type":"object"}}}}"#),
            steps,
        )
    }

    /// A tool that is listed as exactly this text, valid or not.
    pub fn raw(definition: impl fmt::Display, steps: impl IntoIterator<Item = Step>) -> Self {
        Self {
            definition: definition.to_string(),
            steps: steps.into_iter().collect(),
        }
    }

    /// Sets the description.
    pub fn description(self, text: impl AsRef<str>) -> Self {
        self.field("description", quote(text.as_ref()))
    }

    /// Sets `inputSchema` to this JSON text. The server never validates arguments against it.
    pub fn input_schema(self, json: impl fmt::Display) -> Self {
        self.field("inputSchema", json)
    }

    /// Sets any member of the definition, such as `outputSchema` or `annotations`, to this JSON
    /// text.
    ///
    /// # Panics
    ///
    /// If the definition so far is not a JSON object.
    #[track_caller]
    pub fn field(mut self, key: &str, json: impl fmt::Display) -> Self {
        let text = &self.definition;
        let members = Object::new(text);
        let is_empty = members.keys().next().is_none();
        assert!(
            !is_empty || text.split_whitespace().collect::<String>() == "{}",
            "cannot set `{key}`: the definition is not a JSON object; \
             give all of it to `MockTool::raw` instead"
        );
        self.definition = match members.raw(key) {
            Some(old) => {
                let start = old.as_ptr().addr() - text.as_ptr().addr();
                format!("{}{json}{}", &text[..start], &text[start + old.len()..])
            }
            None => {
                let open = &text[..text.trim_end().len() - 1];
                let comma = if is_empty { "" } else { "," };
                format!("{open}{comma}{}:{json}}}", quote(key))
            }
        };
        self
    }

    /// The tools of a new [`MockServer`](super::MockServer).
    ///
    /// | Tool | A call |
    /// |---|---|
    /// | `echo` | returns its arguments |
    /// | `env` | returns the server's environment, directory and process id |
    /// | `fail` | returns `isError` with the text `quota used up` |
    /// | `hang` | never answers |
    /// | `progress` | reports progress three times, 10 ms apart, then returns its arguments |
    /// | `write` | records a write, then returns its arguments |
    /// | `zone` | returns its arguments; the string `zone` is marked `"x-mcp-header":"Zone"` |
    pub fn defaults() -> Vec<Self> {
        let progress = Step::Progress {
            count: 3,
            interval: Duration::from_millis(10),
        };
        vec![
            Self::new("echo", [Step::Echo]).description("Returns its arguments."),
            Self::new("env", [Step::Environment]).description("Returns the server's environment."),
            Self::new("fail", [Step::ToolError("quota used up".into())])
                .description("Reports an error."),
            Self::new("hang", [Step::Hang]).description("Never answers."),
            Self::new("progress", [progress]).description("Reports progress, then answers."),
            Self::new("write", [Step::Write]).description("Records a write."),
            Self::new("zone", [Step::Echo]).description("Wants its zone in a header.").input_schema(
                r#"{"type":"object","properties":{"zone":{"type":"string","x-mcp-header":"Zone"}}}"#,
            ),
        ]
    }

    pub(super) fn definition(&self) -> &str {
        &self.definition
    }

    pub(super) fn is_named(&self, name: &str) -> bool {
        Object::new(&self.definition)
            .string("name")
            .is_some_and(|own| own == name)
    }
}
