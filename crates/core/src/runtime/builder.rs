//! Describing a runtime, and starting it.

use std::any::Any;
use std::collections::{BTreeMap, HashSet};
use std::fmt;
use std::path::PathBuf;
use std::sync::{Arc, Once};

use parking_lot::RwLock;

use super::Runtime;
use super::roster::Roster;
use super::state::{Started, State, culprit};
use super::view::AgentView;
use crate::audit::Auditor;
use crate::extensions::Extensions;
use crate::policy::{Layer, Policy};
use crate::registry::{Catalog, Source};
use crate::run::{Services, Settings, shielded};
use crate::tool::check_name;
use crate::{
    Agent, Approver, AuditSink, CredentialProvider, Error, ErrorKind, Handle, Hook, Limits, Lock,
    Origin, Permissions, Plugin, Result, Setup, Store, Tool,
};

/// Describes a [`Runtime`]. Mistakes are reported by [`start`](Self::start).
#[derive(Default)]
#[must_use]
pub struct RuntimeBuilder {
    plugins: Vec<Box<dyn Plugin>>,
    agents: Vec<Agent>,
    tools: Vec<Arc<dyn Tool>>,
    permissions: Permissions,
    lock: Option<Arc<Lock>>,
    settings: Settings,
    extensions: Extensions,
}

impl RuntimeBuilder {
    /// Adds a plugin. Plugins start in the order added, and close in reverse.
    pub fn plugin(mut self, plugin: impl Plugin) -> Self {
        self.plugins.push(Box::new(plugin));
        self
    }

    /// Adds an agent.
    pub fn agent(mut self, agent: Agent) -> Self {
        self.agents.push(agent);
        self
    }

    /// Gives every agent a tool.
    pub fn tool(mut self, tool: impl Tool) -> Self {
        self.tools.push(Arc::new(tool));
        self
    }

    /// Adds to the permissions that bind every agent.
    pub fn permissions(mut self, permissions: Permissions) -> Self {
        self.permissions.merge(permissions);
        self
    }

    /// Takes out the permissions that have been added so far.
    pub fn take_permissions(&mut self) -> Permissions {
        std::mem::take(&mut self.permissions)
    }

    /// Adds a global hook. These run after the plugins' hooks, in the order added.
    pub fn hook(mut self, hook: impl Hook) -> Self {
        self.settings.hooks.push(Arc::new(hook));
        self
    }

    /// Sets who decides calls that need approval.
    pub fn approver(mut self, approver: impl Approver) -> Self {
        self.settings.approver = Some(Arc::new(approver));
        self
    }

    /// Sets where tools' credentials come from.
    pub fn credentials(mut self, provider: impl CredentialProvider) -> Self {
        self.settings.credentials = Some(Arc::new(provider));
        self
    }

    /// Sets where approvals wait for someone to decide them. See [`Approvals`](crate::Approvals).
    pub fn store(mut self, store: impl Store) -> Self {
        self.settings.store = Some(Arc::new(store));
        self
    }

    /// Sets a name that the approvals which this runtime asks for are shown with, so that whoever
    /// decides can tell staging's from production's. It binds nothing.
    pub fn label(mut self, label: impl Into<String>) -> Self {
        self.settings.label = Some(label.into());
        self
    }

    /// Sets the command that approves a stored approval once its id is appended. A call that needs
    /// one then names it.
    pub fn approve_command(mut self, command: impl Into<String>) -> Self {
        self.settings.approve_command = Some(command.into());
        self
    }

    /// Withholds servers' tools that are not as `lock` has them.
    pub fn lock(mut self, lock: Lock) -> Self {
        self.lock = Some(Arc::new(lock));
        self
    }

    /// Makes a call whose arguments lead to the file or folder at `path` need approval, unless
    /// its tool is [read-only](crate::ToolDefinition::with_read_only). It is for files that hold
    /// the policy, and those of the store and the audit trail are protected without it.
    pub fn protect(mut self, path: impl Into<PathBuf>) -> Self {
        self.settings.protected.push(path.into());
        self
    }

    /// Records every call in `sink`.
    pub fn audit(mut self, sink: impl AuditSink) -> Self {
        self.settings.auditor = Some(Auditor::new(sink));
        self
    }

    /// Sets the deadlines and caps.
    pub fn limits(mut self, limits: Limits) -> Self {
        self.settings.limits = limits;
        self
    }

    /// Checks results against their output schemas. It is off by default, since it means parsing
    /// every result.
    pub fn validate_output(mut self, validate: bool) -> Self {
        self.settings.validate_output = validate;
        self
    }

    /// Sets a value that another crate finds by its type.
    pub fn extension<T: Any + Send + Sync>(mut self, value: T) -> Self {
        self.extensions.push(value);
        self
    }

    /// Checks everything, and starts the plugins. On failure, those that had started are closed.
    pub async fn start(mut self) -> Result<Runtime> {
        let extensions = std::mem::take(&mut self.extensions);
        let state = State::new(&self.settings.limits, extensions);
        match self.start_in(&state).await {
            Ok(()) => Ok(Runtime(state)),
            Err(error) => {
                // A failure to close is logged; the caller needs the one that came first.
                let _ = state.stop().await;
                Err(error)
            }
        }
    }

    async fn start_in(self, state: &Arc<State>) -> Result<()> {
        // What can be refused without starting anything is refused first.
        let plugin_names = plugin_names(&self.plugins)?;
        let top_level = Arc::new(Layer::compile(&self.permissions, "permissions")?);
        let check = |agent| AgentView::new(agent, &plugin_names);
        let mut agents = self
            .agents
            .into_iter()
            .map(check)
            .collect::<Result<Vec<_>>>()?;
        check_distinct(&agents)?;

        let mut setup = Setup::new(Handle::new(state));
        setup.globals.push(Source::own(self.tools));
        for mut plugin in self.plugins {
            setup.origin = Origin::Plugin(plugin.name().to_owned());
            shielded(culprit(&*plugin), plugin.init(&mut setup)).await?;
            state.open_plugins.lock().push(plugin.into());
        }

        for agent in setup.agents {
            agents.push(check(agent)?);
        }
        check_distinct(&agents)?;
        Catalog::new(setup.globals.clone(), Policy::default())?;
        let mut roster = Roster {
            agents: BTreeMap::new(),
            top_level,
            restrictions: Vec::new(),
            lock: self.lock,
            watchlist: Arc::clone(&self.settings.watchlist),
            globals: setup.globals,
            announced: setup.announced,
        };
        for agent in agents {
            roster.check_tool_names(&agent, None)?;
            let name = agent.name().to_owned();
            roster.agents.insert(name, state.admit(agent).await?.into());
        }
        let (servers, own) = (roster.server_names(), roster.own_listings());
        let layers = roster.agents.values().map(|slot| slot.agent.layer());
        for layer in layers.chain([&roster.top_level]) {
            layer.check_server_names(&servers)?;
            layer.check_own_tools(&own)?;
        }
        roster.renew_watchlist();

        let mut settings = self.settings;
        settings.propagator = setup.propagator;
        settings.hooks.splice(..0, setup.hooks);
        let lifecycle = Arc::clone(&state.lifecycle);
        state.started.get_or_init(|| Started {
            services: Arc::new(Services::new(settings, lifecycle)),
            roster: RwLock::new(roster),
            top_level_checked: Once::new(),
            contributions: setup.contributions,
        });
        for plugin in state.plugins() {
            shielded(culprit(&*plugin), plugin.ready()).await?;
        }
        Ok(())
    }
}

fn plugin_names(plugins: &[Box<dyn Plugin>]) -> Result<HashSet<String>> {
    let mut names = HashSet::new();
    for name in plugins.iter().map(|plugin| plugin.name()) {
        check_name("plugin", name)?;
        if !names.insert(name.to_owned()) {
            return Err(invalid(format!("two plugins are called `{name}`")));
        }
    }
    Ok(names)
}

fn check_distinct(agents: &[AgentView]) -> Result<()> {
    let mut seen = HashSet::new();
    match agents
        .iter()
        .map(AgentView::name)
        .find(|name| !seen.insert(*name))
    {
        Some(name) => Err(invalid(format!("two agents are called `{name}`"))),
        None => Ok(()),
    }
}

fn invalid(message: String) -> Error {
    Error::new(ErrorKind::InvalidConfig, message)
}

impl fmt::Debug for RuntimeBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let plugins: Vec<_> = self.plugins.iter().map(|plugin| plugin.name()).collect();
        f.debug_struct("RuntimeBuilder")
            .field("plugins", &plugins)
            .field("agents", &self.agents)
            .finish_non_exhaustive()
    }
}
