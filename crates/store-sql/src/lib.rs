//! toolrack's [`Store`](toolrack_core::Store) on SQLite or PostgreSQL.
//!
//! SQLite serves the processes of one machine, and PostgreSQL serves replicas. Each is a feature,
//! `sqlite` and `postgres`, and both are on by default.
//!
//! ```
//! use toolrack_core::Approvals;
//! use toolrack_store_sql::SqlStore;
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> toolrack_core::Result<()> {
//! // Or `postgres://user:password@host/database`. Nothing is opened until it is needed.
//! let store = SqlStore::new("sqlite://.toolrack/state.db")?;
//! let approvals = Approvals::new(store.clone());
//! # Ok(())
//! # }
//! ```

#![deny(clippy::expect_used, clippy::panic, clippy::unwrap_used)]
#![cfg_attr(not(all(feature = "sqlite", feature = "postgres")), allow(dead_code))]

mod database;
#[cfg(feature = "postgres")]
mod postgres;
mod records;
mod schema;
#[cfg(feature = "sqlite")]
mod sqlite;
mod store;

pub use store::SqlStore;
