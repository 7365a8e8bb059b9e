//! The tools of any MCP server, as toolrack tools, with its prompts, resources and questions.
//!
//! It speaks stdio, Streamable HTTP and legacy SSE, on every revision from 2024-11-05 to
//! 2026-07-28. A server that dies is brought back, a changed tool list is picked up, and a call
//! that may have reached the server is never sent twice.
//!
//! ```
//! use serde_json::json;
//! use toolrack_core::{Agent, Runtime};
//! use toolrack_protocol_mcp_client::{self as mcp, McpClient, Server};
//! # use toolrack_testkit::mcp::{MockServer, MockTool, Step};
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> toolrack_core::Result<()> {
//! # let tools = ["read_text_file", "write_file"].map(|name| MockTool::new(name, [Step::Text("Hello.".into())]));
//! # let mock = MockServer::new().tools(tools).start();
//! # let url = mock.listen().await?;
//! // Or a program: `Server::stdio("files", "mcp-server-filesystem").arg("/data")`.
//! let files = Server::http("files", url);
//! let researcher = Agent::new("researcher")
//!     .with(mcp::servers(["files"]))
//!     .deny("files__write_*");
//! let rack = Runtime::builder().plugin(McpClient::new().server(files)).agent(researcher).start().await?;
//!
//! let tools = rack.tools("researcher").await?;
//! let output = tools.call("files__read_text_file", json!({"path": "/data/a.txt"})).await?;
//! assert_eq!(output.text(), "Hello.");
//! rack.stop().await
//! # }
//! ```
//!
//! For one server and no runtime, see [`Server::connect`].

#![deny(clippy::expect_used, clippy::panic, clippy::unwrap_used)]

mod address;
mod agent_servers;
mod command_line;
mod connection;
mod digest;
mod filter;
#[cfg(feature = "import")]
pub mod import;
mod link;
mod offer;
mod plugin;
mod pool;
mod protocol;
mod redact;
mod reload;
mod sandbox;
mod secrets;
mod server;
mod session;
mod settings;
mod skills;
mod span;

pub use agent_servers::{AgentServers, External, servers};
pub use connection::{Connection, Start, State, Status};
pub use offer::Offer;
pub use plugin::McpClient;
pub use pool::Connections;
pub use protocol::{Protocol, Transport};
pub use reload::ServerChanges;
pub use sandbox::Sandbox;
pub use server::Server;
pub use toolrack_core::text::clean_name;

/// The plugin's name: the key of an agent's settings, and the middle of its tools' ids.
const PLUGIN: &str = "mcp_client";
