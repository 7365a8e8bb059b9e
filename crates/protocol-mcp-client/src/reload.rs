//! Swaps all the servers of a runtime, in one step with its agents and policy.

use std::collections::BTreeMap;
use std::sync::{Arc, Weak};

use futures_util::future::{join_all, try_join_all};
use toolrack_core::{ErrorKind, Handle, Result, ToolFeed, Update};

use crate::{Connection, Connections, McpClient};

pub(crate) type Feeds = BTreeMap<String, ToolFeed>;

/// On the agents of a reload that is under way: the feeds that they get, which the pool lacks.
#[derive(Clone)]
pub(crate) struct Staged(pub(crate) Weak<Feeds>);

/// What [`Connections::reload`] did, by the servers' names.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct ServerChanges {
    /// Those that are new.
    pub added: Vec<String>,
    /// Those whose settings changed, and which got a new connection.
    pub changed: Vec<String>,
    /// Those that are gone.
    pub removed: Vec<String>,
}

impl Connections {
    /// Takes the servers of `client` in place of all that there are, in one step with `update`.
    /// A server whose settings are the same keeps its connection, and calls in flight finish.
    ///
    /// New servers are connected and checked first, and a failure changes nothing. One that is not
    /// [required](crate::Server::required) is taken even if it is down.
    pub async fn reload(&self, mut client: McpClient, mut update: Update) -> Result<ServerChanges> {
        let (runtime, (servers, inline, wait)) = (self.runtime()?, client.take_parts()?);
        let mut changes = ServerChanges::default();
        let (mut next, mut fresh, mut feeds) = (Vec::new(), Vec::new(), Feeds::new());
        for settings in servers {
            let (name, old) = (settings.name.clone(), self.entry(&settings.name));
            let list = old
                .as_ref()
                .map_or(&mut changes.added, |_| &mut changes.changed);
            let (connection, feed) = old.filter(|it| it.0.serves(&settings)).unwrap_or_else(|| {
                let connection = Connection::start(settings, Some(runtime.clone()));
                let feed = ToolFeed::of_server(&name);
                feed.follow(Some(&connection.feed()));
                fresh.push(connection.clone());
                list.push(name.clone());
                (connection, feed)
            });
            update = update.withdraw_server(&name).announce_feed(feed.clone());
            next.push(connection);
            feeds.insert(name, feed);
        }
        changes.removed = self.names();
        changes.removed.retain(|name| !feeds.contains_key(name));
        let update = changes.removed.iter().fold(update, Update::withdraw_server);

        let feeds = Arc::new(feeds);
        let updated = async {
            try_join_all(fresh.iter().map(|it| admit(it, wait))).await?;
            join_all(next.iter().map(Connection::recall)).await;
            self.sign_inline_too(&inline);
            let staged = Staged(Arc::downgrade(&feeds));
            runtime.update(update.extend_agents(&staged)).await?;
            self.replace_all(next.clone(), Feeds::clone(&feeds), inline)
        };
        if let Err(error) = updated.await {
            join_all(fresh.iter().map(Connection::close)).await;
            return Err(error);
        }
        next.iter().for_each(Connection::widen);
        relist_doubtful(&runtime, next).await;
        Ok(changes)
    }
}

/// A server that may be down must still fit its settings.
async fn admit(connection: &Connection, wait: std::time::Duration) -> Result<()> {
    use ErrorKind::{InvalidPermission, ToolNameCollision};
    if connection.is_required() {
        return connection.first_attempt().await;
    }
    let _ = tokio::time::timeout(wait, connection.settled()).await;
    match connection.status().last_error() {
        Some(error) if matches!(error.kind(), InvalidPermission | ToolNameCollision) => {
            Err(error.clone())
        }
        _ => Ok(()),
    }
}

/// Starts each idle server whose last known definitions do not fit the lock or the permissions.
/// They may be out of date, and no call would ever reach a tool that is withheld.
pub(crate) async fn relist_doubtful(runtime: &Handle, connections: Vec<Connection>) {
    let is_doubtful = |feed: ToolFeed| {
        let mut agents = runtime.agents().into_iter();
        runtime.withholds_any_of(&feed).unwrap_or(false)
            || agents.any(|agent| runtime.check_feed(&agent, &feed).is_err())
    };
    let idle = connections.iter().filter(|it| it.is_idle());
    join_all(
        idle.filter(|it| is_doubtful(it.feed()))
            .map(Connection::wake),
    )
    .await;
}
