//! A project with five real servers in VS Code's file, set up by `init` and `install`. The official
//! client stands in for the editor.

use std::fs;
use std::path::Path;
use std::time::Duration;

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::peers::{self, NEW, OLD};
use crate::process::{CommandLine, DEADLINE};
use crate::toolrack;

const FILE: &str = ".vscode/mcp.json";

#[tokio::test]
async fn the_official_client_reads_is_asked_before_a_write_and_writes_in_that_call() {
    let (folder, home) = (TempDir::new().unwrap(), TempDir::new().unwrap());
    let project = folder.path().canonicalize().unwrap();
    let here = |command: CommandLine| {
        let places = ["HOME", "XDG_STATE_HOME", "TOOLRACK_RUNTIME_DIR"].into_iter();
        places.fold(command.cwd(&project), |it, name| it.env(name, home.path()))
    };
    let run = async |args: &[&str]| here(toolrack::command().args(args)).run().await;
    let servers = json!({"servers": {
        "files": peers::filesystem(Path::new("${workspaceFolder}")),
        "everything": peers::everything("stdio"),
        "memory": peers::memory().env("MEMORY_FILE_PATH", "${workspaceFolder}/memory.json"),
        "thinking": peers::sequential_thinking(),
        "time": peers::time(),
    }});
    fs::create_dir(project.join(".vscode")).unwrap();
    fs::write(project.join(FILE), format!("{servers:#}")).unwrap();
    fs::write(project.join("note.txt"), "hello").unwrap();

    run(&["init", "--yes"]).await.text();
    run(&["install", "vscode"]).await.text();
    let gateway = here(only_server(&project));

    for (revision, choice) in [(OLD, "no"), (NEW, "no"), (OLD, "once"), (NEW, "once")] {
        let target = project.join(format!("{revision}.txt"));
        let plan = json!({
            "server": gateway,
            "revision": revision,
            "calls": [
                {"name": "files__read_text_file", "arguments": {"path": project.join("note.txt")}},
                {"name": "files__write_file", "arguments": {"path": target, "content": "one\ntwo"}},
            ],
            "answer": {"action": "accept", "content": {"choice": choice}},
        });
        let seen = peers::sdk_client(&plan).run().await.json();
        assert_eq!(seen["results"][0]["content"][0]["text"], "hello", "{seen}");
        let [question] = &seen["asked"].as_array().unwrap()[..] else {
            panic!("{}", seen["asked"]);
        };
        for part in ["files__write_file", "ask_except", "| two"] {
            assert!(question.as_str().unwrap().contains(part), "{question}");
        }
        let written = fs::read_to_string(target).ok();
        assert_eq!(written.as_deref(), (choice == "once").then_some("one\ntwo"));
        for server in servers["servers"].as_object().unwrap().keys() {
            let listed = format!(r#""name":"{server}__"#);
            assert!(seen["tools"].to_string().contains(&listed), "{server}");
        }
    }

    let writes = [
        "--json",
        "audit",
        "--tool",
        "files__write_file",
        "--outcome",
        "OK",
    ];
    let audited = run(&writes).await;
    assert_eq!(
        audited.text().matches(r#""client":"sdk-client""#).count(),
        2,
        "{audited:?}"
    );
    let has_ended = async {
        while !run(&["--json", "status"]).await.json()["pid"].is_null() {
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
    };
    tokio::time::timeout(DEADLINE, has_ended).await.unwrap();
    run(&["uninstall", "vscode"]).await.text();
    let restored = fs::read_to_string(project.join(FILE)).unwrap();
    assert_eq!(restored, format!("{servers:#}"));
}

/// The one entry that is left in the editor's file, as the editor would start it.
fn only_server(project: &Path) -> CommandLine {
    let text = fs::read_to_string(project.join(FILE)).unwrap();
    let text = text.replace("${workspaceFolder}", project.to_str().unwrap());
    let file: Value = serde_json::from_str(&text).unwrap();
    assert_eq!(file["servers"].as_object().unwrap().len(), 1, "{text}");
    let entry = &file["servers"]["toolrack"];
    let args = entry["args"].as_array().unwrap().iter();
    CommandLine::new(entry["command"].as_str().unwrap()).args(args.filter_map(Value::as_str))
}
