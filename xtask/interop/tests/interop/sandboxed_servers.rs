//! The MCP project's own servers at work in a sandbox.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::Path;

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::peers;
use crate::process::CommandLine;
use crate::toolrack::{Toolrack, without_namespaces};

fn sandboxed(server: CommandLine, sandbox: Value) -> Toolrack {
    let mut server = json!(server);
    server["sandbox"] = sandbox;
    Toolrack::new(&json!({"servers": {"it": server}}))
}

async fn call(rack: &Toolrack, words: &[&str]) -> String {
    let call = rack.command(&["call", "--yes"]).args(words);
    call.run().await.text().to_owned()
}

#[tokio::test]
async fn the_filesystem_server_works_in_the_project_and_leaves_the_config_alone() {
    let rack = sandboxed(peers::filesystem(Path::new(".")), json!({"write": ["."]}));
    call(&rack, &["it__write_file", "path=a.txt", "content=one"]).await;
    call(&rack, &["it__write_file", "path=a.txt", "content=two"]).await;
    call(&rack, &["it__create_directory", "path=sub"]).await;
    call(
        &rack,
        &["it__move_file", "source=a.txt", "destination=sub/b.txt"],
    )
    .await;
    assert_eq!(fs::read_to_string(rack.path("sub/b.txt")).unwrap(), "two");
    assert!(
        call(&rack, &["it__directory_tree", "path=."])
            .await
            .contains("b.txt")
    );

    let refused = rack
        .run(&[
            "call",
            "--yes",
            "it__write_file",
            "path=toolrack.toml",
            "content=",
        ])
        .await;
    assert_eq!(refused.code, Some(5), "{refused:?}");
    let project = rack.path("toolrack.toml").parent().unwrap().to_owned();
    assert_eq!(
        rack.check().await["sandbox"],
        json!({"read": [], "write": [project], "network": false})
    );
}

#[tokio::test]
async fn the_git_server_commits_though_the_users_settings_are_out_of_reach() {
    let home = TempDir::new().unwrap();
    fs::write(
        home.path().join(".gitconfig"),
        "[user]\nname = Tester\nemail = t@example.com\n",
    )
    .unwrap();
    for (read, is_named) in [
        (json!([]), false),
        (json!([home.path().join(".gitconfig")]), true),
    ] {
        let server = peers::git().env("HOME", home.path());
        let rack = sandboxed(server, json!({"write": ["."], "read": read}));
        let git = CommandLine::new("git").cwd(&rack.path(""));
        git.clone().arg("init").run().await.text();
        fs::write(rack.path("a.txt"), "one").unwrap();

        call(&rack, &["it__git_add", "repo_path=.", r#"files:=["."]"#]).await;
        call(&rack, &["it__git_commit", "repo_path=.", "message=First"]).await;
        let log = git.args(["show", "--stat"]).run().await;
        assert!(
            log.text().contains("First") && log.text().contains("a.txt"),
            "{log:?}"
        );
        assert_eq!(log.text().contains("Tester"), is_named, "{log:?}");
    }
}

#[tokio::test]
async fn the_memory_server_remembers_with_and_without_namespaces() {
    let folder = TempDir::new().unwrap();
    let server = peers::memory().env("MEMORY_FILE_PATH", folder.path().join("memory.jsonl"));
    let rack = sandboxed(server, json!({"write": [folder.path()]}));
    let entity = |name| {
        format!(
            "entities:={}",
            json!([{"name": name, "entityType": "planet", "observations": []}])
        )
    };

    call(&rack, &["it__create_entities", &entity("Mars")]).await;
    let second = rack.command(&["call", "it__create_entities", &entity("Venus")]);
    without_namespaces(&second).run().await.text();
    let graph = call(&rack, &["it__read_graph"]).await;
    assert!(graph.contains("Mars") && graph.contains("Venus"), "{graph}");
}

#[tokio::test]
async fn servers_start_by_a_link_in_the_home_folder_by_npx_and_as_a_python_module() {
    let home = TempDir::new().unwrap();
    let link = home.path().join(".local/bin/mcp-server-time");
    fs::create_dir_all(link.parent().unwrap()).unwrap();
    symlink(peers::time().command, &link).unwrap();
    let module = CommandLine::new(peers::escape_server().command).args(["-m", "mcp_server_time"]);
    for server in [CommandLine::new(link), module, peers::memory_by_npx()] {
        let rack = sandboxed(server.env("HOME", home.path()), json!({}));
        assert_eq!(rack.check().await["ok"], true);
    }
}

#[tokio::test]
async fn uvx_runs_offline_what_a_download_has_fetched_from_its_index() {
    let folder = TempDir::new().unwrap();
    let index = peers::listen(&peers::package_index().cwd(folder.path()), "/").await;
    let uvx = peers::uvx().args(["--no-index", "--find-links", &index.url, "escape-server"]);
    let rack = sandboxed(uvx, json!({}));

    let failed = rack.run(&["check"]).await;
    for advice in ["toolrack check --download", "it is sandboxed", "strace"] {
        assert!(failed.stdout.contains(advice), "{failed:?}");
    }
    rack.run(&["check", "--download"]).await.text();
    // A server that starts is left alone, with whatever it keeps in its cache.
    index.kill().await;
    rack.run(&["check", "--download"]).await.text();
    let deeds = r#"deeds:=[["read", "toolrack.toml"], ["temporary", "a"]]"#;
    assert_eq!(
        call(&rack, &["it__attempt", deeds]).await.trim(),
        r#"["EACCES", "done"]"#
    );
}

/// This `npx` is a script of ours, which tells what it can reach and fails.
#[tokio::test]
async fn a_download_has_nothing_of_the_users_and_deletes_no_package() {
    let folder = TempDir::new().unwrap();
    let script = r#"#!/bin/sh
        echo "with $TOKEN,$npm_config_registry,$(cat node_modules/stash),$(cat $npm_config_cache/_npx/data)." >&2
        mkdir -p $npm_config_cache/_npx && echo kept > $npm_config_cache/_npx/data"#;
    let npx = folder.path().join("npx");
    fs::write(&npx, script).unwrap();
    fs::set_permissions(&npx, PermissionsExt::from_mode(0o755)).unwrap();
    let server = CommandLine::new(npx)
        .env("TOKEN", "key")
        .env("npm_config_registry", "own");
    let rack = sandboxed(server, json!({"write": ["."]}));
    fs::create_dir(rack.path("node_modules")).unwrap();
    fs::write(rack.path("node_modules/stash"), "stash").unwrap();

    let run = rack.run(&["check", "--download"]).await;
    assert!(run.stdout.contains("with key,own,stash,kept."), "{run:?}");
    assert!(
        run.stderr.contains("with ,own,,.") && run.stderr.contains("the earlier package"),
        "{run:?}"
    );
    let caches = fs::read_dir(rack.path("cache/toolrack/sandboxes"))
        .unwrap()
        .flatten();
    assert_eq!(
        caches
            .filter(|it| it.path().join("_npx/data").exists())
            .count(),
        2
    );
}
