//! One entry of `runtimes`.

use std::path::{Path, PathBuf};

use jsonc_parser::ast::Value;
use toolrack_core::{Error, ErrorKind, Result, Secret};
use toolrack_protocol_mcp_client::Server;
use toolrack_protocol_mcp_client::import::split_command;

use crate::document::{Document, Members};
use crate::text::quote;

const DEFAULT_TOOL: &str = "agentxchain_turn";
const KEYS: &[&str] = &[
    "transport",
    "command",
    "args",
    "cwd",
    "url",
    "headers",
    "tool_name",
];

#[derive(Clone)]
pub(crate) enum Runtime {
    Mcp(McpRuntime),
    /// One that AgentXchain runs itself, with its `type`.
    Other(String),
}

#[derive(Clone)]
pub(crate) struct McpRuntime {
    pub(crate) target: Target,
    pub(crate) tool: String,
    pub(crate) warnings: Vec<String>,
}

#[derive(Clone)]
pub(crate) enum Target {
    Stdio(Command),
    Http {
        url: Secret,
        headers: Vec<(String, Secret)>,
    },
}

#[derive(Clone)]
pub(crate) struct Command {
    program: String,
    args: Vec<String>,
    cwd: PathBuf,
}

impl Runtime {
    pub(crate) fn read(document: &Document, entry: &Value, root: &Path) -> Result<Self> {
        let members = document.members(entry, "a runtime")?;
        let kind = document.word(&members, "type")?;
        let kind = kind.ok_or_else(|| document.error(entry, "the runtime has no `type`"))?;
        if !kind.eq_ignore_ascii_case("mcp") {
            return Ok(Self::Other(kind));
        }
        let (target, ignored) = if is_http(document, entry, &members)? {
            let target = read_http(document, entry, &members)?;
            (target, &["command", "args", "cwd", "env"][..])
        } else {
            let command = Command::read(document, entry, &members, root)?;
            (Target::Stdio(command), &["url", "headers", "env"][..])
        };
        let ignored = ignored.iter().filter(|key| members.get(key).is_some());
        let transport = target.transport();
        let mut warnings: Vec<_> = ignored
            .map(|key| format!("`{key}` has no effect on a {transport} runtime"))
            .collect();
        warnings.extend(members.iter().filter_map(|(key, _)| misspelling(key)));
        if target.has_placeholder() {
            warnings.push("`${...}` is passed on as written: no variable is expanded".to_owned());
        }
        let tool = document.word(&members, "tool_name")?;
        Ok(Self::Mcp(McpRuntime {
            target,
            tool: tool.unwrap_or_else(|| DEFAULT_TOOL.to_owned()),
            warnings,
        }))
    }
}

/// A key that is unlike ours may be AgentXchain's own, and so gets no warning.
fn misspelling(key: &str) -> Option<String> {
    let stem = |key: &str| {
        let folded = key.to_lowercase().replace(['_', '-', ' '], "");
        folded.trim_end_matches('s').to_owned()
    };
    let meant = KEYS
        .iter()
        .find(|ours| **ours != key && stem(ours) == stem(key))?;
    Some(format!(
        "{} is ignored; did you mean `{meant}`?",
        quote(key)
    ))
}

fn is_http(document: &Document, entry: &Value, members: &Members) -> Result<bool> {
    let Some(transport) = document.word(members, "transport")? else {
        return Ok(members.get("url").is_some() && members.get("command").is_none());
    };
    match transport.replace(['_', '-'], "").to_lowercase().as_str() {
        "stdio" => Ok(false),
        "streamablehttp" | "http" => Ok(true),
        _ => {
            let transport = quote(&transport);
            let cause =
                format!("unknown `transport` {transport}: use `stdio` or `streamable_http`");
            Err(document.error(members.get("transport").unwrap_or(entry), cause))
        }
    }
}

fn read_http(document: &Document, entry: &Value, members: &Members) -> Result<Target> {
    let missing = || document.error(entry, "a streamable_http runtime needs a `url`");
    let url = document.word(members, "url")?.ok_or_else(missing)?.into();
    let mut headers = Vec::new();
    if let Some(written) = members.get("headers") {
        for (name, value) in document.members(written, "`headers`")?.iter() {
            headers.push((name.to_owned(), document.string(value, "a header")?.into()));
        }
    }
    Ok(Target::Http { url, headers })
}

impl Target {
    pub(crate) fn transport(&self) -> &'static str {
        match self {
            Self::Stdio(_) => "stdio",
            Self::Http { .. } => "streamable_http",
        }
    }

    /// Fails if the command is not found.
    pub(crate) fn server(&self, name: &str) -> Result<Server> {
        Ok(match self {
            Self::Stdio(command) => {
                let (program, args) = command.locate()?;
                let server = Server::stdio(name, program).args(args);
                server.cwd(&command.cwd).inherit_env(true)
            }
            Self::Http { url, headers } => headers
                .iter()
                .cloned()
                .fold(Server::http(name, url.clone()), |server, (name, value)| {
                    server.header(name, value)
                }),
        })
    }

    fn has_placeholder(&self) -> bool {
        match self {
            // In an argument it may be meant for a shell.
            Self::Stdio(command) => command.program.contains("${"),
            Self::Http { url, headers } => headers
                .iter()
                .map(|(_, value)| value)
                .chain([url])
                .any(|value| value.expose().contains("${")),
        }
    }
}

impl Command {
    fn read(document: &Document, entry: &Value, members: &Members, root: &Path) -> Result<Self> {
        let mut words = Vec::new();
        match members.get("command") {
            Some(Value::Array(items)) => {
                for item in &items.elements {
                    words.push(document.string(item, "each item of `command`")?);
                }
            }
            _ => words.extend(document.word(members, "command")?),
        }
        if words.first().is_none_or(|word| word.trim().is_empty()) {
            return Err(document.error(entry, "a stdio runtime needs a `command`"));
        }
        match members.get("args") {
            Some(Value::Array(items)) => {
                for item in &items.elements {
                    words.push(document.string(item, "each item of `args`")?);
                }
            }
            Some(other) => return Err(document.error(other, "`args` must be an array")),
            None => {}
        }
        let cwd = document.word(members, "cwd")?;
        Ok(Self {
            program: words.remove(0),
            args: words,
            cwd: cwd.map_or_else(|| root.to_owned(), |cwd| root.join(expand_home(&cwd))),
        })
    }

    /// The program and its arguments. `program` counts as a whole command line only if no
    /// program has that name, so a path with spaces is safe.
    fn locate(&self) -> Result<(PathBuf, Vec<PathBuf>)> {
        let unavailable = |problem| Error::new(ErrorKind::ServerUnavailable, problem);
        let cwd = &self.cwd;
        if !cwd.is_dir() {
            return Err(unavailable(format!("its `cwd`, {cwd:?}, is not a folder")));
        }
        let path = std::env::var_os("PATH");
        let find = |program: &str| which::which_in(expand_home(program), path.as_ref(), cwd).ok();
        let expand = |args: &[String]| args.iter().map(|arg| expand_home(arg)).collect();
        if let Some(program) = find(&self.program) {
            return Ok((program, expand(&self.args)));
        }
        let exists = cwd.join(expand_home(&self.program)).is_file();
        let words = split_command(&self.program).filter(|_| self.args.is_empty() && !exists);
        let (program, args) = words
            .as_deref()
            .and_then(<[_]>::split_first)
            .unwrap_or((&self.program, &self.args));
        if let Some(program) = find(program) {
            return Ok((program, expand(args)));
        }
        // The rest of a command line may hold a secret.
        let named = quote(program);
        Err(unavailable(if cwd.join(expand_home(program)).is_file() {
            format!("the command {named} is not executable, or needs `./` in front")
        } else {
            format!("the command {named} was not found on the PATH or from {cwd:?}")
        }))
    }
}

fn expand_home(word: &str) -> PathBuf {
    toolrack_core::text::with_home(word).into_owned().into()
}
