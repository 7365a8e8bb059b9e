//! The `toolrack` command, with a config file of its own.

use std::env::consts::EXE_SUFFIX;
use std::fs;
use std::path::{Path, PathBuf};

use serde_json::Value;
use tempfile::TempDir;

use crate::peers;
use crate::process::{CommandLine, Finished, Listening};

pub(crate) fn command() -> CommandLine {
    let program = peers::target_dir().join(format!("debug/toolrack{EXE_SUFFIX}"));
    assert!(
        program.exists(),
        "toolrack is not built: run `cargo xtask interop`"
    );
    CommandLine::new(program)
}

pub(crate) fn with_config(file: &Path) -> CommandLine {
    command().arg("-c").arg(file)
}

/// `command`, on what seems to it a system that allows no user namespaces.
pub(crate) fn without_namespaces(command: &CommandLine) -> CommandLine {
    let script = r#"echo 0 > /proc/sys/user/max_user_namespaces && exec "$@""#;
    let mut wrapped = command.clone();
    let words = [
        "--map-root-user",
        "sh",
        "-c",
        script,
        "sh",
        &command.command,
    ];
    wrapped.args.splice(..0, words.map(String::from));
    "unshare".clone_into(&mut wrapped.command);
    wrapped
}

pub(crate) struct Toolrack {
    folder: TempDir,
}

impl Toolrack {
    /// Writes `config` as `toolrack.toml`.
    pub(crate) fn new(config: &Value) -> Self {
        let folder = TempDir::new().unwrap();
        let text = toml::to_string(config).unwrap();
        fs::write(folder.path().join("toolrack.toml"), text).unwrap();
        Self { folder }
    }

    pub(crate) fn command(&self, arguments: &[&str]) -> CommandLine {
        let command = with_config(&self.path("toolrack.toml")).args(arguments);
        command
            .env("XDG_STATE_HOME", self.path("state"))
            .env("XDG_CACHE_HOME", self.path("cache"))
            .env("TOOLRACK_RUNTIME_DIR", self.folder.path())
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub(crate) async fn run(&self, arguments: &[&str]) -> Finished {
        self.command(arguments).run().await
    }

    /// What `toolrack check` says about the only server.
    pub(crate) async fn check(&self) -> Value {
        self.run(&["--json", "check"]).await.json()["servers"][0].take()
    }

    pub(crate) async fn serve_http(&self) -> Listening {
        self.serve_http_with(&[]).await
    }

    pub(crate) async fn serve_http_with(&self, variables: &[(&str, &str)]) -> Listening {
        let mut command = self.command(&["serve", "--http", "127.0.0.1:0"]);
        for (name, value) in variables {
            command = command.env(name, value);
        }
        Listening::start(&command, |line| {
            let mut words = line.split_whitespace();
            words
                .find(|word| word.starts_with("http://127.0.0.1:"))
                .map(String::from)
        })
        .await
    }
}
