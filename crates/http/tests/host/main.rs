//! The host, at the wire.

mod auth;
mod guards;
mod lifecycle;
mod limits;
mod routing;
mod shares;
mod site;
