//! What the tool is sent.

use serde_json::json;

use crate::rig::{Rig, STAGED, TURN, assert_mentions, dispatched, full_result, request};

#[tokio::test]
async fn the_documented_layout_sends_relative_paths() {
    let rig = Rig::working().await;
    rig.folder
        .write(&format!("{TURN}/prompt.md"), "\u{feff}Fix é.\r\n");
    rig.folder.write(&format!("{TURN}/context.json"), "{}");

    let report = rig.project.turn("dev", &dispatched()).await.unwrap();

    let sent = json!({
        "run_id": "run_1", "turn_id": "turn_7", "role": "dev", "phase": "implementation",
        "runtime_id": "worker", "project_root": rig.folder.root(), "dispatch_dir": TURN,
        "assignment_path": format!("{TURN}/assignment.json"),
        "prompt_path": format!("{TURN}/prompt.md"),
        "context_path": format!("{TURN}/context.json"),
        "staging_path": STAGED, "prompt": "Fix é.\r\n", "context": "{}",
    });
    assert_eq!(rig.sent(), sent);
    assert_eq!(
        (report.runtime(), report.tool()),
        ("worker", "agentxchain_turn")
    );
    assert_eq!(json!(report.result()), full_result());
    assert_eq!(report.staged_at(), rig.folder.root().join(STAGED));
    assert!(report.warnings().is_empty(), "{report:?}");
    assert_eq!(rig.folder.read(STAGED), format!("{}\n", full_result()));
}

#[tokio::test]
async fn the_layout_of_2_159_sends_absolute_paths_and_stages_by_turn() {
    let rig = Rig::working().await;
    let prompt = rig.folder.write(&format!("{TURN}/PROMPT.md"), "Fix it.");
    let context = rig.folder.write(&format!("{TURN}/CONTEXT.md"), "# So far");

    let report = rig.project.turn("worker", &dispatched()).await.unwrap();

    let root = rig.folder.root();
    let staged = root.join(".agentxchain/staging/turn_7/turn-result.json");
    let sent = json!({
        "run_id": "run_1", "turn_id": "turn_7", "role": "dev", "phase": "implementation",
        "runtime_id": "worker", "project_root": root, "dispatch_dir": root.join(TURN),
        "assignment_path": root.join(TURN).join("ASSIGNMENT.json"),
        "prompt_path": prompt, "context_path": context,
        "staging_path": staged, "prompt": "Fix it.", "context": "# So far",
    });
    assert_eq!(rig.sent(), sent);
    assert_eq!(report.staged_at(), staged);
    assert!(staged.is_file());
}

#[tokio::test]
async fn all_13_are_sent_with_a_prompt_and_no_dispatch_on_disk() {
    let rig = Rig::working().await;
    let report = rig.turn().await.unwrap();
    let sent = rig.sent();
    let strings = sent.as_object().unwrap().values().filter(|v| v.is_string());
    assert_eq!(strings.count(), 13);
    assert_eq!(sent["context"], "");
    assert_mentions(report.warnings().join("\n"), &["context.json"]);
}

#[tokio::test]
async fn the_request_wins_over_the_defaults() {
    let rig = Rig::working().await;
    rig.folder.write("elsewhere/prompt.md", "Unread.");
    rig.folder.write("elsewhere/context.json", "[1]");
    let request = request()
        .with("dispatch_dir", "elsewhere")
        .and_then(|request| {
            request
                .with("prompt", "")?
                .with("staging_path", "out/r.json")
        });

    rig.project.turn("dev", &request.unwrap()).await.unwrap();

    assert_eq!(rig.sent()["prompt"], "");
    assert_eq!(rig.sent()["context"], "[1]");
    assert_mentions(rig.folder.read("out/r.json"), &["turn_7"]);
}

#[tokio::test]
async fn a_named_prompt_that_is_missing_stops_the_turn() {
    let rig = Rig::working().await;
    let request = dispatched().with("prompt_path", "typo.md").unwrap();
    rig.assert_refused(&request, &["typo.md"]).await;
}
