//! API keys for toolrack: [`ApiKeys`] checks callers' keys, and [`ApiKeySigner`] sends our own.
//!
//! ```
//! use toolrack_auth_api_key::{ApiKey, ApiKeys};
//! use toolrack_core::{Agent, Runtime};
//! use toolrack_http::Auth;
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> toolrack_core::Result<()> {
//! # let team_key = "a long random string";
//! let keys = ApiKeys::new([ApiKey::new(team_key).name("team").agent("researcher")])?;
//! let rack = Runtime::builder()
//!     .agent(Agent::new("researcher"))
//!     .plugin(Auth::new().strategy(keys))
//!     .start()
//!     .await?;
//! rack.stop().await
//! # }
//! ```

#![deny(clippy::expect_used, clippy::panic, clippy::unwrap_used)]

mod signer;
mod strategy;

pub use signer::ApiKeySigner;
pub use strategy::{ApiKey, ApiKeys};

fn invalid(message: impl Into<String>) -> toolrack_core::Error {
    toolrack_core::Error::new(toolrack_core::ErrorKind::InvalidConfig, message)
}

/// A key without the byte order mark and line break that a file may add.
fn trimmed(key: &toolrack_core::Secret) -> &str {
    toolrack_core::text::without_bom(key.expose()).trim()
}
