//! Sends an AgentXchain turn to an MCP server, and stages its result.
//!
//! A [`Project`] is an `agentxchain.json` and its folder. It runs a [`TurnRequest`] on one of its
//! runtimes, or [checks](Project::check) that they would answer.
//!
//! ```
//! use toolrack_adapter_agentxchain::{Project, TurnRequest};
//! # use toolrack_testkit::mcp::{MockServer, MockTool, Step};
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> toolrack_core::Result<()> {
//! # let result = r#"{"schema_version": "1.0", "turn_id": "turn_7", "status": "completed"}"#;
//! # let mock = MockServer::new().tools([MockTool::new("agentxchain_turn", [Step::Text(result.into())])]).start();
//! # let folder = tempfile::tempdir()?;
//! # let root = folder.path();
//! # let config = serde_json::json!({"runtimes": {"dev": {"type": "mcp", "url": mock.listen().await?}}});
//! # std::fs::write(root.join("agentxchain.json"), config.to_string())?;
//! let project = Project::load(root.join("agentxchain.json"))?;
//! let request = TurnRequest::new("run_1", "turn_7", "dev", "implementation").with("prompt", "Fix it.")?;
//!
//! let report = project.turn("dev", &request).await?;
//! assert_eq!(report.result().get_string("status").as_deref(), Some("completed"));
//! assert!(report.staged_at().ends_with(".agentxchain/staging/turn-result.json"));
//! # Ok(())
//! # }
//! ```

#![deny(clippy::expect_used, clippy::panic, clippy::unwrap_used)]

mod arguments;
mod check;
mod connect;
mod deadline;
mod document;
mod manifest;
mod project;
mod request;
mod result;
mod runtime;
mod staging;
mod text;
mod turn;

pub use check::{CheckReport, CheckStatus, CheckStep, RuntimeCheck};
pub use project::Project;
pub use request::TurnRequest;
pub use turn::TurnReport;
