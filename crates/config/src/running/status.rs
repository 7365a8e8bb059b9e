//! How a runtime's servers are, and whether it is behind its files.

use std::sync::atomic::Ordering;

use serde::{Deserialize, Serialize};
use toolrack_core::{Result, Runtime};
use toolrack_protocol_mcp_client::State;

use crate::Config;
use crate::lock_file::LockFile;

/// How a runtime is, from [`Config::status`].
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Status {
    /// Its servers, sorted by name.
    pub servers: Vec<ServerStatus>,
    /// Whether the config, an import or the lock file differs from what is in force.
    pub awaits_reload: bool,
}

/// One server of a [`Status`].
#[derive(Debug, Clone, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ServerStatus {
    /// Its cleaned name.
    pub name: String,
    /// `connecting`, `ready`, `idle`, `down` or `closed`.
    pub state: String,
    /// The id of its process, if it is a child that runs.
    pub pid: Option<u32>,
    /// Why it is down.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
}

impl Config {
    /// How `runtime` is, which this config has started.
    pub async fn status(&self, runtime: &Runtime) -> Result<Status> {
        let running = self.running(runtime)?;
        let loaded = running.loaded();
        let connected = running.connections.all().into_iter().map(|connection| {
            let status = connection.status();
            let error = status
                .last_error()
                .filter(|_| status.state() == State::Down);
            ServerStatus {
                name: connection.name().to_owned(),
                state: status.state().as_str().to_owned(),
                pid: status.pid(),
                error: error.map(|error| format!("{error:#}")),
            }
        });
        let left_out = loaded.left_out.iter().map(|(name, error)| ServerStatus {
            name: name.clone(),
            state: State::Down.as_str().to_owned(),
            pid: None,
            error: Some(format!("{error:#}")),
        });
        let mut servers = Vec::from_iter(connected.chain(left_out));
        servers.sort_by(|a, b| a.name.cmp(&b.name));

        let saved = loaded.config.saved().await;
        let lock = LockFile::beside(&self.expander.source).read().await;
        let is_current = saved.is_ok_and(|it| it.written(&[]) == loaded.config.written(&[]))
            && lock.is_ok_and(|lock| lock == loaded.lock)
            && !loaded.is_restricted.load(Ordering::Relaxed)
            && loaded.config.imported().await?.is_as_saved().await;
        Ok(Status {
            servers,
            awaits_reload: !is_current,
        })
    }
}
