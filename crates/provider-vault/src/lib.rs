//! HashiCorp Vault as a toolrack credential provider.
//!
//! [`Vault`] reads a KV engine, keeps its own token alive, and caches what it read. A credential's
//! name is `PATH#KEY`: the path of a secret within the mount, and a key within that secret, which
//! defaults to `value`.
//!
//! ```
//! use toolrack_core::CredentialProvider;
//! use toolrack_provider_vault::Vault;
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> toolrack_core::Result<()> {
//! # let answer = || async { axum::Json(serde_json::json!({
//! #     "auth": {"client_token": "t", "lease_duration": 3600, "renewable": false},
//! #     "data": {"data": {"password": "hunter2"}},
//! # })) };
//! # let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await?;
//! # let (address, role_id, secret_id) = (format!("http://{}", listener.local_addr()?), "r", "s");
//! # tokio::spawn(axum::serve(listener, axum::Router::new().fallback(answer)).into_future());
//! let vault = Vault::builder().address(address).approle(role_id, secret_id).build()?;
//! let password = vault.get("apps/shop/db#password").await?;
//! assert_eq!(password.expose(), "hunter2");
//! # Ok(()) }
//! ```

#![deny(clippy::expect_used, clippy::panic, clippy::unwrap_used)]

mod api;
mod builder;
mod cache;
mod environment;
mod kv;
mod lockout;
mod login;
mod name;
mod provider;
mod session;
mod transport;

pub use builder::VaultBuilder;
pub use kv::KvVersion;
pub use provider::Vault;
