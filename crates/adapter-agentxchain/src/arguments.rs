//! Fills in what a request leaves out, from the dispatch that is on disk.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::{fs, io};

use serde_json::Value;
use toolrack_core::{Error, ErrorKind, JsonObject, Result};

use crate::request::ARGUMENTS;
use crate::{TurnRequest, text};

/// Where one version of AgentXchain puts a turn's files.
struct Layout {
    /// The assignment, the prompt and the context.
    files: [&'static str; 3],
    stages_by_turn: bool,
    sends_absolute_paths: bool,
}

const DOCUMENTED: Layout = Layout {
    files: ["assignment.json", "prompt.md", "context.json"],
    stages_by_turn: false,
    sends_absolute_paths: false,
};

const V2_159: Layout = Layout {
    files: ["ASSIGNMENT.json", "PROMPT.md", "CONTEXT.md"],
    stages_by_turn: true,
    sends_absolute_paths: true,
};

impl Layout {
    /// Goes by the listing, since some file systems would open either spelling.
    fn of(dispatch: &Path) -> Self {
        let mut entries = fs::read_dir(dispatch).into_iter().flatten().flatten();
        if entries.any(|entry| V2_159.files.iter().any(|file| entry.file_name() == *file)) {
            V2_159
        } else {
            DOCUMENTED
        }
    }
}

pub(crate) struct Arguments {
    /// All 13.
    pub(crate) sent: JsonObject,
    pub(crate) staging_path: PathBuf,
    pub(crate) warnings: Vec<String>,
}

impl Arguments {
    pub(crate) fn complete(request: &TurnRequest, root: &Path, runtime: &str) -> Result<Self> {
        request.check()?;
        let turn = request.turn_id();
        let usual = format!(".agentxchain/dispatch/turns/{turn}");
        let dispatch = Path::new(request.get("dispatch_dir").unwrap_or(&usual));
        let layout = Layout::of(&root.join(dispatch));
        let staging = if layout.stages_by_turn {
            format!(".agentxchain/staging/{turn}/turn-result.json")
        } else {
            ".agentxchain/staging/turn-result.json".to_owned()
        };
        let [assignment, prompt, context] = layout.files.map(|file| dispatch.join(file));
        let paths = [
            ("project_root", root.to_owned()),
            ("dispatch_dir", dispatch.to_owned()),
            ("assignment_path", assignment),
            ("prompt_path", prompt),
            ("context_path", context),
            ("staging_path", staging.into()),
        ];

        let mut values = HashMap::from([("runtime_id", runtime.to_owned())]);
        for (key, mut path) in paths {
            if layout.sends_absolute_paths {
                path = root.join(path);
            }
            values.insert(key, path_text(path)?);
        }
        let given = |key| Some((key, request.get(key)?.to_owned()));
        values.extend(ARGUMENTS.into_iter().filter_map(given));

        let mut warnings = Vec::new();
        for (key, path_key) in [("prompt", "prompt_path"), ("context", "context_path")] {
            if values.contains_key(key) {
                continue;
            }
            let (path, kind) = (root.join(&values[path_key]), ErrorKind::InvalidArguments);
            let name = path.display().to_string();
            let is_default = request.get(path_key).is_none();
            let content = match text::read(&path) {
                Ok(bytes) => text::decode(&name, &bytes, kind)?,
                Err(cause) if is_default && cause.kind() == io::ErrorKind::NotFound => {
                    warnings.push(format!("`{key}` is empty, since there is no {name}"));
                    String::new()
                }
                Err(cause) => return Err(text::unreadable(&path, &cause, kind)),
            };
            values.insert(key, content);
        }

        let staging_path = PathBuf::from(&values["staging_path"]);
        let member = |key| (key, Value::from(values.remove(key)).into());
        Ok(Self {
            sent: ARGUMENTS.into_iter().map(member).collect(),
            staging_path,
            warnings,
        })
    }
}

fn path_text(path: PathBuf) -> Result<String> {
    path.into_os_string().into_string().map_err(|path| {
        let problem = format!("the path {path:?} is not Unicode, so JSON cannot carry it");
        Error::new(ErrorKind::InvalidConfig, problem)
    })
}
