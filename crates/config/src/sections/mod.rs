//! The tables of `toolrack.toml`, one module each. A section holds what the file says, and
//! turns it into the builder of the crate that does the work.

#[macro_use]
mod apply;

mod agent;
mod audit;
mod budget;
mod choices;
mod flow;
mod limits;
mod login;
mod model;
mod oauth2;
mod permissions;
mod roots;
mod rule;
mod run_limits;
mod sandbox;
mod search;
mod serve;
mod server;
mod store;
mod vault;

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Deserialize;
use toolrack_core::{Error, ErrorKind, Result};
use toolrack_protocol_mcp_client::clean_name;

pub(crate) use agent::{AgentSection, ExternalSection};
pub(crate) use audit::AuditSection;
#[cfg(feature = "api-key")]
pub(crate) use serve::LiveKeys;
pub(crate) use server::{NO_SOURCE, ServerSection};

use crate::file::{Located, Source, require_feature, suggestion};
use crate::text::{Expander, Text};
use crate::{DEFAULT_AGENT, Names};

/// Servers, their credentials, permissions and agents, for toolrack.
#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(title = "toolrack.toml")]
pub(crate) struct Document {
    /// Other clients' server lists, read as they are, by path. Default: `[]`.
    pub(crate) import: Vec<Text>,
    /// Whether a server with no `ask_except` asks before every call. Default: `false`.
    pub(crate) ask_by_default: bool,
    /// MCP servers, by name. A server's name starts the name of each of its tools.
    pub(crate) servers: BTreeMap<String, Located<ServerSection>>,
    /// Where `${vault:PATH#KEY}` is read. Default: from `VAULT_ADDR` and `VAULT_TOKEN`.
    pub(crate) vault: Option<Located<vault::VaultSection>>,
    /// Which calls are allowed, asked about or denied, for every agent.
    pub(crate) permissions: permissions::PermissionsSection,
    /// Models for agents to run on, or for `[search]`, by name.
    pub(crate) models: BTreeMap<String, Located<model::ModelSection>>,
    /// Agents, by name. Unless it is defined here, the agent `default` has every server.
    pub(crate) agents: BTreeMap<String, AgentSection>,
    /// The gateway. Its auth, routes and host settings apply only over HTTP.
    pub(crate) serve: serve::ServeSection,
    /// How tools are searched, wherever `tools = "search"`.
    pub(crate) search: search::SearchSection,
    /// Where approvals, suspended runs and threads are kept. Default: a SQLite file.
    pub(crate) store: Option<Located<store::StoreSection>>,
    /// With this table, log-ins are kept in the store. Default: in the user's state folder.
    pub(crate) login: Option<Located<login::LoginsSection>>,
    /// With this table, each call adds a line to the audit trail.
    pub(crate) audit: Option<AuditSection>,
    /// The runtime's timeouts and capacities.
    pub(crate) limits: limits::LimitsSection,
}

impl Document {
    /// Whether `ask_by_default` applies to the server of this cleaned name.
    pub(crate) fn asks_for_all_of(&self, server: &str) -> bool {
        let mut excepting = self.servers.iter().filter(|it| it.1.value.has_ask_except());
        self.ask_by_default && excepting.all(|(key, _)| clean_name(key) != server)
    }

    /// Checks what no single key can show.
    pub(crate) fn validate(&self, source: &Source) -> Result<()> {
        if let Some(vault) = &self.vault {
            let fail = |problem| source.error_at(vault.offset, format!("vault: {problem}"));
            vault.value.validate().map_err(fail)?;
        }
        if let Some(store) = &self.store {
            let fail = |problem| source.error_at(store.offset, format!("store: {problem}"));
            require_feature("store", cfg!(feature = "store")).map_err(fail)?;
        }
        if let Some(login) = &self.login {
            let fail = |problem| source.error_at(login.offset, format!("login: {problem}"));
            require_feature("login", cfg!(feature = "login")).map_err(fail)?;
            require_feature("store", cfg!(feature = "store")).map_err(fail)?;
        }
        self.permissions.validate(source)?;
        for agent in self.agents.values() {
            agent.permissions.validate(source)?;
            search::validate(&agent.pinned, source)?;
        }
        search::validate(&self.serve.pinned, source)?;
        self.serve.validate(source)?;
        self.validate_callers(source)?;
        self.validate_runs(source)?;
        self.validate_servers(source)
    }

    pub(crate) fn agent_names(&self) -> impl Iterator<Item = &str> {
        let defined = self.agents.keys().map(String::as_str);
        defined
            .filter(|name| *name != DEFAULT_AGENT)
            .chain([DEFAULT_AGENT])
    }

    fn validate_callers(&self, source: &Source) -> Result<()> {
        for text in self.serve.selected_agents() {
            if let Some(name) = text.as_literal()
                && !self.agent_names().any(|known| known == name)
            {
                let (hint, name) = (suggestion(name, self.agent_names()), name.escape_debug());
                let problem = format!("there is no agent `{name}`{hint}");
                return Err(source.error_at(text.offset, problem));
            }
        }
        if let Some(offset) = self.serve.credential_without_agent()
            && let Some(example) = self.agents.keys().next()
        {
            let mut problem = format!(
                "this file defines agents, so each API key and `jwt` must name its own; add a \
                 line such as `agent = {example:?}`"
            );
            if !self.agents.contains_key(DEFAULT_AGENT) {
                problem += ", or `agent = \"default\"` to give it every server";
            }
            return Err(source.error_at(offset, problem));
        }
        Ok(())
    }

    fn validate_runs(&self, source: &Source) -> Result<()> {
        for (name, model) in &self.models {
            let name = name.escape_debug();
            let fail = |problem| source.error_at(model.offset, format!("models.{name}: {problem}"));
            model.value.validate().map_err(fail)?;
        }
        let embedder = self.search.model.as_ref();
        if let Some(text) = embedder
            && let Some(model) = text.as_literal().and_then(|it| self.models.get(it))
            && !model.value.may_embed()
        {
            let problem =
                r#"embeddings need a model with `provider = "openai"`, at any `base_url`"#;
            return Err(source.error_at(text.offset, problem));
        }
        let of_agents = self.agents.values().flat_map(|agent| &agent.model);
        for text in of_agents.chain(embedder) {
            if let Some(name) = text.as_literal()
                && !self.models.contains_key(name)
            {
                let hint = suggestion(name, self.models.keys().map(String::as_str));
                let problem = format!("there is no `[models.{}]`{hint}", name.escape_debug());
                return Err(source.error_at(text.offset, problem));
            }
        }
        let called = self.agents.values().flat_map(|agent| &agent.agents);
        let routed = self.serve.routed_agents();
        for text in called.chain(&self.serve.agents).chain(&routed) {
            if let Some(name) = text.as_literal() {
                self.runnable(name)
                    .map_err(|error| source.error_at(text.offset, error))?;
            }
        }
        Ok(())
    }

    /// The name that `text` gives, and that model's section.
    #[cfg(feature = "models")]
    pub(crate) async fn model(
        &self,
        text: &Text,
        expand: &Expander,
    ) -> Result<(String, &model::ModelSection)> {
        let name = expand.text(text).await?;
        let problem = "this expands to a name that no model has";
        let model = self.models.get(&name);
        let model = model.ok_or_else(|| expand.source.error_at(text.offset, problem))?;
        Ok((name, &model.value))
    }

    /// The section of `name`, if that is an agent with a model.
    pub(crate) fn runnable(&self, name: &str) -> Result<&AgentSection> {
        let shown = name.escape_debug();
        match self.agents.get(name) {
            Some(section) if section.model.is_some() => Ok(section),
            None if name != DEFAULT_AGENT => {
                let hint = suggestion(name, self.agent_names());
                let message = format!("there is no agent `{shown}`{hint}");
                Err(Error::new(ErrorKind::AgentNotFound, message))
            }
            _ => {
                let message = format!(
                    "agent `{shown}` cannot run without a model; add a `[models.NAME]`, and \
                     `model = \"NAME\"` under `[agents.{shown}]`"
                );
                Err(Error::new(ErrorKind::InvalidConfig, message))
            }
        }
    }

    /// The agents that `texts` name, each of which must have a model.
    pub(crate) async fn runnables(&self, texts: &[Text], expand: &Expander) -> Result<Names> {
        let mut names = Names::new();
        for text in texts {
            let name = expand.text(text).await?;
            if self.runnable(&name).is_err() {
                let problem = "this expands to a name that no agent with a model has";
                return Err(expand.source.error_at(text.offset, problem));
            }
            names.insert(name);
        }
        Ok(names)
    }

    /// These agents, and all that their runs can lead to.
    pub(crate) async fn with_delegates(&self, agents: Names, expand: &Expander) -> Result<Names> {
        let (mut found, mut waiting) = (Names::new(), agents);
        while let Some(name) = waiting.pop_first() {
            let section = self.runnable(&name)?;
            if found.insert(name) {
                waiting.extend(self.runnables(&section.agents, expand).await?);
            }
        }
        Ok(found)
    }

    fn validate_servers(&self, source: &Source) -> Result<()> {
        let mut names = BTreeMap::new();
        for (key, server) in &self.servers {
            let (name, shown) = (clean_name(key), key.escape_debug());
            let fail =
                |problem| source.error_at(server.offset, format!("servers.{shown}: {problem}"));
            server
                .value
                .validate(!self.import.is_empty())
                .map_err(fail)?;
            if let Some(other) = names.insert(name.clone(), key) {
                let other = other.escape_debug();
                return Err(fail(format!(
                    "this and `{other}` both come out as `{name}`; rename one of them"
                )));
            }
        }
        // The names in other files are known only once a plan has read them.
        if !self.import.is_empty() {
            return Ok(());
        }
        let wanted = self.agents.values().flat_map(AgentSection::servers);
        let mut literal = wanted.filter_map(|text| Some((text.offset, text.as_literal()?)));
        match literal.find(|(_, name)| !names.contains_key(&clean_name(name))) {
            Some((offset, name)) => {
                let hint = suggestion(name, names.keys().map(String::as_str));
                let name = name.escape_debug();
                Err(source.error_at(offset, format!("there is no server `{name}`{hint}")))
            }
            None => Ok(()),
        }
    }
}
