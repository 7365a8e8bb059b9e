//! The plugin: its builder, its routes, and its start and stop.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use toolrack_agent::RuntimeExt;
use toolrack_core::{Error, ErrorKind, Plugin, Result, Setup, async_trait};
use toolrack_http::{Route, require_host};

use crate::server::{Server, Settings};
use crate::{card, rpc};

const CARD_PATH: &str = "/.well-known/agent-card.json";
const ACTION: &str = "a2a";

/// How long runs that the stop has ended get to write their tasks.
const LAST_WRITES_TIMEOUT: Duration = Duration::from_secs(10);

/// The plugin `a2a_server`, which answers at `/a2a` under the action `a2a`, and serves the card at
/// `/.well-known/agent-card.json`.
///
/// It needs a host and a store. With auth on, only a caller whose identity
/// [may run](toolrack_http::Identity::may_run) the agent is served, and it finds only its own tasks.
#[must_use]
pub struct A2aServer {
    settings: Settings,
    server: Option<Arc<Server>>,
}

macro_rules! setters {
    ($($(#[$doc:meta])+ $name:ident: $type:ty,)+) => {$(
        $(#[$doc])+
        pub fn $name(mut self, $name: $type) -> Self {
            self.settings.$name = $name;
            self
        }
    )+};
}

impl A2aServer {
    /// Offers `agent`, which needs a model.
    pub fn new(agent: impl Into<String>) -> Self {
        let settings = Settings {
            agent: agent.into(),
            path: "/a2a".to_owned(),
            url: None,
            version: "1.0.0".to_owned(),
            public_card: true,
            allow_self_approval: false,
            max_running: 256,
            max_followers: 1024,
            max_tasks: 10_000,
            max_message_bytes: 4 << 20,
            max_values: 100_000,
            task_lifetime: Duration::from_secs(7 * 24 * 60 * 60),
            sync_interval: Duration::from_secs(1),
            lease: Duration::from_secs(60),
        };
        Self {
            settings,
            server: None,
        }
    }

    /// Sets where JSON-RPC is answered. The default is `/a2a`.
    pub fn path(mut self, path: impl Into<String>) -> Self {
        self.settings.path = path.into();
        self
    }

    /// Sets that route's URL as the card gives it. By default it is made from each request's `Host`
    /// and `X-Forwarded-Proto`.
    pub fn url(mut self, url: impl Into<String>) -> Self {
        self.settings.url = Some(url.into());
        self
    }

    /// Sets the agent's version in the card. The default is `1.0.0`.
    pub fn version(mut self, version: impl Into<String>) -> Self {
        self.settings.version = version.into();
        self
    }

    setters! {
        /// Whether anyone may read the card, with the agent's name and description, even with auth
        /// on. By default they may, since it is where a client learns how to authenticate.
        public_card: bool,
        /// Lets a caller approve the calls of its own tasks. One whose identity is limited to some
        /// actions also needs the action `approve`. By default only the operator can approve.
        allow_self_approval: bool,
        /// The most tasks that run in this process at once, which callers share as a
        /// [`Quota`](toolrack_http::Quota). The default is 256.
        max_running: usize,
        /// The most subscriptions that are open at once, shared likewise. The default is 1,024.
        max_followers: usize,
        /// The most tasks that are kept for one caller. The default is 10,000.
        max_tasks: u32,
        /// The largest message. The tasks that run or are followed may hold 16 times as much, which
        /// callers share. The default is 4 MiB.
        max_message_bytes: usize,
        /// The most JSON values in a request, which is read into a tree. The default is 100,000.
        max_values: usize,
        /// How long a task is kept after its last change. The default is 7 days.
        task_lifetime: Duration,
        /// How often a running task is written to the store, and read by other replicas that follow
        /// it. The default is 1 second.
        sync_interval: Duration,
        /// How long a running task may go unwritten before it counts as failed, because its replica
        /// has died. It must be at least four times `sync_interval`. The default is 60 seconds.
        lease: Duration,
    }

    fn check(&self) -> Result<(), &'static str> {
        const YEAR: Duration = Duration::from_secs(365 * 24 * 60 * 60);
        let settings = &self.settings;
        let is_absolute = |url: &String| {
            let uri = url.parse::<http::Uri>();
            uri.is_ok_and(|uri| matches!(uri.scheme_str(), Some("http" | "https")))
        };
        if settings.sync_interval.is_zero() || settings.lease / 4 < settings.sync_interval {
            Err("`sync_interval` must be above zero, and at most a quarter of `lease`")
        } else if settings.task_lifetime < settings.lease || settings.task_lifetime > 100 * YEAR {
            Err("`task_lifetime` must be at least `lease`, and at most 100 years")
        } else if !settings.url.iter().all(is_absolute) {
            Err("its URL must be absolute, as in `https://agents.example.com/a2a`")
        } else {
            Ok(())
        }
    }
}

#[async_trait]
impl Plugin for A2aServer {
    fn name(&self) -> &str {
        "a2a_server"
    }

    async fn init(&mut self, setup: &mut Setup) -> Result<()> {
        self.check()
            .map_err(|problem| Error::new(ErrorKind::InvalidConfig, problem))?;
        let server = Arc::new(Server::new(self.settings.clone(), setup.handle()));
        let shared = Arc::clone(&server);
        let card = Route::from_fn(CARD_PATH, move |request| {
            std::future::ready(card::answer(&shared, &request))
        });
        setup.contribute(match self.settings.public_card {
            true => card.public(),
            false => card.action(ACTION),
        });
        let shared = Arc::clone(&server);
        let rpc = move |request| rpc::answer(Arc::clone(&shared), request);
        setup.contribute(Route::from_fn(&self.settings.path, rpc).action(ACTION));
        self.server = Some(server);
        Ok(())
    }

    async fn ready(&self) -> Result<()> {
        let Some(server) = &self.server else {
            return Ok(());
        };
        require_host(&server.runtime)?;
        crate::store::of(&server.runtime)?;
        server
            .runtime
            .profile(&self.settings.agent)?
            .require_model()
    }

    async fn close(&self) -> Result<()> {
        if let Some(server) = &self.server {
            let _ = tokio::time::timeout(LAST_WRITES_TIMEOUT, server.workers.end_all()).await;
        }
        Ok(())
    }
}

impl fmt::Debug for A2aServer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("A2aServer").field(&self.settings).finish()
    }
}
