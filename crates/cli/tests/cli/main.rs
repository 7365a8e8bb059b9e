//! The real `toolrack` binary against mock servers.

#![cfg(unix)]

mod adjusting;
mod agentxchain;
mod approvals;
mod approving;
mod audit;
mod audit_table;
mod call;
mod callers;
mod check;
mod client;
mod client_files;
mod client_rules;
mod client_starts;
mod flows;
mod formats;
mod help;
mod hosted;
mod init;
mod install;
mod lazy;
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
mod reload;
mod replicas;
mod routers;
mod run;
mod sandbox;
mod saving;
mod search;
mod secrets;
mod serve;
mod shared;
mod signals;
mod skills;
mod tasks;
mod terminal;
mod traces;
mod usage;

toolrack_testkit::mock_launcher!(LAUNCHER);
