//! Checks the JSON Web Tokens of callers to a toolrack host.
//!
//! ```
//! use toolrack_auth_jwt::{Expected, Jwt};
//! use toolrack_core::{Agent, Runtime};
//! use toolrack_http::Auth;
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> toolrack_core::Result<()> {
//! let expected = Expected::issuer("https://id.example.com").and_audience("tools");
//! let tokens = Jwt::jwks("https://id.example.com/jwks", expected)?.agent("researcher");
//! let rack = Runtime::builder()
//!     .agent(Agent::new("researcher"))
//!     .plugin(Auth::new().strategy(tokens))
//!     .start()
//!     .await?;
//! rack.stop().await
//! # }
//! ```

#![deny(clippy::expect_used, clippy::panic, clippy::unwrap_used)]

mod algorithm;
mod claims;
mod jwks;
mod key_cache;
mod key_set;
mod kind;
mod strategy;

pub use algorithm::Algorithm;
pub use claims::Expected;
pub use jwks::Jwks;
pub use strategy::Jwt;

fn invalid(message: impl Into<String>) -> toolrack_core::Error {
    toolrack_core::Error::new(toolrack_core::ErrorKind::InvalidConfig, message)
}
