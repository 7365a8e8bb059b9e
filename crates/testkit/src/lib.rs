//! Test peers for programs built on toolrack.
//!
//! [`mcp`] is a scriptable MCP server that misbehaves on request and records what it saw.
//! [`vendor`] has stand-ins for model vendors.
//! `model`, with the feature `agent`, is a scripted model.
//! [`credentials`] and [`store`] are the contract suites for credential providers and for stores.
//!
//! ```
//! use tokio::io::{AsyncReadExt, AsyncWriteExt};
//! use toolrack_testkit::mcp::{MockServer, MockTool, Step};
//!
//! # #[tokio::main(flavor = "current_thread")] async fn main() -> std::io::Result<()> {
//! // A tool that does its work, and then hangs up without a word.
//! let transfer = MockTool::new("transfer", [Step::Write, Step::Disconnect]);
//! let server = MockServer::new().tool(transfer).start();
//!
//! // Give this stream, or the URL from `server.listen()`, to the client under test.
//! let mut stream = server.connect();
//! stream.write_all(br#"
//!     {"jsonrpc":"2.0","id":1,"method":"initialize","params":{"protocolVersion":"2025-11-25"}}
//!     {"jsonrpc":"2.0","id":2,"method":"tools/call","params":{"name":"transfer"}}
//! "#).await?;
//! stream.read_to_end(&mut Vec::new()).await?;
//!
//! assert_eq!(server.record().seen().writes().len(), 1);
//! # Ok(()) }
//! ```

pub mod credentials;
pub mod mcp;
#[cfg(feature = "agent")]
pub mod model;
pub mod store;
pub mod vendor;
