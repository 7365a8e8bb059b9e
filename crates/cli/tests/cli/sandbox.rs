//! How a sandbox is written, carried over and shown. The interop tests try to get out of one.

#![cfg(target_os = "linux")]

use serde_json::{Value, json};

use crate::project::Project;

/// A project whose `.vscode/mcp.json` has a sandboxed server that ends at once.
fn vs_code(sandbox: &Value) -> Project {
    let (project, server) = (
        Project::empty(),
        json!({"command": "/bin/false", "sandboxEnabled": true}),
    );
    project.write(
        ".vscode/mcp.json",
        json!({"servers": {"a": server}, "sandbox": sandbox}).to_string(),
    );
    project.write("out/kept", "");
    project
}

#[tokio::test]
async fn check_shows_each_confinement_and_a_failure_says_how_to_find_the_path() {
    let project = Project::new(
        "[servers.a]\ncommand = '/bin/cat'\nargs = ['private']\n\
         sandbox = { read = ['docs'], write = ['out'], network = true }\n\
         [servers.b]\ncommand = '/bin/false'",
    );
    project.write("private", "text");
    project.write("docs/page", "");
    project.write("out/kept", "");
    let (report, folder) = (
        project.run(&["check"]).await.stdout,
        project.folder().display(),
    );
    let confinement =
        format!("sandbox: reads {folder}/docs; writes {folder}/out; uses the network\n");
    for words in [
        &*confinement,
        "no sandbox\n",
        "it is sandboxed",
        "strace",
        "private: Permission denied",
    ] {
        assert!(report.contains(words), "{words}: {report}");
    }
    assert_eq!(report.matches("it is sandboxed").count(), 1);
}

#[tokio::test]
async fn a_sandbox_that_is_written_wrongly_is_refused() {
    for (server, words) in [
        (
            "url = 'http://127.0.0.1:1'\nsandbox = {}",
            "`sandbox` is only for a server with a `command`",
        ),
        ("command = 'x'\nsandbox.writes = ['.']", "write"),
        (
            "command = 'x'\nsandbox.read = ['${UNSET:-}']",
            "the path of a file or folder",
        ),
        (
            "command = 'x'\nsandbox.deny_read = ['*.pem']",
            "with no `*`",
        ),
    ] {
        Project::new(format!("[servers.a]\n{server}"))
            .run(&["list"])
            .await
            .exits(2)
            .says(words);
    }
}

#[tokio::test]
async fn the_stand_in_for_a_lock_locks_nothing() {
    let project = Project::new(
        "[servers.a]\ncommand = '/bin/false'\nsandbox.write = ['.']  # ${file:missing}",
    );
    project.run(&["check"]).await;
    assert!(
        project
            .read("toolrack.lock")
            .starts_with("Nothing is locked.")
    );
    project.write("toolrack.toml", "");
    project.run(&["check"]).await.exits(0);
}

#[tokio::test]
async fn vs_codes_sandbox_carries_over_as_it_is_imported_converted_and_merged() {
    let paths = json!({"allowWrite": ["${workspaceFolder}/out/**"], "denyRead": ["~/.ssh"], "denyWrite": ["out/kept"]});
    let project = vs_code(
        &json!({"filesystem": paths, "network": {"allowedDomains": ["*"], "deniedDomains": []}}),
    );
    let printed = project.run(&["import", ".vscode/mcp.json"]).await.exits(0);
    assert_eq!(printed.stderr, "");
    assert!(
        printed.stdout.contains(r#"deny_write = ["out/kept"]"#) && printed.stdout.contains("/.ssh")
    );
    project.write("printed.toml", printed.stdout);
    project.write(
        ".cursor/mcp.json",
        json!({"mcpServers": {"a": {"command": "/bin/false"}}}).to_string(),
    );
    project.write(
        "both.toml",
        "import = ['.cursor/mcp.json', '.vscode/mcp.json']",
    );

    let folder = project.folder();
    let wanted = json!({"read": [folder], "write": [folder.join("out")], "network": true});
    for file in [".vscode/mcp.json", "printed.toml", "both.toml"] {
        let report = project.run(&["-c", file, "--json", "check"]).await.json();
        assert_eq!(report["servers"][0]["sandbox"], wanted, "{file}");
    }
}

#[tokio::test]
async fn a_sandbox_of_vs_code_that_cannot_be_held_fails_its_server() {
    for (sandbox, words) in [
        (
            json!({"network": {"allowedDomains": ["example.com"]}}),
            "keeps it to some domains",
        ),
        (
            json!({"network": {"allowedDomains": ["*"], "deniedDomains": ["a.test"]}}),
            "keeps it from some domains",
        ),
        (
            json!({"filesystem": {"denyRead": ["**/*.pem"]}}),
            "has a pattern",
        ),
        (
            json!({"filesystem": {"denyExecute": ["bin"]}}),
            "is a setting of its sandbox",
        ),
    ] {
        let report = vs_code(&sandbox)
            .run(&["-c", ".vscode/mcp.json", "check"])
            .await
            .stdout;
        assert!(
            report.contains(words) && report.contains("cannot carry that over"),
            "{report}"
        );
    }
}
