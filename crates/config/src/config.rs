//! A loaded file. Other modules add the methods that use it.

use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use toolrack_core::{Result, Store};
use toolrack_protocol_mcp_client::Server;
#[cfg(feature = "mcp-server")]
use toolrack_protocol_mcp_server::{Approving, McpServer};
use toolrack_search::{Paging, Search};

use crate::file::{Source, invalid, read_text};
use crate::imports::{self, Imported, Imports};
use crate::sections::Document;
use crate::text::{Expander, Variables};

/// A `toolrack.toml` whose keys and types have been checked.
///
/// Loading starts nothing and expands no reference. The [crate's front page](crate) has an
/// example.
#[derive(Clone)]
pub struct Config {
    pub(crate) document: Document,
    pub(crate) expander: Expander,
    pub(crate) imports: Imports,
    /// Given by the program rather than the file.
    pub(crate) servers: Vec<Server>,
    /// Without one there is no folder, and so no lock file and no store.
    pub(crate) has_file: bool,
    /// That of the runtime which it is reloaded into.
    pub(crate) open_store: Option<Arc<dyn Store>>,
    /// Shared with the MCP servers that it has set up.
    #[cfg(feature = "mcp-server")]
    pub(crate) approving: Approving,
    /// Those of `[serve]`, from the first plan of a gateway. No reload changes them.
    pub(crate) search_and_paging: Arc<OnceLock<(Option<Search>, Option<Paging>)>>,
    #[cfg(feature = "login")]
    pub(crate) token_store: Option<Arc<dyn toolrack_auth_oauth2::TokenStore>>,
}

impl Config {
    /// Reads the file at `path`.
    ///
    /// It may also be [another client's server list](toolrack_protocol_mcp_client::import), which
    /// then counts as a `toolrack.toml` that does nothing but import it.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let unreadable =
            |cause| invalid(format!("cannot read {}", path.display())).with_source(cause);
        Self::parse(&read_text(path).map_err(unreadable)?, path)
    }

    /// Reads `text` as if it were the file at `path`, which need not exist. Errors give that
    /// name, and relative paths start at its folder.
    pub fn parse(text: &str, path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        match imports::foreign_list(text, path)? {
            Some(list) => Ok(Self {
                imports: Imports::of(list),
                ..Self::from_source(Source::new(path, "")?)?
            }),
            None => Self::from_source(Source::new(path, text)?),
        }
    }

    /// A config with no file: one `required` server, and the defaults. It has no lock file and no
    /// store.
    pub fn single(server: Server) -> Result<Self> {
        let mut config = Self::parse("", "toolrack.toml")?;
        config.servers.push(server);
        config.has_file = false;
        Ok(config)
    }

    fn from_source(source: Source) -> Result<Self> {
        let mut document: Document = source.parse()?;
        document.adopt_routers(&source)?;
        document.validate(&source)?;
        let vault = document.vault.clone().map(|vault| vault.value);
        let vault = Arc::new(vault.unwrap_or_default());
        let expander = Expander::new(source, move |expand| {
            let vault = vault.clone();
            Box::pin(async move { vault.build(&expand).await })
        });
        Ok(Self {
            document,
            expander,
            imports: Imports::default(),
            servers: Vec::new(),
            has_file: true,
            open_store: None,
            #[cfg(feature = "mcp-server")]
            approving: Approving::default(),
            search_and_paging: Arc::default(),
            #[cfg(feature = "login")]
            token_store: None,
        })
    }

    /// Looks `${NAME}` up with `lookup`, in place of the process's environment.
    #[must_use]
    pub fn variables(
        mut self,
        lookup: impl Fn(&str) -> Option<String> + Send + Sync + 'static,
    ) -> Self {
        self.expander = self.expander.with_variables(Variables::new(lookup));
        self.imports = self.imports.unread();
        self.search_and_paging = Arc::default();
        self
    }

    /// Revokes the Vault tokens that `approle` made for this config and its clones. They cannot log
    /// in again, so call it once their runtimes have stopped. A failure is logged.
    pub async fn close(&self) {
        self.expander.close_vault().await;
    }

    /// Gives `server` the caps of `[serve.mcp_limits]`. Once this config has planned a gateway, it
    /// also gets that one's `ask`, `approval_wait`, search and paging.
    ///
    /// ```
    /// use toolrack_config::{Config, DEFAULT_AGENT};
    /// use toolrack_protocol_mcp_server::McpServer;
    ///
    /// let config = Config::parse("serve.mcp_limits.max_depth = 32", "toolrack.toml")?;
    /// let server = config.limit_mcp_server(McpServer::agent(DEFAULT_AGENT));
    /// # Ok::<(), toolrack_core::Error>(())
    /// ```
    #[cfg(feature = "mcp-server")]
    pub fn limit_mcp_server<S>(&self, server: McpServer<S>) -> McpServer<S> {
        let (search, paging) = self.search_and_paging.get().cloned().unwrap_or_default();
        let server = search.into_iter().fold(server, McpServer::search);
        let server = paging.into_iter().fold(server, McpServer::paging);
        let limits = &self.document.serve.mcp_limits;
        limits.apply(server.approving(self.approving.clone()))
    }

    /// Whether `[serve]` asks callers for a credential. That holds over HTTP only.
    pub fn authenticates_callers(&self) -> bool {
        self.document.serve.has_auth()
    }

    /// Whether the file has a `[tasks.NAME]` of this name.
    pub fn has_task(&self, name: &str) -> bool {
        self.document.tasks.contains_key(name)
    }

    /// The file of `[audit]`, if there is that table.
    pub async fn audit_file(&self) -> Result<Option<PathBuf>> {
        match &self.document.audit {
            Some(audit) => audit.path(&self.expander).await.map(Some),
            None => Ok(None),
        }
    }

    /// The other clients' files that its servers come from.
    pub async fn imported_files(&self) -> Result<Vec<PathBuf>> {
        let own = self
            .imports
            .is_loaded()
            .then(|| self.expander.source.path());
        Ok(own
            .into_iter()
            .chain(self.imported().await?.lists.clone())
            .collect())
    }

    pub(crate) fn written(&self, path: &[&str]) -> Option<&toml::Value> {
        self.expander.source.written(path)
    }

    pub(crate) async fn imported(&self) -> Result<&Imported> {
        self.imports.read(&self.document, &self.expander).await
    }
}

impl fmt::Debug for Config {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Config")
            .field("servers", &self.document.servers.keys())
            .field("agents", &self.document.agents.keys())
            .finish_non_exhaustive()
    }
}
