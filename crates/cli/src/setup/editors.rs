//! Where each editor keeps its servers, and how it hands them paths and variables.

use std::path::{Path, PathBuf};

use clap::ValueEnum;
use toolrack_core::{Error, ErrorKind, Result};
use toolrack_protocol_mcp_client::import::{Entry, ServerList};

use super::homeless;
use crate::options::Editor;

pub(crate) struct EditorFile {
    pub(crate) editor: Editor,
    pub(crate) path: PathBuf,
    /// Whether it is the user's own, and so belongs to no project.
    pub(crate) is_users: bool,
}

impl Editor {
    pub(crate) fn name(self) -> String {
        let value = self.to_possible_value();
        value.map(|it| it.get_name().to_owned()).unwrap_or_default()
    }

    fn project_file(self) -> Option<&'static str> {
        Some(match self {
            Self::Vscode => ".vscode/mcp.json",
            Self::Cursor => ".cursor/mcp.json",
            Self::ClaudeCode => ".mcp.json",
            Self::ClaudeDesktop => return None,
            Self::Codex => ".codex/config.toml",
            Self::Gemini => ".gemini/settings.json",
            Self::Zed => ".zed/settings.json",
        })
    }

    fn user_file(self) -> Option<PathBuf> {
        let home = std::env::home_dir().filter(|it| it.is_absolute())?;
        let moved = |name| {
            std::env::var_os(name)
                .map(PathBuf::from)
                .filter(|it| it.is_absolute())
        };
        let settings = match std::env::consts::OS {
            "windows" => moved("APPDATA")?,
            "macos" if self != Self::Zed => home.join("Library/Application Support"),
            _ => moved("XDG_CONFIG_HOME").unwrap_or(home.join(".config")),
        };
        Some(match self {
            Self::Vscode => settings.join("Code/User/mcp.json"),
            Self::Cursor => home.join(".cursor/mcp.json"),
            Self::ClaudeCode => moved("CLAUDE_CONFIG_DIR")
                .unwrap_or(home)
                .join(".claude.json"),
            Self::ClaudeDesktop => settings.join("Claude/claude_desktop_config.json"),
            Self::Codex => moved("CODEX_HOME")
                .unwrap_or(home.join(".codex"))
                .join("config.toml"),
            Self::Gemini => moved("GEMINI_CLI_HOME")
                .unwrap_or(home)
                .join(".gemini/settings.json"),
            Self::Zed => settings.join("zed/settings.json"),
        })
    }

    /// The key of its servers.
    pub(super) fn list(self) -> &'static str {
        match self {
            Self::Vscode => "servers",
            Self::Codex => "mcp_servers",
            Self::Zed => "context_servers",
            _ => "mcpServers",
        }
    }

    /// How it fills in the variable `name`, if it has references.
    pub(super) fn variable(self, name: &str) -> Option<String> {
        match self {
            Self::Vscode | Self::Cursor => Some(format!("${{env:{name}}}")),
            // Without the fallback, one that is unset would arrive as this text.
            Self::ClaudeCode => Some(format!("${{{name}:-}}")),
            Self::Gemini => Some(format!("${{{name}}}")),
            Self::ClaudeDesktop | Self::Codex | Self::Zed => None,
        }
    }
}

impl EditorFile {
    /// The project is the current folder.
    pub(crate) fn of(editor: Editor, is_users: bool) -> Result<Self> {
        let in_project = editor.project_file().filter(|_| !is_users);
        let path = in_project.map(PathBuf::from).or_else(|| editor.user_file());
        Ok(Self {
            editor,
            path: path.ok_or_else(homeless)?,
            is_users: in_project.is_none(),
        })
    }

    /// What else the editor starts in this project, by file. One that cannot be read has nothing.
    pub(crate) fn entries_elsewhere(&self) -> Vec<(PathBuf, Entry)> {
        let other = Self::of(self.editor, !self.is_users)
            .ok()
            .filter(|it| it.path != self.path);
        let other = other.and_then(|it| Some((ServerList::load(&it.path).ok()?, it.path)));
        // `claude mcp add` puts a project's servers here by default.
        let local = || {
            let path = self
                .editor
                .user_file()
                .filter(|_| self.editor == Editor::ClaudeCode)?;
            let root: serde_json::Value =
                serde_json::from_slice(&std::fs::read(&path).ok()?).ok()?;
            let project = &root["projects"][std::env::current_dir().ok()?.to_str()?];
            Some((
                ServerList::parse(&project.to_string(), ".mcp.json").ok()?,
                path,
            ))
        };
        let lists = other.into_iter().chain(local());
        let entries =
            lists.flat_map(|(list, path)| std::iter::repeat(path).zip(list.entries().to_vec()));
        entries.collect()
    }

    /// How the editor is to name `config`. A project's file is committed, so it should not say where
    /// the project is.
    pub(crate) fn spell(&self, config: &Path) -> Result<String> {
        let (whole, project) = (std::path::absolute(config)?, std::env::current_dir()?);
        let inside = whole.strip_prefix(project).ok().filter(|_| !self.is_users);
        let path = match (self.editor, inside) {
            (Editor::Vscode | Editor::Cursor, Some(it)) => Path::new("${workspaceFolder}").join(it),
            // Codex starts servers wherever in the project it was started itself.
            (Editor::Codex, _) | (_, None) => whole.clone(),
            (_, Some(relative)) => relative.to_owned(),
        };
        let not_text = |_| Error::new(ErrorKind::InvalidConfig, "the config's path is not UTF-8");
        path.into_os_string().into_string().map_err(not_text)
    }
}

/// What follows `install` for the editor that has `file`.
pub(crate) fn editor_of(file: &Path) -> Option<String> {
    let file = std::path::absolute(file).ok()?;
    Editor::value_variants()
        .iter()
        .find_map(|editor| match editor.project_file() {
            _ if editor.user_file().as_ref() == Some(&file) => Some(editor.name() + " --user"),
            own => file.ends_with(own?).then(|| editor.name()),
        })
}
