//! The tools of any MCP server for AI agents, under one policy.
//!
//! ```
//! use toolrack::{json, mcp::Server};
//! # use toolrack_testkit::mcp::{MockServer, MockTool, Step};
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> toolrack::Result<()> {
//! # let mock = MockServer::new().tool(MockTool::new("read_text_file", [Step::Text("Hello.".into())])).start();
//! # let url = mock.listen().await?;
//! // Or a program: `Server::stdio("files", "mcp-server-filesystem").arg("/data")`.
//! let files = Server::http("files", url).connect().await?;
//! let output = files.call("read_text_file", json!({"path": "/data/a.txt"})).await?;
//! assert_eq!(output.text(), "Hello.");
//! # Ok(())
//! # }
//! ```
//!
//! For several servers, permissions, approvals and an audit trail, start a [`Runtime`].
//!
//! # Features
//!
//! The root of this crate is toolrack-core. Each module is another crate, behind a feature of the
//! module's name, with `-` for `_`. Only `mcp` and `http` are on by default. These add to a module:
//!
//! | Feature | Adds |
//! |---|---|
//! | `import` | `mcp::import`, which reads other clients' server lists |
//! | `host` | `http::Host`, the HTTP server |
//! | `postgres` | PostgreSQL, in `store` |
//! | `login` | A browser log-in, in `oauth2` |
//! | `resource-server` | Accepting OAuth2 tokens, in `oauth2` |
//!
//! `config` loads the tables of `toolrack.toml` whose features are on, and names a missing one.

#![deny(clippy::expect_used, clippy::panic, clippy::unwrap_used)]

#[doc(no_inline)]
pub use serde_json::json;
pub use toolrack_core::*;

#[cfg(feature = "agentxchain")]
pub use toolrack_adapter_agentxchain as agentxchain;
#[cfg(feature = "agent")]
pub use toolrack_agent as agent;
#[cfg(feature = "api-key")]
pub use toolrack_auth_api_key as api_key;
#[cfg(feature = "jwt")]
pub use toolrack_auth_jwt as jwt;
#[cfg(feature = "oauth2")]
pub use toolrack_auth_oauth2 as oauth2;
#[cfg(feature = "config")]
pub use toolrack_config as config;
#[cfg(feature = "formats")]
pub use toolrack_formats as formats;
#[cfg(feature = "http")]
pub use toolrack_http as http;
#[cfg(feature = "models")]
pub use toolrack_model_genai as models;
#[cfg(feature = "otel")]
pub use toolrack_otel as otel;
#[cfg(feature = "a2a")]
pub use toolrack_protocol_a2a_server as a2a;
#[cfg(feature = "a2ui")]
pub use toolrack_protocol_a2ui as a2ui;
#[cfg(feature = "ag-ui")]
pub use toolrack_protocol_ag_ui as ag_ui;
#[cfg(feature = "mcp")]
pub use toolrack_protocol_mcp_client as mcp;
#[cfg(feature = "mcp-server")]
pub use toolrack_protocol_mcp_server as mcp_server;
#[cfg(feature = "vault")]
pub use toolrack_provider_vault as vault;
#[cfg(feature = "search")]
pub use toolrack_search as search;
#[cfg(feature = "store")]
pub use toolrack_store_sql as store;
