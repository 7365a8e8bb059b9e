//! The tables of limits reach the parts that they bound.

use nix::sys::signal::Signal;
use serde_json::json;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use toolrack_testkit::mcp::MockServer;
use toolrack_testkit::vendor::Reply;

use crate::project::{
    Project, TOOLRACK, exchange, finish, in_time, listening, mock, post_call_with_arguments,
    request, send, table,
};
use crate::run::{CLERK, calls, model, says, sent};

#[tokio::test]
async fn an_agents_limits_bound_its_retries_and_what_its_model_sees() {
    let server = mock(MockServer::new());
    let long = json!({"text": "x".repeat(500)}).to_string();
    let busy = Reply::status(503, "busy");
    let (vendor, model) = model([calls("a__echo", &long), busy, says("Too late.")]).await;
    let limits = "limits = { retries = 0, max_text_bytes = 100 }";
    let project = Project::new(table("a", &server) + &model + CLERK + limits);

    let run = project.run(&["run", "clerk", "Go."]).await;
    run.exits(1).says("busy");
    assert_eq!(vendor.requests().len(), 2);
    assert!(sent(&vendor, 1, "messages").contains("[Paged result: "));
}

#[tokio::test]
async fn an_agents_idle_timeout_ends_a_silent_answer() {
    let (_vendor, model) = model([says("Well").stall()]).await;
    let agent = "[agents.one]\nmodel = 'main'\nlimits = { retries = 0, idle_timeout = '200ms' }";
    let run = Project::new(model + agent)
        .run(&["run", "one", "Go."])
        .await;
    run.exits(1).says("`idle_timeout` of 200ms");
}

#[tokio::test]
async fn the_mcp_limits_hold_on_both_transports() {
    let server = mock(MockServer::new());
    let project = Project::new(table("a", &server) + "[serve.mcp_limits]\nmax_depth = 5");
    let (gateway, url) = project.serve_http(&[]).await;
    for (arguments, is_refused) in [(json!({"n": [1]}), false), (json!({"n": [[[[1]]]]}), true)] {
        let params = json!({"name": "a__echo", "arguments": arguments});
        let on_stdio = project.run_with_input(&["serve"], request("tools/call", params));
        for reply in [
            on_stdio.await.exits(0).json(),
            post_call_with_arguments(&url, "a__echo", arguments).await,
        ] {
            assert_eq!(reply["error"]["code"] == -32600, is_refused, "{reply}");
        }
    }
    send(&gateway, Signal::SIGTERM);
    finish(gateway).await.exits(0);
}

#[tokio::test]
async fn the_a2a_limits_cap_a_callers_tasks_and_are_checked_at_the_start() {
    let (_vendor, model) = model([says("Hello.")]).await;
    let config = model + "[agents.one]\nmodel = 'main'\n[serve]\na2a = 'one'\n";
    let project = Project::new(config.clone() + "a2a_limits.max_tasks = 1");
    let (gateway, url) = project.serve_http(&[]).await;
    for (id, expected) in [("first", "Hello."), ("second", "`max_tasks` (1)")] {
        let message = json!({"messageId": id, "role": "ROLE_USER", "parts": [{"text": "Hi."}]});
        let params = json!({"message": message});
        let body = json!({"jsonrpc": "2.0", "id": 1, "method": "SendMessage", "params": params});
        let request = format!(
            "POST /a2a HTTP/1.0\r\nhost: localhost\r\na2a-version: 1.0\r\n\
             content-type: application/json\r\ncontent-length: {}\r\n\r\n{body}",
            body.to_string().len()
        );
        let answer = exchange(&url, &request).await.2;
        assert!(answer.contains(expected), "{answer}");
    }
    send(&gateway, Signal::SIGTERM);
    finish(gateway).await.exits(0);

    let project = Project::new(config + "a2a_limits.lease = '2s'");
    let start = project.run(&["serve", "--http", "0"]).await;
    start.exits(2).says("a quarter of `lease`");
}

/// Under a soft limit, the gateway raises it. Under a hard one, it takes fewer connections.
#[tokio::test]
async fn a_low_limit_on_descriptors_leaves_the_store_and_the_probes_working() {
    let server = mock(MockServer::new());
    let policy = "[permissions]\nask = ['plugin:mcp_client/a__echo']";
    for (limit, keeps_the_first) in [("-Sn", true), ("-n", false)] {
        let project = Project::new(table("a", &server) + policy);
        let script = format!("ulimit {limit} 256; exec {TOOLRACK} serve --http 0");
        let gateway = project.other_command("/bin/sh", &["-c", &script]).spawn();
        let (gateway, url) = listening(gateway.unwrap()).await;
        let address = url.trim_start_matches("http://").trim_end_matches("/mcp");
        let mut idle = Vec::new();
        for _ in 0..300 {
            idle.push(in_time(TcpStream::connect(address)).await.unwrap());
        }
        assert_eq!(exchange(&url, "GET /healthz HTTP/1.0\r\n\r\n").await.0, 200);
        let reply = post_call_with_arguments(&url, "a__echo", json!({})).await;
        assert!(reply.to_string().contains("APPROVAL_REQUIRED"), "{reply}");

        let _ = idle[0].write_all(b"GET /healthz HTTP/1.0\r\n\r\n").await;
        assert_eq!(in_time(idle[0].read_u8()).await.is_ok(), keeps_the_first);
        send(&gateway, Signal::SIGTERM);
        finish(gateway).await.exits(0);
    }
}

#[tokio::test]
async fn max_values_holds_for_call_and_serve_alike() {
    let server = mock(MockServer::new());
    let project = Project::new(table("a", &server) + "[limits]\nmax_values = 3");
    let arguments = json!({"n": [1, 2]});
    let call = project.run(&["call", "a__echo", "n:=[1,2]"]).await;
    call.says("`max_values` (3)");
    let params = json!({"name": "a__echo", "arguments": arguments});
    let served = project.run_with_input(&["serve"], request("tools/call", params));
    assert!(served.await.stdout.contains("`max_values` (3)"));
}
