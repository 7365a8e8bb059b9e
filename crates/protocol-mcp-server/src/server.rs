//! The server's settings, and the ways to run it.

use std::sync::Arc;

use tokio::io::{AsyncRead, AsyncWrite};
use toolrack_core::{
    AgentView, Cancellation, Error, ErrorKind, Handle, Plugin, Result, Setup, ToolSet, async_trait,
};
use toolrack_http::{Route, require_host};
use toolrack_mcp_wire::{MAX_DEPTH, MAX_MESSAGE_BYTES};

use crate::endpoint::Endpoint;
use crate::stream::{self, Stdio};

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
pub struct McpServer {
    source: Source,
    only: Option<Vec<String>>,
    path: String,
    runtime: Option<Handle>,
    pub(crate) name: String,
    pub(crate) version: String,
    pub(crate) instructions: Option<String>,
    pub(crate) max_message_bytes: usize,
    pub(crate) max_depth: usize,
    pub(crate) max_metadata_values: usize,
    pub(crate) max_in_flight: usize,
    pub(crate) max_buffered_bytes: usize,
    pub(crate) max_subscriptions: usize,
    pub(crate) max_batch: usize,
    pub(crate) until: Cancellation,
}

#[derive(Debug, Clone)]
enum Source {
    Agent(String),
    Tools(ToolSet),
}

impl McpServer {
    /// Serves the tools of the agent `name`, in the runtime that this plugin is added to. They are
    /// resolved by the first request.
    pub fn agent(name: impl Into<String>) -> Self {
        Self::new(Source::Agent(name.into()))
    }

    /// Serves `tools`, which may be a runtime's or stand alone.
    pub fn tools(tools: ToolSet) -> Self {
        Self::new(Source::Tools(tools))
    }

    fn new(source: Source) -> Self {
        Self {
            source,
            only: None,
            path: "/mcp".to_owned(),
            runtime: None,
            name: "toolrack".to_owned(),
            version: env!("CARGO_PKG_VERSION").to_owned(),
            instructions: None,
            max_message_bytes: MAX_MESSAGE_BYTES,
            max_depth: MAX_DEPTH,
            max_metadata_values: 10_000,
            max_in_flight: 1024,
            max_buffered_bytes: 256 << 20,
            max_subscriptions: 1024,
            max_batch: 64,
            until: Cancellation::new(),
        }
    }

    /// Serves only the tools with these names. See [`ToolSet::only`].
    pub fn only(mut self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.only = Some(names.into_iter().map(Into::into).collect());
        self
    }

    /// Sets the path of the HTTP endpoint. The default is `/mcp`.
    pub fn path(mut self, path: impl Into<String>) -> Self {
        self.path = path.into();
        self
    }

    /// Sets the name and version that clients see. The default is toolrack's own.
    pub fn server_info(mut self, name: impl Into<String>, version: impl Into<String>) -> Self {
        (self.name, self.version) = (name.into(), version.into());
        self
    }

    /// Sets advice on using the tools, which clients may show to their model.
    pub fn instructions(mut self, instructions: impl Into<String>) -> Self {
        self.instructions = Some(instructions.into());
        self
    }

    /// The largest message from a client. The default is 16 MiB. Over HTTP, the host's
    /// `max_body_bytes` applies first.
    pub fn max_message_bytes(mut self, bytes: usize) -> Self {
        self.max_message_bytes = bytes;
        self
    }

    /// The deepest nesting in a message from a client. The default is 128.
    pub fn max_depth(mut self, levels: usize) -> Self {
        self.max_depth = levels;
        self
    }

    /// The most JSON values in a request, apart from a call's arguments, which the runtime's
    /// [`max_values`](toolrack_core::Limits::max_values) bounds. The default is 10,000.
    pub fn max_metadata_values(mut self, values: usize) -> Self {
        self.max_metadata_values = values;
        self
    }

    /// The most bytes in the requests in progress on stdio or a byte stream; past it, one is
    /// refused. As many may be in replies that wait for the client to read; past it, a result is
    /// dropped for an error. The default is 256 MiB. Over HTTP, the host's limit applies instead.
    pub fn max_buffered_bytes(mut self, bytes: usize) -> Self {
        self.max_buffered_bytes = bytes;
        self
    }

    /// The most calls in progress on stdio or a byte stream: 1,024 by default,
    /// and at least 1. Over HTTP, the host's `max_in_flight` applies instead.
    pub fn max_in_flight(mut self, requests: usize) -> Self {
        self.max_in_flight = requests.max(1);
        self
    }

    /// The most open subscriptions, on the HTTP endpoint or on one stream. They don't count against
    /// either `max_in_flight`. Callers share them as a [`Quota`](toolrack_http::Quota). The default
    /// is 1,024.
    pub fn max_subscriptions(mut self, subscriptions: usize) -> Self {
        self.max_subscriptions = subscriptions;
        self
    }

    /// The most messages in a JSON-RPC batch, which only 2025-03-26 has. The default is 64.
    pub fn max_batch(mut self, messages: usize) -> Self {
        self.max_batch = messages;
        self
    }

    /// Makes `signal` end stdio or a byte stream as the end of input does: nothing more is read,
    /// and calls in flight are answered.
    pub fn until(mut self, signal: Cancellation) -> Self {
        self.until = signal;
        self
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
        let mut stdio = Stdio::open()?;
        self.serve(&mut stdio.input, &mut stdio.output).await?;
        stream::unless_client_left(stdio.finish().await)
    }

    /// Serves one client that sends a message a line on `reader`.
    ///
    /// It returns at the end of input, once the calls in flight are answered, or as soon as the
    /// client is found to have stopped reading. Dropping the future cancels the calls in flight.
    /// The server must have been made with [`tools`](Self::tools).
    pub async fn serve(
        self,
        reader: impl AsyncRead + Unpin,
        writer: impl AsyncWrite + Unpin,
    ) -> Result<()> {
        let tools = self.resolve().await?;
        stream::serve(Arc::new(self), tools, reader, writer).await
    }

    pub(crate) async fn resolve(&self) -> Result<ToolSet> {
        let tools = match (&self.source, &self.runtime) {
            (Source::Tools(tools), _) => tools.clone(),
            (Source::Agent(agent), Some(runtime)) => runtime.tools(agent).await?,
            (Source::Agent(agent), None) => {
                let message = format!(
                    "`McpServer::agent` works only as a plugin; to serve a stream, use \
                     `McpServer::tools(runtime.tools({agent:?}).await?)`"
                );
                return Err(Error::new(ErrorKind::InvalidConfig, message));
            }
        };
        Ok(self.narrow(tools))
    }

    pub(crate) fn narrow(&self, tools: ToolSet) -> ToolSet {
        match &self.only {
            Some(names) => tools.only(names),
            None => tools,
        }
    }
}

#[async_trait]
impl Plugin for McpServer {
    fn name(&self) -> &str {
        "mcp_server"
    }

    async fn init(&mut self, setup: &mut Setup) -> Result<()> {
        self.runtime = Some(setup.handle());
        let endpoint = Arc::new(Endpoint::new(self.clone(), setup.handle()));
        let answer = move |request| Arc::clone(&endpoint).answer(request);
        setup.contribute(Route::from_fn(&self.path, answer).action("mcp"));
        Ok(())
    }

    async fn ready(&self) -> Result<()> {
        let Some(runtime) = &self.runtime else {
            return Ok(());
        };
        // Resolving a known agent would connect to its servers, which can wait. For an unknown one
        // it gives the error that suggests a name.
        if let Source::Agent(name) = &self.source
            && !runtime
                .agents()
                .iter()
                .map(AgentView::name)
                .any(|known| known == name)
        {
            (runtime.tools(name).await).map_err(|error| error.context("plugin `mcp_server`"))?;
        }
        require_host(runtime).map_err(|error| error.context("plugin `mcp_server`"))
    }
}
