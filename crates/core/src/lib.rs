//! The core of toolrack: tools, the policy over them, and the one path that every call takes.
//!
//! This crate knows no protocol. MCP, HTTP and model vendors are [`Plugin`]s in other crates,
//! written against the same API that yours would be.
//!
//! ```
//! use serde_json::json;
//! use toolrack_core::{Agent, ErrorKind, FnTool, Runtime};
//!
//! #[derive(serde::Deserialize, schemars::JsonSchema)]
//! struct Greet {
//!     name: String,
//! }
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> toolrack_core::Result<()> {
//! let greet = FnTool::new("greet", "Says hello.", |args: Greet, _call| async move {
//!     Ok(format!("Hello, {}!", args.name))
//! });
//! let rack = Runtime::builder().agent(Agent::new("host").tool(greet)).start().await?;
//!
//! let tools = rack.tools("host").await?;
//! assert_eq!(tools.call("greet", json!({"name": "Ada"})).await?.text(), "Hello, Ada!");
//!
//! let wrong = tools.call("greet", json!({"name": 7})).await.unwrap_err();
//! assert_eq!(wrong.kind(), ErrorKind::InvalidArguments);
//! rack.stop().await
//! # }
//! ```
//!
//! # Where to look
//!
//! | To | Use |
//! |---|---|
//! | write a tool | [`FnTool`], or the [`Tool`] trait |
//! | call tools | [`ToolSet`], from a [`Runtime`] or on its own |
//! | get prompts, read resources | [`ToolSet::prompts`], [`Resources`] |
//! | answer a server's questions | [`Answerer`] |
//! | decide what may run | [`Permissions`], [`Rule`], [`Flow`], [`Budget`], [`Approver`], [`Approvals`], [`Lock`] |
//! | change or watch calls | [`Hook`], [`Events`], [`AuditSink`] |
//! | extend the runtime | [`Plugin`], [`ToolFeed`] |

#![deny(clippy::expect_used, clippy::panic, clippy::unwrap_used)]

mod audit;
mod credentials;
mod error;
mod event;
mod extensions;
pub mod file;
mod json;
mod limits;
mod policy;
mod propagation;
mod registry;
mod resources;
mod run;
mod runtime;
mod schema;
mod secret;
mod skill;
mod store;
pub mod text;
mod tool;

pub use async_trait::async_trait;

pub use audit::{AuditFile, AuditRecord, AuditSink};
pub use credentials::{
    CredentialChain, CredentialProvider, EnvCredentials, FileCredentials, MemoryCredentials,
};
pub use error::{Error, ErrorKind, Result};
pub use event::{Event, EventKind, Events};
pub use json::{Json, JsonObject};
pub use limits::Limits;
pub use policy::{
    Allowance, Approval, ApprovalRequest, ApprovalState, Approvals, Approver, Budget, Conversation,
    Explanation, Flow, Lock, LockChange, Permissions, Rule, Selector, StoredApproval, Verdict,
};
pub use propagation::Propagator;
pub use registry::{ListedTool, Offering, ToolFeed, ToolList, ToolSet, ToolSetBuilder};
pub use resources::{Resource, ResourceList, ResourceSource, Resources};
pub use run::{
    Answer, Answerer, Backoff, BeforeRun, CallContext, Cancellation, Hook, LogLevel, Notice,
    OnError, Progress, Question, QuestionKind, Redact, Run, RunSpec,
};
pub use runtime::{
    Agent, AgentView, Handle, Plugin, PluginConfig, Runtime, RuntimeBuilder, Setup, Update,
};
pub use schema::Schema;
pub use secret::Secret;
pub use skill::{Skill, SkillListing, SkillSource};
pub use store::{Insertion, MemoryStore, Record, ScopedStore, Store};
pub use tool::{
    Content, ContentKind, FnTool, IntoOutput, Origin, Output, RunKind, Tool, ToolCall,
    ToolDefinition, ToolId,
};
