//! Tests the manual and the README.
//!
//! Each page is the documentation of a module here, so its Rust blocks are doctests. They are
//! merged into one program as long as all compile; after a failure, rustdoc builds each on its own.
//! `tests/samples` has the other samples, and compares the reference pages with the code.

#[cfg(doctest)]
include!(concat!(env!("OUT_DIR"), "/pages.rs"));
