//! toolrack against other people's MCP software. Run with `cargo xtask interop [FILTER]`, which
//! installs the peers and builds the `toolrack` command first.

// What the tests stand on.
mod certificate;
mod conformance_suite;
mod guarded;
mod issuer;
mod nginx;
mod peers;
mod postgres;
mod process;
mod toolrack;
mod vault_server;

// One module per topic.
mod agent_protocols;
mod agent_runs;
mod approvals;
mod bedrock;
mod client_conformance;
mod credentials_end_to_end;
mod editor;
#[cfg(target_os = "linux")]
mod escapes;
mod everything;
mod gateway;
mod https;
mod legacy_sse;
mod listings;
mod login;
mod oauth2;
mod official_servers;
mod questions;
mod real_model;
#[cfg(target_os = "linux")]
mod routing;
mod sandboxed_servers;
mod sdk_servers;
mod search;
mod server_conformance;
mod store;
mod store_tls;
mod surfaces;
mod turns;
mod vault;
mod vault_setups;
mod vendor_types;
