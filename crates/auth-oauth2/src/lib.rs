//! OAuth2 for programs that run unattended.
//!
//! [`ClientCredentials`] is a [`Signer`](toolrack_http::Signer) that gets access tokens from an
//! issuer, and keeps a valid one on every request for as long as the program runs.
//!
//! ```
//! use toolrack_auth_oauth2::ClientCredentials;
//!
//! let signer = ClientCredentials::with_secret("agent", "its-secret")
//!     .issuer("https://id.example.com")
//!     .scope("tools")
//!     .build()?;
//! // Server::http("search", "https://mcp.example.com/mcp").signer(signer)
//! # Ok::<(), toolrack_core::Error>(())
//! ```
//!
//! The feature `login` adds `Login`, a signer whose tokens come from a person's log-in.
//!
//! The feature `resource-server` adds the other side: `BearerTokens` checks the tokens of a host's
//! callers, and tells them where to get one.

#![deny(clippy::expect_used, clippy::panic, clippy::unwrap_used)]

mod answer;
mod assertion;
mod audience;
mod builder;
mod cache;
mod challenge;
mod discovery;
mod endpoint;
mod exchange;
mod fetcher;
#[cfg(feature = "login")]
mod login;
mod refusal;
#[cfg(feature = "resource-server")]
mod resource_server;
mod secret_source;
mod settings;
mod signer;
mod transport;

pub use builder::ClientCredentialsBuilder;
#[cfg(feature = "login")]
pub use login::{
    BrowserLogin, DeviceLogin, EncryptedTokens, Login, LoginBuilder, LoginStatus, Logout,
    TokenFolder, TokenStore,
};
#[cfg(feature = "resource-server")]
pub use resource_server::{BearerTokens, JwtIssuer};
pub use secret_source::SecretSource;
pub use settings::AuthMethod;
pub use signer::ClientCredentials;
