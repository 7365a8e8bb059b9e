use std::{fmt, io, sync::Arc};

use tokio::io::{AsyncRead, AsyncWrite, DuplexStream};

use super::{MockServer, MockTool, Record, engine::State, record::Recorder, transport};

const PIPE_CAPACITY: usize = 64 * 1024;

/// A mock server in this process. Clones share it, and it stops when the last one is dropped.
///
/// The methods that serve must be called within a tokio runtime.
///
/// ```
/// # use toolrack_testkit::mcp::{MockServer, MockTool};
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> std::io::Result<()> {
/// let server = MockServer::new().start();
/// let url = server.listen().await?;
/// assert!(url.starts_with("http://127.0.0.1:") && url.ends_with("/mcp"));
///
/// server.set_tools([MockTool::new("only", [])]);
/// server.stop().await;
/// # Ok(()) }
/// ```
#[derive(Clone)]
#[must_use = "the server stops when it is dropped"]
pub struct RunningServer {
    owner: Arc<Owner>,
    record: Record,
}

struct Owner(Arc<State>);

impl Drop for Owner {
    fn drop(&mut self) {
        self.0.end_processes();
    }
}

impl RunningServer {
    pub(super) fn new(server: MockServer) -> Self {
        let record = Record::in_memory();
        let state = State::new(server, Recorder::Memory(record.clone()));
        Self {
            owner: Arc::new(Owner(state)),
            record,
        }
    }

    /// Opens an in-memory stream to the server, framed as stdio is. Each one counts as a start.
    pub fn connect(&self) -> DuplexStream {
        let (client, server) = tokio::io::duplex(PIPE_CAPACITY);
        let (reader, writer) = tokio::io::split(server);
        self.serve(reader, writer);
        client
    }

    /// Serves one client over any byte stream, in the background.
    pub fn serve(
        &self,
        reader: impl AsyncRead + Send + Unpin + 'static,
        writer: impl AsyncWrite + Send + Unpin + 'static,
    ) {
        transport::serve_stream(self.state(), reader, writer);
    }

    /// Serves HTTP on a free loopback port, and returns the URL.
    ///
    /// # Errors
    ///
    /// If no port can be bound.
    pub async fn listen(&self) -> io::Result<String> {
        self.listen_on(0).await
    }

    /// Serves HTTP on this loopback port, such as the one that it had before [`stop`](Self::stop).
    ///
    /// # Errors
    ///
    /// If the port cannot be bound, or is still in use after two seconds.
    pub async fn listen_on(&self, port: u16) -> io::Result<String> {
        Ok(transport::serve_http(self.state(), port).await?.0)
    }

    /// What the server has seen.
    pub fn record(&self) -> Record {
        self.record.clone()
    }

    /// Replaces the tool list, and tells listening clients.
    pub fn set_tools(&self, tools: impl IntoIterator<Item = MockTool>) {
        self.state().set_tools(tools.into_iter().collect());
    }

    /// Replaces the whole description, keeping connections and sessions. Listening clients are
    /// told if the tools differ.
    pub fn reconfigure(&self, server: MockServer) {
        self.state().reconfigure(server);
    }

    /// Tells listening clients this many times that the tool list changed.
    pub fn notify_tools_changed(&self, times: usize) {
        self.state().notify_tools_changed(times);
    }

    /// Ends every open `subscriptions/listen` request with a result.
    pub fn end_subscriptions(&self) {
        self.state().end_subscriptions();
    }

    /// Forgets every HTTP session and ends their GET streams. Requests in flight go on.
    pub fn forget_sessions(&self) {
        self.state().forget_sessions();
    }

    /// Ends every stream, listener, session and call, as a crash would. The record stays, and the
    /// server can be connected to or listen again.
    pub async fn stop(&self) {
        self.state().stop().await;
    }

    fn state(&self) -> &Arc<State> {
        &self.owner.0
    }
}

impl fmt::Debug for RunningServer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RunningServer")
            .field("name", &self.state().server().name)
            .finish_non_exhaustive()
    }
}
