//! The OAuth2 signer and strategy, against a mock issuer on loopback.

// What the tests stand on.
mod keys;
mod mock;

// One module per topic.
mod discovery;
mod errors;
mod grants;
#[cfg(feature = "login")]
mod login;
mod mcp;
mod renewal;
#[cfg(feature = "resource-server")]
mod resource_server;
mod throttling;
