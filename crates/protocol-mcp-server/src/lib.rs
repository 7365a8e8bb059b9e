//! Serves toolrack tools, prompts and resources over MCP: on stdio, on any byte stream, or as
//! Streamable HTTP.
//!
//! One endpoint, and one stdio connection, answers every revision from 2024-11-05 to 2026-07-28.
//! Calls take the [`ToolSet`](toolrack_core::ToolSet)'s one path, so permissions, validation and
//! hooks apply as they do to a call from Rust. Arguments and results pass as the bytes they came in.
//!
//! Over HTTP, [`McpServer`] is a plugin beside the host:
//!
//! ```
//! use toolrack_core::{Agent, FnTool, Runtime};
//! use toolrack_http::Host;
//! use toolrack_protocol_mcp_server::McpServer;
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> toolrack_core::Result<()> {
//! let status = FnTool::new("status", "Reports.", |(), _call| async { Ok("fine") });
//! let host = Host::bind("127.0.0.1:0");
//! let listening = host.handle();
//! let rack = Runtime::builder()
//!     .agent(Agent::new("ops").tool(status))
//!     .plugin(McpServer::agent("ops"))
//!     .plugin(host)
//!     .start()
//!     .await?;
//! println!("http://{}/mcp", listening.address().unwrap());
//! rack.stop().await
//! # }
//! ```
//!
//! Over stdio it needs only the tools: see [`McpServer::serve_stdio`].

#![deny(clippy::expect_used, clippy::panic, clippy::unwrap_used)]

mod abilities;
mod approving;
mod apps;
mod ask;
mod backlog;
mod call;
mod changes;
mod definition;
mod endpoint;
mod failure;
mod handler;
mod listing;
mod lists;
mod methods;
mod output_schema;
mod reply;
mod request;
mod result;
mod server;
mod session;
mod settings;
mod sink;
mod span;
mod stream;
mod token;
mod view;

pub use approving::{Approving, Decider};
pub use definition::why_unlisted;
pub use server::{AgentTools, Elsewhere, McpServer};
