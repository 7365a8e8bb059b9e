//! The testkit's mock server under the name `mcp-server-filesystem`, so that the README's example
//! runs unchanged, with no Node and no `/data`.

use std::env;
use std::fs::{self, File};
use std::path::PathBuf;
use std::process::Command;
use std::time::Duration;

use anyhow::{Result, ensure};
use serde_json::json;

use super::Outside;
use crate::process::Run;
use crate::workspace::Workspace;

const LIMIT: Duration = Duration::from_secs(120);

const CONTENT: &str = "What the stand-in has in a.txt";

const SCRIPT: &str = r#"#!/bin/sh
[ "$*" = /data ] || { echo "expected the argument /data, not: $*" >&2; exit 2; }
here=$(dirname "$0")
exec "$here/mock" --spec "$here/spec.json" --log "$here/log"
"#;

pub(super) struct StandIn {
    folder: PathBuf,
}

impl StandIn {
    pub(super) fn new(workspace: &Workspace, outside: &Outside) -> Result<Self> {
        let folder = outside.folder("stand-in")?;
        let [mock] = workspace.build(["toolrack-mock-server"])?;
        fs::copy(&mock, folder.join("mock"))?;
        let script = folder.join("mcp-server-filesystem");
        fs::write(&script, SCRIPT)?;
        fs::set_permissions(script, fs::metadata(mock)?.permissions())?;

        // The bounds are there because `arbitrary_precision` changes how numbers are read.
        let definition = json!({
            "name": "read_text_file",
            "inputSchema": {
                "type": "object",
                "properties": {
                    "path": {"type": "string", "minLength": 1},
                    "head": {"type": "number", "minimum": 0.5},
                },
                "required": ["path"],
            },
        });
        let tool = json!({"definition": definition.to_string(), "steps": [{"text": CONTENT}]});
        let spec = json!({"tools": [tool]});
        fs::write(folder.join("spec.json"), spec.to_string())?;
        Ok(Self { folder })
    }

    /// Runs a program with the stand-in on its `PATH`. It must ask for the file and print it.
    pub(super) fn expect_read_by(&self, program: &mut Command) -> Result<()> {
        let (log, output) = (self.folder.join("log"), self.folder.join("output"));
        fs::write(&log, "")?;
        let inherited = env::var_os("PATH").unwrap_or_default();
        let folders = [self.folder.clone()].into_iter();
        let path = env::join_paths(folders.chain(env::split_paths(&inherited)))?;
        program
            .env("PATH", path)
            .stdout(File::create(&output)?)
            .run_within(LIMIT)?;

        let printed = fs::read_to_string(output)?;
        ensure!(printed.contains(CONTENT), "it printed {printed:?}");
        let was_asked = fs::read_to_string(log)?.contains("/data/a.txt");
        ensure!(was_asked, "it did not ask the server for /data/a.txt");
        println!("It printed {printed:?}");
        Ok(())
    }
}
