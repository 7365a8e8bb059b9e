//! A runtime that a config has started, and how it follows the file.

mod reload;
mod status;
mod tighten;
mod watch;

use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use tokio::sync::{Mutex, watch::Sender};
use toolrack_core::{Error, ErrorKind, Lock, Permissions, Result, Runtime, ToolSet};
use toolrack_protocol_mcp_client::{Connections, State};

pub use status::{ServerStatus, Status};

use crate::file::{in_time, invalid, read_text};
use crate::plan::Job;
use crate::{Config, Names};

/// An extension of the runtime.
pub(crate) struct Running {
    pub(crate) job: Job,
    pub(crate) connections: Connections,
    /// What the program has added to the file's, which a reload must not lose.
    pub(crate) added_permissions: Permissions,
    #[cfg(feature = "api-key")]
    pub(crate) api_keys: Option<crate::sections::LiveKeys>,
    pub(crate) loaded: Sender<Arc<Loaded>>,
    /// Held during a reload, so that an older file cannot undo a newer one.
    pub(crate) reloading: Mutex<()>,
}

impl Running {
    fn loaded(&self) -> Arc<Loaded> {
        Arc::clone(&self.loaded.borrow())
    }
}

/// What the runtime was last given.
pub(crate) struct Loaded {
    pub(crate) config: Config,
    pub(crate) lock: Option<Lock>,
    pub(crate) agents: Names,
    pub(crate) declared_servers: Vec<String>,
    /// The servers that are not `required`, and whose references could not be expanded.
    pub(crate) left_out: Vec<(String, Error)>,
    /// Each agent and server for which the start has not checked `required`.
    pub(crate) needs: Vec<(String, String)>,
    /// Whether a save has been put on top.
    pub(crate) is_restricted: AtomicBool,
}

impl Config {
    /// The tools of `agent` in `runtime`, which this config has started. It fails if a server that
    /// is `required` for that agent alone is down.
    pub async fn tools(&self, runtime: &Runtime, agent: &str) -> Result<ToolSet> {
        let running = self.running(runtime)?;
        let loaded = running.loaded();
        for (_, server) in loaded.needs.iter().filter(|it| it.0 == agent) {
            if let Some((_, error)) = loaded.left_out.iter().find(|it| it.0 == *server) {
                return Err(error.clone());
            }
            if let Some(connection) = running.connections.get(server)
                && let status = connection.settled().await
                && let Some(error) = status.last_error()
                && matches!(status.state(), State::Down | State::Closed)
                && error.kind() != ErrorKind::LoginRequired
            {
                return Err(error.clone());
            }
        }
        runtime.tools(agent).await
    }

    fn running(&self, runtime: &Runtime) -> Result<Arc<Running>> {
        let running = runtime.handle().extension().filter(|_| self.has_file);
        running.ok_or_else(|| invalid("this runtime was not started from a config file".into()))
    }

    /// The text of the file as it is now. A pipe has been read for good.
    async fn saved_text(&self) -> Result<String> {
        let path = self.expander.source.path();
        let read = in_time(move || match path.metadata()?.is_file() {
            true => read_text(&path),
            false => Err(std::io::Error::other("it is not a regular file")),
        });
        let name = self.expander.source.name();
        let unreadable = |cause| invalid(format!("cannot read {name}")).with_source(cause);
        read.await.map_err(unreadable)
    }

    /// The file as it is now, with what the program gave this config, and with its Vault.
    async fn saved(&self) -> Result<Self> {
        let saved = Self::parse(&self.saved_text().await?, self.expander.source.path())?;
        Ok(Self {
            document: saved.document,
            imports: saved.imports,
            expander: self.expander.with_source(saved.expander.source),
            ..self.clone()
        })
    }
}
