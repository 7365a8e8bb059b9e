//! Connects to a runtime's server, and finds its turn tool by the server's own name for it.

use std::time::Duration;

use toolrack_core::{Error, ErrorKind, JsonObject, Output, Result, ToolSet};
use toolrack_protocol_mcp_client::{Connection, Server};

use crate::text::{quote, quote_all};

const STARTUP: Duration = Duration::from_secs(60);

/// A connected server that has the tool. Dropping it closes it in the background.
pub(crate) struct TurnTool {
    connection: Connection,
    tools: ToolSet,
    name: String,
}

impl TurnTool {
    pub(crate) async fn connect(server: Server, tool: &str, deadline: Duration) -> Result<Self> {
        if deadline.is_zero() {
            let problem = "the deadline must be more than zero";
            return Err(Error::new(ErrorKind::InvalidConfig, problem));
        }
        let server = server
            .reconnect(false)
            .startup_timeout(deadline.min(STARTUP))
            .timeout(deadline)
            .max_duration(deadline);
        let connection = match server.clone().connect().await {
            Err(error) if error.kind() == ErrorKind::ToolNameCollision => {
                server.include([tool]).connect().await?
            }
            connected => connected?,
        };
        let found = find(&connection, tool);
        if let Ok(Some((tools, name))) = found {
            return Ok(Self {
                connection,
                tools,
                name,
            });
        }
        let mut names = connection.status().listed_names().to_vec();
        connection.close().await;
        found?;
        names.sort();
        let (tool, names) = (quote(tool), quote_all(names));
        let problem = format!(
            "the server has no tool {tool}; it lists: {names}. Set the runtime's `tool_name` to \
             the one that takes turns"
        );
        Err(Error::new(ErrorKind::ToolNotFound, problem))
    }

    /// The revision of MCP that was agreed on.
    pub(crate) fn protocol(&self) -> Option<String> {
        self.connection.status().protocol().map(str::to_owned)
    }

    /// Makes the one call, and returns when the server is gone.
    pub(crate) async fn call(self, arguments: JsonObject) -> Result<Output> {
        let output = self.tools.call(&self.name, arguments).await;
        self.close().await;
        output
    }

    pub(crate) async fn close(self) {
        self.connection.close().await;
    }
}

/// The server's tools, and our name for the one that it calls `original`.
fn find(connection: &Connection, original: &str) -> Result<Option<(ToolSet, String)>> {
    // A lapse in the result is a warning, even where the server's own schema forbids it.
    let tools = ToolSet::builder().validate_output(false);
    let tools = tools.feed(connection.feed()).build()?;
    let listed = tools.list();
    let found = listed
        .iter()
        .find(|tool| tool.definition().original_name() == Some(original));
    Ok(found.map(|tool| (tools, tool.name().to_owned())))
}
