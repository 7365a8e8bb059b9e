//! Describing a runtime, and starting it.

use std::any::Any;
use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::fmt;
use std::path::PathBuf;
use std::sync::{Arc, Once};

use tokio::sync::OnceCell;

use super::Runtime;
use super::agent::AgentView;
use super::state::{AgentSlot, Started, State, culprit};
use crate::audit::Auditor;
use crate::extensions::Extensions;
use crate::policy::{Layer, Policy};
use crate::registry::{Catalog, Source};
use crate::run::{Services, Settings, shielded};
use crate::text::{excerpt, suggestion};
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

    /// Withholds servers' tools that are not as `lock` has them.
    pub fn lock(mut self, lock: Lock) -> Self {
        self.settings.lock = Some(Arc::new(lock));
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
        let mut agents = BTreeMap::new();
        add_agents(&mut agents, self.agents, &plugin_names)?;

        let mut setup = Setup::new(Handle::new(state));
        setup.globals.push(Source::fixed(self.tools, Origin::Tool));
        for mut plugin in self.plugins {
            setup.origin = Origin::Plugin(plugin.name().to_owned());
            shielded(culprit(&*plugin), plugin.init(&mut setup)).await?;
            state.open_plugins.lock().push(plugin.into());
        }

        let plugins = state.plugins();
        add_agents(&mut agents, setup.agents, &plugin_names)?;
        Catalog::new(setup.globals.clone(), Policy::default())?;
        for (name, slot) in &mut agents {
            slot.sources.extend(setup.globals.iter().cloned());
            Catalog::new(slot.sources.clone(), Policy::default())
                .map_err(|error| error.context(format_args!("agent `{name}`")))?;
            for plugin in &plugins {
                shielded(culprit(&**plugin), async { plugin.check_agent(&slot.view) }).await?;
            }
        }
        let servers = server_names(&setup.announced, &agents, &plugins);
        let own = agents.values().map(|slot| &slot.sources[0]);
        let own = Vec::from_iter(own.chain(&setup.globals).map(Source::listing));
        for layer in agents.values().map(|slot| &slot.layer).chain([&top_level]) {
            layer.check_server_names(&servers)?;
            layer.check_own_tools(&own)?;
        }

        let mut settings = self.settings;
        settings.propagator = setup.propagator;
        settings.hooks.splice(..0, setup.hooks);
        let lifecycle = Arc::clone(&state.lifecycle);
        state.started.get_or_init(|| Started {
            services: Arc::new(Services::new(settings, lifecycle)),
            agents,
            top_level,
            top_level_checked: Once::new(),
            servers,
            announced: setup.announced,
            contributions: setup.contributions,
        });
        for plugin in plugins {
            shielded(culprit(&*plugin), plugin.ready()).await?;
        }
        Ok(())
    }
}

fn server_names(
    announced: &[Source],
    agents: &BTreeMap<String, AgentSlot>,
    plugins: &[Arc<dyn Plugin>],
) -> BTreeSet<String> {
    let sources = agents
        .values()
        .flat_map(|slot| &slot.sources)
        .chain(announced);
    let mut names = BTreeSet::from_iter(sources.filter_map(|source| source.feed.server()));
    for slot in agents.values() {
        names.extend(
            plugins
                .iter()
                .flat_map(|plugin| plugin.server_names(&slot.view)),
        );
    }
    names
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

fn add_agents(
    slots: &mut BTreeMap<String, AgentSlot>,
    agents: Vec<Agent>,
    plugins: &HashSet<String>,
) -> Result<()> {
    for agent in agents {
        let name = agent.name.clone();
        check_name("agent", &name)?;
        check_plugin_configs(&agent, plugins)?;
        let place = format!("agents.{}.permissions", agent.acting_name());
        let slot = AgentSlot {
            layer: Arc::new(Layer::compile(&agent.permissions, &place)?),
            sources: vec![Source::fixed(agent.tools.clone(), Origin::Tool)],
            view: AgentView(Arc::new(agent)),
            tools: OnceCell::new(),
        };
        if slots.insert(name.clone(), slot).is_some() {
            return Err(invalid(format!("two agents are called `{name}`")));
        }
    }
    Ok(())
}

fn check_plugin_configs(agent: &Agent, plugins: &HashSet<String>) -> Result<()> {
    let mut seen = HashSet::new();
    for (plugin, _) in &agent.plugin_configs {
        let has = format!(
            "agent `{}` has settings for {:?}",
            agent.name,
            excerpt(plugin)
        );
        if !plugins.contains(plugin) {
            let hint = suggestion(plugin, plugins.iter().map(String::as_str));
            return Err(invalid(format!("{has}, but there is no such plugin{hint}")));
        }
        if !seen.insert(plugin) {
            return Err(invalid(format!("{has} twice; give them as one value")));
        }
    }
    Ok(())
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
