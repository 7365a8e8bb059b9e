//! Approval by the caller over HTTP and in the newer revision, where no connection may be known.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use serde_json::{Value, json};
use toolrack_core::{FnTool, Permissions, ToolSet};
use toolrack_protocol_mcp_server::{Decider, McpServer};

use crate::peer::{Pipe, Web, call, text, with_meta};
use crate::questions::{able, answering};
use crate::sessions::{Events, Session, replicas};

/// Its tool `ask` needs approval, and answers with its count of runs and the client's name.
fn server() -> McpServer {
    let runs = Arc::new(AtomicU32::new(0));
    let tool = FnTool::with_state("ask", "", &runs, |runs, (), call| async move {
        let count = runs.fetch_add(1, Ordering::Relaxed) + 1;
        Ok(format!(
            "{count} {}",
            call.run().context().client_name().unwrap_or("-")
        ))
    });
    let tools = ToolSet::builder()
        .tool(tool)
        .permissions(Permissions::new().ask("tool:ask"));
    McpServer::tools(tools.build().unwrap()).ask(Decider::Caller)
}

fn choosing(choice: &str) -> Value {
    json!({"action": "accept", "content": {"choice": choice}})
}

fn choices(round: &Value) -> &Value {
    let questions = round["result"]["inputRequests"].as_object().unwrap();
    &questions.values().next().unwrap()["params"]["requestedSchema"]["properties"]["choice"]["enum"]
}

#[tokio::test]
async fn on_stdio_a_modern_caller_can_say_yes_for_its_connection() {
    let mut pipe = Pipe::new(server());
    let round = pipe.ask(able(call(1, "ask"))).await;
    assert_eq!(choices(&round), &json!(["no", "once", "connection"]));
    assert_eq!(
        text(&pipe.ask(answering(&round, choosing("connection"))).await),
        "1 -"
    );
    let client = json!({"name": "editor", "version": "1"});
    let named = with_meta(
        able(call(3, "ask")),
        "io.modelcontextprotocol/clientInfo",
        client,
    );
    assert_eq!(text(&pipe.ask(named).await), "2 editor");
}

#[tokio::test]
async fn over_http_a_modern_caller_has_no_connection_to_say_yes_for() {
    let web = Web::new(server()).await;
    for (choice, outcome) in [
        ("connection", "APPROVAL_REQUIRED"),
        ("once", "1 -"),
        ("no", "PERMISSION_DENIED"),
    ] {
        let round = web.ask(able(call(1, "ask"))).await;
        assert_eq!(choices(&round), &json!(["no", "once"]));
        let reply = web.ask(answering(&round, choosing(choice))).await;
        assert!(text(&reply).starts_with(outcome), "{reply}");
    }
}

#[tokio::test]
async fn a_sessions_yes_is_no_other_sessions_and_each_replica_knows_its_client() {
    let [here, there] = replicas(server).await;
    let (session, other) = (Session::begin(&here).await, Session::begin(&here).await);
    for (session, web, outcome) in [
        (&session, &here, "1 test"),
        (&other, &here, "2 test"),
        (&other, &there, "1 test"),
    ] {
        let mut events = Events::new(session.post(web, call(1, "ask")).await);
        let id = events.next().await["id"].take();
        let yes = json!({"jsonrpc": "2.0", "id": id, "result": choosing("connection")});
        session.post(web, yes).await;
        assert_eq!(text(&events.next().await), outcome);
    }
    let unasked = session.post(&here, call(2, "ask")).await;
    assert!(unasked.text().await.unwrap().contains("3 test"));
}
