use std::collections::BTreeSet;

use serde_json::{Value, json};
use toolrack_testkit::mcp::{Fault, MockServer, MockTool, Step};

use crate::wire::{LIST_CHANGED, Pipe, call, list, names, request, scripted};

fn three_tools() -> MockServer {
    MockServer::new().tools(["a", "b", "c"].map(|name| MockTool::new(name, [])))
}

/// The names and next cursor of up to four pages.
async fn pages(server: MockServer) -> Vec<(String, Option<String>)> {
    let (_server, mut pipe) = Pipe::initialized(server).await;
    let (mut pages, mut params) = (Vec::new(), json!({}));
    while pages.len() < 4 && params.get("cursor") != Some(&Value::Null) {
        let reply = pipe.ask(request(1, "tools/list", params)).await;
        let next = reply["result"]["nextCursor"].as_str().map(String::from);
        params = json!({"cursor": next});
        pages.push((names(&reply).concat(), next));
    }
    pages
}

fn page(names: &str, next: Option<&str>) -> (String, Option<String>) {
    (names.into(), next.map(Into::into))
}

#[tokio::test]
async fn pages_cover_the_list_once() {
    assert_eq!(pages(three_tools()).await, [page("abc", None)]);
    assert_eq!(
        pages(three_tools().page_size(2)).await,
        [page("ab", Some("2")), page("c", None)]
    );
}

#[tokio::test]
async fn faulty_cursors_cycle_never_end_or_are_empty() {
    let with = |fault| pages(three_tools().fault(fault));
    assert_eq!(
        with(Fault::CursorCycle).await,
        ["a", "b", "a", "b"].map(|next| page("abc", Some(next)))
    );
    assert_eq!(
        with(Fault::EmptyCursorForever).await,
        vec![page("abc", Some("")); 4]
    );
    assert_eq!(
        with(Fault::EmptyCursorSecondPage).await,
        [page("ab", Some("")), page("c", None)]
    );
    let cursors: BTreeSet<_> = with(Fault::EndlessCursor)
        .await
        .into_iter()
        .filter_map(|page| page.1)
        .collect();
    assert_eq!(cursors.len(), 4);
}

#[tokio::test]
async fn definitions_are_listed_as_written() {
    let odd = r#"{"x":1.50,"name":"odd","inputSchema":null}"#;
    let built = MockTool::new("built", [])
        .description("d")
        .input_schema(r#"{"z":true,"a":1e2}"#);
    let server = MockServer::new().tools([MockTool::raw(odd, []), built]);
    let (_server, mut pipe) = Pipe::initialized(server).await;
    pipe.send(list(1)).await;
    let built = r#"{"name":"built","inputSchema":{"z":true,"a":1e2},"description":"d"}"#;
    let expected = format!(r#"{{"jsonrpc":"2.0","id":1,"result":{{"tools":[{odd},{built}]}}}}"#);
    assert_eq!(pipe.line().await.unwrap(), expected);
}

#[test]
#[should_panic(expected = "not a JSON object")]
fn a_field_cannot_be_set_on_what_is_no_object() {
    let _ = MockTool::raw("[1]", []).description("d");
}

#[tokio::test]
async fn the_test_can_change_the_list_and_flood_notices() {
    let (server, mut pipe) = Pipe::initialized(three_tools()).await;
    server.set_tools([MockTool::new("new", [])]);
    server.notify_tools_changed(500);
    for _ in 0..501 {
        assert_eq!(pipe.next().await["method"], LIST_CHANGED);
    }
    assert_eq!(names(&pipe.ask(list(1)).await), ["new"]);
}

#[tokio::test]
async fn a_tool_can_change_the_list() {
    let change = Step::SetTools(vec![MockTool::new("new", [])]);
    let (_server, mut pipe) = Pipe::initialized(scripted([Step::Echo, change])).await;
    assert_eq!(pipe.ask(call(1, "it")).await["id"], 1);
    assert_eq!(pipe.next().await["method"], LIST_CHANGED);
    assert_eq!(names(&pipe.ask(list(2)).await), ["new"]);
}

#[tokio::test]
async fn each_listing_can_cause_a_notice() {
    let fault = Fault::on("tools/list", [Step::Proceed, Step::NotifyToolsChanged(1)]);
    let (_server, mut pipe) = Pipe::initialized(three_tools().fault(fault)).await;
    for id in 1..=3 {
        assert_eq!(names(&pipe.ask(list(id)).await), ["a", "b", "c"]);
        assert_eq!(pipe.next().await["method"], LIST_CHANGED);
    }
}
