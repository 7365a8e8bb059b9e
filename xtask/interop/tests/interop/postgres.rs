//! A real PostgreSQL on loopback, which asks for a password.

use std::fs::{self, File};
use std::net::TcpListener;
use std::os::unix::fs::{PermissionsExt, chown};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, geteuid, kill_process};
use tempfile::TempDir;

use crate::peers::{self, target_dir};
use crate::process::{CommandLine, DEADLINE};

/// The superuser's password.
pub(crate) const PASSWORD: &str = "canary-postgres-password";

/// PostgreSQL refuses to run as root, so root runs it as this user and group.
const NOBODY: u32 = 65534;

/// Where a server's folder has its own copy of the installation, if it needs one.
const COPY: &str = "installation";

/// It runs until this is dropped, and its data goes with it.
pub(crate) struct Postgres {
    folder: TempDir,
    port: u16,
    server: Option<Child>,
}

impl Postgres {
    pub(crate) async fn start() -> Self {
        let mut postgres = Self {
            folder: TempDir::new().unwrap(),
            port: 0,
            server: None,
        };
        hand_over(postgres.folder.path());
        postgres.copy_if_hidden();
        let password = postgres.write("password", PASSWORD);
        let mut initdb = postgres.command("initdb");
        initdb
            .args([
                "--pgdata=data",
                "--username=toolrack",
                "--auth=scram-sha-256",
            ])
            .args(["--encoding=UTF8", "--locale=C", "--no-sync", "--pwfile"])
            .arg(password);
        let mut initdb = tokio::process::Command::from(initdb);
        let status = tokio::time::timeout(DEADLINE, initdb.kill_on_drop(true).status()).await;
        let status = status
            .expect("initdb ends")
            .expect("initdb starts: run `cargo xtask interop`");
        assert!(status.success(), "{}", postgres.log());

        // PostgreSQL cannot choose its own port, and another test may take a free one first.
        for _ in 0..5 {
            let free = TcpListener::bind("127.0.0.1:0").unwrap().local_addr();
            postgres.port = free.unwrap().port();
            if postgres.launch().await {
                return postgres;
            }
        }
        panic!("PostgreSQL did not start: {}", postgres.log());
    }

    /// The superuser's URL for the database `postgres`.
    pub(crate) fn url(&self) -> String {
        self.url_for("toolrack", PASSWORD, "postgres")
    }

    pub(crate) fn url_for(&self, user: &str, password: &str, database: &str) -> String {
        format!(
            "postgres://{user}:{password}@127.0.0.1:{}/{database}",
            self.port
        )
    }

    /// Ends the server as a crash would: at once, and with no checkpoint.
    pub(crate) fn stop(&mut self) {
        if let Some(mut server) = self.server.take() {
            // Unlike SIGKILL, this has it end its children and free its shared memory.
            let _ = kill_process(Pid::from_child(&server), Signal::QUIT);
            let _ = server.wait();
        }
    }

    /// Stops the server if it runs, and starts it on the same port with the same data.
    pub(crate) async fn restart(&mut self) {
        self.stop();
        assert!(self.launch().await, "{}", self.log());
    }

    /// Runs `sql` as the superuser, and returns its rows, with `|` between their columns.
    pub(crate) async fn sql(&self, database: &str, sql: &str) -> String {
        let psql = CommandLine::new(program("psql"))
            .args(["--no-psqlrc", "--quiet", "--no-align", "--tuples-only"])
            .args(["--command", sql])
            .arg(self.url_for("toolrack", PASSWORD, database));
        psql.run().await.text().trim().to_owned()
    }

    /// Writes a file that only the server's user can read.
    pub(crate) fn write(&self, name: &str, contents: impl AsRef<[u8]>) -> PathBuf {
        let path = self.folder.path().join(name);
        fs::write(&path, contents).unwrap();
        fs::set_permissions(&path, fs::Permissions::from_mode(0o600)).unwrap();
        hand_over(&path);
        path
    }

    /// The server's user cannot run programs in a checkout that only root may enter.
    fn copy_if_hidden(&self) {
        let Ok(installed) = target_dir().join("installed/postgres").canonicalize() else {
            return;
        };
        let is_private =
            |folder: &Path| folder.metadata().unwrap().permissions().mode() & 0o001 == 0;
        if geteuid().is_root() && installed.ancestors().any(is_private) {
            let copy = self.folder.path().join(COPY);
            let status = Command::new("cp")
                .arg("-RP")
                .args([&installed, &copy])
                .status();
            assert!(status.unwrap().success());
            let status = Command::new("chmod")
                .args(["-R", "a+rX"])
                .arg(&copy)
                .status();
            assert!(status.unwrap().success());
        }
    }

    /// Says whether the server came up.
    async fn launch(&mut self) -> bool {
        let mut command = self.command("postgres");
        command.args([
            "-D",
            "data",
            "-h",
            "127.0.0.1",
            "-p",
            &self.port.to_string(),
        ]);
        command.args(["--unix_socket_directories=", "--shared_buffers=16MB"]);
        // What it has written outlives the process, and no test cuts the power.
        command.arg("--fsync=off");
        let server = self.server.insert(command.spawn().unwrap());

        let (started, pid) = (Instant::now(), server.id().to_string());
        while server.try_wait().unwrap().is_none() {
            let state = fs::read_to_string(self.folder.path().join("data/postmaster.pid"));
            let state = state.unwrap_or_default();
            if state.lines().next() == Some(&pid) && state.trim_end().ends_with("ready") {
                return true;
            }
            assert!(started.elapsed() < DEADLINE, "PostgreSQL is not ready");
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
        self.server = None;
        false
    }

    fn command(&self, name: &str) -> Command {
        let log = self.folder.path().join("log");
        let log = File::options().create(true).append(true).open(log).unwrap();
        let copy = self.folder.path().join(COPY).join("bin").join(name);
        let mut command = Command::new(if copy.exists() { copy } else { program(name) });
        command.current_dir(self.folder.path()).env("LC_ALL", "C");
        command
            .stdin(Stdio::null())
            .stdout(Stdio::null())
            .stderr(log);
        if geteuid().is_root() {
            command.uid(NOBODY).gid(NOBODY);
        }
        command
    }

    fn log(&self) -> String {
        fs::read_to_string(self.folder.path().join("log")).unwrap_or_default()
    }
}

impl Drop for Postgres {
    fn drop(&mut self) {
        self.stop();
    }
}

/// One of the programs that come with PostgreSQL.
fn program(name: &str) -> PathBuf {
    peers::program("postgres", name)
}

fn hand_over(path: &Path) {
    if geteuid().is_root() {
        chown(path, Some(NOBODY), Some(NOBODY)).unwrap();
    }
}
