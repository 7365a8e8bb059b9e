//! The protocol, apart from any transport: messages come in, and frames go out.

mod answer;
mod dispatch;
mod link;
mod modern;
mod rpc;
mod script;
mod state;

pub(super) use dispatch::{cancel, dispatch, forward_notices};
pub(super) use link::{Frame, Link, Peer, Process, flush};
pub(super) use modern::is_modern;
pub(super) use rpc::{Incoming, Refusal};
pub(super) use state::{Session, State};
