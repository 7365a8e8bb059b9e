//! The server lists of other MCP clients, read as they are.
//!
//! Reading a list starts nothing, expands nothing and never writes to the file. Each [`Entry`]
//! becomes a [`Server`](crate::Server) on its own, so a broken one costs only itself.
//!
//! ```
//! use toolrack_protocol_mcp_client::McpClient;
//! use toolrack_protocol_mcp_client::import::ServerList;
//!
//! let text = r#"{"mcpServers": {"My Files": {"command": "mcp-server-filesystem /data"}}}"#;
//! let list = ServerList::parse(text, ".mcp.json")?;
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

mod dialect;
mod encoding;
mod entry;
mod env_file;
mod file;
mod file_rules;
mod print;
mod reader;
mod syntax;
mod template;
mod tree;

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;

use toolrack_core::Result;

pub use dialect::Dialect;
pub use encoding::read_text;
pub use entry::Entry;
use file::{File, Problem, Warnings};
use file_rules::FileRules;
use reader::Reader;
use tree::{Field, Node};

use crate::clean_name;
pub use crate::command_line::split_command;

const MAX_SERVERS: usize = 1_000;

/// The servers that one file names.
#[derive(Debug, Clone)]
pub struct ServerList {
    dialect: Dialect,
    entries: Vec<Entry>,
    disabled: Vec<String>,
    warnings: Vec<String>,
}

impl ServerList {
    /// Reads the file at `path`, of at most 16 MiB.
    ///
    /// It fails only for what concerns the whole file: its syntax, a lack of any server list, or
    /// two servers whose names come out alike.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        Self::of(File::read(path.as_ref())?)
    }

    /// Reads `text` as if it were at `path`, which names it in messages and gives its folder.
    pub fn parse(text: &str, path: impl AsRef<Path>) -> Result<Self> {
        Self::of(File::new(path.as_ref(), text)?)
    }

    /// Whether `text` is meant as another client's file rather than as a `toolrack.toml`: it is
    /// JSON, or TOML with `mcp_servers`. It may still be broken.
    pub fn recognises(text: &str) -> bool {
        let text = text.trim_start_matches('\u{feff}');
        syntax::is_json(text) || syntax::has_toml_servers(text)
    }

    fn of(file: File) -> Result<Self> {
        let file = Arc::new(file);
        let list = syntax::parse(file.text()).and_then(|root| Self::gather(&file, &root));
        list.map_err(|problem| file.error(&problem))
    }

    fn gather(file: &Arc<File>, root: &Node) -> Result<Self, Problem> {
        let mut warnings = Warnings::default();
        let (dialect, listed) = dialect::find_servers(file, root)?;
        if let Some(extra) = listed.get(MAX_SERVERS) {
            return Err(Problem::at(
                extra.offset,
                "there are more than 1,000 servers",
            ));
        }
        let rules = FileRules::read(root, dialect, &listed, &mut warnings)?;
        let (mut entries, mut disabled) = (Vec::new(), Vec::new());
        let mut taken = HashMap::<String, &Field>::new();
        for field in &listed {
            let name = clean_name(&field.key);
            let reader = Reader::new(file, dialect, &rules, field);
            let Some(entry) = reader.entry(&mut warnings) else {
                disabled.push(name);
                continue;
            };
            if let Some(first) = taken.insert(name.clone(), field) {
                let (one, other) = (first.shown(), field.shown());
                let place = file.place(first.offset);
                let clash = format!("the servers {other} and {one} (at {place}) are both `{name}`");
                return Err(Problem::at(field.offset, clash + "; rename or remove one"));
            }
            entries.push(entry);
        }
        Ok(Self {
            dialect,
            entries,
            disabled,
            warnings: warnings.into_lines(file),
        })
    }

    /// Whose way of writing the file follows.
    pub fn dialect(&self) -> Dialect {
        self.dialect
    }

    /// The servers that are switched on, in the file's order.
    pub fn entries(&self) -> &[Entry] {
        &self.entries
    }

    /// The cleaned names of the servers that are switched off.
    pub fn disabled(&self) -> &[String] {
        &self.disabled
    }

    /// One line, starting `file:line:column`, for each setting that is not honoured as written.
    pub fn warnings(&self) -> &[String] {
        &self.warnings
    }

    /// The equivalent `toolrack.toml`, with references unexpanded.
    ///
    /// It holds any secret that the file spells out, under a comment that says so. A server that
    /// is broken or switched off is only a comment.
    pub fn to_toml(&self) -> String {
        print::toml(self)
    }
}
