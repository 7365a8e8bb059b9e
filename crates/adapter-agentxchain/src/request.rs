//! What the caller says of a turn.

use std::collections::BTreeMap;
use std::path::Path;

use toolrack_core::{Error, ErrorKind, Result};

use crate::document::Document;
use crate::text::{self, quote};

/// The tool's arguments, in the order in which they are sent.
pub(crate) const ARGUMENTS: [&str; 13] = [
    "run_id",
    "turn_id",
    "role",
    "phase",
    "runtime_id",
    "project_root",
    "dispatch_dir",
    "assignment_path",
    "prompt_path",
    "context_path",
    "staging_path",
    "prompt",
    "context",
];
const REQUIRED: [&str; 4] = ["run_id", "turn_id", "role", "phase"];

/// Some of the tool's 13 arguments. Those left out get their defaults when the turn is sent.
///
/// ```
/// use toolrack_adapter_agentxchain::TurnRequest;
///
/// let built = TurnRequest::new("run_1", "turn_7", "dev", "qa").with("prompt", "Fix it.")?;
/// let read = TurnRequest::from_bytes("stdin", br#"{
///     "run_id": "run_1", "turn_id": "turn_7", "role": "dev", "phase": "qa",
///     "prompt": "Fix it.", // in place of the dispatched one
/// }"#)?;
/// assert_eq!(built, read);
/// # Ok::<(), toolrack_core::Error>(())
/// ```
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct TurnRequest(BTreeMap<&'static str, String>);

impl TurnRequest {
    /// A request of the four arguments that have no default.
    pub fn new(
        run_id: impl Into<String>,
        turn_id: impl Into<String>,
        role: impl Into<String>,
        phase: impl Into<String>,
    ) -> Self {
        let values = [run_id.into(), turn_id.into(), role.into(), phase.into()];
        Self(REQUIRED.into_iter().zip(values).collect())
    }

    /// Reads a file that holds a JSON object of arguments.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let unreadable = |cause| text::unreadable(path, &cause, ErrorKind::InvalidArguments);
        let bytes = text::read(path).map_err(unreadable)?;
        Self::from_bytes(&path.display().to_string(), &bytes)
    }

    /// Reads the content of such a file. Errors call it `name`.
    pub fn from_bytes(name: &str, bytes: &[u8]) -> Result<Self> {
        let document = Document::new(name, bytes, ErrorKind::InvalidArguments)?;
        let tree = document.parse()?;
        let mut request = Self(BTreeMap::new());
        for (key, value) in document.members(&tree, "a turn request")?.iter() {
            let key = argument(key).map_err(|error| document.error(value, error))?;
            request
                .0
                .insert(key, document.string(value, &format!("`{key}`"))?);
        }
        request
            .check()
            .map_err(|error| document.error(&tree, error))?;
        Ok(request)
    }

    /// Sets an argument. It fails if `name` is not one of the 13.
    pub fn with(mut self, name: &str, value: impl Into<String>) -> Result<Self> {
        self.0.insert(argument(name)?, value.into());
        Ok(self)
    }

    /// An argument, if it is set. A blank one is not, except for `prompt` and `context`.
    pub fn get(&self, name: &str) -> Option<&str> {
        let may_be_blank = matches!(name, "prompt" | "context");
        let value = self.0.get(name).map(String::as_str);
        value.filter(|value| may_be_blank || !value.trim().is_empty())
    }

    pub(crate) fn turn_id(&self) -> &str {
        self.get("turn_id").unwrap_or_default()
    }

    pub(crate) fn check(&self) -> Result<()> {
        let missing = REQUIRED.into_iter().filter(|key| self.get(key).is_none());
        let missing = missing.collect::<Vec<_>>().join("`, `");
        if !missing.is_empty() {
            return Err(invalid(format!("the request needs `{missing}`")));
        }
        let id = self.turn_id();
        if id.contains(['/', '\\', '\0']) || matches!(id, "." | "..") {
            let id = quote(id);
            let problem = format!("`turn_id` names a folder, so it cannot be a path like {id}");
            return Err(invalid(problem));
        }
        Ok(())
    }
}

fn argument(name: &str) -> Result<&'static str> {
    let known = ARGUMENTS.into_iter().find(|known| *known == name);
    known.ok_or_else(|| {
        let (name, known) = (quote(name), ARGUMENTS.join(", "));
        invalid(format!("unknown argument {name}; there are: {known}"))
    })
}

fn invalid(problem: String) -> Error {
    Error::new(ErrorKind::InvalidArguments, problem)
}
