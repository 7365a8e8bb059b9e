//! A run loop for toolrack agents: models, tasks, threads, routers and skills.
//!
//! A run sends an agent's prompt, its tools and an input to a [`Model`], makes the calls that the
//! model asks for through the agent's own call path, and repeats until the model answers.
//!
//! ```
//! use serde_json::json;
//! use toolrack_agent::{AgentExt, RuntimeBuilderExt, RuntimeExt};
//! use toolrack_core::{Agent, FnTool, Runtime};
//! use toolrack_testkit::model::{Reply, ScriptedModel};
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> toolrack_core::Result<()> {
//! let model = ScriptedModel::new([Reply::call("count", json!({})), Reply::text("12 lamps.")]);
//! let clerk = Agent::new("clerk")
//!     .prompt("Answer from the stock.")
//!     .tool(FnTool::new("count", "Counts the lamps.", |(), _call| async { Ok(12) }));
//! let rack = Runtime::builder().model(model).agent(clerk).start().await?;
//!
//! let answer = rack.run("clerk", "How many lamps are left?").await?;
//! assert_eq!(answer.text(), "12 lamps.");
//! rack.stop().await
//! # }
//! ```
//!
//! # Where to look
//!
//! | To | Use |
//! |---|---|
//! | give an agent a model, a prompt and schemas | [`AgentExt`], [`RuntimeBuilderExt`], [`RunLimits`] |
//! | run it, or go on after an approval | [`RuntimeExt`], [`RunEvent`], [`SuspendedRun`] |
//! | pick an agent for each input | [`Router`], [`Classifier`] |
//! | make one model call with schemas | [`Task`] |
//! | use skills, or agents and tasks as tools | [`Agents`], [`Delegates`] |
//! | add a vendor | [`Model`] |

#![deny(clippy::expect_used, clippy::panic, clippy::unwrap_used)]

mod delegate;
mod event;
mod limits;
mod model;
mod plugin;
mod profile;
mod routing;
mod run;
mod runner;
mod signature;
mod skill_tools;
mod skills;
mod stored;
mod task;

pub use delegate::Delegates;
pub use event::{RunEvent, RunEventKind};
pub use limits::RunLimits;
pub use model::{
    AssistantMessage, Message, Model, ModelEvent, ModelFailure, ModelRequest, ModelStream,
    ModelTool, Part, StopReason, ToolResult, ToolUse, Usage,
};
pub use plugin::Agents;
pub use profile::{AgentExt, Profile, RuntimeBuilderExt};
pub use routing::{
    Candidate, Choice, Classifier, Exchange, Inquiry, ModelClassifier, Route, Router,
};
pub use run::RunEvents;
pub use runner::{AgentRun, Input, PendingRun, RuntimeExt};
pub use skills::{AgentSkills, ListedSkill, SkippedSkill};
pub use stored::SuspendedRun;
pub use task::Task;

/// The name of the plugin, and of its settings in an agent.
const PLUGIN_NAME: &str = "agents";
