//! The pool, against servers on loopback.

mod at_most_once;
mod server;
mod sharing;
mod spares;
