//! The server's settings, and the ways to run it.

use std::sync::Arc;
use std::time::Duration;

use rmcp::model::Implementation;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio_util::task::AbortOnDropHandle;
use toolrack_core::{
    Cancellation, Conversation, Error, ErrorKind, Handle, Plugin, Result, Setup, ToolSet,
    async_trait,
};
use toolrack_http::{Route, require_host};
use toolrack_search::{Paging, Search};

use crate::endpoint::{Endpoint, Fallback};
use crate::settings::Settings;
use crate::stream::{self, Stdio};
use crate::{Approving, Decider};

/// An MCP server for an agent's tools, or for any [`ToolSet`].
///
/// As the plugin `mcp_server`, it contributes the route `/mcp` with the action `mcp`, for
/// toolrack-http's `Host` to serve. Or run it yourself, with [`serve_stdio`](Self::serve_stdio) or
/// [`serve`](Self::serve).
///
/// A caller whose [`Identity`](toolrack_http::Identity) names an agent sees that agent's tools, in
/// place of those that the server was made with.
///
/// ```
/// use toolrack_protocol_mcp_server::McpServer;
///
/// let server = McpServer::agent("support")
///     .only(["get_order", "search_docs"])
///     .server_info("shop-tools", "2.1.0")
///     .path("/tools");
/// ```
#[derive(Debug, Clone)]
#[must_use]
pub struct McpServer<S = ToolSet> {
    source: S,
    settings: Settings,
    path: String,
    runtime: Option<Handle>,
}

/// What [`McpServer::agent`] serves. Only a runtime has an agent's tools, so such a server works
/// as a plugin alone:
///
/// ```compile_fail,E0599
/// toolrack_protocol_mcp_server::McpServer::agent("ops").serve_stdio();
/// ```
#[derive(Debug, Clone)]
pub struct AgentTools(String);

impl McpServer<AgentTools> {
    /// Serves the tools of the agent `name`, in the runtime that this plugin is added to. They are
    /// resolved by the first request. For stdio, use [`tools`](McpServer::tools).
    pub fn agent(name: impl Into<String>) -> Self {
        Self::new(AgentTools(name.into()))
    }
}

/// What [`McpServer::elsewhere`] serves: the tools of another process.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Elsewhere;

impl McpServer<Elsewhere> {
    /// Stands in for a process that [serves](McpServer::serve) byte streams.
    pub fn elsewhere() -> Self {
        Self::new(Elsewhere)
    }

    /// Passes the client on stdin and stdout to the stream that `join` opens, until its input ends.
    ///
    /// If the other process dies, `join` is called again, and the client goes on with its session.
    /// A call that may have run fails with `OUTCOME_UNKNOWN`, and is never sent again.
    pub async fn relay_stdio<S: AsyncRead + AsyncWrite>(
        self,
        join: impl AsyncFn() -> Result<S>,
    ) -> Result<()> {
        let mut stdio = Stdio::open()?;
        stream::relay(&self.settings, join, &mut stdio.input, &mut stdio.output).await?;
        stream::unless_client_left(stdio.finish().await)
    }
}

impl<S> McpServer<S> {
    fn new(source: S) -> Self {
        Self {
            source,
            settings: Settings::default(),
            path: "/mcp".to_owned(),
            runtime: None,
        }
    }

    /// Serves only the tools with these names. See [`ToolSet::only`].
    pub fn only(mut self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.settings.only = Some(names.into_iter().map(Into::into).collect());
        self
    }

    /// Lists `search_tools` and `call_tool` in place of the tools that are not pinned.
    pub fn search(mut self, search: Search) -> Self {
        self.settings.search = Some(search);
        self
    }

    /// Gives long results in pages, and lists `read_result`. No tool is then listed with its output
    /// schema, which a page could not fit. Over HTTP, results are [shared](Paging::shared).
    pub fn paging(mut self, paging: Paging) -> Self {
        self.settings.paging = Some(paging);
        self
    }

    /// Sets the path of the HTTP endpoint. The default is `/mcp`.
    pub fn path(mut self, path: impl Into<String>) -> Self {
        self.path = path.into();
        self
    }

    /// Sets the name and version that clients see. The default is toolrack's own.
    pub fn server_info(mut self, name: impl Into<String>, version: impl Into<String>) -> Self {
        self.settings.identity = Implementation::new(name, version);
        self
    }

    /// Sets advice on using the tools, which clients may show to their model. That of the servers
    /// behind the tools follows it.
    pub fn instructions(mut self, instructions: impl Into<String>) -> Self {
        self.settings.instructions = Some(instructions.into());
        self
    }

    /// Says who is asked about a call that needs approval. The default is the operator.
    ///
    /// A caller's question has the tool, the rule and the arguments, and offers: no, once, or this
    /// tool for the rest of the connection. With no such choice, the call is left to the operator.
    pub fn ask(mut self, decider: Decider) -> Self {
        self.settings.approving = self.settings.approving.copied();
        self.settings.approving.set_ask(decider);
        self
    }

    /// Holds a call open for up to `limit`, with progress, while an operator decides its stored
    /// approval. By default it fails at once with `APPROVAL_REQUIRED`.
    pub fn approval_wait(mut self, limit: Duration) -> Self {
        self.settings.approving = self.settings.approving.copied();
        self.settings.approving.set_wait(limit);
        self
    }

    /// Takes those two from `approving`, through which they can be changed later.
    pub fn approving(mut self, approving: Approving) -> Self {
        self.settings.approving = approving;
        self
    }

    /// Makes `signal` end stdio or a byte stream as the end of input does: nothing more is read,
    /// and calls in flight are answered.
    pub fn until(mut self, signal: Cancellation) -> Self {
        self.settings.until = signal;
        self
    }

    /// Puts every call in `conversation`. By default a stream has one of its own, and over HTTP a
    /// call is in its caller's.
    pub fn conversation(mut self, conversation: Conversation) -> Self {
        self.settings.conversation = Some(conversation);
        self
    }

    /// The largest message from a client. The default is 16 MiB. Over HTTP, the host's
    /// `max_body_bytes` applies first.
    pub fn max_message_bytes(mut self, bytes: usize) -> Self {
        self.settings.max_message_bytes = bytes;
        self
    }

    /// The deepest nesting in a message from a client. The default is 128.
    pub fn max_depth(mut self, levels: usize) -> Self {
        self.settings.max_depth = levels;
        self
    }

    /// The most JSON values in a request, apart from a call's arguments, which the runtime's
    /// [`max_values`](toolrack_core::Limits::max_values) bounds. The default is 10,000.
    pub fn max_metadata_values(mut self, values: usize) -> Self {
        self.settings.max_metadata_values = values;
        self
    }

    /// The most bytes in the requests in progress on stdio or a byte stream; past it, one is
    /// refused. As many may be in replies that wait for the client to read; past it, a result is
    /// dropped for an error. The default is 256 MiB. Over HTTP, the host's limit applies instead.
    pub fn max_buffered_bytes(mut self, bytes: usize) -> Self {
        self.settings.max_buffered_bytes = bytes;
        self
    }

    /// The most calls in progress on stdio or a byte stream: 1,024 by default,
    /// and at least 1. Over HTTP, the host's `max_in_flight` applies instead. On
    /// either, as many calls may wait between two requests of their callers.
    pub fn max_in_flight(mut self, requests: usize) -> Self {
        self.settings.max_in_flight = requests.max(1);
        self
    }

    /// The most open subscriptions, on the HTTP endpoint or on one stream. They don't count against
    /// either `max_in_flight`. Callers share them as a [`Quota`](toolrack_http::Quota). As many
    /// resources may be subscribed to. The default is 1,024.
    pub fn max_subscriptions(mut self, subscriptions: usize) -> Self {
        self.settings.max_subscriptions = subscriptions;
        self
    }

    /// The most sessions of older HTTP clients that are kept in memory. Callers share them as a
    /// [`Quota`](toolrack_http::Quota), and an idle one makes room. The default is 4,096.
    pub fn max_sessions(mut self, sessions: usize) -> Self {
        self.settings.max_sessions = sessions;
        self
    }

    /// The most messages in a JSON-RPC batch, which only 2025-03-26 has. The default is 64.
    pub fn max_batch(mut self, messages: usize) -> Self {
        self.settings.max_batch = messages;
        self
    }
}

impl McpServer {
    /// Serves `tools`, which may be a runtime's or stand alone.
    pub fn tools(tools: ToolSet) -> Self {
        Self::new(tools)
    }

    /// Serves one client on this process's stdin and stdout, as [`serve`](Self::serve) does.
    /// Nothing else in the program may use either meanwhile.
    ///
    /// They may be pipes, sockets, files or a terminal. No read that is left waiting holds up the
    /// program's exit.
    ///
    /// ```no_run
    /// use toolrack_core::{FnTool, ToolSet};
    /// use toolrack_protocol_mcp_server::McpServer;
    ///
    /// # #[tokio::main(flavor = "current_thread")]
    /// # async fn main() -> toolrack_core::Result<()> {
    /// let status = FnTool::new("status", "Reports.", |(), _call| async { Ok("fine") });
    /// let tools = ToolSet::builder().tool(status).build()?;
    /// McpServer::tools(tools).serve_stdio().await
    /// # }
    /// ```
    pub async fn serve_stdio(self) -> Result<()> {
        let serving = self.spawn_on(Stdio::open()?);
        let failed =
            |cause| Error::new(ErrorKind::Panicked, "serving MCP failed").with_source(cause);
        serving.await.map_err(failed)?
    }

    /// A task, since waking the future of `block_on` costs each reply a system call. It is not
    /// `async`, so that the task is compiled here, where a build may optimise for speed.
    #[inline(never)]
    fn spawn_on(self, mut stdio: Stdio) -> AbortOnDropHandle<Result<()>> {
        AbortOnDropHandle::new(tokio::spawn(async move {
            self.serve(&mut stdio.input, &mut stdio.output).await?;
            stream::unless_client_left(stdio.finish().await)
        }))
    }

    /// Serves one client that sends a message a line on `reader`.
    ///
    /// It returns at the end of input, once the calls in flight are answered, or as soon as the
    /// client is found to have stopped reading. Dropping the future cancels the calls in flight.
    pub async fn serve(
        self,
        reader: impl AsyncRead + Unpin,
        writer: impl AsyncWrite + Unpin,
    ) -> Result<()> {
        stream::serve(self.settings, self.source, reader, writer).await
    }
}

impl From<AgentTools> for Fallback {
    fn from(AgentTools(name): AgentTools) -> Self {
        Self::Agent(name)
    }
}

impl From<ToolSet> for Fallback {
    fn from(tools: ToolSet) -> Self {
        Self::Tools(tools)
    }
}

#[async_trait]
impl<S: Clone + Into<Fallback> + Send + Sync + 'static> Plugin for McpServer<S> {
    fn name(&self) -> &str {
        "mcp_server"
    }

    async fn init(&mut self, setup: &mut Setup) -> Result<()> {
        self.runtime = Some(setup.handle());
        let mut settings = self.settings.clone();
        settings.paging = settings.paging.map(|it| it.shared("mcp"));
        let endpoint = Endpoint::new(settings, self.source.clone().into(), &setup.handle());
        let answer = move |request| Arc::clone(&endpoint).serve(request);
        setup.contribute(Route::from_fn(&self.path, answer).action("mcp"));
        Ok(())
    }

    async fn ready(&self) -> Result<()> {
        let check = |runtime: &Handle| {
            if let Fallback::Agent(name) = self.source.clone().into() {
                runtime.agent(&name)?;
            }
            require_host(runtime)
        };
        self.runtime
            .iter()
            .try_for_each(check)
            .map_err(|error| error.context("plugin `mcp_server`"))
    }
}
