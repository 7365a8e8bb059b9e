//! Which part of a file to start.

use toolrack_core::{Error, ErrorKind};
use toolrack_protocol_mcp_client::clean_name;

use crate::Names;
use crate::file::suggestion;

/// The agents and servers that a job needs. Nothing else is started, and no reference outside
/// it is expanded.
///
/// ```
/// use toolrack_config::Scope;
///
/// let one_call = Scope::agent("researcher").tool("search__query");
/// ```
#[derive(Debug, Clone)]
#[must_use]
pub struct Scope {
    pub(crate) agent: Option<String>,
    /// Further agents, which callers over HTTP can select.
    pub(crate) others: Vec<String>,
    /// No caller can select `agent`, so it needs no servers.
    pub(crate) is_idle: bool,
    /// The agents that are to run, and so need their models.
    pub(crate) runs: Names,
    /// For a gateway, those of them that its callers get as tools.
    pub(crate) offered: Option<Names>,
    /// The task that is to run, beside those that the agents may call.
    #[cfg_attr(not(feature = "models"), allow(dead_code))]
    pub(crate) task: Option<String>,
    /// For a gateway over HTTP.
    #[cfg_attr(not(feature = "login"), allow(dead_code))]
    pub(crate) has_remote_callers: bool,
    only: Option<Only>,
}

#[derive(Debug, Clone)]
enum Only {
    Server(String),
    Tool(String),
    /// The servers with no prefix, for a name that has none.
    Unprefixed(Vec<String>),
    Nothing,
}

impl Scope {
    /// Every agent and every server. A model's key is read when a run first needs it.
    pub fn all() -> Self {
        Self {
            agent: None,
            others: Vec::new(),
            is_idle: false,
            runs: Names::new(),
            task: None,
            offered: None,
            has_remote_callers: false,
            only: None,
        }
    }

    /// One agent as a set of tools, and the servers that it has. It gets no model.
    pub fn agent(name: impl Into<String>) -> Self {
        Self {
            agent: Some(name.into()),
            ..Self::all()
        }
    }

    /// One agent or router that is to run: its model and servers, and those of the agents that
    /// it may call. Their models' keys are read by the plan.
    pub fn run(name: impl Into<String>) -> Self {
        let name = name.into();
        Self {
            runs: Names::from([name.clone()]),
            ..Self::agent(name)
        }
    }

    /// One router that is only to choose. It starts no server, and reads only its own model's key.
    pub fn route(name: impl Into<String>) -> Self {
        Self {
            only: Some(Only::Nothing),
            ..Self::run(name)
        }
    }

    /// One task that is to run, on behalf of the agent `default`. It starts no server.
    pub fn task(name: impl Into<String>) -> Self {
        Self {
            task: Some(name.into()),
            only: Some(Only::Nothing),
            ..Self::agent(crate::DEFAULT_AGENT)
        }
    }

    /// Keeps just this server.
    pub fn server(mut self, name: &str) -> Self {
        self.only = Some(Only::Server(clean_name(name)));
        self
    }

    /// Keeps just the server whose tools are named like this one, and makes it `required`.
    pub fn tool(mut self, name: impl Into<String>) -> Self {
        self.only = Some(Only::Tool(name.into()));
        self
    }

    /// Whether the plan reads the keys of its models. Otherwise a run does, when it first needs one.
    #[cfg(feature = "models")]
    pub(crate) fn reads_keys(&self) -> bool {
        self.agent.is_some() && !matches!(self.only, Some(Only::Nothing))
    }

    pub(crate) fn requires_server(&self) -> bool {
        match &self.only {
            Some(Only::Tool(_)) => true,
            Some(Only::Unprefixed(servers)) => servers.len() == 1,
            _ => false,
        }
    }

    /// The scope for a tool whose name starts with that of none of `all` the servers, and so may be
    /// on any of the `unprefixed`.
    pub(crate) fn widened(&self, all: &[String], unprefixed: Vec<String>) -> Self {
        let is_named = all.iter().any(|server| self.wants(server));
        match self.only {
            Some(Only::Tool(_)) if !is_named && !unprefixed.is_empty() => Self {
                only: Some(Only::Unprefixed(unprefixed)),
                ..self.clone()
            },
            _ => self.clone(),
        }
    }

    /// A cleaned name has no `__` and does not end in `_`, so at most one prefix fits a tool.
    pub(crate) fn wants(&self, server: &str) -> bool {
        match &self.only {
            None => true,
            Some(Only::Nothing) => false,
            Some(Only::Server(name)) => name == server,
            Some(Only::Tool(tool)) => tool.split_once("__").is_some_and(|cut| cut.0 == server),
            Some(Only::Unprefixed(servers)) => servers.iter().any(|it| it == server),
        }
    }

    /// Fails if this scope asks for one server, and it is none of `servers`.
    pub(crate) fn find_among(&self, servers: &[String]) -> Result<(), Error> {
        if servers.iter().any(|server| self.wants(server)) {
            return Ok(());
        }
        let lacks = |server: &str| {
            let hint = suggestion(server, servers.iter().map(String::as_str));
            let server = server.escape_debug();
            match &self.agent {
                Some(agent) => format!("agent `{agent}` has no server `{server}`{hint}"),
                None => format!("there is no server `{server}`{hint}"),
            }
        };
        match &self.only {
            None | Some(Only::Unprefixed(_) | Only::Nothing) => Ok(()),
            Some(Only::Server(name)) => Err(Error::new(ErrorKind::InvalidConfig, lacks(name))),
            Some(Only::Tool(tool)) => {
                let cleaned = clean_name(tool);
                let meant = servers.iter().rev().find_map(|server| {
                    Some((server, cleaned.strip_prefix(server)?.strip_prefix('_')?))
                });
                let why = match (tool.split_once("__"), servers) {
                    (Some((server, _)), _) => lacks(server),
                    (None, _) if let Some((server, rest)) = meant => {
                        format!(
                            "two underscores follow the server's name, as in `{server}__{rest}`"
                        )
                    }
                    (None, [server]) => format!(
                        "a tool's name starts with its server's, as in `{server}__{}`",
                        clean_name(tool)
                    ),
                    (None, []) => "there are no servers".to_owned(),
                    (None, _) => format!(
                        "a tool's name starts with its server's, as in `SERVER__{}`; the servers \
                         are `{}`",
                        clean_name(tool),
                        servers.join("`, `")
                    ),
                };
                let message = format!("there is no tool `{}`: {why}", tool.escape_debug());
                Err(Error::new(ErrorKind::ToolNotFound, message))
            }
        }
    }
}
