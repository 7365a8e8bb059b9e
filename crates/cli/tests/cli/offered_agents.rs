//! `[serve] agents`, and who may run which.

use nix::sys::signal::Signal;
use toolrack_testkit::mcp::MockServer;

use crate::project::{Project, TOOLRACK, finish, mock, post_call_with, send, table};
use crate::run::{CLERK, calls, model, says, sent};

#[tokio::test]
async fn a_local_caller_runs_an_offered_agent_on_both_transports() {
    let server = mock(MockServer::new());
    let (vendor, model) = model([]).await;
    let rest = "permissions.allow = ['plugin:mcp_client/a__echo']\n[serve]\nagents = ['clerk']";
    let project = Project::new(table("a", &server) + &model + CLERK + rest);
    let (gateway, url) = project.serve_http(&[]).await;
    for way in [
        &["--url", &url][..],
        &["--", TOOLRACK, "serve", "--agent", "clerk"],
    ] {
        vendor.push(calls("a__echo", "{}"));
        vendor.push(says("Twelve."));
        let call = project
            .run(&[&["call", "clerk", "input=Count."], way].concat())
            .await;
        assert_eq!(call.exits(0).stdout, "Twelve.\n");
    }
    assert_eq!(server.record().seen().calls().len(), 2);
    assert!(
        !sent(&vendor, 2, "tools").contains("clerk"),
        "it was offered to itself"
    );
    send(&gateway, Signal::SIGTERM);
    finish(gateway).await.exits(0);
}

#[tokio::test]
async fn a_caller_runs_its_own_agent_and_those_in_may_run_if_they_are_offered() {
    let (_vendor, model) = model([]).await;
    let rest = "[agents]\none = { model = 'main', agents = ['inner'] }\ntwo.model = 'main'\n\
                inner.model = 'main'\nplain = {}\n[serve]\nagents = ['one', 'two']\napi_keys = [\n\
                { key = 'a-key-of-caller-1', agent = 'one' },\n\
                { key = 'a-key-of-caller-2', agent = 'one', may_run = ['two', 'inner'] },\n\
                { key = 'a-key-of-caller-3', agent = 'plain', may_run = ['two'] },\n\
                { key = 'a-key-of-caller-4', agent = 'plain' },\n\
                { key = 'a-key-of-caller-5', agent = 'default', may_run = ['one'] },\n\
                { key = 'a-key-of-caller-6', agent = 'default' },\n\
                { key = 'a-key-of-caller-7', agent = 'inner' }]";
    let project = Project::new(model + rest);
    let (gateway, url) = project.serve_http(&[]).await;
    for (key, expected) in [
        ("a-key-of-caller-1", &["one"][..]),
        ("a-key-of-caller-2", &["one", "two"]),
        ("a-key-of-caller-3", &["two"]),
        ("a-key-of-caller-4", &[]),
        ("a-key-of-caller-5", &["one"]),
        ("a-key-of-caller-6", &[]),
        ("a-key-of-caller-7", &[]),
    ] {
        let headers = format!("host: localhost\r\nauthorization: Bearer {key}");
        for agent in ["one", "two", "inner"] {
            // With no input, an agent that the caller has refuses the arguments.
            let body = post_call_with(&url, &headers, agent).await.2;
            let answer = if expected.contains(&agent) {
                "INVALID_ARGUMENTS"
            } else {
                "-32602"
            };
            assert!(body.contains(answer), "{key} {agent}: {body}");
        }
    }
    send(&gateway, Signal::SIGTERM);
    finish(gateway).await.exits(0);
}

#[tokio::test]
async fn an_approval_names_the_callers_agent_and_outlives_a_change_to_other_keys() {
    let server = mock(MockServer::new());
    let (_vendor, model) = model([]).await;
    let config = |others: &str| {
        let rest = format!(
            "permissions.ask = ['plugin:mcp_client/a__echo']\n[agents.lead]\nmodel = 'main'\n\
             [serve]\nagents = ['clerk', 'lead']\n\
             api_keys = [{others} {{ key = 'a-key-of-caller-1', name = 'team', \
             agent = 'clerk' }}]"
        );
        table("a", &server) + &model + CLERK + &rest
    };
    let project = Project::new(config(""));
    let call_once = async || {
        let (gateway, url) = project.serve_http(&[]).await;
        let headers = "host: localhost\r\nauthorization: Bearer a-key-of-caller-1";
        let body = post_call_with(&url, headers, "a__echo").await.2;
        send(&gateway, Signal::SIGTERM);
        finish(gateway).await.exits(0);
        body
    };
    assert!(call_once().await.contains("APPROVAL_REQUIRED"));
    let list = ["approvals", "list", "--agent", "clerk", "--json"];
    let approval = project.run(&list).await.exits(0).json()["approvals"][0].take();
    let rule = "agents.clerk.permissions.ask: plugin:mcp_client/a__echo";
    assert_eq!(approval["rule"], rule);
    let id = approval["id"].as_str().unwrap();
    let as_other = ["approvals", "approve", id, "--agent", "lead"];
    project.run(&as_other).await.exits(2).says("agent `clerk`");
    project.run(&["approvals", "approve", id]).await.exits(0);

    let newcomer = "{ key = 'a-key-of-caller-2', agent = 'clerk', may_run = ['lead'] },";
    project.write("toolrack.toml", config(newcomer));
    let answer = call_once().await;
    assert_eq!(server.record().seen().calls().len(), 1, "{answer}");
}

#[tokio::test]
async fn ag_ui_and_a2a_are_served_to_those_who_may_run_the_agent() {
    let (_vendor, model) = model([says("Hello.")]).await;
    let rest = "[agents]\none.model = 'main'\nplain = {}\n[serve]\nag_ui = ['one']\na2a = 'one'\n\
                a2a_url = 'https://a.example/a2a'\n\
                api_keys = [{ key = 'a-key-of-caller-1', agent = 'one' }, \
                { key = 'a-key-of-caller-2', agent = 'plain' }]";
    let project = Project::new(model.clone() + rest);
    let (gateway, url) = project.serve_http(&[]).await;
    let body =
        r#"{"threadId":"t","runId":"r","messages":[{"id":"u","role":"user","content":"Hi."}]}"#;
    for (target, key, status, part) in [
        ("POST /ag-ui/one", "a-key-of-caller-1", 200, "RUN_FINISHED"),
        ("POST /ag-ui/one", "a-key-of-caller-2", 403, "may not run"),
        ("POST /ag-ui/plain", "a-key-of-caller-2", 404, "no route"),
        ("POST /a2a", "a-key-of-caller-2", 403, "may not run"),
        (
            "GET /.well-known/agent-card.json",
            "",
            200,
            "https://a.example/a2a",
        ),
    ] {
        let length = body.len();
        let request = format!(
            "{target} HTTP/1.0\r\nhost: localhost\r\nauthorization: Bearer {key}\r\ncontent-length: {length}\r\n\r\n{body}"
        );
        let answer = crate::project::exchange(&url, &request).await;
        assert!(
            answer.0 == status && answer.2.contains(part),
            "{target}: {answer:?}"
        );
    }
    send(&gateway, Signal::SIGTERM);
    finish(gateway).await.exits(0);

    let project = Project::new(model + "[agents.plain]\n[serve]\na2a = 'plain'");
    project
        .run(&["list"])
        .await
        .exits(2)
        .says("cannot run without a model");
}
