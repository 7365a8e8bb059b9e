//! Starts `toolrack serve` and `mcp-proxy` in front of the server that does nothing.

use std::fs::File;
use std::io::Write;
use std::net::{TcpListener, TcpStream};
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use memchr::memmem;
use serde_json::json;
use tempfile::{NamedTempFile, TempDir};

use crate::drivers::Pipes;
use crate::process::{Process, announced_url};
use crate::workload::{DENY, RULE};

/// What both gateways put in front of the names of the server `up0`'s tools.
pub(crate) const PREFIX: &str = "up0__";

const AUDIT_FILE: &str = "audit.jsonl";

/// A folder with a config file for `toolrack serve`.
pub(crate) struct Toolrack<'a> {
    program: &'a Path,
    folder: TempDir,
}

impl<'a> Toolrack<'a> {
    /// `servers` copies of the upstream, each started with `upstream_options`.
    pub(crate) fn new(
        program: &'a Path,
        servers: usize,
        upstream_options: &[&str],
    ) -> Result<Self> {
        Self::with(program, servers, upstream_options, "")
    }

    /// As [`new`](Self::new), with `settings` in each server's table.
    pub(crate) fn with(
        program: &'a Path,
        servers: usize,
        upstream_options: &[&str],
        settings: &str,
    ) -> Result<Self> {
        let folder = TempDir::new()?;
        let mut config = File::create(folder.path().join("toolrack.toml"))?;
        let (command, args) = (
            json!(std::env::current_exe()?),
            json!([&["upstream"], upstream_options].concat()),
        );
        for index in 0..servers {
            writeln!(
                config,
                "[servers.up{index}]\ncommand = {command}\nargs = {args}\n{settings}"
            )?;
        }
        writeln!(config, "[permissions]\ndeny = [{DENY:?}]")?;
        Ok(Self { program, folder })
    }

    /// As it runs in production: with a lock file, a rule and an audit file. The tools are not
    /// marked read-only, so each call has two lines in that, and is searched for protected files.
    pub(crate) fn guarded(self) -> Result<Self> {
        let config = self.folder.path().join("toolrack.toml");
        let mut config = File::options().append(true).open(config)?;
        writeln!(config, "{RULE}\n[audit]\nfile = '{AUDIT_FILE}'")?;
        ensure!(
            self.command("lock").output()?.status.success(),
            "`lock` failed"
        );
        Ok(self)
    }

    pub(crate) fn audit_lines(&self) -> Result<u64> {
        let trail = std::fs::read(self.folder.path().join(AUDIT_FILE))?;
        Ok(memchr::memchr_iter(b'\n', &trail).count() as u64)
    }

    pub(crate) fn command(&self, words: &str) -> Command {
        let mut command = Command::new(self.program);
        command
            .args(words.split(' '))
            .current_dir(&self.folder)
            .env("TOOLRACK_RUNTIME_DIR", self.folder.path());
        command
    }

    pub(crate) fn stdio(&self) -> Command {
        self.command("serve -c toolrack.toml")
    }

    /// Runs the command `serve`, and gives the milliseconds until it has listed the tools of
    /// `servers` with `tools` each.
    pub(crate) fn first_list(
        &self,
        serve: &str,
        servers: usize,
        tools: usize,
    ) -> Result<(f64, Pipes)> {
        let started = Instant::now();
        let mut pipes = Pipes::open(&mut self.command(serve))?;
        let list = pipes.ask(r#"{"jsonrpc":"2.0","id":1,"method":"tools/list"}"#)?;
        let millis = started.elapsed().as_secs_f64() * 1e3;
        // Each server has one tool that is denied.
        let listed = memmem::find_iter(list, r#""inputSchema""#).count();
        ensure!(
            listed == servers * (tools - 1),
            "{listed} tools were listed"
        );
        Ok((millis, pipes))
    }

    /// The process and its URL.
    pub(crate) fn http(&self) -> Result<(Process, String)> {
        let mut command = self.stdio();
        let mut process = Process::spawn(
            command
                .args(["--http", "127.0.0.1:0"])
                .stderr(Stdio::piped()),
        )?;
        let url = announced_url(process.0.stderr.as_mut())?;
        Ok((process, url))
    }
}

/// `mcp-proxy` with its audit log and all else that is optional off: the process and its URL.
pub(crate) fn mcp_proxy(program: &Path) -> Result<(Process, String)> {
    let address = TcpListener::bind("127.0.0.1:0")?.local_addr()?;
    let (port, command) = (address.port(), json!(std::env::current_exe()?));
    let mut config = NamedTempFile::with_suffix(".toml")?;
    write!(
        config,
        "[proxy]\nname = 'bench'\nseparator = '__'\n\
         [proxy.listen]\nhost = '127.0.0.1'\nport = {port}\n\
         [[backends]]\nname = 'up0'\ntransport = 'stdio'\ncommand = {command}\nargs = ['upstream']\n\
         [observability]\naudit = false\nlog_level = 'error'\n"
    )?;
    let mut command = Command::new(program);
    let process = Process::spawn(
        command
            .arg("--config")
            .arg(config.path())
            .env("RUST_LOG", "off"),
    )?;
    let started = Instant::now();
    while TcpStream::connect(address).is_err() {
        ensure!(
            started.elapsed().as_secs() < 10,
            "mcp-proxy does not listen"
        );
        std::thread::sleep(Duration::from_millis(5));
    }
    Ok((process, format!("http://{address}/")))
}
