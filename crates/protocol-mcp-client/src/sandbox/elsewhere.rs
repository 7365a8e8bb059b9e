//! On other systems, a server with a sandbox does not start.

use std::io;
use std::path::Path;

use tokio::process::Command;

use super::Sandbox;

pub(crate) struct Confined {
    pub(crate) advice: String,
}

pub(crate) fn is_launcher(_program: &Path) -> bool {
    false
}

pub(crate) fn spawn<T>(
    _sandbox: &Sandbox,
    _server: &str,
    _command: impl Fn() -> Command,
    _start: impl Fn(Command) -> io::Result<T>,
) -> io::Result<(T, Confined)> {
    Err(io::Error::other(
        "its sandbox needs Linux, on x86-64 or ARM64",
    ))
}
