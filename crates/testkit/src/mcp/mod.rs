//! A scriptable MCP server that misbehaves on request.
//!
//! A [`MockServer`] describes the server: its [`Revision`]s, its [`MockTool`]s with their
//! [`Step`]s, and its [`Fault`]s. [`MockServer::start`] serves it in this process, over byte
//! streams and HTTP. [`MockServer::program`] prepares it as a child process. Either way, a
//! [`Record`] tells what it saw.
//!
//! The server shares no code with any MCP library. It keeps JSON as text, so numbers of any size,
//! key order and unknown fields come back exactly as they were sent.

mod child;
mod duration_text;
mod engine;
mod event;
mod fault;
mod json;
mod record;
mod running;
mod server;
mod step;
mod tool;
mod transport;

pub use child::{Launcher, MockProcess, MockProgram, mock_server_main};
pub use event::{Call, Event, Message};
pub use fault::{Fault, HttpReply};
pub use record::{Record, Seen};
pub use running::RunningServer;
pub use server::{HttpMode, MockServer, Revision};
pub use step::Step;
pub use tool::MockTool;
