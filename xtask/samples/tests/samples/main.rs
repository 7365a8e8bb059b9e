//! Loads the samples that are not Rust, and compares the reference pages with the code.

mod blocks;
mod defaults;
mod page;
mod reference;
