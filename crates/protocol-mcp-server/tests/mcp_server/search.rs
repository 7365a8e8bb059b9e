//! Search and paging, as a client sees them.

use serde_json::{Value, json};
use toolrack_core::{Error, ErrorKind, FnTool, Selector, ToolDefinition, ToolSet};
use toolrack_protocol_mcp_server::{Decider, McpServer};
use toolrack_search::{Paging, Search};

use crate::peer::{
    CAPABILITIES_KEY, Pipe, initialize, modern, on_both, parse, reply_on_both, request, text,
    with_meta,
};
use crate::resources;
use crate::shelf::Shelf;

fn call(tool: &str, arguments: Value) -> Value {
    let params = json!({"name": tool, "arguments": arguments});
    request(1, "tools/call", params)
}

fn wrapped(tool: &str, arguments: Value) -> Value {
    call("call_tool", json!({"name": tool, "arguments": arguments}))
}

fn searching() -> McpServer {
    Shelf::new().server().search(Search::new())
}

async fn listed(pipe: &mut Pipe) -> Vec<Value> {
    let reply = pipe.ask(request(1, "tools/list", json!({}))).await;
    reply["result"]["tools"].as_array().unwrap().clone()
}

#[tokio::test]
async fn a_wrapped_call_gets_the_very_messages_of_a_direct_one() {
    let result = json!({"content": [], "structuredContent": {"n": 1}, "unknown": [1.5]});
    for (tool, arguments) in [
        ("mirror", result),
        ("count", json!({})),
        ("lost", json!({})),
    ] {
        for era in [modern, |it| it] {
            let [direct, inner] = [call, wrapped].map(|make| make(tool, arguments.clone()));
            let send = |it| on_both(searching(), with_meta(era(it), "progressToken", "p"));
            assert_eq!(send(direct).await, send(inner).await);
        }
    }
}

#[tokio::test]
async fn a_denied_tool_looks_like_none_and_wrong_arguments_get_the_schema() {
    let answer = async |request| reply_on_both(searching(), modern(request)).await;
    let hits = answer(call("search_tools", json!({"query": "denied"}))).await;
    assert_eq!(parse(text(&hits))["tools"], json!([]));
    let denied = answer(wrapped("denied", json!({}))).await;
    assert_eq!(denied["result"]["isError"], true);
    let missing = answer(wrapped("absent", json!({}))).await;
    assert_eq!(text(&denied), text(&missing).replace("absent", "denied"));

    let wrong = answer(wrapped("routed", json!({"region": []}))).await;
    let (problem, schema) = text(&wrong).split_once("\nIts inputSchema: ").unwrap();
    assert!(problem.starts_with("INVALID_ARGUMENTS: ") && problem.contains("`routed`"));
    assert_eq!(parse(schema)["properties"]["shard"]["type"], "integer");
}

#[tokio::test]
async fn the_caller_is_asked_about_the_real_tool_in_rounds() {
    let mut pipe = Pipe::new(searching().ask(Decider::Caller));
    let done = json!({"content": [{"type": "text", "text": "ran"}]});
    let first = modern(wrapped("guarded", done));
    let mut first = with_meta(first, CAPABILITIES_KEY, json!({"elicitation": {}}));
    let paused = pipe.ask(&first).await["result"].take();
    let (key, question) = paused["inputRequests"]
        .as_object()
        .unwrap()
        .iter()
        .next()
        .unwrap();
    let message = question["params"]["message"].as_str().unwrap();
    assert!(message.contains("guarded") && !message.contains("call_tool"));

    let yes = json!({"action": "accept", "content": {"choice": "once"}});
    first["params"]["inputResponses"] = json!({key: yes});
    first["params"]["requestState"] = paused["requestState"].clone();
    assert_eq!(text(&pipe.ask(first).await), "ran");
}

#[tokio::test]
async fn with_paging_no_output_schema_is_promised_and_pages_stay_on_their_connection() {
    let shelf = Shelf::new();
    let schema = json!({"type": "object", "required": ["rows"]});
    shelf.offer([ToolDefinition::new("rows", "").with_output_schema(schema)]);
    let has_schema = |tools: &[Value]| tools.iter().any(|it| it["outputSchema"].is_object());
    assert!(has_schema(&listed(&mut Pipe::new(shelf.server())).await));

    let server = shelf.server().paging(Paging::new(1000));
    let (mut pipe, mut other) = (Pipe::new(server.clone()), Pipe::new(server));
    let tools = listed(&mut pipe).await;
    assert!(!has_schema(&tools) && tools.last().unwrap()["name"] == "read_result");
    let rows = json!({"rows": vec![1; 600]});
    let first = pipe.ask(call("rows", json!({"structuredContent": rows})));
    let first = first.await;
    let page = &first["result"]["_meta"]["toolrack/page"];
    let rest = call("read_result", json!({"id": page["id"], "offset": 1000}));
    assert_eq!(text(&first), &rows.to_string()[..500]);
    assert_eq!(text(&pipe.ask(&rest).await), &rows.to_string()[1000..]);
    assert_eq!(other.ask(rest).await["result"]["isError"], true);
}

#[tokio::test]
async fn a_change_is_searched_at_once_and_announced_only_if_the_list_shows_it() {
    let shelf = Shelf::new();
    let search = Search::new().pinned([Selector::parse("tool:shown?").unwrap()]);
    let mut pipe = Pipe::new(shelf.server().search(search));
    pipe.ask(initialize("2025-11-25")).await;
    shelf.offer([ToolDefinition::new("hidden", "")]);
    for _ in 0..3 {
        let hits = pipe.ask(call(
            "search_tools",
            json!({"query": "hidden", "limit": null}),
        ));
        assert_eq!(parse(text(&hits.await))["tools"][0]["name"], "hidden");
    }
    shelf.offer([ToolDefinition::new("shown", "")]);
    assert_eq!(
        pipe.next().await["method"],
        "notifications/tools/list_changed"
    );
}

#[tokio::test]
async fn a_long_error_is_paged_too() {
    let fails = FnTool::new("fails", "", |(), _call| async {
        Err::<(), _>(Error::new(ErrorKind::ToolError, "x".repeat(5000)))
    });
    let tools = ToolSet::builder().tool(fails).build().unwrap();
    let mut pipe = Pipe::new(McpServer::tools(tools).paging(Paging::new(1000)));
    let reply = pipe.ask(call("fails", json!({}))).await;
    assert!(text(&reply).len() == 500 && reply["result"]["isError"] == true);
}

#[tokio::test]
async fn a_pinned_app_keeps_its_buttons_and_whole_results_and_cannot_search() {
    let search = Search::new().pinned([Selector::parse("tool:a__show").unwrap()]);
    let server = resources::server(0).search(search).paging(Paging::new(0));
    let (mut pipe, mut hello) = (Pipe::new(server), initialize("2025-11-25"));
    hello["params"]["capabilities"] = json!({"extensions": {"io.modelcontextprotocol/ui": {}}});
    pipe.ask(hello).await;
    let audience = |it: &Value| format!("{} {}", it["name"], it["_meta"]["ui"]["visibility"]);
    assert_eq!(
        Vec::from_iter(listed(&mut pipe).await.iter().map(audience)),
        [
            r#""a__show" null"#,
            r#""call_tool" ["model"]"#,
            r#""read_result" ["model"]"#,
            r#""search_tools" ["model"]"#,
            r#""refresh" ["app"]"#,
            r#""show" ["app"]"#,
        ]
    );
    let page = listed(&mut pipe).await[0]["_meta"]["ui"]["resourceUri"].clone();
    pipe.ask(request(1, "resources/read", json!({"uri": page})))
        .await;
    for tool in ["a__show", "refresh"] {
        let blocks = pipe.ask(call(tool, json!({}))).await["result"]["content"].take();
        assert_eq!(blocks, json!([{"type": "text", "text": "a"}]));
    }
    for button in ["refresh", "a__refresh"] {
        // At this limit, even a refusal is paged.
        let refused = pipe.ask(wrapped(button, json!({}))).await;
        let id = &refused["result"]["_meta"]["toolrack/page"]["id"];
        let place = json!({"id": id, "find": "TOOL_NOT_FOUND"});
        let found = pipe.ask(call("read_result", place)).await;
        assert!(text(&found).contains("TOOL_NOT_FOUND"), "{found}");
    }
}
