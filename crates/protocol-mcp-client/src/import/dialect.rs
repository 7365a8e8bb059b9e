//! Telling clients apart, and finding their servers.

use std::fmt;

use super::file::{File, Problem};
use super::syntax::is_json;
use super::tree::{Field, Kind, Node, folded};

/// A way of writing a server list.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Dialect {
    /// `mcpServers`, as Claude Desktop, Claude Code and Cursor write it.
    McpServers,
    /// `mcpServers` with the keys of Cline or Windsurf.
    Cline,
    /// `mcpServers` with the keys of Gemini CLI.
    Gemini,
    /// `servers` or `mcp.servers`.
    VsCode,
    /// TOML with `mcp_servers`.
    Codex,
    /// `context_servers`.
    Zed,
    /// `mcp`, with servers of the types `local` and `remote`.
    OpenCode,
    /// A bare array.
    AgentSquad,
    /// `runtimes`.
    AgentXchain,
}

impl fmt::Display for Dialect {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::McpServers => "Claude or Cursor",
            Self::Cline => "Cline or Windsurf",
            Self::Gemini => "Gemini CLI",
            Self::VsCode => "VS Code",
            Self::Codex => "Codex",
            Self::Zed => "Zed",
            Self::OpenCode => "opencode",
            Self::AgentSquad => "Agent Squad",
            Self::AgentXchain => "AgentXchain",
        })
    }
}

const NO_LIST: &str = "there is no server list; expected `mcpServers`, `servers`, `mcp`, \
    `mcp_servers`, `context_servers`, `runtimes` or an array of servers";

/// Each server under its name as written. With several lists, the first one gives the dialect.
pub(super) fn find_servers(file: &File, root: &Node) -> Result<(Dialect, Vec<Field>), Problem> {
    if let Kind::List(items) = &root.kind {
        return Ok((Dialect::AgentSquad, named(items)));
    }
    let mut lists = Vec::new();
    if let Some(list) = root.get(&["mcpservers"])? {
        let servers = servers_of(list)?;
        lists.push((among_mcp_servers(file, root, &servers), servers));
    }
    for path in [&["servers"][..], &["mcp", "servers"], &["mcp.servers"]] {
        if let Some(list) = root.get_path(path)?.filter(|_| is_json(file.text())) {
            let servers = servers_of(list)?;
            let is_opencode = servers.iter().any(|s| has_type(s, &["local", "remote"]));
            let dialect = if is_opencode {
                Dialect::OpenCode
            } else {
                Dialect::VsCode
            };
            lists.push((dialect, servers));
        }
    }
    if let Some(list) = root.get(&["contextservers"])? {
        lists.push((Dialect::Zed, servers_of(list)?));
    }
    if let Some(list) = root.get(&["runtimes"])? {
        let mut runtimes = servers_of(list)?;
        runtimes.retain(|runtime| has_type(runtime, &["mcp"]));
        lists.push((Dialect::AgentXchain, runtimes));
    }
    // Elsewhere `mcp` holds settings about the list.
    if let Some(list) = root.get(&["mcp"])?.filter(|_| lists.is_empty()) {
        lists.push((Dialect::OpenCode, servers_of(list)?));
    }
    // Claude Code's plugins, and pieces copied from a README, have no key around their servers.
    let is_server = |field: &Field| matches!(field.value.get(&["command", "url"]), Ok(Some(_)));
    let bare = root.fields();
    if lists.is_empty() && is_json(file.text()) && !bare.is_empty() && bare.iter().all(is_server) {
        lists.push((among_mcp_servers(file, root, bare), bare.to_vec()));
    }
    let Some(&(dialect, _)) = lists.first() else {
        let unread = project_lists(root)?.next().map(unread_list);
        return Err(unread.unwrap_or(Problem::at(root.offset, NO_LIST)));
    };
    let servers = lists.into_iter().flat_map(|(_, servers)| servers);
    Ok((dialect, servers.collect()))
}

/// The lists that Claude Code keeps in its own file, one for each folder.
pub(super) fn project_lists(root: &Node) -> Result<impl Iterator<Item = &Field>, Problem> {
    let projects = root.get(&["projects"])?.into_iter();
    let lists = (projects.flat_map(|projects| projects.value.fields()))
        .filter_map(|project| project.value.get(&["mcpservers"]).ok()?);
    Ok(lists.filter(|list| !list.value.is_blank()))
}

pub(super) fn unread_list(list: &Field) -> Problem {
    list.problem("under `projects` is not read; copy it to a file of its own")
}

fn servers_of(list: &Field) -> Result<Vec<Field>, Problem> {
    if let Kind::List(items) = &list.value.kind {
        return Ok(named(items));
    }
    let is_note = |field: &Field| field.key.starts_with(['/', '_', '$']) && field.text().is_ok();
    let servers = list.map()?.iter().filter(|field| !is_note(field));
    Ok(servers.cloned().collect())
}

fn named(items: &[Node]) -> Vec<Field> {
    let fields = items.iter().zip(1..).map(|(item, number)| {
        let name = item
            .get(&["name"])
            .ok()
            .flatten()
            .and_then(|name| name.text().ok());
        Field {
            offset: item.offset,
            key: name.map_or_else(|| format!("server_{number}"), str::to_owned),
            value: item.clone(),
        }
    });
    fields.collect()
}

fn has_type(server: &Field, types: &[&str]) -> bool {
    let mut fields = server
        .value
        .fields()
        .iter()
        .filter(|f| folded(&f.key) == "type");
    fields.any(|field| {
        field
            .text()
            .is_ok_and(|text| types.contains(&&*folded(text)))
    })
}

/// Several clients share this key, and differ in the unit of `timeout` and in `$NAME`.
fn among_mcp_servers(file: &File, root: &Node, servers: &[Field]) -> Dialect {
    let has = |node: &Node, keys: &[&str]| !matches!(node.get(keys), Ok(None));
    let any_has = |keys: &[&str]| servers.iter().any(|server| has(&server.value, keys));
    let is_gemini = file.folder.ends_with(".gemini")
        || any_has(&["httpurl", "includetools", "excludetools", "trust"])
        || has(
            root,
            &[
                "mcp",
                "allowmcpservers",
                "excludemcpservers",
                "selectedauthtype",
            ],
        );
    if !is_json(file.text()) {
        Dialect::Codex
    } else if is_gemini {
        Dialect::Gemini
    } else if any_has(&[
        "autoapprove",
        "alwaysallow",
        "transporttype",
        "serverurl",
        "disabled",
    ]) {
        Dialect::Cline
    } else {
        Dialect::McpServers
    }
}
