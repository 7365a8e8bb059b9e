//! The store and the lock file that release 0.1 wrote. Nothing in them expires before 2126.

use std::fs;
use std::path::Path;

use serde_json::json;
use tempfile::TempDir;
use toolrack_agent::{Message, Part, RuntimeExt};
use toolrack_auth_oauth2::TokenFolder;
use toolrack_config::Config;
use toolrack_core::{ApprovalState, Approvals, Cancellation, ErrorKind};
use toolrack_testkit::mcp::{MockTool, Step};
use toolrack_testkit::model::{Reply, ScriptedModel};

use crate::shop::{self, Shop};

/// Opening a store may migrate it, so each test has a copy.
fn copy() -> TempDir {
    let files = Path::new(env!("CARGO_MANIFEST_DIR")).join("files/0.1");
    let folder = TempDir::new().unwrap();
    for name in ["state.db", "toolrack.lock", "toolrack.toml"] {
        fs::copy(files.join(name), folder.path().join(name)).unwrap();
    }
    folder
}

async fn reopen(replies: &[&str]) -> (TempDir, Shop, ScriptedModel, Approvals) {
    let folder = copy();
    let model = ScriptedModel::new(replies.iter().map(Reply::text));
    let shop = Shop::open(folder.path(), model.clone()).await.unwrap();
    let approvals = Approvals::new(shop.rack.store().unwrap());
    (folder, shop, model, approvals)
}

fn config(folder: &TempDir, url: String) -> Config {
    Config::load(folder.path().join("toolrack.toml"))
        .unwrap()
        .token_store(TokenFolder::new(folder.path().join("logins")))
        .variables(move |name| (name == "SHOP_URL").then(|| url.clone()))
}

/// Calls the server's tool as `toolrack call` does.
async fn count_stock(config: &Config) -> Result<String, ErrorKind> {
    let rack = config.start().await.unwrap();
    let tools = rack.tools("default").await.unwrap();
    let output = tools.call("shop__count_stock", json!({"shelf": 1})).await;
    rack.stop().await.unwrap();
    output
        .map(|output| output.text())
        .map_err(|error| error.kind())
}

async fn approve(approvals: &Approvals, order: u32) -> String {
    let all = approvals.list().await.unwrap();
    let found = all
        .iter()
        .find(|one| one.arguments().parse::<serde_json::Value>().unwrap()["order"] == order);
    approvals
        .approve(found.unwrap().id())
        .await
        .unwrap()
        .id()
        .to_owned()
}

#[tokio::test]
async fn decisions_still_bind_their_calls() {
    let (_folder, shop, _, approvals) = reopen(&[]).await;
    let states: Vec<_> = approvals
        .list()
        .await
        .unwrap()
        .iter()
        .map(|one| one.state())
        .collect();
    let count = |state| states.iter().filter(|found| **found == state).count();
    assert_eq!(
        [
            ApprovalState::Approved,
            ApprovalState::Denied,
            ApprovalState::Pending
        ]
        .map(count),
        [2, 1, 4]
    );

    let tools = shop.rack.tools("clerk").await.unwrap();
    let refund = async |order| {
        let call = tools.call_with("refund", json!({"note": "é", "order": order}), shop::ann());
        call.await.map(drop).map_err(|error| error.kind())
    };
    assert_eq!(refund(1).await, Ok(()));
    assert_eq!(refund(2).await, Err(ErrorKind::PermissionDenied));
    assert_eq!(refund(3).await, Err(ErrorKind::ApprovalRequired));
    assert_eq!(approvals.list().await.unwrap().len(), 6);

    approve(&approvals, 3).await;
    assert_eq!(refund(3).await, Ok(()));
    assert_eq!(shop.refunds(), [json!([1, 7]), json!([3, 7])]);
}

#[tokio::test]
async fn an_approval_for_a_servers_tool_is_spent_once() {
    let (folder, server) = (copy(), shop::server().start());
    let config = config(&folder, server.listen().await.unwrap());
    assert_eq!(count_stock(&config).await, Ok("12".to_owned()));
    assert_eq!(count_stock(&config).await, Err(ErrorKind::ApprovalRequired));
}

#[tokio::test]
async fn a_thread_goes_on_with_all_its_history() {
    let (_folder, shop, model, _) = reopen(&["Brass."]).await;
    let run = shop
        .rack
        .run("clerk", "Of what?")
        .thread("photo")
        .context(shop::ann());
    run.await.unwrap();
    let request = &model.requests()[0];
    let [
        Message::User(asked),
        Message::Assistant(call),
        Message::ToolResults(results),
        Message::Assistant(answer),
        _,
    ] = request.messages()
    else {
        panic!("{:?}", request.messages());
    };
    assert_eq!(
        (asked.as_str(), call.tool_uses()[0].name(), answer.text()),
        ("What is in the photo?", "photo", "It is a lamp.")
    );
    assert!(
        matches!(results[0].parts(), [Part::Image { mime_type, .. }] if mime_type == "image/png")
    );
}

#[tokio::test]
async fn suspended_runs_resume_with_their_callers_values() {
    let (_folder, shop, _, approvals) = reopen(&["Ten.", "Eleven.", "Eleven is done."]).await;
    for (order, answer) in [(10, "Ten."), (11, "Eleven is done.")] {
        let id = approve(&approvals, order).await;
        assert_eq!(shop.rack.resume(&id).await.unwrap().text(), answer);
    }
    assert_eq!(shop.refunds(), [json!([10, 7]), json!([11, 7])]);
}

#[tokio::test]
async fn a2a_tasks_are_found_by_their_caller_and_go_on() {
    let (_folder, shop, model, approvals) = reopen(&["Twelve is done."]).await;
    let ended = shop.send("How many lamps?", None).await.unwrap();
    assert_eq!(ended["artifacts"][0]["parts"][0]["text"], "We have 12.");
    let waiting = shop.send("Refund order 12.", None).await.unwrap();
    assert_eq!(waiting["status"]["state"], "TASK_STATE_INPUT_REQUIRED");
    assert!(model.requests().is_empty());

    approve(&approvals, 12).await;
    let resumed = shop.send("Go on.", Some(&waiting)).await.unwrap();
    assert_eq!(
        resumed["artifacts"][0]["parts"][0]["text"],
        "Twelve is done."
    );
    assert_eq!(shop.refunds(), [json!([12, null])]);
}

#[tokio::test]
async fn the_lock_file_pins_the_same_definitions() {
    let (folder, server) = (copy(), shop::server().start());
    let config = config(&folder, server.listen().await.unwrap());
    let review = config.review_lock(&Cancellation::new()).await.unwrap();
    assert_eq!(
        (review.has_file(), review.tool_count(), review.changes()),
        (true, 1, &[][..])
    );

    server.set_tools([MockTool::new("countStock", [Step::Echo])]);
    assert_eq!(
        count_stock(&config).await,
        Err(ErrorKind::DefinitionChanged)
    );
}
