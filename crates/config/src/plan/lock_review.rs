//! The lock file, set against what the servers offer now.

use std::path::Path;

use futures_util::future::join_all;
use toolrack_core::{Cancellation, Error, ErrorKind, Lock, LockChange, Result};
use toolrack_protocol_mcp_client::Connection;

use super::check::attempt_all;
use super::planner::declared_servers;
use super::{ServerCheck, cancelled};
use crate::file::in_time;
use crate::lock_file::LockFile;
use crate::{Config, Scope};

/// How `toolrack.lock` differs from what the servers offer now, from [`Config::review_lock`].
///
/// A server that was not reached keeps its entries, so it shows in [`servers`](Self::servers) and
/// not in [`changes`](Self::changes). So does one of another config in the same folder.
///
/// ```no_run
/// use toolrack_config::Config;
/// use toolrack_core::Cancellation;
///
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> toolrack_core::Result<()> {
/// let review = Config::load("toolrack.toml")?.review_lock(&Cancellation::new()).await?;
/// for change in review.changes() {
///     println!("{} differs", change.tool());
/// }
/// review.accept().await?;
/// # Ok(())
/// # }
/// ```
#[derive(Debug)]
pub struct LockReview {
    file: LockFile,
    has_file: bool,
    current: Lock,
    changes: Vec<LockChange>,
    servers: Vec<ServerCheck>,
}

impl Config {
    /// Connects to every server, agents' own included, and sets their tools against
    /// `toolrack.lock`, whatever the permissions. It writes nothing. `cancellation` ends it early.
    pub async fn review_lock(&self, cancellation: &Cancellation) -> Result<LockReview> {
        if !self.has_file {
            let message = "only a config file has a lock file";
            return Err(Error::new(ErrorKind::InvalidConfig, message));
        }
        let everything = Scope::all();
        let plan = tokio::select! {
            plan = self.plan(&everything) => plan?,
            () = cancellation.cancelled() => return Err(cancelled()),
        };
        let (mut servers, connections) = attempt_all(plan.servers, None, cancellation).await;
        join_all(connections.iter().flatten().map(Connection::close)).await;
        if cancellation.is_cancelled() {
            return Err(cancelled());
        }
        servers.sort_by(|a, b| a.name().cmp(b.name()));

        let has_file = plan.lock.is_some();
        let (locked, mut current) = (plan.lock.unwrap_or_default(), Lock::new());
        for server in &servers {
            current.add_server_from(server.offered().unwrap_or(&locked), server.name());
        }
        let is_ours = |name: &str| servers.iter().any(|server| server.name() == name);
        if !locked.servers().all(is_ours) {
            let others = servers_beside(self).await;
            for name in others.iter().filter(|name| !is_ours(name)) {
                current.add_server_from(&locked, name);
            }
        }
        Ok(LockReview {
            file: LockFile::beside(&self.expander.source),
            changes: locked.changes_to(&current),
            has_file,
            current,
            servers,
        })
    }
}

impl LockReview {
    /// The lock file as messages name it: in the folder of the path that the config was given.
    pub fn name(&self) -> &Path {
        &self.file.name
    }

    /// Whether there was a lock file. If not, every tool is new.
    pub fn has_file(&self) -> bool {
        self.has_file
    }

    /// The tools that are new, changed or gone, by server and name.
    pub fn changes(&self) -> &[LockChange] {
        &self.changes
    }

    /// What came of connecting to each server, sorted by name.
    pub fn servers(&self) -> &[ServerCheck] {
        &self.servers
    }

    /// How many tools the lock has once the changes are accepted.
    pub fn tool_count(&self) -> usize {
        self.current.len()
    }

    /// Writes the changes to the lock file, atomically and keeping its mode. Says whether there
    /// was anything to write.
    pub async fn accept(&self) -> Result<bool> {
        // An empty first lock withholds everything, so an outage alone must not leave one.
        let is_complete = self.servers.iter().all(|server| server.outcome().is_ok());
        let is_due = !self.changes.is_empty() || (!self.has_file && is_complete);
        if is_due {
            self.file.write(&self.current).await?;
        }
        Ok(is_due)
    }
}

/// The servers of the other configs in the folder, which share its lock file.
async fn servers_beside(config: &Config) -> Vec<String> {
    let source = &config.expander.source;
    let (folder, own) = (source.folder().to_owned(), source.path());
    let is_config = move |path: &Path| {
        let end = path.extension().unwrap_or_default();
        path != own && path.is_file() && (end == "toml" || end == "json" || end == "jsonc")
    };
    let others = in_time(move || {
        let paths = folder.read_dir()?.flatten().map(|entry| entry.path());
        Ok(Vec::from_iter(
            paths.filter(|path| is_config(path)).flat_map(Config::load),
        ))
    });
    let mut names = Vec::new();
    for other in others.await.iter().flatten() {
        names.extend(declared_servers(other).await.unwrap_or_default());
    }
    names
}
