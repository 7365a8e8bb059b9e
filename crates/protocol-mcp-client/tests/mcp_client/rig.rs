//! Mocks wired to clients, and ways to watch both.

use std::io;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use serde_json::json;
use toolrack_core::{Error, ErrorKind, MemoryStore, Output, Permissions, Result, ToolSet};
use toolrack_protocol_mcp_client::{Connection, Server};
use toolrack_testkit::mcp::{HttpMode, MockProgram, MockServer, Revision, RunningServer};

/// A transport together with the era of the server behind it.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Way {
    Stream,
    ModernStream,
    Json,
    Events,
    ModernJson,
    ModernEvents,
    #[cfg(feature = "sse")]
    LegacySse,
}

impl Way {
    pub(crate) const ALL: &[Self] = &[
        Self::Stream,
        Self::ModernStream,
        Self::Json,
        Self::Events,
        Self::ModernJson,
        Self::ModernEvents,
        #[cfg(feature = "sse")]
        Self::LegacySse,
    ];

    /// The ways over HTTP that have a session.
    pub(crate) const IN_SESSION: &[Self] = &[
        Self::Json,
        Self::Events,
        #[cfg(feature = "sse")]
        Self::LegacySse,
    ];

    pub(crate) const MODERN: &[Self] = &[Self::ModernStream, Self::ModernJson, Self::ModernEvents];

    /// `mock`, set up to be reached this way.
    pub(crate) fn describe(self, mut mock: MockServer) -> MockServer {
        if Self::MODERN.contains(&self) {
            mock = mock.revisions([Revision::V2026_07_28]);
        }
        match self {
            Self::Stream | Self::ModernStream => mock,
            Self::Json | Self::ModernJson => mock.http(HttpMode::Json),
            Self::Events | Self::ModernEvents => mock.http(HttpMode::Sse),
            #[cfg(feature = "sse")]
            Self::LegacySse => mock.http(HttpMode::LegacySse),
        }
    }

    /// Starts `mock`, and describes it as the server `s`.
    pub(crate) async fn serve(self, mock: MockServer) -> (RunningServer, Server) {
        let mock = self.describe(mock).start();
        let server = match self {
            Self::Stream | Self::ModernStream => in_memory("s", &mock),
            _ => Server::http("s", mock.listen().await.unwrap()),
        };
        (mock, server)
    }

    pub(crate) async fn connect(self, mock: MockServer) -> (RunningServer, Client) {
        self.connect_with(mock, |server| server).await
    }

    pub(crate) async fn connect_with(
        self,
        mock: MockServer,
        configure: impl FnOnce(Server) -> Server,
    ) -> (RunningServer, Client) {
        // Shown only when a test fails, where it says which way did.
        println!("over {self:?}");
        let (mock, server) = self.serve(mock).await;
        (mock, Client::of(configure(server)).await)
    }
}

pub(crate) fn in_memory(name: &str, mock: &RunningServer) -> Server {
    let mock = mock.clone();
    Server::streams(name, move || std::future::ready(Ok(mock.connect())))
}

/// `mock` as a program, described as the server `s`.
pub(crate) fn child(mock: MockServer) -> (MockProgram, Server) {
    let program = mock.program(&crate::LAUNCHER).unwrap();
    let server = Server::stdio("s", program.program()).args(program.args());
    (program, server)
}

/// A connection to the server `s`, with its tools.
#[derive(Clone)]
pub(crate) struct Client {
    pub(crate) connection: Connection,
    pub(crate) tools: ToolSet,
}

impl Client {
    pub(crate) async fn of(server: Server) -> Self {
        let connection = server.connect().await.unwrap();
        let tools = connection.tools().unwrap();
        Self { connection, tools }
    }

    pub(crate) async fn call(&self, tool: &str) -> Result<Output> {
        self.tools.call(&format!("s__{tool}"), json!({})).await
    }

    /// Its tools, each of which needs an approval in `store`.
    pub(crate) fn asking(&self, store: &MemoryStore) -> ToolSet {
        ToolSet::builder()
            .feed(self.connection.feed())
            .store(store.clone())
            .permissions(Permissions::new().ask("plugin:*"))
            .build()
            .unwrap()
    }

    pub(crate) fn names(&self) -> Vec<String> {
        names(&self.tools)
    }

    pub(crate) fn protocol(&self) -> String {
        self.connection.status().protocol().unwrap().to_owned()
    }
}

pub(crate) fn names(tools: &ToolSet) -> Vec<String> {
    tools
        .list()
        .iter()
        .map(|tool| tool.name().to_owned())
        .collect()
}

pub(crate) fn port_of(url: &str) -> u16 {
    url.parse::<url::Url>().unwrap().port().unwrap()
}

/// Asserts that `result` is an error of `kind` whose message has all of `parts`.
#[track_caller]
pub(crate) fn fails<T: std::fmt::Debug>(
    result: Result<T>,
    kind: ErrorKind,
    parts: &[&str],
) -> Error {
    let error = result.unwrap_err();
    assert_eq!(error.kind(), kind, "{error:#}");
    for part in parts {
        assert!(error.to_string().contains(part), "no {part:?} in: {error}");
    }
    error
}

/// Waits for `condition`, for far longer than a busy machine needs.
pub(crate) async fn until(mut condition: impl FnMut() -> bool) {
    let started = Instant::now();
    while !condition() {
        assert!(started.elapsed().as_secs() < 60, "it never happened");
        tokio::time::sleep(Duration::from_millis(5)).await;
    }
}

/// Moves the clock on. It runs in between, since a paused one would jump during socket waits.
pub(crate) async fn skip(time: Duration) {
    tokio::time::pause();
    tokio::time::advance(time).await;
    tokio::time::resume();
}

/// Whether the process runs. A zombie does not: nothing may be there to reap an orphan.
#[cfg(unix)]
pub(crate) fn is_running(pid: u32) -> bool {
    if cfg!(target_os = "linux") {
        // The first thread is a zombie while others can still read from a pipe.
        let threads = std::fs::read_dir(format!("/proc/{pid}/task"));
        return threads.into_iter().flatten().flatten().any(|thread| {
            let stat = std::fs::read_to_string(thread.path().join("stat"));
            stat.is_ok_and(|stat| !stat.contains(") Z"))
        });
    }
    rustix::process::test_kill_process(process(pid)).is_ok()
}

#[cfg(unix)]
pub(crate) fn process(pid: u32) -> rustix::process::Pid {
    rustix::process::Pid::from_raw(pid.try_into().unwrap()).unwrap()
}

/// Everything logged on this thread, at every level.
pub(crate) struct Log {
    text: Arc<Mutex<Vec<u8>>>,
    _guard: tracing::subscriber::DefaultGuard,
}

struct LogWriter(Arc<Mutex<Vec<u8>>>);

impl io::Write for LogWriter {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.lock().unwrap().write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Log {
    pub(crate) fn capture() -> Self {
        // With only this thread's subscriber alive, tracing would cache other threads' lack of
        // interest in a call site, and lines would go missing here.
        static SECOND: std::sync::LazyLock<tracing::Dispatch> =
            std::sync::LazyLock::new(|| tracing::Dispatch::new(tracing_subscriber::registry()));
        std::sync::LazyLock::force(&SECOND);

        let text = Arc::<Mutex<Vec<u8>>>::default();
        let sink = Arc::clone(&text);
        let subscriber = tracing_subscriber::fmt()
            .with_max_level(tracing::Level::TRACE)
            .with_ansi(false)
            .with_writer(move || LogWriter(Arc::clone(&sink)))
            .finish();
        let _guard = tracing::subscriber::set_default(subscriber);
        Self { text, _guard }
    }

    pub(crate) fn text(&self) -> String {
        String::from_utf8_lossy(&self.text.lock().unwrap()).into_owned()
    }

    /// How many warnings mention `part`.
    pub(crate) fn warnings(&self, part: &str) -> usize {
        let text = self.text();
        let lines = text.lines();
        lines
            .filter(|line| line.contains("WARN") && line.contains(part))
            .count()
    }
}
