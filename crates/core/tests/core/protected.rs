//! Calls that lead to the files which hold the policy.

#![cfg(unix)]

use std::fs;
use std::os::unix::fs::symlink;

use serde_json::{Value, json};
use toolrack_core::Verdict::{Allow, Ask};
use toolrack_core::*;

use crate::fixtures::*;
use crate::rules::verdict;

#[tokio::test]
async fn a_call_that_leads_to_a_protected_file_needs_approval() {
    let root = tempfile::tempdir().unwrap();
    let project = root.path().join("project");
    let at = |path: &str| project.join(path);
    for folder in ["conf", "logs", "src/conf2"] {
        fs::create_dir_all(at(folder)).unwrap();
    }
    fs::write(at("policy.toml"), "").unwrap();
    fs::hard_link(at("policy.toml"), at("twin")).unwrap();
    symlink("policy.toml", at("link")).unwrap();
    symlink("../conf/absent.lock", at("src/dangling")).unwrap();
    symlink("..", at("src/up")).unwrap();
    symlink("loop", at("loop")).unwrap();
    let set = |definition: ToolDefinition| {
        ToolSet::builder()
            .tool(Journal::default().tool_for(definition.with_folders([project.clone()])))
            .protect(at("policy.toml"))
            .protect(at("token"))
            .protect("/dev/null")
            .protect(at("conf/absent.lock"))
            .audit(AuditFile::open(at("logs/audit.jsonl")).unwrap())
            .build()
            .unwrap()
    };
    let tools = set(ToolDefinition::new("t", ""));
    let reader = set(ToolDefinition::new("t", "").with_read_only(true));
    let path = |path: &str| json!({"path": path.replace('@', project.to_str().unwrap())});
    let many = |last: &str| json!({"paths": Value::from_iter(["a"; 40].into_iter().chain([last]))});

    for leads in [
        path("policy.toml"),
        path("./POLICY.toml"),
        path("@/policy.toml"),
        path("src/../policy.toml"),
        path("absent/../link"),
        path("../project/policy.toml"),
        path("/mounted/elsewhere/policy.toml"),
        path("file://@/%70olicy.toml"),
        path("link"),
        path("twin"),
        path("src/up/policy.toml"),
        path("src/dangling"),
        path("conf/absent.lock"),
        path("conf"),
        path("logs/audit.jsonl"),
        path("*.toml"),
        many("link"),
        path("token"),
        json!({"command": "sed -i s/deny/#/ *.toml"}),
        json!({"folder": "conf", "name": "absent.lock"}),
        json!({"files": {"policy.toml": ""}}),
        json!({"edits": [{"to": ["@", "policy.toml"]}]}),
        json!({"command": "cd .. && sed -i /deny/d project/policy.toml"}),
    ] {
        assert_eq!(verdict(&tools, &leads).await, Ask, "{leads}");
        assert_eq!(verdict(&reader, &leads).await, Allow, "{leads}");
    }
    for other in [
        path("notes.md"),
        path("."),
        path("@"),
        path(""),
        path("loop"),
        path("policy.toml.bak"),
        path("my-policy.toml"),
        path("src/policy.toml"),
        path("@/src/conf2/absent.lock"),
        path("https://example.com/policy.toml"),
        many("b"),
        json!({"query": "logs", "content": "policy.toml\n"}),
        json!({"query": "select * from token where x is null", "match": "p*"}),
        json!({"path": "notes.md", "content": "See policy.toml for the rules."}),
    ] {
        assert_eq!(verdict(&tools, &other).await, Allow, "{other}");
    }

    let mover = set(ToolDefinition::new("move_file", ""));
    for (source, expected) in [(".", Ask), ("..", Ask), ("*", Ask), ("src", Allow)] {
        assert_eq!(
            mover.explain("move_file", path(source)).unwrap().verdict(),
            expected,
            "{source}"
        );
    }
}

#[tokio::test]
async fn the_path_that_a_hook_puts_in_is_judged_too() {
    let hook = Journal::default()
        .hook("h")
        .before(BeforeRun::Replace(raw(r#"{"path":"policy.toml"}"#)));
    let tools = ToolSet::builder()
        .tool(answering("t", ""))
        .hook(hook)
        .protect("policy.toml");
    let asked = tools.build().unwrap().call("t", no_arguments()).await;
    fails(
        asked,
        ErrorKind::ApprovalRequired,
        &["it could change policy.toml"],
    );
}
