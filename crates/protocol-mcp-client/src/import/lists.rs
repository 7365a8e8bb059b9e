//! Finding a file's server lists, and whose they are.

use super::clients::{AGENT_SQUAD, AGENTXCHAIN, CLIENTS, CODEX, Client, OPENCODE, Owner};
use super::file::{Problem, Read};
use super::location::Location;
use super::tree::{Field, Kind, Node};

const NO_LIST: &str = "there is no server list; expected `mcpServers`, `servers`, `mcp`, \
    `mcp_servers`, `context_servers`, `runtimes` or an array of servers";
const MCP_SERVERS: &[&str] = &["mcpservers"];

pub(super) struct List {
    pub(super) owner: Owner,
    /// Each under its name as written.
    pub(super) servers: Vec<Field>,
}

/// The lists that are read, of which there is at least one, and a warning for each other one.
pub(super) fn find(
    root: &Node,
    is_json: bool,
    location: &Location,
) -> Read<(Vec<List>, Vec<Problem>)> {
    let lists = match &root.kind {
        // Agent Squad has no file, so nothing says what references mean in one.
        Kind::List(items) => vec![List::new(&AGENT_SQUAD, false, named(items))],
        _ if is_json => in_json(root, location)?,
        _ => {
            let servers = root.get(MCP_SERVERS)?.map(servers_of).transpose()?;
            Vec::from_iter(servers.map(|servers| List::new(&CODEX, true, servers)))
        }
    };
    let mut read = Vec::from_iter(
        lists
            .iter()
            .flat_map(|it| &it.servers)
            .map(|it| it.value.offset),
    );
    read.sort_unstable();
    let mut unread = Vec::new();
    point_out(root, &read, &mut unread);
    if lists.is_empty() {
        let first = unread.into_iter().next();
        return Err(first.unwrap_or(Problem::at(root.offset, NO_LIST)));
    }
    Ok((lists, unread))
}

pub(super) fn has_none(root: &Node, is_json: bool, location: &Location) -> bool {
    find(root, is_json, location).is_err_and(|it| it == Problem::at(root.offset, NO_LIST))
}

fn in_json(root: &Node, location: &Location) -> Read<Vec<List>> {
    let (mut lists, mut seen) = (Vec::new(), Vec::new());
    for &keys in CLIENTS.iter().flat_map(|client| client.lists) {
        if !seen.contains(&keys)
            && let Some(list) = root.get_path(keys)?
        {
            seen.push(keys);
            lists.extend(List::under(keys, root, servers_of(list)?, location));
        }
    }
    if let Some(list) = root.get(&["runtimes"])? {
        let mut runtimes = servers_of(list)?;
        runtimes.retain(|runtime| matches!(runtime.value.text_at(&["type"]), Ok(Some("mcp"))));
        lists.push(List::new(&AGENTXCHAIN, true, runtimes));
    }
    // For other clients, `mcp` holds settings about the list.
    if let Some(list) = root
        .get(&["mcp"])?
        .filter(|it| matches!(it.value.kind, Kind::Map(_)))
    {
        let mut servers = servers_of(list)?;
        servers.retain(|it| it.value.has(&["command", "url", "type", "enabled"]));
        if !servers.is_empty() || lists.is_empty() && list.value.is_blank() {
            lists.push(List::new(&OPENCODE, true, servers));
        }
    }
    // Claude Code's plugins, and pieces copied from a README, have no key around their servers.
    let bare = root.fields();
    if lists.is_empty() && !bare.is_empty() && bare.iter().all(|it| is_server(&it.value)) {
        lists.extend(List::under(MCP_SERVERS, root, bare.to_vec(), location));
    }
    Ok(lists)
}

impl List {
    fn new(client: &'static Client, is_sure: bool, servers: Vec<Field>) -> Self {
        let owner = Owner { client, is_sure };
        Self { owner, servers }
    }

    fn under(keys: &[&str], root: &Node, servers: Vec<Field>, location: &Location) -> Option<Self> {
        let clients = || CLIENTS.into_iter().filter(|it| it.lists.contains(&keys));
        if let Some(client) = clients().find(|client| location.belongs_to(client)) {
            return Some(Self::new(client, true, servers));
        }
        let alike = clients().find(|client| (client.resembles)(root, &servers));
        // Many programs have copied these two.
        let is_sure = keys != MCP_SERVERS && keys != ["servers"];
        Some(Self::new(alike.or(clients().next())?, is_sure, servers))
    }
}

pub(super) fn is_server(node: &Node) -> bool {
    node.has(&["command", "url", "serverurl", "httpurl"])
}

fn servers_of(list: &Field) -> Read<Vec<Field>> {
    if let Kind::List(items) = &list.value.kind {
        return Ok(named(items));
    }
    let is_note = |field: &Field| field.key.starts_with(['/', '_', '$']) && field.text().is_ok();
    let servers = list.map()?.iter().filter(|field| !is_note(field));
    Ok(servers.cloned().collect())
}

fn named(items: &[Node]) -> Vec<Field> {
    let fields = items.iter().zip(1..).map(|(item, number)| {
        let name = item.text_at(&["name"]).ok().flatten();
        let name = name.map_or_else(|| format!("server_{number}"), str::to_owned);
        Field::new(item.offset, name, item.clone())
    });
    fields.collect()
}

/// Finds the lists elsewhere in the file, such as a dev container's or another project's.
fn point_out(node: &Node, read: &[usize], unread: &mut Vec<Problem>) {
    let is_unread = |it: &Node| is_server(it) && read.binary_search(&it.offset).is_err();
    for field in node.fields() {
        let lists = [
            "mcp",
            "servers",
            "mcpservers",
            "mcp.servers",
            "contextservers",
        ];
        if lists.contains(&&*field.folded) && field.value.children().any(is_unread) {
            unread.push(field.problem("is not read here; copy it to a file of its own"));
        }
    }
    node.children()
        .for_each(|child| point_out(child, read, unread));
}
