//! From one server's keys to ours. Its client says how they are spelt.

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use super::access::Effect;
use super::clients::{CLIENTS, Client, Key, Owner, Prefers, Unit};
use super::entry::{Program, Recipe, Remote, Target};
use super::file::{Problem, Read};
use super::subject::Subject;
use super::template::{Notation, Reference, Template};
use super::tree::{Field, Kind, Node, folded};
use crate::command_line;

/// Keys that change nothing about how a server is reached.
const LABELS: &[&str] = &[
    "comment",
    "description",
    "gallery",
    "icon",
    "name",
    "source",
    "title",
    "version",
];
/// Parts of a key that say that it restricts something.
const RESTRICTS: &[&str] = &[
    "allow", "block", "den", "disable", "exclu", "filter", "inclu",
];
/// People write a huge number for "no limit", and `toolrack.toml` takes no more than this.
const LONGEST_WAIT: Duration = Duration::from_secs(365 * 24 * 60 * 60);

pub(super) struct Reader<'a> {
    pub(super) root: &'a Node,
    pub(super) server: &'a Field,
    owner: Owner,
    notation: Notation<'a>,
    /// The server's own keys, after those of any [`Key::Nested`].
    nodes: Vec<&'a Node>,
    /// The places of the keys that were read.
    used: HashSet<usize>,
    pub(super) warnings: Vec<Problem>,
}

impl<'a> Reader<'a> {
    pub(super) fn new(
        root: &'a Node,
        server: &'a Field,
        owner: Owner,
        notation: Notation<'a>,
    ) -> Self {
        let spellings = owner.spellings(Key::Nested);
        let nested = server.value.fields().iter().filter(|field| {
            spellings.contains(&&*field.folded) && matches!(field.value.kind, Kind::Map(_))
        });
        Self {
            root,
            server,
            owner,
            notation,
            nodes: nested
                .clone()
                .map(|it| &it.value)
                .chain([&server.value])
                .collect(),
            used: nested.map(|field| field.offset).collect(),
            warnings: Vec::new(),
        }
    }

    pub(super) fn take(&mut self, keys: &[&str]) -> Read<Option<&'a Field>> {
        for node in self.nodes.clone() {
            let field = self.take_from(node, keys)?;
            if field.is_some_and(|it| !self.nodes.iter().any(|node| node.offset == it.value.offset))
            {
                return Ok(field);
            }
        }
        Ok(None)
    }

    pub(super) fn take_from(&mut self, node: &'a Node, keys: &[&str]) -> Read<Option<&'a Field>> {
        let field = node.get(keys)?;
        self.used.extend(field.map(|field| field.offset));
        Ok(field)
    }

    /// For a key that means something else in another shape.
    pub(super) fn take_if(
        &mut self,
        key: &str,
        fits: fn(&Node) -> bool,
    ) -> Read<Option<&'a Field>> {
        let field = self.server.value.get(&[key])?.filter(|it| fits(&it.value));
        self.used.extend(field.map(|field| field.offset));
        Ok(field)
    }

    /// For strings that settings forms save empty when they are not in use.
    pub(super) fn take_filled(&mut self, keys: &[&str]) -> Read<Option<&'a Field>> {
        Ok(self.take(keys)?.filter(|field| !field.value.is_blank()))
    }

    fn setting(&mut self, key: Key) -> Read<Option<&'a Field>> {
        self.take_filled(&self.owner.spellings(key))
    }

    pub(super) fn says_off(&mut self, node: &'a Node) -> Read<bool> {
        self.take_from(node, &["disabled"])?;
        self.take_from(node, &["enabled"])?;
        node.says_off()
    }

    /// How the server is reached.
    pub(super) fn recipe(&mut self) -> Read<Recipe> {
        let startup = self.setting(Key::StartupTimeout)?;
        let call = self.setting(Key::Timeout)?;
        let mut recipe = Recipe {
            target: self.target()?,
            startup_timeout: self.duration(startup)?,
            timeout: self.duration(call.filter(|it| !matches!(it.value.kind, Kind::Map(_))))?,
        };
        (self.owner.client.settings)(self, &mut recipe)?;
        Ok(recipe)
    }

    /// Applies the server's own restrictions. It comes last, since it reports the keys left over.
    pub(super) fn restrict(&mut self, server: &mut Subject<'_>) -> Read<()> {
        server.is_off |= self.says_off(&self.server.value)?;
        for key in self.owner.spellings(Key::Only) {
            let is_own = self.owner.is_sure && self.owner.client.keys.contains(&(key, Key::Only));
            match self.take(&[key])?.map(Field::names).transpose()? {
                Some(names) if is_own => server.allow_exactly(names),
                Some(patterns) => server.allow_only(&[String::new()], patterns),
                None => {}
            }
        }
        for key in self.owner.spellings(Key::Except) {
            let names = self.take(&[key])?.map(Field::names).transpose()?;
            server.restrict(names.into_iter().flatten().map(|it| (it, Effect::Deny)));
        }
        for client in CLIENTS {
            (client.filters)(self, server)?;
        }
        let mut nodes = self.nodes.clone().into_iter();
        nodes.try_for_each(|node| self.report_unused(node))
    }

    fn target(&mut self) -> Read<Target> {
        let (command, url) = (self.setting(Key::Command)?, self.url()?);
        let prefers = self.owner.client.prefers.filter(|_| self.owner.is_sure);
        let transport = self.transport()?;
        let is_program = match (transport, command, url) {
            (Some((_, transport)), _, _) => transport == "stdio",
            (None, Some(_), Some(url)) if prefers.is_none() => {
                return Err(url.problem("and `command` are both given; remove one, or set `type`"));
            }
            (None, Some(_), Some(_)) => prefers == Some(Prefers::Command),
            (None, command, _) => command.is_some(),
        };
        let (used, unused, lacks) = match is_program {
            true => (command, url, "is stdio, and there is no `command`"),
            false => (
                url,
                command,
                "is for a remote server, and there is no `url`",
            ),
        };
        let Some(used) = used else {
            let neither = "it has no `command` to start and no `url` to reach";
            let neither = Problem::at(self.server.offset, neither);
            return Err(transport.map_or(neither, |(field, _)| field.problem(lacks)));
        };
        let ignored = |field: &Field| field.problem(&format!("is ignored beside {}", used.shown()));
        self.warnings.extend(unused.map(ignored));
        Ok(match is_program {
            true => Target::Program(Box::new(self.program(used)?)),
            false => Target::Remote(Remote {
                url: self.value(used, used.text()?.trim())?,
                legacy_sse: matches!(transport, Some((_, "sse"))),
                headers: self.headers()?,
                // The server may do without a log-in, or have one already.
                login: self.login().unwrap_or_else(|problem| {
                    self.warnings.push(problem);
                    Vec::new()
                }),
            }),
        })
    }

    /// A client's own spelling beats `url`.
    fn url(&mut self) -> Read<Option<&'a Field>> {
        for key in self.owner.spellings(Key::Url) {
            if let Some(url) = self.take_filled(&[key])? {
                return Ok(Some(url));
            }
        }
        Ok(None)
    }

    /// `stdio`, `http` or `sse`, with the field that says so.
    fn transport(&mut self) -> Read<Option<(&'a Field, &'static str)>> {
        let mut chosen: Option<(&Field, _)> = None;
        for key in self.owner.spellings(Key::Transport) {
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

    fn program(&mut self, command: &'a Field) -> Read<Program> {
        let args = self.take(&["args"])?.map(Field::list).transpose()?;
        let (offset, mut args) = (command.value.offset, args.unwrap_or_default());
        let mut words = Vec::new();
        let program = if let Some(line) = command.value.scalar() {
            // Beside `args` it can only be one word: a path that was copied with its quotes.
            let split = command_line::split_command(line)
                .filter(|split| (args.is_empty() || split.len() == 1) && *split != [line.trim()]);
            for word in split.unwrap_or_default() {
                words.push(match words.is_empty() {
                    true => self.path(offset, &word)?,
                    false => self.notation.parse(offset, &word)?,
                });
            }
            line.trim()
        } else {
            let mut all = command.list()?.into_iter();
            let (_, program) = all.next().ok_or_else(|| command.problem("is empty"))?;
            args.splice(..0, all);
            program
        };
        let args = args.iter().map(|(at, arg)| self.notation.parse(*at, arg));
        let args = args.collect::<Read<_>>()?;
        let (env_file, cwd) = (self.setting(Key::EnvFile)?, self.take_filled(&["cwd"])?);
        let path = |field: &Field| self.path(field.value.offset, field.text()?.trim());
        Ok(Program {
            command: self.path(offset, program)?,
            args,
            words,
            env_file: env_file.map(path).transpose()?,
            cwd: cwd.map(path).transpose()?,
            env: self.env()?,
            pass_env: Vec::new(),
            inherit_env: false,
            sandbox: self.sandbox()?,
        })
    }

    fn env(&mut self) -> Read<Vec<(String, Template)>> {
        let (mut seen, mut variables) = (HashMap::new(), Vec::new());
        for field in members(self.setting(Key::Env)?)? {
            let name = field.key.trim();
            if name.is_empty() || name.contains(['=', '\0']) {
                return Err(field.problem("is not the name of a variable"));
            }
            if let Some(first) = seen.insert(name, field) {
                return Err(field.repeats(first));
            }
            variables.push((name.to_owned(), self.value(field, field.text()?)?));
        }
        Ok(variables)
    }

    fn headers(&mut self) -> Read<Vec<(String, Template)>> {
        let (mut seen, mut headers) = (HashMap::new(), Vec::new());
        for field in members(self.setting(Key::Headers)?)? {
            let name = field.key.trim();
            if let Some(first) = seen.insert(name.to_ascii_lowercase(), field) {
                return Err(field.repeats(first));
            }
            // `Bearer abc` copied from a web page may have a no-break space.
            let value = field.text()?.trim().replace('\u{a0}', " ");
            headers.push((name.to_owned(), self.value(field, &value)?));
        }
        Ok(headers)
    }

    pub(super) fn duration(&mut self, field: Option<&Field>) -> Read<Option<Duration>> {
        let Some(field) = field else { return Ok(None) };
        let wrong = || field.problem("must be a number that is not negative");
        let text = field.value.scalar().ok_or_else(wrong)?.trim();
        let number: f64 = text.replace('_', "").parse().map_err(|_| wrong())?;
        let mut warn = |predicate| self.warnings.push(field.problem(predicate));
        if number == 0.0 {
            warn("is 0, and every wait must end, so the default applies");
            return Ok(None);
        }
        let in_seconds = match self.owner.client.timeout {
            _ if field.folded.ends_with("sec") => true,
            _ if field.folded.ends_with("ms") => false,
            // Those clients allow an hour at most, so a larger number was meant for another.
            Unit::Seconds => number <= 3600.0,
            Unit::Unclear if number < 1000.0 => {
                warn("is below 1000, so it is read as seconds, not milliseconds");
                true
            }
            Unit::Unclear | Unit::Milliseconds => false,
        };
        let seconds = if in_seconds { number } else { number / 1000.0 };
        Duration::try_from_secs_f64(seconds)
            .map(|limit| Some(limit.clamp(Duration::from_millis(1), LONGEST_WAIT)))
            .map_err(|_| wrong())
    }

    pub(super) fn client(&self) -> &'static Client {
        self.owner.client
    }

    /// For a table in which nothing can restrict tools.
    pub(super) fn ignore_unused(&mut self, node: &Node) {
        let fields = node.fields().iter();
        let unused = fields.filter(|it| !self.used.contains(&it.offset) && !it.value.is_blank());
        self.warnings
            .extend(unused.map(|it| it.problem("is ignored")));
    }

    pub(super) fn report_unused(&mut self, node: &Node) -> Read<()> {
        let unprompted = self.owner.spellings(Key::Unprompted);
        let fields = node.fields().iter();
        for field in fields.filter(|field| !self.used.contains(&field.offset)) {
            let (key, kind) = (field.folded.as_str(), &field.value.kind);
            let restricts = RESTRICTS.iter().any(|word| key.contains(word))
                && !unprompted.contains(&key)
                && (key.contains("tool") || key.contains("list") || matches!(kind, Kind::List(_)));
            let is_on = !field.value.is_blank()
                // An empty list of the only tools is none.
                || restricts && (key.contains("allow") || key.contains("inclu")) && matches!(kind, Kind::List(_));
            if !is_on || LABELS.contains(&key) || key.starts_with(['/', '$']) {
                continue;
            }
            self.warnings.push(field.problem(match key {
                "required" => "is ignored: an imported server is never required",
                _ if unprompted.contains(&key) => {
                    "is ignored: `[permissions]` decides what needs approval"
                }
                _ if restricts => {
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

    /// A variable's or a header's value, or an address. No shell will see those, so text that looks
    /// like a reference is pointed out.
    pub(super) fn value(&mut self, field: &Field, text: &str) -> Read<Template> {
        let template = self.notation.parse(field.value.offset, text)?;
        let looks_like_one = |it: &str| it.contains("${") || it.starts_with("Bearer $");
        if template.as_literal() == Some(text) && looks_like_one(text) {
            let client = self.owner.client.name;
            let warning =
                format!("has no reference that {client} fills in, and is passed on as text");
            self.warnings.push(field.problem(&warning));
        }
        Ok(template)
    }

    /// As text, `$HOME/bin/x` could only name a path that nobody meant, whatever the client does.
    pub(super) fn path(&self, offset: usize, text: &str) -> Read<Template> {
        let always = [Reference::Braced, Reference::Capitals, Reference::Home];
        let references = &[self.notation.references, &always].concat();
        let notation = Notation {
            references,
            ..self.notation
        };
        notation.parse(offset, text)
    }
}

fn members(map: Option<&Field>) -> Read<impl Iterator<Item = &Field>> {
    let fields = map.map(Field::map).transpose()?.unwrap_or_default();
    Ok(fields.iter().filter(|field| !field.is_null()))
}
