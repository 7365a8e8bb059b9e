//! The server as a process of its own.

mod entry;
mod launcher;

mod program;

pub use entry::mock_server_main;
pub use launcher::Launcher;
pub use program::{MockProcess, MockProgram};
