//! The store on SQLite, and all that needs no PostgreSQL server. `cargo xtask interop` has the rest.

mod fixture;
mod processes;
mod refusals;
mod sqlite;
mod urls;
