//! The config crate, through its public API.

#[cfg(all(feature = "api-key", feature = "resource-server", feature = "vault"))]
mod credential_mistakes;
mod features;
mod files;
#[cfg(unix)]
mod headers;
mod mistakes;
#[cfg(all(unix, feature = "oauth2", feature = "vault"))]
mod oauth2;
#[cfg(unix)]
mod random_references;
#[cfg(unix)]
mod references;
#[cfg(unix)]
mod reloading;
mod rules;
mod schema;
#[cfg(unix)]
mod servers;
#[cfg(unix)]
mod setup;
#[cfg(unix)]
#[cfg_attr(not(all(feature = "oauth2", feature = "vault")), allow(dead_code))]
mod stand_ins;
#[cfg(all(unix, feature = "vault"))]
mod vault;

toolrack_testkit::mock_launcher!(LAUNCHER);
