//! Offers agents to web front ends over [AG-UI](https://docs.ag-ui.com) 1.0.
//!
//! [`AgUi`] adds a route for each agent, which takes a `RunAgentInput` and streams the run as
//! server-sent events. [`EventMapper`] makes those events, for a transport of your own.
//!
//! ```
//! use toolrack_agent::RuntimeBuilderExt;
//! use toolrack_core::{Agent, MemoryStore, Runtime};
//! use toolrack_http::Host;
//! use toolrack_protocol_ag_ui::AgUi;
//! # use toolrack_testkit::model::ScriptedModel;
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> toolrack_core::Result<()> {
//! # let model = ScriptedModel::new([]);
//! // Answers `POST /ag-ui/clerk`.
//! let rack = Runtime::builder()
//!     .model(model)
//!     .store(MemoryStore::new())
//!     .agent(Agent::new("clerk"))
//!     .plugin(AgUi::new(["clerk"]))
//!     .plugin(Host::bind("127.0.0.1:0"))
//!     .start()
//!     .await?;
//! rack.stop().await
//! # }
//! ```

#![deny(clippy::expect_used, clippy::panic, clippy::unwrap_used)]

mod endpoint;
mod front_end_tools;
mod input;
mod mapper;
mod plugin;

pub use mapper::EventMapper;
pub use plugin::AgUi;
