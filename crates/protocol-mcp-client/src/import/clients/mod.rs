//! What is particular to each client, one module for each.

mod claude;
mod cline;
mod codex;
mod copilot;
mod cursor;
mod frameworks;
mod gemini;
mod kiro;
mod opencode;
mod vscode;
mod windsurf;
mod zed;

use super::entry::Recipe;
use super::file::Read;
use super::reader::Reader;
use super::subject::Subject;
use super::template::Reference;
use super::tree::{Field, Node};

pub(super) use codex::CODEX;
pub(super) use frameworks::{AGENT_SQUAD, AGENTXCHAIN};
pub(super) use opencode::OPENCODE;
pub(super) use vscode::{first_folder, input_defaults};

/// Of the clients that share a list, the first is assumed unless a file shows otherwise.
pub(super) static CLIENTS: [&Client; 15] = [
    &claude::CLAUDE,
    &cursor::CURSOR,
    &gemini::GEMINI,
    &cline::CLINE,
    &cline::ROO,
    &windsurf::WINDSURF,
    &kiro::KIRO,
    &copilot::COPILOT,
    &claude::CLAUDE_DESKTOP,
    &vscode::VS_CODE,
    &zed::ZED,
    &CODEX,
    &OPENCODE,
    &AGENTXCHAIN,
    &AGENT_SQUAD,
];

/// Applies what one file says outside its server list.
pub(super) type Rules = fn(&Node, &mut Subject<'_>) -> Read<()>;

/// One client's way with its files. Keys are [folded](super::tree::folded).
pub(super) struct Client {
    pub(super) name: &'static str,
    /// The keys that lead to its servers.
    pub(super) lists: &'static [&'static [&'static str]],
    /// Where it keeps its files, inside a project or the home folder.
    pub(super) folders: &'static [&'static str],
    /// How the names of its files end, wherever they are.
    pub(super) files: &'static [&'static str],
    /// The same, for files that belong to no project.
    pub(super) user_files: &'static [&'static str],
    /// Whether a file and its servers look like its own, where the path does not tell.
    pub(super) resembles: fn(&Node, &[Field]) -> bool,
    pub(super) references: &'static [Reference],
    pub(super) timeout: Unit,
    /// What a server is if it has both a `command` and a `url`, and no `type`.
    pub(super) prefers: Option<Prefers>,
    /// Where a log-in comes back to if its client has an id, and the file does not say.
    pub(super) redirect_uri: Option<&'static str>,
    /// Its keys for a server, beside those that all clients have.
    pub(super) keys: &'static [(&'static str, Key)],
    /// Reads a server's settings that `keys` cannot describe.
    pub(super) settings: fn(&mut Reader<'_>, &mut Recipe) -> Read<()>,
    /// The same, for those that restrict it.
    pub(super) filters: fn(&mut Reader<'_>, &mut Subject<'_>) -> Read<()>,
    pub(super) rules: Rules,
    /// Other files that restrict its servers. A path starts at the project, at `~` or a `$VARIABLE`,
    /// or with `./` beside the list. Its last part may be `*.EXTENSION`, and `{project}` stands for
    /// the start of the digest of the project's path.
    pub(super) rule_files: &'static [(&'static str, Rules)],
}

/// A client with `mcpServers`, and nothing of its own.
const PLAIN: Client = Client {
    name: "",
    lists: &[&["mcpservers"]],
    folders: &[],
    files: &[],
    user_files: &[],
    resembles: |_, _| false,
    references: &[],
    timeout: Unit::Unclear,
    prefers: None,
    redirect_uri: None,
    keys: &[],
    settings: |_, _| Ok(()),
    filters: |_, _| Ok(()),
    rules: |_, _| Ok(()),
    rule_files: &[],
};

/// What a server's key sets.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Key {
    Transport,
    Command,
    Env,
    EnvFile,
    Url,
    Headers,
    Timeout,
    StartupTimeout,
    /// An object with more of the server's keys.
    Nested,
    /// The only tools, by their exact names.
    Only,
    Except,
    /// Skips the client's own prompts, and so restricts nothing.
    Unprompted,
}

/// The unit of a `timeout`.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Unit {
    Seconds,
    Milliseconds,
    /// Meant as milliseconds, and often written as seconds.
    Unclear,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Prefers {
    Command,
    Url,
}

/// The client that a list belongs to.
#[derive(Clone, Copy)]
pub(super) struct Owner {
    pub(super) client: &'static Client,
    /// False if the file could as well be another client's, whose keys and references then count.
    pub(super) is_sure: bool,
}

impl Owner {
    fn candidates(self) -> impl Iterator<Item = &'static Client> {
        let is_candidate = move |other: &&Client| !self.is_sure || other.name == self.client.name;
        CLIENTS.into_iter().filter(is_candidate)
    }

    /// A restriction holds in any client's file, since whoever wrote it there meant it.
    pub(super) fn spellings(self, key: Key) -> Vec<&'static str> {
        let common = match key {
            Key::Transport => Some("type"),
            Key::Command => Some("command"),
            Key::Env => Some("env"),
            Key::Url => Some("url"),
            Key::Headers => Some("headers"),
            Key::Timeout => Some("timeout"),
            _ => None,
        };
        let is_sure = self.is_sure && !matches!(key, Key::Only | Key::Except | Key::Unprompted);
        let keys = Self { is_sure, ..self }.candidates().flat_map(|it| it.keys);
        let own = keys.filter(|(_, sets)| *sets == key).map(|(name, _)| *name);
        let mut spellings = Vec::from_iter(own.chain(common));
        spellings.sort_unstable();
        spellings.dedup();
        spellings
    }

    pub(super) fn references(self) -> Vec<Reference> {
        let others = self.candidates().flat_map(|client| client.references);
        // `$NAME` is common in passwords and scripts.
        let others = others.filter(|reference| **reference != Reference::Bare);
        let guess = (!self.is_sure).then_some(Reference::Capitals);
        let all = self.client.references.iter().chain(others).copied();
        all.chain(guess).collect()
    }
}

fn any_has(servers: &[Field], keys: &[&str]) -> bool {
    servers.iter().any(|server| server.value.has(keys))
}

/// For a list at another level, whose entry for a server is merged with ours or takes its place.
fn other_level(root: &Node, server: &mut Subject<'_>) -> Read<()> {
    server.restrict_as_in(root.fields_at(&["mcpservers"])?)
}
