//! A2A at the wire, through an embedded host.

mod approvals;
mod callers;
mod listing;
mod replicas;
mod requests;
mod rig;
mod routers;
mod surfaces;
mod tasks;
