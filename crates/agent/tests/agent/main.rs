//! The run loop, through the public API and on the scripted model.

mod approvals;
mod callers_tools;
mod delegates;
mod fixtures;
mod flows;
mod hooks;
mod retries;
mod routers;
mod runs;
mod schemas;
mod search;
mod skills;
mod spans;
mod threads;
