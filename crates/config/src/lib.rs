//! Turns a `toolrack.toml` into a running [`Runtime`](toolrack_core::Runtime).
//!
//! The `toolrack` command is built on this crate, so a program that loads the same file gets the
//! same servers, agents, permissions, lock file, store and audit trail.
//!
//! ```
//! use serde_json::json;
//! use toolrack_config::Config;
//! # use toolrack_testkit::mcp::{MockServer, MockTool, Step};
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> toolrack_core::Result<()> {
//! # let mock = MockServer::new().tools([MockTool::new("read_text_file", [Step::Text("Hello.".into())])]).start();
//! # let folder = tempfile::tempdir()?;
//! # let path = folder.path().join("toolrack.toml");
//! # let agent = "agents.researcher.plugins.mcp_client.servers = ['files']";
//! # std::fs::write(&path, format!("servers.files.url = '{}'\n{agent}", mock.listen().await?))?;
//! let config = Config::load(path)?;
//! # #[cfg(feature = "login")]
//! # let config = config.token_store(toolrack_auth_oauth2::TokenFolder::new(folder.path()));
//! let rack = config.start().await?;
//! let tools = rack.tools("researcher").await?;
//! let output = tools.call("files__read_text_file", json!({"path": "notes.txt"})).await?;
//! assert_eq!(output.text(), "Hello.");
//! rack.stop().await
//! # }
//! ```
//!
//! | To | Use |
//! |---|---|
//! | start only one agent, or one server | [`Config::plan`] with a [`Scope`] |
//! | add your own plugins, tools, hooks or approver | [`Plan::with`] |
//! | use another client's server list | [`Config::load`], with that file |
//! | try every server and hear what is wrong | [`Plan::check`] |
//! | apply a changed file while it runs | [`Config::reload`], [`Config::watch`] |
//! | search tools as `[search]` says | [`Config::search`] |
//! | log in to a server | `Plan::login` |
//! | compare or write `toolrack.lock` | [`Config::review_lock`] |
//! | decide the calls that wait for approval | `Config::approvals` |
//! | run one agent, router or task | [`Scope::run`] or [`Scope::task`], then `toolrack_agent::RuntimeExt` |
//! | serve HTTP as `[serve]` says | `Config::plan_http` |
//!
//! # Features
//!
//! All are on by default. A file that needs one which is off fails to load, and the error names it.
//!
//! | Feature | For |
//! |---|---|
//! | `vault` | `[vault]` and `${vault:…}` |
//! | `oauth2` | `[servers.NAME.oauth2]` |
//! | `login` | browser log-ins, `[login]` and `[servers.NAME.login]` |
//! | `store` | `[store]`, the default SQLite store, and `Config::approvals` |
//! | `postgres` | a `postgres://` URL there, which is read when the store is first used |
//! | `models` | `[models.NAME]`, and so agents that run |
//! | `serve` | `Config::plan_http` |
//! | `mcp-server` | `Config::limit_mcp_server` |
//! | `ag-ui`, `a2a` | `ag_ui` and `a2a` under `[serve]` |
//! | `api-key` | `api_keys` under `[serve]` |
//! | `jwt` | `jwt` under `[serve]` |
//! | `resource-server` | `oauth2` under `[serve]`, and a `jwt` whose keys are found from its issuer |

#![deny(clippy::expect_used, clippy::panic, clippy::unwrap_used)]

mod config;
mod file;
mod imports;
mod lock_file;
mod plan;
mod running;
mod schema;
mod scope;
mod sections;
#[cfg(feature = "store")]
mod store;
#[cfg(feature = "store")]
mod stored;
mod text;
mod variables;

pub use config::Config;
pub use plan::{LockReview, Plan, ServerCheck};
pub use running::{ServerStatus, Status};
pub use scope::Scope;
pub use variables::UsedVariables;

/// The agent that every config has. Unless the file defines it, it has every config-level server.
pub const DEFAULT_AGENT: &str = "default";

const MCP_CLIENT: &str = "mcp_client";

/// Agents, by name.
type Names = std::collections::BTreeSet<String>;
