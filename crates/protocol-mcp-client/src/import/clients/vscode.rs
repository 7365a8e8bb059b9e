//! VS Code: `mcp.json`, settings and workspace files.

use std::collections::HashMap;

use super::{Client, Key, PLAIN, Prefers};
use crate::import::access::Effect;
use crate::import::entry::{Recipe, Target};
use crate::import::file::Read;
use crate::import::location::Location;
use crate::import::matchers;
use crate::import::reader::Reader;
use crate::import::subject::Subject;
use crate::import::template::{Reference, Template};
use crate::import::tree::{Field, Node};

pub(super) static VS_CODE: Client = Client {
    name: "VS Code",
    redirect_uri: Some("http://127.0.0.1:33418/"),
    lists: &[
        &["servers"],
        &["mcp", "servers"],
        &["mcp.servers"],
        &["settings", "mcp", "servers"],
    ],
    folders: &[".vscode", "Code/User", "Code - Insiders/User"],
    files: &[".code-workspace"],
    references: &[
        Reference::Env,
        Reference::Editor,
        Reference::Home,
        Reference::Project("workspaceFolder"),
        Reference::Project("workspaceRoot"),
    ],
    prefers: Some(Prefers::Command),
    keys: &[("envfile", Key::EnvFile), ("transport", Key::Transport)],
    settings,
    rules,
    rule_files: &[
        ("./settings.json", rules),
        (".vscode/settings.json", rules),
        (".github/hooks/*.json", super::copilot::watched),
        ("~/.copilot/hooks/*.json", super::copilot::watched),
        ("~/.config/Code/User/settings.json", rules),
        (
            "~/Library/Application Support/Code/User/settings.json",
            rules,
        ),
        ("~/.config/Code - Insiders/User/settings.json", rules),
        ("$XDG_CONFIG_HOME/Code/User/settings.json", rules),
        ("$APPDATA/Code/User/settings.json", rules),
    ],
    ..PLAIN
};

/// `env.PATH` adds to the editor's own, and a null takes back what the `envFile` sets.
fn settings(reader: &mut Reader<'_>, recipe: &mut Recipe) -> Read<()> {
    let Target::Program(program) = &mut recipe.target else {
        return Ok(());
    };
    let separator = if cfg!(windows) { ";" } else { ":" };
    for (name, value) in &mut program.env {
        if name.eq_ignore_ascii_case("path") {
            let ours = Template::variable(value.offset, "PATH", None);
            *value = ours
                .then(Template::literal(0, separator))
                .then(value.clone());
            "PATH".clone_into(name);
        }
    }
    if let (Some(env), Some(_)) = (reader.take(&["env"])?, &program.env_file) {
        let unset = env.map()?.iter().filter(|field| field.is_null());
        let empty = |field: &Field| (field.key.clone(), Template::literal(field.offset, ""));
        program.env.extend(unset.map(empty));
    }
    Ok(())
}

fn rules(root: &Node, server: &mut Subject<'_>) -> Read<()> {
    let workspace = root.get(&["settings"])?.map(|settings| &settings.value);
    for settings in workspace.into_iter().chain([root]) {
        chat_settings(settings, server)?;
    }
    Ok(())
}

fn chat_settings(settings: &Node, server: &mut Subject<'_>) -> Read<()> {
    let get = |name: &str| match settings.get(&[name])? {
        None => settings.get_path(&Vec::from_iter(name.split('.'))),
        dotted => Ok(dotted),
    };
    let flag = |name| get(name)?.map(Field::flag).transpose();
    // "registry" admits only the servers that VS Code finds in its registry.
    let access = get("chat.mcp.access")?.map(Field::text).transpose()?;
    server.is_off |= access.is_some_and(|access| access != "all")
        || flag("chat.mcp.enabled")? == Some(false)
        || flag("chat.disableaifeatures")? == Some(true);
    matchers::deny(get("chat.mcp.deniedservers")?, server)?;
    matchers::allow(get("chat.mcp.allowedservers")?, server, "/")?;

    let tools = get("chat.tools.eligibleforautoapproval")?.map(Field::map);
    let mut asked = Vec::new();
    for tool in tools.transpose()?.unwrap_or_default() {
        if !tool.flag()? {
            asked.push((tool.key.clone(), Effect::Ask));
        }
    }
    let names = [server.key.to_owned(), server.key.replace(' ', "-")];
    server.apply(&names.map(|name| name + "/"), asked.clone());
    asked.retain(|(name, _)| !name.contains('/'));
    server.apply_to_any_server(asked);
    Ok(())
}

/// The project of a workspace file.
pub(in crate::import) fn first_folder<'a>(root: &'a Node, at: &Location) -> Read<Option<&'a str>> {
    match root.items_at(&["folders"])?.first() {
        Some(folder) if at.belongs_to(&VS_CODE) => folder.text_at(&["path"]),
        _ => Ok(None),
    }
}

/// The `inputs` that have a default.
pub(in crate::import) fn input_defaults(root: &Node) -> Read<HashMap<String, String>> {
    let mut defaults = HashMap::new();
    for path in [
        &["inputs"][..],
        &["mcp", "inputs"],
        &["settings", "mcp", "inputs"],
    ] {
        for input in root.items_at(path)? {
            if let (Some(id), Some(value)) = (input.text_at(&["id"])?, input.text_at(&["default"])?)
            {
                defaults.insert(id.to_owned(), value.to_owned());
            }
        }
    }
    Ok(defaults)
}
