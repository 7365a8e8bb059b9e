//! The HTTP side of toolrack: routes and middleware that plugins add, and a host that serves them.
//!
//! A plugin [contributes](toolrack_core::Setup::contribute) a [`Route`] or a [`Middleware`]. The
//! `Host` plugin, behind the feature `server`, serves all of them, wherever it stands in the
//! plugin order. Without that feature this crate builds no HTTP server.
//!
//! The [`Auth`] plugin checks who calls us, through [`AuthStrategy`]s. A [`Signer`] puts our own
//! credentials on the requests that we send.
//!
//! ```
//! use http::Response;
//! use toolrack_core::{Plugin, Result, Setup, async_trait};
//! use toolrack_http::{Body, Route};
//!
//! struct Version;
//!
//! #[async_trait]
//! impl Plugin for Version {
//!     fn name(&self) -> &str {
//!         "version"
//!     }
//!
//!     async fn init(&mut self, setup: &mut Setup) -> Result<()> {
//!         let answer = |_request| async { Response::new(Body::from("1.4.0")) };
//!         setup.contribute(Route::from_fn("/version", answer).action("version.read"));
//!         Ok(())
//!     }
//! }
//! ```
#![deny(clippy::expect_used, clippy::panic, clippy::unwrap_used)]
// Only the host reads what routes and middleware hold.
#![cfg_attr(not(feature = "server"), allow(dead_code))]

mod auth;
mod body;
#[cfg(feature = "server")]
mod host;
mod middleware;
mod quota;
mod refusal;
pub mod respond;
mod route;
mod signer;

pub use auth::{
    Auth, AuthStrategy, Authentication, Challenge, Identity, StrategyProfile, bearer_token,
};
pub use body::Body;
#[cfg(feature = "server")]
pub use host::{Host, HostHandle, HostService};
pub use middleware::{Middleware, Next};
pub use quota::{Quota, Share};
pub use route::{LongLived, MatchedRoute, Route, require_host};
pub use signer::{OutgoingRequest, Signer, signer_fn};

type BoxError = Box<dyn std::error::Error + Send + Sync>;
