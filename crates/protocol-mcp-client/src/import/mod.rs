//! The server lists of other MCP clients, read as they are.
//!
//! Reading a list starts nothing, expands nothing and never writes to a file. Each [`Entry`]
//! becomes a [`Server`](crate::Server) on its own, so a broken one costs only itself.
//!
//! ```
//! use toolrack_protocol_mcp_client::McpClient;
//! use toolrack_protocol_mcp_client::import::ServerList;
//!
//! let text = r#"{"mcpServers": {"My Files": {"command": "mcp-server-filesystem /data"}}}"#;
//! let list = ServerList::parse(text, "servers.json")?;
//! assert_eq!(list.entries()[0].name(), "my_files");
//!
//! let mut client = McpClient::new();
//! for entry in list.entries() {
//!     match entry.server() {
//!         Ok(server) => client = client.server(server),
//!         Err(error) => eprintln!("{error}"),
//!     }
//! }
//! # Ok::<(), toolrack_core::Error>(())
//! ```

mod access;
mod clients;
mod draft;
mod entry;
mod env_file;
mod file;
mod gather;
mod hiding;
mod hooks;
mod lists;
mod location;
mod login;
mod matchers;
mod print;
mod reader;
mod sandbox;
mod subject;
mod syntax;
mod template;
mod tree;
mod yaml;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use toolrack_core::Result;
use toolrack_core::text::without_bom;

pub use draft::Draft;
pub use entry::Entry;
pub use env_file::env_variables;
use file::{File, read_file, unreadable};
use location::Location;

pub use hiding::masked;
pub use template::input_variable;

pub use crate::command_line::split_command;

/// The servers that one file names.
#[derive(Debug, Clone)]
pub struct ServerList {
    client: &'static str,
    location: Arc<Location>,
    rule_files: Vec<PathBuf>,
    entries: Vec<Entry>,
    off: Vec<Entry>,
    disabled: Vec<String>,
    warnings: Vec<String>,
}

impl ServerList {
    /// Reads the file at `path`, of at most 16 MiB, and its client's
    /// [other files](Self::rule_files).
    ///
    /// It fails only for what concerns the whole list: the syntax of a file, a lack of any server
    /// list, or two servers whose names come out alike.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let text = read_file(path).map_err(|cause| unreadable(path, cause))?;
        Self::parse(&text, path)
    }

    /// As [`load`](Self::load), for a file that may be empty or hold only other settings.
    pub fn load_if_any(path: impl AsRef<Path>) -> Result<Option<Self>> {
        let path = path.as_ref();
        let text = read_file(path).map_err(|cause| unreadable(path, cause))?;
        let (file, location) = (File::new(path, &text)?, Location::of(path)?);
        let has_list = match syntax::parse_any(file.text()) {
            Ok(Some(root)) => !lists::has_none(&root, syntax::is_json(file.text()), &location),
            Ok(None) => false,
            Err(_) => true,
        };
        has_list.then(|| gather::list(file, location)).transpose()
    }

    /// Reads `text` as if it were at `path`, which names it in messages, and tells whose file it is
    /// and where its servers start.
    pub fn parse(text: &str, path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let location = Location::of(path).map_err(|cause| unreadable(path, cause))?;
        gather::list(File::new(path, text)?, location)
    }

    /// Whether `text` is meant as another client's file rather than as a `toolrack.toml`: it is
    /// JSON, YAML, or TOML with `mcp_servers`. It may still be one that cannot be read.
    pub fn recognises(text: &str) -> bool {
        let text = without_bom(text);
        syntax::is_json(text) || syntax::is_yaml(text) || syntax::has_toml_servers(text)
    }

    /// The client whose file it is taken for, such as `Codex` or `VS Code`.
    pub fn client(&self) -> &str {
        self.client
    }

    /// The client's other files that were read for what they deny, ask for or switch off, such as
    /// the `.claude/settings.json` beside a `.mcp.json`.
    pub fn rule_files(&self) -> &[PathBuf] {
        &self.rule_files
    }

    /// The servers that are switched on, in the file's order.
    pub fn entries(&self) -> &[Entry] {
        &self.entries
    }

    /// The cleaned names of the servers that are switched off.
    pub fn disabled(&self) -> &[String] {
        &self.disabled
    }

    /// Whether it switches off `entry`, which is another list's. A different server of the same name
    /// does not count.
    pub fn switches_off(&self, entry: &Entry) -> bool {
        let mut namesakes = self.off.iter().filter(|off| off.name == entry.name);
        namesakes.any(|off| off.clone().merge(entry))
    }

    /// One line, starting `file:line:column`, for each setting that is not honoured as written.
    pub fn warnings(&self) -> &[String] {
        &self.warnings
    }

    /// The equivalent `toolrack.toml`, with references unexpanded. If the list's project is the
    /// current folder, paths in it are relative, for a file that is saved there.
    ///
    /// It holds any secret that the file spells out, under a comment that says so. A server that
    /// is broken or switched off is only a comment.
    pub fn to_toml(&self) -> String {
        print::toml(self)
    }
}
