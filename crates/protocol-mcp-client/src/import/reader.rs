//! From one client's keys for a server to ours. Every client's spelling is taken in every file.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use super::entry::{Program, Recipe, Remote, Target};
use super::file::{File, Problem, Warnings};
use super::file_rules::FileRules;
use super::template::{Notation, Template, is_name};
use super::tree::{Field, Kind, Node, folded};
use super::{Dialect, Entry};
use crate::{clean_name, command_line};

const URL: &[&str] = &["url", "serverurl", "httpurl"];
const TRANSPORT: &[&str] = &["type", "transport", "transporttype"];
/// Keys that change nothing about how a server is reached.
const LABELS: &[&str] = &[
    "comment",
    "description",
    "gallery",
    "icon",
    "name",
    "source",
    "title",
    "toolname",
    "version",
];
/// Keys for skipping the client's own prompts, and so no filters.
const APPROVALS: &[&str] = &[
    "alwaysallow",
    "approvalmode",
    "autoapprove",
    "defaulttoolsapprovalmode",
    "trust",
];
const TURN_TIMEOUT: Duration = Duration::from_secs(20 * 60);
/// People write a huge number for "no limit", and `toolrack.toml` takes no more than this.
const LONGEST_WAIT: Duration = Duration::from_secs(365 * 24 * 60 * 60);

type Read<T> = Result<T, Problem>;

pub(super) struct Reader<'a> {
    file: &'a Arc<File>,
    dialect: Dialect,
    rules: &'a FileRules,
    server: &'a Field,
    /// The places of the keys that were read.
    used: HashSet<usize>,
    warnings: Vec<Problem>,
}

impl<'a> Reader<'a> {
    pub(super) fn new(
        file: &'a Arc<File>,
        dialect: Dialect,
        rules: &'a FileRules,
        server: &'a Field,
    ) -> Self {
        let (used, warnings) = Default::default();
        Self {
            file,
            dialect,
            rules,
            server,
            used,
            warnings,
        }
    }

    /// `None` for a server that is switched off.
    pub(super) fn entry(mut self, warnings: &mut Warnings) -> Option<Entry> {
        let recipe = match self.is_off() {
            Ok(true) => return None,
            Ok(false) => self.recipe(),
            Err(problem) => Err(problem),
        };
        let name = clean_name(&self.server.key);
        for warning in self.warnings {
            warnings.add(warning.of_server(&name));
        }
        let (file, offset) = (Arc::clone(self.file), self.server.offset);
        Some(Entry {
            file,
            offset,
            name,
            recipe,
        })
    }

    fn take(&mut self, keys: &[&str]) -> Read<Option<&'a Field>> {
        self.take_from(&self.server.value, keys)
    }

    fn take_from(&mut self, node: &'a Node, keys: &[&str]) -> Read<Option<&'a Field>> {
        let field = node.get(keys)?;
        self.used.extend(field.map(|field| field.offset));
        Ok(field)
    }

    /// For strings that settings forms save empty when they are not in use.
    fn take_filled(&mut self, keys: &[&str]) -> Read<Option<&'a Field>> {
        Ok(self.take(keys)?.filter(|field| !field.value.is_blank()))
    }

    fn is_off(&mut self) -> Read<bool> {
        Ok(self.says_off(&self.server.value)? || self.rules.switch_off(&self.server.key))
    }

    fn says_off(&mut self, node: &'a Node) -> Read<bool> {
        let mut flag = |key| self.take_from(node, &[key])?.map(Field::flag).transpose();
        let (disabled, enabled) = (flag("disabled")?, flag("enabled")?);
        Ok(disabled == Some(true) || enabled == Some(false))
    }

    fn recipe(&mut self) -> Read<Recipe> {
        let target = self.target()?;
        let (startup_timeout, timeout) = self.timeouts()?;
        let mut exclude = self.rules.denied_tools(&self.server.key, self.dialect);
        let mut include_keys = vec!["includetools", "enabledtools", "allowedtools"];
        match self.take(&["tools"])? {
            Some(tools) if matches!(tools.value.kind, Kind::Map(_)) => {
                exclude.extend(self.tools_switched_off(tools)?);
            }
            _ => include_keys.push("tools"),
        }
        let include = self.take(&include_keys)?;
        for key in ["excludetools", "disabledtools"] {
            exclude.extend(
                self.take(&[key])?
                    .map(tool_names)
                    .transpose()?
                    .unwrap_or_default(),
            );
        }
        let include = include.map(tool_names).transpose()?;
        self.report_unused(&self.server.value)?;
        Ok(Recipe {
            target,
            include,
            exclude,
            startup_timeout,
            timeout,
        })
    }

    /// Codex keeps a table for each tool, and writes one itself when a tool is approved for good.
    fn tools_switched_off(&mut self, tools: &'a Field) -> Read<Vec<String>> {
        let mut off = Vec::new();
        for tool in members(Some(tools))? {
            // `{"read": true}` could be meant as the only tool.
            tool.map()?;
            if self.says_off(&tool.value)? {
                off.push(tool.key.clone());
            } else {
                self.report_unused(&tool.value)?;
            }
        }
        Ok(off)
    }

    fn target(&mut self) -> Read<Target> {
        let (command, url) = (self.take_filled(&["command"])?, self.take_filled(URL)?);
        match (self.transport()?, command, url) {
            (None | Some((_, "stdio")), Some(command), None)
            | (Some((_, "stdio")), Some(command), _) => {
                self.warnings
                    .extend(url.map(|url| url.problem("is ignored for a stdio server")));
                Ok(Target::Program(Box::new(self.program(command)?)))
            }
            (Some((field, "stdio")), None, _) => {
                Err(field.problem("is stdio, and there is no `command`"))
            }
            (None, Some(_), Some(url)) => {
                Err(url.problem("and `command` are both given; remove one, or set `type`"))
            }
            (transport, _, Some(url)) => {
                self.warnings.extend(
                    command.map(|command| command.problem("is ignored for a remote server")),
                );
                let legacy_sse = matches!(transport, Some((_, "sse")));
                let (url, headers) = (self.template(url)?, self.headers()?);
                Ok(Target::Remote(Remote {
                    url,
                    legacy_sse,
                    headers,
                }))
            }
            (Some((field, _)), _, None) => {
                Err(field.problem("is for a remote server, and there is no `url`"))
            }
            (None, None, None) => Err(Problem::at(
                self.server.offset,
                "it has no `command` to start and no `url` to reach",
            )),
        }
    }

    /// `stdio`, `http` or `sse`, with the field that says so.
    fn transport(&mut self) -> Read<Option<(&'a Field, &'static str)>> {
        let mut chosen: Option<(&Field, _)> = None;
        for key in TRANSPORT {
            let Some(field) = self.take_filled(&[key])? else {
                continue;
            };
            let transport = match folded(field.text()?).as_str() {
                "mcp" => continue,
                "stdio" | "local" => "stdio",
                "http" | "streamablehttp" | "remote" => "http",
                "sse" => "sse",
                _ => return Err(field.problem("must be `stdio`, `http` or `sse`")),
            };
            if let Some((first, _)) = chosen.filter(|(_, first)| *first != transport) {
                return Err(field.repeats(first));
            }
            chosen = Some((field, transport));
        }
        Ok(chosen)
    }

    fn program(&mut self, mut command: &'a Field) -> Read<Program> {
        let (mut args, mut env) = (Vec::new(), Vec::new());
        // Zed's older form.
        if let Kind::Map(_) = command.value.kind {
            let inner = &command.value;
            args = self.args(inner)?;
            env = self.env(inner)?;
            command = (self.take_from(inner, &["path"])?)
                .ok_or_else(|| command.problem("has no `path`"))?;
            self.report_unused(inner)?;
        }
        args.extend(self.args(&self.server.value)?);
        env.extend(self.env(&self.server.value)?);
        let mut words = Vec::new();
        let command = if let Some(line) = command.value.scalar() {
            // Beside `args` it can only be one word: a path that was copied with its quotes.
            let split = command_line::split_command(line)
                .filter(|split| (args.is_empty() || split.len() == 1) && *split != [line.trim()]);
            for word in split.unwrap_or_default() {
                words.push(self.notation().parse(command.value.offset, &word)?);
            }
            self.template(command)?
        } else {
            let mut all = self.templates(command)?.into_iter();
            let program = all.next().ok_or_else(|| command.problem("is empty"))?;
            args = all.chain(args).collect();
            program
        };
        Ok(Program {
            command,
            args,
            words,
            env,
            env_file: self.optional_template("envfile")?,
            pass_env: self
                .take(&["envvars"])?
                .map(Field::names)
                .transpose()?
                .unwrap_or_default(),
            inherit_env: self.dialect == Dialect::AgentXchain,
            cwd: self.optional_template("cwd")?,
        })
    }

    fn args(&mut self, node: &'a Node) -> Read<Vec<Template>> {
        let args = self.take_from(node, &["args"])?;
        args.map_or(Ok(Vec::new()), |args| self.templates(args))
    }

    fn env(&mut self, node: &'a Node) -> Read<Vec<(String, Template)>> {
        let env = self.take_from(node, &["env", "environment"])?;
        let mut seen = HashMap::new();
        let mut variables = Vec::new();
        for field in members(env)? {
            let name = field.key.trim();
            if name.is_empty() || name.contains(['=', '\0']) {
                return Err(field.problem("is not the name of a variable"));
            }
            if let Some(first) = seen.insert(name, field) {
                return Err(field.repeats(first));
            }
            variables.push((
                name.to_owned(),
                self.parse(field.value.offset, field.text()?)?,
            ));
        }
        Ok(variables)
    }

    fn headers(&mut self) -> Read<Vec<(String, Template)>> {
        let mut found = Vec::new();
        for field in members(self.take(&["headers", "httpheaders"])?)? {
            // `Bearer abc` copied from a web page may have a no-break space.
            let value = field.text()?.trim().replace('\u{a0}', " ");
            found.push((
                field,
                field.key.trim(),
                self.parse(field.value.offset, &value)?,
            ));
        }
        for field in members(self.take(&["envhttpheaders"])?)? {
            found.push((field, field.key.trim(), named_variable(field, "")?));
        }
        if let Some(field) = self.take_filled(&["bearertokenenvvar"])? {
            found.push((field, "Authorization", named_variable(field, "Bearer ")?));
        }
        let mut seen = HashMap::new();
        let headers = found.into_iter().map(|(field, name, value)| {
            match seen.insert(name.to_ascii_lowercase(), field) {
                Some(first) => Err(field.repeats(first)),
                None => Ok((name.to_owned(), value)),
            }
        });
        headers.collect()
    }

    /// For the start, and for a call.
    fn timeouts(&mut self) -> Read<(Option<Duration>, Option<Duration>)> {
        let startup = self.take(&["startuptimeoutsec", "startuptimeoutms"])?;
        let mut startup = startup
            .map(|field| self.duration(field))
            .transpose()?
            .flatten();
        let mut call = self.take(&["timeout", "tooltimeoutsec"])?;
        if let Some(both) = call.filter(|field| matches!(field.value.kind, Kind::Map(_))) {
            if let Some(field) = self.take_from(&both.value, &["startup"])? {
                startup = self.duration(field)?;
            }
            call = self.take_from(&both.value, &["request"])?;
            self.report_unused(&both.value)?;
        }
        let call = call
            .map(|field| self.duration(field))
            .transpose()?
            .flatten();
        Ok((
            startup,
            call.or((self.dialect == Dialect::AgentXchain).then_some(TURN_TIMEOUT)),
        ))
    }

    fn duration(&mut self, field: &Field) -> Read<Option<Duration>> {
        let wrong = || field.problem("must be a number that is not negative");
        let text = field.value.scalar().ok_or_else(wrong)?.trim();
        let number: f64 = text.replace('_', "").parse().map_err(|_| wrong())?;
        if number == 0.0 {
            self.warnings
                .push(field.problem("is 0, and every wait must end, so the default applies"));
            return Ok(None);
        }
        let key = folded(&field.key);
        let in_seconds = match self.dialect {
            _ if key.ends_with("sec") => true,
            _ if key.ends_with("ms") => false,
            Dialect::Zed | Dialect::Codex => true,
            Dialect::OpenCode => false,
            // Cline allows an hour at most. A larger number is from a client that shares its keys.
            Dialect::Cline => number <= 3600.0,
            Dialect::Gemini => false,
            _ if number < 1000.0 => {
                self.warnings.push(
                    field.problem("is below 1000, so it is read as seconds, not milliseconds"),
                );
                true
            }
            _ => false,
        };
        let seconds = if in_seconds { number } else { number / 1000.0 };
        Duration::try_from_secs_f64(seconds)
            .map(|limit| Some(limit.clamp(Duration::from_millis(1), LONGEST_WAIT)))
            .map_err(|_| wrong())
    }

    fn report_unused(&mut self, node: &Node) -> Read<()> {
        for field in node
            .fields()
            .iter()
            .filter(|field| !self.used.contains(&field.offset))
        {
            let key = folded(&field.key);
            let is_log_in = matches!(&*key, "oauth" | "auth" | "authprovidertype");
            let is_on =
                matches!(field.value.kind, Kind::Map(_)) && is_log_in || !field.value.is_blank();
            if !is_on || LABELS.contains(&&*key) || key.starts_with(['/', '$']) {
                continue;
            }
            let restricts = [
                "allow", "block", "den", "disable", "exclu", "filter", "inclu",
            ];
            self.warnings.push(field.problem(match &*key {
                _ if is_log_in => {
                    "means a browser log-in, which toolrack does not do; send a token in \
                     `headers`, or use `oauth2` in toolrack.toml"
                }
                "required" => "is ignored: an imported server is never required",
                key if APPROVALS.contains(&key) => {
                    "is ignored: `[permissions]` decides what needs approval"
                }
                key if (key.contains("tool")
                    || key.contains("list")
                    || matches!(field.value.kind, Kind::List(_)))
                    && restricts.iter().any(|word| key.contains(word)) =>
                {
                    return Err(field.problem(
                        "looks like a tool filter, and ignoring it could widen access; call it \
                         `includeTools` or `excludeTools`",
                    ));
                }
                _ => "is ignored",
            }));
        }
        Ok(())
    }

    fn notation(&self) -> Notation<'a> {
        Notation {
            dialect: self.dialect,
            project: self.file.project(),
            folder: &self.file.folder,
            input_defaults: &self.rules.input_defaults,
        }
    }

    fn parse(&mut self, offset: usize, text: &str) -> Read<Template> {
        let template = self.notation().parse(offset, text)?;
        if template.normalised().matches("$${").count() > text.matches("$${").count() {
            self.warnings.push(Problem::at(
                offset,
                "a `${` here starts no known reference, and is passed on as text",
            ));
        }
        Ok(template)
    }

    /// For a setting in which white space at the ends means nothing.
    fn template(&mut self, field: &Field) -> Read<Template> {
        self.parse(field.value.offset, field.text()?.trim())
    }

    fn optional_template(&mut self, key: &str) -> Read<Option<Template>> {
        self.take_filled(&[key])?
            .map(|field| self.template(field))
            .transpose()
    }

    fn templates(&mut self, field: &Field) -> Read<Vec<Template>> {
        (field.list()?.into_iter())
            .map(|(offset, text)| self.parse(offset, text))
            .collect()
    }
}

fn members(map: Option<&Field>) -> Read<impl Iterator<Item = &Field>> {
    let fields = map.map(Field::map).transpose()?.unwrap_or_default();
    Ok(fields.iter().filter(|field| !field.is_null()))
}

fn named_variable(field: &Field, prefix: &str) -> Read<Template> {
    match field.text()?.trim() {
        name if is_name(name) => Ok(Template::variable(field.value.offset, prefix, name)),
        _ => Err(field.problem("must be the name of a variable, not its value")),
    }
}

/// Gemini lets a name be followed by its parameters in brackets.
fn tool_names(list: &Field) -> Read<Vec<String>> {
    let bare = |name: &String| name.split('(').next().unwrap_or_default().to_owned();
    Ok(list.names()?.iter().map(bare).collect())
}
