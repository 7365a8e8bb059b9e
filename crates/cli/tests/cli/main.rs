//! The real `toolrack` binary against mock servers.

#![cfg(unix)]

mod agentxchain;
mod approvals;
mod audit;
mod call;
mod callers;
mod check;
mod client_files;
mod client_rules;
mod client_starts;
mod formats;
mod help;
mod hosted;
mod limits;
mod list;
mod lock;
mod login;
mod mistakes;
mod offered_agents;
mod offers;
mod policy;
mod project;
mod protected;
mod proxies;
mod pty;
mod questions;
mod replicas;
mod run;
mod saving;
mod secrets;
mod serve;
mod signals;
mod skills;
mod terminal;
mod traces;
mod usage;

toolrack_testkit::mock_launcher!(LAUNCHER);
