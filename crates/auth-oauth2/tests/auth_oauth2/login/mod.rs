//! A person's log-in.

mod flow;
mod refresh;
mod signing;
mod site;
mod stores;
