//! Offers an agent to other agents over [A2A](https://a2a-protocol.org) 1.0, on JSON-RPC.
//!
//! [`A2aServer`] serves the agent card, and sends, streams, gets, cancels and subscribes to tasks.
//! Tasks are kept in the runtime's store, so any replica can answer for one.
//!
//! ```
//! use toolrack_agent::{AgentExt, RuntimeBuilderExt};
//! use toolrack_core::{Agent, MemoryStore, Runtime};
//! use toolrack_http::Host;
//! use toolrack_protocol_a2a_server::A2aServer;
//! # use toolrack_testkit::model::ScriptedModel;
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> toolrack_core::Result<()> {
//! # let model = ScriptedModel::new([]);
//! // Answers at `/.well-known/agent-card.json` and `/a2a`.
//! let rack = Runtime::builder()
//!     .model(model)
//!     .store(MemoryStore::new())
//!     .agent(Agent::new("clerk").description("Answers from the stock."))
//!     .plugin(A2aServer::new("clerk"))
//!     .plugin(Host::bind("127.0.0.1:0"))
//!     .start()
//!     .await?;
//! rack.stop().await
//! # }
//! ```

#![deny(clippy::expect_used, clippy::panic, clippy::unwrap_used)]

mod a2ui;
mod card;
mod follow;
mod list;
mod message;
mod operations;
mod plugin;
mod rpc;
mod running;
mod server;
mod store;
mod task;
mod wire;
mod worker;

pub use plugin::A2aServer;
