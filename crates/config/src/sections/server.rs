//! `[servers.NAME]`

use std::collections::BTreeMap;
use std::num::NonZeroUsize;
use std::time::Duration;

use futures_util::future::try_join_all;
use schemars::JsonSchema;
use serde::Deserialize;
use toolrack_core::Result;
use toolrack_core::text::with_home;
use toolrack_protocol_mcp_client::import::env_variables;
use toolrack_protocol_mcp_client::{Offer, Protocol, Server, Start, Transport};

use super::login::LoginSection;
use super::oauth2::OAuth2Section;
use super::roots::Roots;
use super::sandbox::SandboxSection;
use crate::file::require_feature;
use crate::text::{Expander, Rotating, RotatingHeader, Setting, SettingValue, Text};

/// An MCP server, with a `command` or a `url`. With neither, it adjusts an imported one.
#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "Server")]
pub(crate) struct ServerSection {
    /// A program on the `PATH`, a path or, without `args`, a command line. No shell is involved.
    command: Option<Text>,
    /// The command's arguments. Default: `[]`.
    args: Option<Vec<Text>>,
    /// Variables to set, beside a few basic ones such as `PATH` and `HOME`. Default: `{}`.
    env: Option<BTreeMap<String, Text>>,
    /// A file of `NAME=value` lines, which `env` overrides.
    pub(crate) env_file: Option<Text>,
    /// Names of variables to hand on to the command. Default: `[]`.
    pass_env: Option<Vec<Text>>,
    /// Hand the whole environment on to the command. Default: `false`.
    inherit_env: Option<bool>,
    /// The command's working folder. Default: this file's folder.
    cwd: Option<Text>,
    /// Confine the command. Default: it has all of your rights.
    sandbox: Option<SandboxSection>,

    /// The server's address, tried as Streamable HTTP, then as legacy SSE.
    url: Option<Text>,
    /// Sent with every request. Their files and Vault secrets can rotate. Default: `{}`.
    headers: Option<BTreeMap<String, Text>>,
    /// Use HTTP/2 where TLS offers it. Default: `true`.
    http2: Option<bool>,
    /// Where legacy SSE posts its messages. Default: where the server announces.
    sse_endpoint: Option<Text>,
    /// Get access tokens for this server, with the client-credentials grant.
    oauth2: Option<OAuth2Section>,
    /// Settings for `toolrack login`. Most servers need none.
    pub(crate) login: Option<LoginSection>,
    /// A PEM file of certificate authorities to trust for this server, beside the system's.
    pub(crate) ca_file: Option<Text>,

    /// `"sse"` skips Streamable HTTP. Default: `"http"` for a `url`, `"stdio"` for a `command`.
    transport: Option<Setting<Transport>>,
    /// The MCP revision to speak, or `"auto"` to probe for it. Default: `"2025-11-25"`.
    protocol: Option<Setting<Protocol>>,
    /// The time for connecting and listing tools. Default: `"60s"`.
    startup_timeout: Option<Setting<Duration>>,
    /// The time for the probe of `protocol = "auto"`, and for listing prompts or resources. Default: `"10s"`.
    probe_timeout: Option<Setting<Duration>>,
    /// The longest silence during a call. Progress resets it. Default: `"60s"`.
    timeout: Option<Setting<Duration>>,
    /// The time for a whole call. Default: `"30m"`.
    max_duration: Option<Setting<Duration>>,
    /// Restart or reopen a server that is lost. Default: `true`.
    reconnect: Option<bool>,
    /// `"lazy"` starts it at its first call, and stops it when idle. Default: `"eager"`.
    start: Option<Setting<Start>>,
    /// How long a lazy server keeps running after its last call. Default: `"10m"`.
    idle_timeout: Option<Setting<Duration>>,
    /// With `false`, start without the server and keep trying. Default: `true`.
    required: Option<bool>,
    /// Give the server's skills to the agents that have it. Default: `false`.
    skills: Option<bool>,
    /// What agents get of it. Default: its tools, and the rest where all of those are open.
    offer: Option<Vec<Setting<Offer>>>,
    /// With `false`, callers see the server's own names. Selectors keep the prefix. Default: `true`.
    prefix: Option<bool>,
    /// Pass the server's sampling requests on to the caller. Default: `false`.
    sampling: Option<bool>,
    /// The folders that the server is told of, or `"caller"` for the caller's. Default: none.
    roots: Option<Roots>,
    /// Tools that may be sent again when the outcome is unknown. Default: `[]`.
    retry_safe: Option<Vec<Text>>,
    /// Tools to keep, by the server's own names; `*` is a wildcard. Default: all.
    include: Option<Vec<Text>>,
    /// Tools to drop, by the server's own names; `*` is a wildcard. Default: `[]`.
    exclude: Option<Vec<Text>>,
    /// Tools that need approval, by the server's own names; `*` is a wildcard. Default: `[]`.
    ask: Option<Vec<Text>>,
    /// The only tools that need no approval, by the server's own names. Default: all.
    ask_except: Option<Vec<Text>>,
    /// New names for tools, as `{ old = "new" }`, by the server's own names. Default: `{}`.
    rename: Option<BTreeMap<String, Text>>,
    /// The largest message from the server. Default: `16777216`.
    max_message_bytes: Option<NonZeroUsize>,
    /// The deepest nesting in a message from the server. Default: `128`.
    max_depth: Option<NonZeroUsize>,
    /// The most tools that the server may list. Default: `10000`.
    max_tools: Option<NonZeroUsize>,
}

pub(crate) const NO_SOURCE: &str = "give a `command` to start, or a `url` to reach";

impl ServerSection {
    pub(super) fn validate(&self, has_imports: bool) -> Result<(), String> {
        match (&self.command, &self.url) {
            (Some(_), Some(_)) => return Err("give `command` or `url`, not both".into()),
            (None, None) if !has_imports => return Err(NO_SOURCE.into()),
            (None, None) if self.args.is_some() || self.transport.is_some() => {
                return Err("an imported server keeps its `args` and `transport`".into());
            }
            (None, None) => {}
            (command, _) => self.check_fit(command.is_some())?,
        }
        let start = self
            .start
            .as_ref()
            .map(|it| it.text().as_literal().map(Start::parse));
        if self.idle_timeout.is_some() && matches!(start, None | Some(Some(Ok(Start::Eager)))) {
            return Err(r#"`idle_timeout` is only for a server with `start = "lazy"`"#.into());
        }
        if self.login.is_some() {
            require_feature("login", cfg!(feature = "login"))?;
        }
        let Some(oauth2) = &self.oauth2 else {
            return Ok(());
        };
        if self.authorization().is_some() {
            return Err("`oauth2` sets the `authorization` header; remove one of the two".into());
        }
        oauth2.validate()
    }

    /// Whether it only adjusts the imported server of its name.
    pub(crate) fn is_adjustment(&self) -> bool {
        self.command.is_none() && self.url.is_none()
    }

    /// Fails for a key that is for the other kind of server.
    pub(crate) fn check_fit(&self, is_child: bool) -> Result<(), String> {
        let for_command = [
            ("args", self.args.is_some()),
            ("env", self.env.is_some()),
            ("env_file", self.env_file.is_some()),
            ("pass_env", self.pass_env.is_some()),
            ("inherit_env", self.inherit_env.is_some()),
            ("cwd", self.cwd.is_some()),
            ("sandbox", self.sandbox.is_some()),
        ];
        let for_url = [
            ("headers", self.headers.is_some()),
            ("sse_endpoint", self.sse_endpoint.is_some()),
            ("http2", self.http2.is_some()),
            ("oauth2", self.oauth2.is_some()),
            ("login", self.login.is_some()),
            ("ca_file", self.ca_file.is_some()),
        ];
        let (misfits, needed) = match is_child {
            true => (for_url.as_slice(), "url"),
            false => (for_command.as_slice(), "command"),
        };
        match misfits.iter().find(|(_, is_set)| *is_set) {
            Some((key, _)) => Err(format!("`{key}` is only for a server with a `{needed}`")),
            None => Ok(()),
        }
    }

    fn authorization(&self) -> Option<&Text> {
        let mut headers = self.headers.iter().flatten();
        let header = headers.find(|(name, _)| name.trim().eq_ignore_ascii_case("authorization"));
        header.map(|(_, value)| value)
    }

    /// Whether `oauth2` or `headers` gives its requests an `Authorization`.
    #[cfg(feature = "login")]
    pub(crate) async fn has_authorization(&self, expand: &Expander) -> Result<bool> {
        Ok(match self.authorization() {
            Some(value) if value.can_change() || value.as_literal().is_some() => true,
            Some(value) => !expand.text(value).await?.is_empty(),
            None => self.oauth2.is_some(),
        })
    }

    pub(crate) fn is_required(&self) -> bool {
        self.required.unwrap_or(!self.is_adjustment())
    }

    pub(crate) fn has_prefix(&self) -> bool {
        self.prefix.unwrap_or(true)
    }

    /// The transport, as far as it is known without expanding anything.
    pub(crate) fn transport(&self) -> Transport {
        let chosen = self.transport.as_ref().and_then(|t| t.text().as_literal());
        match (&self.command, chosen.map(Transport::parse)) {
            (Some(_), _) => Transport::Stdio,
            (None, Some(Ok(Transport::Sse))) => Transport::Sse,
            (None, _) => Transport::Http,
        }
    }

    pub(crate) fn has_ask_except(&self) -> bool {
        self.ask_except.is_some()
    }

    /// A server that has nothing but those of its filters which need no expanding.
    pub(crate) fn literal_filters(&self, name: &str) -> Server {
        fn literal(texts: &Option<Vec<Text>>) -> impl Iterator<Item = Option<&str>> {
            texts.iter().flatten().map(Text::as_literal)
        }
        let whole = |texts: &Option<Vec<Text>>| {
            let names = literal(texts).map(|it| it.map(String::from));
            Option::<Vec<_>>::from_iter(names).filter(|_| texts.is_some())
        };
        let server = Server::stdio(name, "")
            .exclude(literal(&self.exclude).flatten())
            .ask(literal(&self.ask).flatten());
        let server = whole(&self.include)
            .into_iter()
            .fold(server, Server::include);
        whole(&self.ask_except)
            .into_iter()
            .fold(server, Server::ask_except)
    }

    /// `imported` is the server that it adjusts, if it has no source of its own.
    pub(crate) async fn build(
        &self,
        name: &str,
        imported: Option<Server>,
        expand: &Expander,
    ) -> Result<Server> {
        let recording = expand.recording();
        let server = match imported {
            Some(server) => server,
            None => self.source(name, &recording).await?,
        };
        let server = self.with_process(server, &recording).await?;
        let server = self.with_http(server, &recording).await?;
        // A server that fails often repeats its arguments on stderr, which our errors quote.
        let mut server = recording
            .into_recorded()
            .into_iter()
            .fold(server, Server::redact);
        if let Some(section) = &self.sandbox {
            let sandbox = section.build(server.confinement(), expand).await?;
            server = server.sandbox(sandbox);
        }
        if let Some(protocol) = expand.setting(&self.protocol).await? {
            server = server.protocol(protocol);
        }
        if let Some(start) = expand.setting(&self.start).await? {
            server = server.start(start);
        }
        server = apply!(self => server, expand, durations: [
            startup_timeout, probe_timeout, timeout, max_duration, idle_timeout,
        ]);
        server = apply!(self => server, counts: [max_message_bytes, max_depth, max_tools]);
        if let Some(reconnect) = self.reconnect {
            server = server.reconnect(reconnect);
        }
        if let Some(skills) = self.skills {
            server = server.skills(skills);
        }
        if let Some(offer) = &self.offer {
            server = server.offer(try_join_all(offer.iter().map(|it| expand.value(it))).await?);
        }
        if let Some(roots) = &self.roots {
            server = roots.apply(server, expand).await?;
        }
        if let Some(tools) = &self.retry_safe {
            server = server.retry_safe(expand.list(tools).await?);
        }
        if let Some(tools) = &self.include {
            server = server.include(expand.list(tools).await?);
        }
        if let Some(tools) = &self.exclude {
            server = server.exclude(expand.list(tools).await?);
        }
        if let Some(tools) = &self.ask {
            server = server.ask(expand.list(tools).await?);
        }
        if let Some(tools) = &self.ask_except {
            server = server.ask_except(expand.list(tools).await?);
        }
        for (old, new) in self.rename.iter().flatten() {
            server = server.rename(old, expand.text(new).await?);
        }
        let server = server.sampling(self.sampling.unwrap_or(false));
        Ok(server
            .prefix(self.has_prefix())
            .required(self.is_required()))
    }

    async fn source(&self, name: &str, expand: &Expander) -> Result<Server> {
        let transport = expand.setting(&self.transport).await?;
        match (&self.command, &self.url, transport) {
            (Some(command), _, None | Some(Transport::Stdio)) => {
                let command = expand.text(&command.with_leading_variable()).await?;
                self.child(name, command, expand).await
            }
            (_, Some(url), None | Some(Transport::Http)) => {
                Ok(Server::http(name, expand.text(url).await?))
            }
            (_, Some(url), Some(Transport::Sse)) => Ok(Server::sse(name, expand.text(url).await?)),
            _ => {
                let offset = self.transport.as_ref().map_or(0, |t| t.text().offset);
                let problem =
                    r#"`transport` is "stdio" for a `command`, and "http" or "sse" for a `url`"#;
                Err(expand.source.error_at(offset, problem))
            }
        }
    }

    async fn child(&self, name: &str, command: String, expand: &Expander) -> Result<Server> {
        let source = &expand.source;
        let has_args = self.args.as_ref().is_some_and(|args| !args.is_empty());
        let (program, words) = source.command(&command, has_args);
        let mut server = Server::stdio(name, program)
            .args(words)
            .cwd(source.folder());
        for arg in self.args.iter().flatten() {
            server = server.arg(&*with_home(&expand.text(arg).await?));
        }
        Ok(server)
    }

    async fn with_process(&self, mut server: Server, expand: &Expander) -> Result<Server> {
        if let Some(cwd) = &self.cwd {
            server = server.cwd(expand.source.resolve(&expand.text(cwd).await?));
        }
        for (key, value) in
            env_variables(&expand.file_at(&self.env_file).await?.unwrap_or_default())
        {
            server = server.env(key, value);
        }
        for (key, value) in self.env.iter().flatten() {
            server = server.env(key, &*with_home(&expand.text(value).await?));
        }
        for key in self.pass_env.iter().flatten() {
            server = server.pass_env(expand.text(key).await?);
        }
        if let Some(inherit) = self.inherit_env {
            server = server.inherit_env(inherit);
        }
        Ok(server)
    }

    async fn with_http(&self, mut server: Server, expand: &Expander) -> Result<Server> {
        for (key, value) in self.headers.iter().flatten() {
            server = if value.can_change() {
                // An optional server reads it at each attempt, and so outlasts a Vault that is down.
                if self.is_required() {
                    expand.text(value).await?;
                }
                let (name, value) = (key.clone(), Rotating::new(value, expand).await?);
                server.signer(RotatingHeader { name, value })
            } else {
                match expand.text(value).await? {
                    // This is how `${NAME:-}` makes a header optional.
                    text if text.is_empty() && value.as_literal().is_none() => server,
                    text => server.header(key, text),
                }
            };
        }
        #[cfg(feature = "oauth2")]
        if let Some(oauth2) = &self.oauth2 {
            server = server.signer(oauth2.build(expand, self.is_required()).await?);
        }
        if let Some(pem) = expand.file_at(&self.ca_file).await? {
            server = server.ca_certificate(pem);
        }
        if let Some(endpoint) = &self.sse_endpoint {
            server = server.sse_endpoint(expand.text(endpoint).await?);
        }
        Ok(self.http2.into_iter().fold(server, Server::http2))
    }
}
