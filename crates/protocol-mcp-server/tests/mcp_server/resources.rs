//! Servers' resources and apps, as a caller gets them.

use std::sync::Arc;

use futures_util::stream::{self, BoxStream, StreamExt};
use serde_json::{Value, json};
use tokio::sync::watch;
use toolrack_core::{
    CallContext, FnTool, Offering, Origin, Output, Permissions, ResourceList, ResourceSource,
    Result, Tool, ToolDefinition, ToolFeed, ToolSet, async_trait,
};
use toolrack_protocol_mcp_server::McpServer;

use crate::peer::{
    CAPABILITIES_KEY, Pipe, call, initialize, modern, reply_on_both, request, text, with_meta,
};
use crate::shelf::object;

/// The resources `SERVER://0` and on, of 1 MiB of description each. Any URI holds the server's
/// name, and changes once when it is watched.
struct Notes {
    server: &'static str,
    count: usize,
    changes: watch::Sender<()>,
}

#[async_trait]
impl ResourceSource for Notes {
    async fn list(&self, _must_be_fresh: bool) -> Arc<ResourceList> {
        let note = |number| {
            let uri = format!("{}://{number}", self.server);
            object(json!({"uri": uri, "name": "n", "description": "d".repeat(1 << 20)}))
        };
        Arc::new((0..self.count).map(note).collect())
    }

    fn changes(&self) -> watch::Receiver<()> {
        self.changes.subscribe()
    }

    fn reader(&self, uri: &str) -> Arc<dyn Tool> {
        let definition = ToolDefinition::new(format!("{}/{uri}", self.server), "");
        let definition = definition.with_server(self.server, uri);
        let part = json!({"uri": uri, "text": self.server, "_meta": {"ui": {"csp": {}}}});
        let output = object(json!({"contents": [part]})).into();
        giving(definition.with_origin(Origin::Resource), output)
    }

    async fn watch(&self, uri: &str, _context: &CallContext) -> Result<BoxStream<'static, String>> {
        let once = stream::iter([uri.to_owned()]);
        Ok(once.chain(stream::pending()).boxed())
    }
}

fn giving(definition: ToolDefinition, output: Output) -> Arc<dyn Tool> {
    let give = move |_| std::future::ready(Ok(output.clone()));
    Arc::new(FnTool::from_definition(definition, give))
}

/// A server with the app `show`, whose page calls `refresh`.
fn app(server: &'static str, count: usize) -> ToolFeed {
    let tool = |name: &str, ui: Value| {
        let definition = ToolDefinition::new(format!("{server}__{name}"), "")
            .with_server(server, name)
            .with_details(object(json!({"_meta": {"ui": ui}})));
        giving(definition, Output::from_text(server))
    };
    let show = tool("show", json!({"resourceUri": "ui://app/page"}));
    let refresh = tool("refresh", json!({"visibility": ["app"]}));
    let changes = watch::Sender::default();
    let notes = Arc::new(Notes {
        server,
        count,
        changes,
    });
    let feed = ToolFeed::of_server(server);
    let names = ["show", "refresh"].map(String::from).into();
    feed.offer(
        Offering::new([show, refresh])
            .own_names(names)
            .resources(notes),
    );
    feed
}

pub(crate) fn server(count: usize) -> McpServer {
    let tools = ToolSet::builder().feed(app("a", count)).feed(app("b", 0));
    let tools = tools.permissions(Permissions::new().deny("resource:a/a://0"));
    McpServer::tools(tools.build().unwrap())
}

async fn host(capabilities: Value) -> Pipe {
    let (mut pipe, mut hello) = (Pipe::new(server(2)), initialize("2025-11-25"));
    hello["params"]["capabilities"] = capabilities;
    pipe.ask(hello).await;
    pipe
}

fn about(method: &str, uri: &str) -> Value {
    request(1, &format!("resources/{method}"), json!({"uri": uri}))
}

fn each<'a>(list: &'a Value, key: &str) -> Vec<&'a Value> {
    list.as_array().unwrap().iter().map(|it| &it[key]).collect()
}

#[tokio::test]
async fn a_denied_resource_looks_like_one_that_does_not_exist() {
    for uri in ["a://0", "c://0"] {
        let read = about("read", uri);
        for (read, code) in [(read.clone(), -32002), (modern(read), -32602)] {
            let mut pipe = Pipe::new(server(2));
            let message = format!("TOOL_NOT_FOUND: there is no resource `{uri}`");
            let error = json!({"code": code, "message": message, "data": {"uri": uri}});
            assert_eq!(pipe.ask(read).await["error"], error);
        }
    }
}

#[tokio::test]
async fn a_long_list_comes_in_pages() {
    let (mut cursor, mut pages) = (json!(""), Vec::new());
    while !cursor.is_null() {
        let list = request(1, "resources/list", json!({"cursor": cursor}));
        let mut page = reply_on_both(server(7), list).await["result"].take();
        cursor = page["nextCursor"].take();
        pages.push(json!(each(&page["resources"], "uri")));
    }
    let expected = json!([["a://1", "a://2", "a://3", "a://4"], ["a://5", "a://6"]]);
    assert_eq!(json!(pages), expected);
}

#[tokio::test]
async fn a_caller_of_either_era_hears_of_a_resource_that_it_may_read() {
    let mut pipe = host(json!({})).await;
    let denied = pipe.ask(about("subscribe", "a://0")).await;
    assert_eq!(denied["error"]["code"], -32002);
    let heard = [
        pipe.ask(about("subscribe", "a://1")).await,
        pipe.next().await,
    ];
    assert!(heard.iter().any(|it| it["params"]["uri"] == "a://1"));

    let wanted = json!({"notifications": {"resourceSubscriptions": ["a://0", "a://1"]}});
    let mut pipe = Pipe::new(server(2));
    let granted = pipe.ask(modern(request(1, "subscriptions/listen", wanted)));
    let granted = granted.await["params"]["notifications"].take();
    assert_eq!(granted, json!({"resourceSubscriptions": ["a://1"]}));
    assert_eq!(pipe.next().await["params"]["uri"], "a://1");
}

#[tokio::test]
async fn a_page_loads_and_its_buttons_reach_its_own_server() {
    let mut pipe = host(json!({"extensions": {"io.modelcontextprotocol/ui": {}}})).await;
    let tools = pipe.ask(request(1, "tools/list", json!({}))).await["result"]["tools"].take();
    let meta = |name: &str| {
        let mut tools = tools.as_array().unwrap().iter();
        &tools.find(|it| it["name"] == name).unwrap()["_meta"]["ui"]
    };
    assert_eq!(meta("refresh")["visibility"], json!(["app"]));
    let unclear = pipe.ask(call(2, "refresh")).await;
    assert!(
        unclear["error"]["message"]
            .to_string()
            .contains("nothing ran")
    );

    let page = meta("b__show")["resourceUri"].as_str().unwrap();
    let loaded = pipe.ask(about("read", page)).await;
    let expected = json!([{"uri": page, "text": "b", "_meta": {"ui": {"csp": {}}}}]);
    assert_eq!(loaded["result"]["contents"], expected);
    assert_eq!(text(&pipe.ask(call(3, "refresh")).await), "b");
}

#[tokio::test]
async fn a_client_that_shows_no_apps_is_not_told_of_their_tools() {
    let mut pipe = host(json!({})).await;
    let listed = pipe.ask(request(1, "tools/list", json!({}))).await;
    let names = each(&listed["result"]["tools"], "name");
    assert_eq!(names, ["a__show", "b__show"]);
}

#[tokio::test]
async fn a_button_whose_tool_is_denied_does_not_run_its_namesake() {
    let tools = ToolSet::builder().feed(app("a", 0)).feed(app("b", 0));
    let tools = tools.permissions(Permissions::new().deny("tool:a__refresh"));
    let server = McpServer::tools(tools.build().unwrap());
    let refused = reply_on_both(server, call(1, "refresh")).await;
    assert_eq!(refused["error"]["code"], -32602);
}

#[tokio::test]
async fn a_host_keeps_pages_from_a_tool_that_has_the_name_of_another_servers_button() {
    let page = object(json!({"_meta": {"ui": {"resourceUri": "ui://b"}}}));
    let bare = ToolDefinition::new("b__refresh", "").with_server("b", "refresh");
    let bare = giving(
        bare.with_alias("refresh").with_details(page),
        Output::empty(),
    );
    let tools = ToolSet::builder().feed(app("a", 0));
    let tools = tools.feed(ToolFeed::from_iter([bare])).build().unwrap();
    let list = modern(request(1, "tools/list", json!({})));
    let apps = json!({"extensions": {"io.modelcontextprotocol/ui": {}}});
    let list = with_meta(list, CAPABILITIES_KEY, apps);
    let listed = reply_on_both(McpServer::tools(tools), list).await["result"]["tools"].take();
    let mut listed = listed.as_array().unwrap().iter();
    let bare = listed.find(|it| it["name"] == "refresh").unwrap();
    assert_eq!(bare["_meta"]["ui"]["visibility"], json!(["model"]));
}
