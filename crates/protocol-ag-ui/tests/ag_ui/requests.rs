use serde_json::json;
use toolrack_testkit::model::Reply;

use crate::rig::{Rig, says};

#[tokio::test]
async fn a_malformed_body_is_a_400_that_names_the_cause_before_any_run() {
    let rig = Rig::new([]).await;
    let with = |key: &str, value| {
        let mut input = says("Go.");
        input[key] = value;
        input.to_string()
    };
    let content = |content| {
        with(
            "messages",
            json!([{"id": "u", "role": "user", "content": content}]),
        )
    };
    let edited = json!([{"interruptId": "x", "status": "resolved", "payload": {"editedArgs": {}}}]);
    for (body, part) in [
        ("{".to_owned(), "line 1"),
        ("[]".to_owned(), "object"),
        (r#"{"runId":"r","messages":[]}"#.to_owned(), "threadId"),
        (with("threadId", json!("t".repeat(257))), "threadId"),
        (with("runId", json!(7)), "runId"),
        (with("protocolVersion", json!("2.0")), "speaks 1.0"),
        (with("messages", json!([])), "the last of `messages`"),
        (content(json!(" ")), "empty"),
        (
            content(json!([{"type": "text", "text": "See:"}, {"type": "image"}])),
            "must be text",
        ),
        (
            with("resume", json!([{"interruptId": "x", "status": "maybe"}])),
            "resume[0].status",
        ),
        (with("resume", edited), "editedArgs"),
        (
            with("tools", json!([{"description": "Nameless."}])),
            "tools[0]",
        ),
        (
            with("tools", json!([{"name": "go"}, {"name": "go"}])),
            "tools[1] needs a `name` of its own",
        ),
        (
            with("tools", json!([{"name": "go", "parameters": []}])),
            "tools[0].parameters",
        ),
        (
            with(
                "tools",
                (0..129).map(|n| json!({"name": n.to_string()})).collect(),
            ),
            "128 tools",
        ),
        (
            with(
                "forwardedProps",
                json!({"a2uiAction": {"userAction": {"name": "go"}}}),
            ),
            "surfaceId",
        ),
        (
            with("state", (0..130).fold(json!(1), |inner, _| json!([inner]))),
            "128",
        ),
    ] {
        let response = rig.post("ann", "clerk", &body).await;
        assert_eq!(response.status(), 400, "{body}");
        let text = response.into_body().bytes().await.unwrap();
        assert!(
            str::from_utf8(&text).unwrap().contains(part),
            "{body}: {text:?}"
        );
    }
    assert!(rig.model.requests().is_empty());
}

#[tokio::test]
async fn a_caller_reaches_only_its_agents_and_its_threads() {
    let rig = Rig::new([Reply::text("Noted."), Reply::text("Hello.")]).await;
    for (caller, agent, status) in [
        ("nobody", "clerk", 401),
        ("mcp-only", "clerk", 403),
        ("bob", "lead", 403),
        ("ann", "other", 404),
    ] {
        assert_eq!(
            rig.post(caller, agent, says("Go.")).await.status(),
            status,
            "{caller}"
        );
    }
    rig.run(says("My secret.")).await;
    rig.run_as("bob", "clerk", says("What was said?")).await;
    assert_eq!(rig.model.requests()[1].messages().len(), 1);
}
