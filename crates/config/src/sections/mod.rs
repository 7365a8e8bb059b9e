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
mod router;
mod rule;
mod run_limits;
mod runnable;
mod sandbox;
mod search;
mod serve;
mod server;
mod store;
mod task;
mod vault;

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Deserialize;
use toolrack_core::Result;
use toolrack_protocol_mcp_client::clean_name;

pub(crate) use agent::{AgentSection, ExternalSection};
pub(crate) use audit::AuditSection;
#[cfg(feature = "api-key")]
pub(crate) use serve::LiveKeys;
pub(crate) use server::{NO_SOURCE, ServerSection};

use crate::DEFAULT_AGENT;
use crate::file::{Located, Source, require_feature, suggestion};
use crate::text::Text;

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
    /// Routers, by name. Each hands an input to one of some agents.
    routers: BTreeMap<String, Located<router::RouterSection>>,
    /// Tasks, by name: model calls with schemas, for agents to call or for `toolrack run`.
    pub(crate) tasks: BTreeMap<String, Located<task::TaskSection>>,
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
        for text in self.serve.grants().flatten() {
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
