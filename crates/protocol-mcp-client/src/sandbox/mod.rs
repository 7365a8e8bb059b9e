//! What a server's process may reach.

// These are the machines that we can write a seccomp filter for.
#[cfg(all(
    target_os = "linux",
    any(target_arch = "x86_64", target_arch = "aarch64")
))]
#[path = "linux/mod.rs"]
mod system;
#[cfg(not(all(
    target_os = "linux",
    any(target_arch = "x86_64", target_arch = "aarch64")
)))]
#[path = "elsewhere.rs"]
mod system;

use std::path::PathBuf;

use toolrack_core::{Result, file};

use self::system::is_launcher;
pub(crate) use self::system::{Confined, spawn};
use crate::Server;
use crate::command_line::split_command;
use crate::server::Source;

/// Confines a [stdio server](Server::sandbox) and all that it starts.
///
/// It can read the system's programs and libraries and its own installation, and write a private
/// temporary folder. All else must be named here. The user's log-ins, Unix sockets and other
/// processes stay out of its reach. Where the system cannot enforce that, the server does not start.
///
/// ```
/// use toolrack_protocol_mcp_client::{Sandbox, Server};
///
/// let sandbox = Sandbox::new().write(["/srv/notes"]).deny_write(["/srv/notes/.git"]);
/// let notes = Server::stdio("notes", "mcp-server-filesystem").arg("/srv/notes").sandbox(sandbox);
/// ```
#[derive(Debug, Clone, PartialEq)]
#[must_use]
pub struct Sandbox {
    read: Vec<PathBuf>,
    write: Vec<PathBuf>,
    network: bool,
    denied: Vec<Denied>,
    /// Whether this start is only for fetching the server's package.
    is_download: bool,
}

/// A path that is taken out of those that are granted.
#[derive(Debug, Clone, PartialEq)]
struct Denied {
    path: PathBuf,
    is_hidden: bool,
    if_missing: IfMissing,
}

/// What becomes of a denied path that is not there, where the server could make it. The kernel can
/// cover only what exists. The greater holds.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum IfMissing {
    Wait,
    Refuse,
    MakeFolder,
    MakeFile(&'static str),
}

impl Sandbox {
    /// A sandbox with no paths and no network.
    pub fn new() -> Self {
        let sandbox = Self {
            read: Vec::new(),
            write: Vec::new(),
            network: false,
            denied: Vec::new(),
            is_download: false,
        };
        let log_ins = file::state_folder().into_iter();
        log_ins.fold(sandbox, Self::reserve_folder)
    }

    /// Lets it read and run what is at or under `paths`. One that does not exist is passed over.
    pub fn read(mut self, paths: impl IntoIterator<Item = impl Into<PathBuf>>) -> Self {
        self.read.extend(paths.into_iter().map(Into::into));
        self
    }

    /// Lets it read and change what is at or under `paths`, which must exist.
    pub fn write(mut self, paths: impl IntoIterator<Item = impl Into<PathBuf>>) -> Self {
        self.write.extend(paths.into_iter().map(Into::into));
        self
    }

    /// Lets it use the network, this machine's own ports included.
    pub fn network(mut self, network: bool) -> Self {
        self.network = network;
        self
    }

    /// Keeps it from reading or changing `paths`, though they lie in a granted folder.
    pub fn deny_read(self, paths: impl IntoIterator<Item = impl Into<PathBuf>>) -> Self {
        self.deny(paths, true, IfMissing::Wait)
    }

    /// Keeps it from changing `paths`. One that lies in a folder that it may write must exist.
    pub fn deny_write(self, paths: impl IntoIterator<Item = impl Into<PathBuf>>) -> Self {
        self.deny(paths, false, IfMissing::Refuse)
    }

    /// As [`deny_write`](Self::deny_write), but a missing file is made, with `text` in it.
    pub fn reserve_file(self, path: impl Into<PathBuf>, text: &'static str) -> Self {
        self.deny([path], false, IfMissing::MakeFile(text))
    }

    /// As [`deny_read`](Self::deny_read), but a missing folder is made before the server could.
    pub fn reserve_folder(self, path: impl Into<PathBuf>) -> Self {
        self.deny([path], true, IfMissing::MakeFolder)
    }

    fn deny(
        mut self,
        paths: impl IntoIterator<Item = impl Into<PathBuf>>,
        is_hidden: bool,
        if_missing: IfMissing,
    ) -> Self {
        self.denied.extend(paths.into_iter().map(|path| Denied {
            path: path.into(),
            is_hidden,
            if_missing,
        }));
        self
    }

    /// The paths that were given to [`read`](Self::read).
    pub fn readable(&self) -> &[PathBuf] {
        &self.read
    }

    /// The paths that were given to [`write`](Self::write).
    pub fn writable(&self) -> &[PathBuf] {
        &self.write
    }

    /// Whether it may use the network.
    pub fn has_network(&self) -> bool {
        self.network
    }
}

impl Default for Sandbox {
    fn default() -> Self {
        Self::new()
    }
}

impl Server {
    /// Runs the command in `sandbox`.
    pub fn sandbox(mut self, sandbox: Sandbox) -> Self {
        self.process.sandbox = Some(sandbox);
        self
    }

    /// Its [sandbox](Self::sandbox), if it has one.
    pub fn confinement(&self) -> Option<&Sandbox> {
        self.process.sandbox.as_ref()
    }

    /// Fetches the package of a sandboxed server that `npx` or `uvx` runs, and does nothing for any
    /// other. The server is started once, with the network and without its paths and variables. So it
    /// may fail though its package has come. An earlier package is set aside, with any data in it.
    pub async fn download(mut self) -> Result<()> {
        let process = &mut self.process;
        let (Source::Command(command), Some(sandbox)) = (&self.source, &mut process.sandbox) else {
            return Ok(());
        };
        let words = split_command(&command.to_string_lossy()).unwrap_or_default();
        let first_word = words.first().map(AsRef::as_ref);
        if is_launcher(command.as_ref()) || first_word.is_some_and(is_launcher) {
            (sandbox.is_download, process.inherit_env) = (true, false);
            process.env.retain(|(name, _)| is_for_downloads(name));
            process.pass_env.retain(|name| is_for_downloads(name));
            self.reconnect(false).connect().await?.close().await;
        }
        Ok(())
    }
}

/// Whether the variable says where to find a program, a registry or the way there.
fn is_for_downloads(name: &str) -> bool {
    let name = name.to_ascii_uppercase();
    matches!(&*name, "HOME" | "NODE_EXTRA_CA_CERTS" | "PATH")
        || ["NPM_CONFIG_", "SSL_CERT_", "UV_"]
            .iter()
            .any(|it| name.starts_with(it))
        || name.ends_with("_PROXY")
}
