//! A server that is kept connected.

mod definitions;
mod idle;
mod listed;
mod publisher;
mod refresh;
mod request;
mod resources;
mod rounds;
mod status;
mod supervisor;
mod tool;

use std::fmt;
use std::sync::atomic::{AtomicU64, AtomicUsize};
use std::sync::{Arc, OnceLock, Weak};

use parking_lot::Mutex;
use serde_json::Value;
use tokio::sync::{Notify, watch};
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use toolrack_core::{
    CallContext, Content, Error, ErrorKind, Handle, Json, JsonObject, Output, Result, ToolFeed,
    ToolSet,
};

pub use idle::Start;
pub(crate) use listed::ListFile;
use publisher::Publisher;
use refresh::Refresher;
pub use status::{State, Status};
use supervisor::Supervisor;

use crate::Server;
use crate::filter::Filter;
use crate::session::{Request, Session};
use crate::settings::Settings;
use crate::skills::Index;

/// How many parts of one resource are kept. Each costs far more memory than its smallest spelling.
const MAX_PARTS: usize = 10_000;

/// One server, kept connected until it is closed. Clones share the connection.
///
/// [`Server::connect`](crate::Server::connect) makes one, and so does
/// [`McpClient`](crate::McpClient) for each of its servers. It closes in the background once
/// the last clone has been dropped, and the last set of its tools.
#[derive(Clone)]
pub struct Connection(Arc<Owner>);

/// Does not keep the connection open.
pub(crate) struct WeakConnection(Weak<Owner>);

/// The part that callers and their sets own. The tools and the supervisor hold only [`Shared`],
/// since the feed holds them.
struct Owner {
    shared: Arc<Shared>,
    feed: ToolFeed,
    refresher: Arc<Refresher>,
    /// For [`Connection::call`].
    tools: OnceLock<Result<ToolSet>>,
    known_skills: Mutex<Option<Arc<Index>>>,
    supervising: TaskTracker,
}

struct Shared {
    settings: Arc<Settings>,
    live: watch::Sender<Live>,
    /// Cuts the supervisor's pause short, when a call waits for the server to come back.
    demand: Notify,
    /// The calls since the last success that failed in an HTTP session.
    strikes: AtomicU64,
    /// The requests in flight. Once this is closed no more are taken, and the connection ends with
    /// the last of them.
    requests: TaskTracker,
    /// The resources that are subscribed to, and the end of the last request. Both keep a lazy
    /// server running.
    subscriptions: AtomicUsize,
    last_used: Mutex<Instant>,
    closing: CancellationToken,
    /// Marked when the list of resources may have changed, in any session.
    resources_changed: watch::Sender<()>,
}

struct Live {
    status: Status,
    session: Option<Arc<Session>>,
    /// How many attempts to connect have begun, and the number of the last one that failed.
    attempts: u64,
    last_failed: u64,
    ever_ready: bool,
    declares_skills: bool,
    /// Whether there will be no more attempts.
    given_up: bool,
}

impl Server {
    /// Connects and lists the tools, with no runtime. It fails if the first attempt does.
    ///
    /// ```no_run
    /// use serde_json::json;
    /// use toolrack_protocol_mcp_client::Server;
    ///
    /// # async fn example() -> toolrack_core::Result<()> {
    /// let time = Server::stdio("time", "mcp-server-time").connect().await?;
    /// let now = time.call("get_current_time", json!({"timezone": "UTC"})).await?;
    /// time.close().await;
    /// # Ok(())
    /// # }
    /// ```
    pub async fn connect(self) -> Result<Connection> {
        let mut settings = self.required(true).wait_for_login(false).check()?;
        settings.common.recalls = false;
        let connection = Connection::start(settings, None);
        if let Err(error) = connection.first_attempt().await {
            connection.close().await;
            return Err(error);
        }
        Ok(connection)
    }
}

impl Connection {
    /// Starts connecting in the background. `handle` hears of each change of state.
    pub(crate) fn start(settings: Settings, handle: Option<Handle>) -> Self {
        let live = Live {
            status: Status::connecting(settings.first_transport),
            session: None,
            attempts: 0,
            last_failed: 0,
            ever_ready: false,
            declares_skills: false,
            given_up: false,
        };
        let shared = Arc::new(Shared {
            settings: Arc::new(settings),
            live: watch::Sender::new(live),
            demand: Notify::new(),
            strikes: AtomicU64::new(0),
            requests: TaskTracker::new(),
            subscriptions: AtomicUsize::new(0),
            last_used: Mutex::new(Instant::now()),
            closing: CancellationToken::new(),
            resources_changed: watch::Sender::default(),
        });
        let feed = ToolFeed::of_server(&shared.settings.name);
        let supervising = TaskTracker::new();
        let refresher = Arc::new(Refresher {
            shared: Arc::clone(&shared),
            publisher: Mutex::new(Publisher::new(Arc::clone(&shared), feed.clone())),
        });
        supervising.spawn(Supervisor::new(Arc::clone(&refresher), feed.clone(), handle).run());
        supervising.close();
        Self(Arc::new(Owner {
            shared,
            feed,
            refresher,
            tools: OnceLock::new(),
            known_skills: Mutex::default(),
            supervising,
        }))
    }

    /// The server's name.
    pub fn name(&self) -> &str {
        &self.0.shared.settings.name
    }

    /// How the connection is now.
    pub fn status(&self) -> Status {
        self.0.shared.live.borrow().status.clone()
    }

    /// Waits until the first attempt to connect has succeeded or failed.
    pub async fn settled(&self) -> Status {
        let mut live = self.0.shared.live.subscribe();
        let settled = |live: &Live| live.ever_ready || live.last_failed > 0 || live.given_up;
        drop(live.wait_for(settled).await);
        self.status()
    }

    /// The server's tools, with everything allowed, and through them its prompts and resources.
    /// They have the same names and ids as in a runtime. For permissions or hooks, give [`feed`](Self::feed) to a
    /// [`ToolSetBuilder`](toolrack_core::ToolSetBuilder).
    pub fn tools(&self) -> Result<ToolSet> {
        ToolSet::builder().feed(self.feed()).build()
    }

    /// The server's tools, as a list that follows the server's own. It keeps the connection open.
    pub fn feed(&self) -> ToolFeed {
        self.0.feed.with_owner(self.clone())
    }

    /// Calls one of [`tools`](Self::tools), by the server's own name for it.
    pub async fn call(&self, tool: &str, arguments: impl Into<Json>) -> Result<Output> {
        let Owner {
            shared,
            feed,
            tools,
            ..
        } = &*self.0;
        let tools = tools.get_or_init(|| ToolSet::builder().feed(feed.clone()).build());
        let name = format!("{}__{}", self.name(), shared.settings.filter.name_for(tool));
        tools
            .as_ref()
            .map_err(Error::clone)?
            .call(&name, arguments)
            .await
    }

    /// Reads a resource. Each of its first 10,000 parts comes as a block of
    /// [`ContentKind::Resource`](toolrack_core::ContentKind::Resource).
    pub async fn read_resource(&self, uri: &str) -> Result<Vec<Content>> {
        let shared = &self.0.shared;
        let request = Request {
            subject: Some(("uri", uri)),
            ..Request::new("resources/read")
        };
        let parts = self.read(request).await?.get("contents");
        let parts = parts.and_then(|parts| parts.items()).ok_or_else(|| {
            shared.error(
                ErrorKind::InvalidOutput,
                "its answer has no `contents` list",
            )
        })?;
        let block = |part| {
            let fields = [
                ("type", Json::from(Value::from("resource"))),
                ("resource", part),
            ];
            Content::from_json(fields.into_iter().collect::<JsonObject>())
        };
        Ok(parts.take(MAX_PARTS).map(block).collect())
    }

    /// Puts the `include`, `exclude`, `ask` and `ask_except` of `server` on top of this connection's
    /// own, until the next [reload](crate::Connections::reload). Nothing is restarted.
    pub fn narrow(&self, mut server: Server) {
        server.filter.rename = self.0.shared.settings.filter.renames().to_vec();
        let filter = Filter::new(server.filter);
        self.0.refresher.publisher.lock().narrow(filter);
    }

    pub(crate) fn widen(&self) {
        self.0.refresher.publisher.lock().widen();
    }

    pub(crate) fn is(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }

    pub(crate) fn is_idle(&self) -> bool {
        self.0.shared.is_idle()
    }

    /// Reads an idle server's last known definitions again, which another process may have renewed.
    pub(crate) async fn recall(&self) {
        if self.is_idle() {
            self.0.refresher.recall().await;
        }
    }

    /// Starts an idle server, and waits until it is listed or has failed.
    pub(crate) async fn wake(&self) {
        let _in_use = self.0.shared.in_use();
        let _ = self.0.shared.session_for(None).await;
    }

    /// Whether a new connection with `settings` would be no different.
    pub(crate) fn serves(&self, settings: &Settings) -> bool {
        let own = &self.0.shared.settings.fingerprint;
        own.is_some() && *own == settings.fingerprint && !self.has_given_up()
    }

    /// Ends the connection, and returns once a child and its own children are gone. Calls in
    /// flight fail. Closing again does nothing.
    pub async fn close(&self) {
        self.begin_close();
        self.0.supervising.wait().await;
    }

    /// Makes a request that changes nothing on the server, and so may be sent again.
    pub(crate) async fn read(&self, request: Request<'_>) -> Result<JsonObject> {
        self.0.shared.read(request).await
    }

    pub(crate) fn is_required(&self) -> bool {
        self.0.shared.settings.common.required
    }

    /// Whether the user wants this server's skills.
    pub(crate) fn gives_skills(&self) -> bool {
        self.0.shared.settings.common.skills
    }

    pub(crate) async fn declares_skills(&self) -> bool {
        self.settled().await;
        self.0.shared.live.borrow().declares_skills
    }

    pub(crate) fn known_skills(&self) -> &Mutex<Option<Arc<Index>>> {
        &self.0.known_skills
    }

    /// Takes no more requests, and closes after those in flight.
    pub(crate) fn retire(&self) {
        self.0.shared.requests.close();
    }

    /// Whether it has closed, and its child is gone.
    pub(crate) fn has_ended(&self) -> bool {
        self.0.supervising.is_empty()
    }

    pub(crate) fn downgrade(&self) -> WeakConnection {
        WeakConnection(Arc::downgrade(&self.0))
    }

    pub(crate) fn begin_close(&self) {
        self.0.shared.closing.cancel();
    }

    /// Waits for the first attempt, and fails if the start cannot go on after it.
    pub(crate) async fn first_attempt(&self) -> Result<()> {
        self.settled().await;
        let live = self.0.shared.live.borrow();
        match live.status.last_error() {
            _ if live.ever_ready => Ok(()),
            Some(error) if self.0.shared.settings.common.cannot_start_after(error) => {
                Err(error.clone())
            }
            Some(_) => Ok(()),
            None => Err(self
                .0
                .shared
                .error(ErrorKind::ServerUnavailable, "it was closed")),
        }
    }

    pub(crate) fn has_given_up(&self) -> bool {
        self.0.shared.live.borrow().given_up
    }
}

impl WeakConnection {
    pub(crate) fn upgrade(&self) -> Option<Connection> {
        self.0.upgrade().map(Connection)
    }
}

impl Shared {
    async fn read(&self, request: Request<'_>) -> Result<JsonObject> {
        let limit = self.settings.common.max_duration;
        let answer = tokio::time::timeout(limit, self.request(&request, true)).await;
        let problem = || format!("`{}` outlasted `max_duration`", request.method);
        answer.map_err(|_| self.error(ErrorKind::Timeout, problem()))?
    }

    /// Whether the server has no roots but those of the caller of `context`.
    fn has_roots_for(&self, context: &CallContext) -> bool {
        let session = self.current_session();
        session.is_none_or(|it| it.state().roots.are_for(context))
    }

    fn error(&self, kind: ErrorKind, problem: impl fmt::Display) -> Error {
        Error::new(kind, format!("server `{}`: {problem}", self.settings.name))
    }
}

impl Drop for Owner {
    fn drop(&mut self) {
        self.shared.requests.close();
    }
}

impl fmt::Debug for Connection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Connection")
            .field("name", &self.name())
            .field("status", &self.status())
            .finish()
    }
}
