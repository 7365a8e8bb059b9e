//! Internal to toolrack: its HTTP client.
//!
//! Every outgoing request goes through here, so that all of them keep the same promises: no header
//! follows a redirect to another origin, and no error or log line holds a secret from a URL.
//! Nothing here is covered by semantic versioning.
#![deny(clippy::expect_used, clippy::panic, clippy::unwrap_used)]
#![doc(hidden)]

mod client;
mod options;
#[cfg(feature = "pool")]
mod pool;
mod redirect;
mod retry_after;
mod shown;

pub use client::{
    BodyError, Client, Request, SendError, check_encoding, describe, is_loopback, read_body,
};
pub use options::Options;
#[cfg(feature = "pool")]
pub use pool::Pool;
pub use redirect::follow;
pub use retry_after::retry_after;
pub use shown::{shown, url_secrets};
