//! Picking the agents and servers of a scope, and expanding only those.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use toolrack_core::file::OWN_FOLDER;
use toolrack_core::{
    Agent, Cancellation, Error, ErrorKind, Result, Runtime, RuntimeBuilder, Store,
};
use toolrack_protocol_mcp_client::{Server, Transport, clean_name, servers};

use super::declared::{AgentsServers, DeclaredServers};
use super::own_files::OwnFiles;
use super::{Job, Plan, PlannedServer};
use crate::file::suggestion;
use crate::imports::{self, Imported};
use crate::lock_file::LockFile;
use crate::sections::{AgentSection, ExternalSection, ServerSection};
use crate::text::VaultOnDemand;
use crate::{Config, DEFAULT_AGENT, Names, Scope};

/// The keys of a server that its signers are made from.
const SIGNER_KEYS: [&str; 4] = ["ca_file", "headers", "login", "oauth2"];

impl Config {
    /// Starts every server and agent. [`plan`](Self::plan) starts a part, or adds to it.
    pub async fn start(&self) -> Result<Runtime> {
        self.plan(&Scope::all()).await?.start().await
    }

    /// Expands the references that `scope` needs and reads `toolrack.lock`, if there is one beside
    /// the file. It starts nothing yet.
    pub async fn plan(&self, scope: &Scope) -> Result<Plan> {
        plan(self, scope).await
    }
}

async fn plan(config: &Config, scope: &Scope) -> Result<Plan> {
    let job = Job::Part(scope.clone());
    let (document, expand) = (&config.document, &config.expander);
    let all = declared_servers(config).await?;
    let unprefixed = document
        .servers
        .iter()
        .filter(|(_, it)| !it.value.has_prefix());
    let scope = &scope.widened(&all, unprefixed.map(|(key, _)| clean_name(key)).collect());
    let imported = config.imported().await?;
    let mut own_files = OwnFiles::of(config, imported).await;
    let (store, files) = store(config).await?.unzip();
    own_files.store = files.unwrap_or_default();
    let mut planner = Planner {
        config,
        scope,
        imported,
        own_files: &own_files,
        known: document
            .servers
            .keys()
            .map(|key| (clean_name(key), key.as_str()))
            .collect(),
        servers: Vec::new(),
        places: BTreeMap::new(),
        offered: Vec::new(),
    };
    let permissions = document.permissions.build(None, expand).await?;
    let mut builder = Runtime::builder().limits(document.limits.build(expand).await?);
    if document.vault.is_some() {
        builder = builder.credentials(VaultOnDemand(expand.clone()));
    }
    builder = store.iter().cloned().fold(builder, RuntimeBuilder::store);
    if config.has_file {
        builder = builder.label(expand.source.file_name());
    }
    let lock = if config.has_file {
        LockFile::beside(&expand.source).read().await?
    } else {
        None
    };

    if scope.agent.is_none() {
        planner.place_servers(planner.every_server()).await;
    }
    let (mut grants, mut planned_agents) = (Vec::new(), Vec::new());
    let empty = AgentSection::default();
    let running = document.with_delegates(scope.runs.clone(), expand).await?;
    for (name, section) in agents(config, scope, &running)? {
        let is_idle =
            scope.is_idle && scope.agent.as_deref() == Some(name) && !running.contains(name);
        let section = if is_idle { Some(&empty) } else { section };
        let offered_before = planner.offered.len();
        let (agent, places) = planner.agent(name, section).await?;
        let agent = agent.extension(AgentsServers(planner.offered[offered_before..].to_vec()));
        #[cfg(feature = "models")]
        let agent = match section {
            Some(section) if scope.agent.is_none() || running.contains(name) => {
                super::runs::equip(agent, section, config, scope).await?
            }
            _ => agent,
        };
        planned_agents.push((name.to_owned(), agent));
        grants.push((name.to_owned(), places));
    }
    #[cfg(feature = "models")]
    let mut builder = super::runs::enable(builder, config, scope, &running).await?;
    builder = builder.plugin(DeclaredServers(all.clone()));
    planner.offered.sort();
    planner.offered.dedup();
    let mut disabled = planner.imported.disabled.iter();
    scope.find_among(&planner.offered).map_err(|error| {
        match disabled.find(|name| scope.wants(name)) {
            Some(name) => Error::new(error.kind(), switched_off(name)),
            None => error,
        }
    })?;

    let plan = Plan {
        served_agent: scope.agent.as_deref().unwrap_or(DEFAULT_AGENT).to_owned(),
        config: config.clone(),
        job,
        builder,
        permissions,
        agents: planned_agents,
        protected: own_files.protected(),
        declared_servers: all,
        servers: planner.servers,
        grants,
        needs: Vec::new(),
        lock,
        has_audit: true,
        approving: None,
        #[cfg(feature = "api-key")]
        api_keys: None,
        additions: Vec::new(),
        cancellation: Cancellation::new(),
        waits_for_optional: false,
        optional_wait: None,
    };
    #[cfg(feature = "login")]
    let plan = super::logins::add(plan, config, scope, store).await?;
    Ok(plan)
}

/// The config's store, and the files that it keeps.
#[cfg_attr(not(feature = "store"), allow(unused_variables))]
async fn store(config: &Config) -> Result<Option<(Arc<dyn Store>, Vec<PathBuf>)>> {
    #[cfg(feature = "store")]
    if let Some(store) = crate::store::StoreOnDemand::of(config) {
        let files = store.files().await;
        return Ok(Some((crate::store::scoped(config, store).await?, files)));
    }
    Ok(None)
}

/// Every server that the config names, even one that is switched off or an agent's own.
pub(super) async fn declared_servers(config: &Config) -> Result<Vec<String>> {
    let (document, imported) = (&config.document, config.imported().await?);
    let mut names = Vec::from_iter(document.servers.keys().map(|key| clean_name(key)));
    names.extend(imported.entries.keys().chain(&imported.disabled).cloned());
    for section in document.agents.values().flat_map(AgentSection::external) {
        let name = config.expander.text(&section.name).await;
        names.extend(name.as_deref().map(clean_name));
    }
    Ok(names)
}

/// The agents of the scope. `default` has no section unless the file gives it one.
fn agents<'a>(
    config: &'a Config,
    scope: &'a Scope,
    running: &Names,
) -> Result<Vec<(&'a str, Option<&'a AgentSection>)>> {
    let mut agents = BTreeMap::from([(DEFAULT_AGENT, None)]);
    let defined = config.document.agents.iter();
    agents.extend(defined.map(|(name, section)| (name.as_str(), Some(section))));
    let Some(wanted) = &scope.agent else {
        return Ok(agents.into_iter().collect());
    };
    if !agents.contains_key(wanted.as_str()) {
        let hint = suggestion(wanted, agents.into_keys());
        let message = format!("there is no agent `{}`{hint}", wanted.escape_debug());
        return Err(Error::new(ErrorKind::AgentNotFound, message));
    }
    agents.retain(|name, _| {
        name == wanted || running.contains(*name) || scope.others.iter().any(|other| other == name)
    });
    Ok(agents.into_iter().collect())
}

struct Planner<'a> {
    config: &'a Config,
    scope: &'a Scope,
    imported: &'a Imported,
    own_files: &'a OwnFiles,
    /// The key in the file of each cleaned server name.
    known: BTreeMap<String, &'a str>,
    servers: Vec<PlannedServer>,
    /// Where each config-level server is in `servers`, so that agents share it.
    places: BTreeMap<String, usize>,
    /// Every server that the scope could have picked.
    offered: Vec<String>,
}

impl Planner<'_> {
    fn every_server(&self) -> Vec<String> {
        let added = self
            .config
            .servers
            .iter()
            .map(|server| server.name().to_owned());
        let own = self
            .known
            .keys()
            .filter(|name| self.own_section(name).is_some());
        let named = own.chain(self.imported.entries.keys());
        named.cloned().chain(added).collect()
    }

    /// The table of the server `name`, which may only adjust an imported one.
    fn section(&self, name: &str) -> Option<&ServerSection> {
        Some(
            &self
                .config
                .document
                .servers
                .get(*self.known.get(name)?)?
                .value,
        )
    }

    fn own_section(&self, name: &str) -> Option<&ServerSection> {
        self.section(name).filter(|it| !it.is_adjustment())
    }

    async fn agent(
        &mut self,
        name: &str,
        section: Option<&AgentSection>,
    ) -> Result<(Agent, Vec<usize>)> {
        let expand = &self.config.expander;
        let (agent, named, external) = match section {
            Some(section) => (
                section.build(name, expand).await?,
                self.named_by(section).await?,
                section.external(),
            ),
            None => (Agent::new(name), self.every_server(), [].as_slice()),
        };

        let mut places = self.place_servers(named).await;
        let planned = places.iter().map(|&place| &self.servers[place]);
        let usable = planned.filter(|planned| planned.server.is_ok());
        let mut settings = servers(usable.map(|planned| planned.name.clone()));

        for section in external {
            let Some(name) = self.external_name(section).await? else {
                continue;
            };
            let server = match section.build(&name, expand).await {
                Ok((external, server)) => {
                    settings = settings.external(external);
                    Ok(server)
                }
                Err(error) => Err(about(&name, error)),
            };
            places.push(self.servers.len());
            self.servers.push(PlannedServer {
                name,
                transport: Transport::Http,
                required: true,
                inline: true,
                downloads: false,
                server,
                #[cfg(feature = "login")]
                login: None,
            });
        }
        Ok((agent.with(settings), places))
    }

    async fn named_by(&self, section: &AgentSection) -> Result<Vec<String>> {
        let (expand, every_server) = (&self.config.expander, self.every_server());
        let mut names = Vec::new();
        for text in section.servers() {
            let name = clean_name(&expand.text(text).await?);
            if !every_server.contains(&name) {
                let problem = match text.as_literal() {
                    _ if self.imported.disabled.contains(&name) => switched_off(&name),
                    Some(written) => {
                        let hint = suggestion(written, every_server.iter().map(String::as_str));
                        format!("there is no server `{}`{hint}", written.escape_debug())
                    }
                    None => "this expands to a name that no server has".to_owned(),
                };
                return Err(expand.source.error_at(text.offset, problem));
            }
            if !names.contains(&name) {
                names.push(name);
            }
        }
        Ok(names)
    }

    /// The cleaned name of an `external` entry, if the scope wants it.
    async fn external_name(&mut self, section: &ExternalSection) -> Result<Option<String>> {
        let name = clean_name(&self.config.expander.text(&section.name).await?);
        // The client refuses this too, but it does not see a server that the scope leaves out.
        if self.known.contains_key(&name) || self.imported.entries.contains_key(&name) {
            let place = self.config.expander.source.place(section.name.offset);
            let message = format!(
                "{place}: this server and a config-level one would both give tools called \
                 `{name}__*`; rename one"
            );
            return Err(Error::new(ErrorKind::ToolNameCollision, message));
        }
        self.offered.push(name.clone());
        Ok(self.scope.wants(&name).then_some(name))
    }

    /// Plans those of these config-level servers that the scope wants, each once.
    async fn place_servers(&mut self, names: Vec<String>) -> Vec<usize> {
        let mut places = Vec::new();
        for name in names.iter().filter(|name| self.scope.wants(name)) {
            if !self.places.contains_key(name)
                && let Some(planned) = self.server(name).await
            {
                self.places.insert(name.clone(), self.servers.len());
                self.servers.push(planned);
            }
            places.extend(self.places.get(name));
        }
        self.offered.extend(names);
        places
    }

    async fn server(&self, name: &str) -> Option<PlannedServer> {
        let (config, expand) = (self.config, &self.config.expander);
        let (transport, required, server) = if let Some(section) = self.own_section(name) {
            let server = section.build(name, None, expand).await;
            let server = server.map_err(|error| about(name, error));
            (section.transport(), section.is_required(), server)
        } else if let Some(entry) = self.imported.entries.get(name) {
            let transport = entry.transport().unwrap_or(Transport::Stdio);
            let server =
                imports::with_variables(entry, expand, |it, lookup| it.server_with(lookup));
            match (server.await, self.section(name)) {
                (Ok(server), Some(section)) => {
                    let server = section.build(name, Some(server), expand).await;
                    (
                        transport,
                        section.is_required(),
                        server.map_err(|error| about(name, error)),
                    )
                }
                (server, section) => (
                    transport,
                    section.is_some_and(ServerSection::is_required),
                    server,
                ),
            }
        } else {
            let server = config.servers.iter().find(|server| server.name() == name)?;
            (server.transport(), true, Ok(server.clone()))
        };
        Some(PlannedServer {
            name: name.to_owned(),
            transport,
            required: required || self.scope.requires_server(),
            inline: false,
            downloads: false,
            server: server.map(|server| self.for_running(server)),
            #[cfg(feature = "login")]
            login: None,
        })
    }

    /// Adds `ask_by_default`, and what a sandbox, a lazy start and a reload need to know.
    fn for_running(&self, mut server: Server) -> Server {
        let config = self.config;
        if config.document.asks_for_all_of(server.name()) {
            server = server.ask_except([""; 0]);
        }
        if let Some(sandbox) = server.confinement().map(|it| self.own_files.keep_from(it)) {
            server = server.sandbox(sandbox);
        }
        if !config.has_file {
            return server;
        }
        let key = self.known.get(server.name()).copied().unwrap_or_default();
        let signed_by = SIGNER_KEYS.map(|setting| config.written(&["servers", key, setting]));
        let folder = config.expander.source.resolve(OWN_FOLDER).join("servers");
        server
            .signers_tag(format!("{signed_by:?}"))
            .definitions_in(folder)
    }
}

fn about(server: &str, error: Error) -> Error {
    error.context(format_args!("server `{server}`"))
}

fn switched_off(server: &str) -> String {
    format!("the server `{server}` is switched off in the file that it comes from")
}
