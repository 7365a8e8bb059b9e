//! The run loop, through the public API and on the scripted model.

mod approvals;
mod delegates;
mod fixtures;
mod flows;
mod hooks;
mod retries;
mod runs;
mod schemas;
mod search;
mod skills;
mod spans;
mod threads;
