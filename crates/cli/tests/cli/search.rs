//! `search`, `list --cost`, and search and paging in the gateway and in runs.

use serde_json::{Value, json};
use toolrack_config::{Config, DEFAULT_AGENT};
use toolrack_testkit::mcp::{MockProgram, MockServer, MockTool, Step};

use crate::client::{Client, choice};
use crate::init::entry;
use crate::project::{Project, mock, post_call_with_arguments, table};
use crate::run::{CLERK, calls, model, says, sent};

const SEARCH: &str = "[serve]\ntools = 'search'\n";

/// It has `count` tools of about 100 tokens, and three that matter.
fn shop(count: usize) -> MockProgram {
    let tool = |name: &str, description: &str, answer: String| {
        let description = json!(description).to_string();
        MockTool::new(name, [Step::Write, Step::Text(answer)]).field("description", description)
    };
    let about = "Reports on orders. ".repeat(18);
    let others = (0..count).map(|n| tool(&format!("report{n}"), &about, "fine".into()));
    mock(MockServer::new().tools(others.chain([
        tool("refund", "Pays an order back.", "paid".into()),
        tool("erase", "Deletes an order.", "gone".into()),
        tool("export", "Gives all orders.", exported()),
    ])))
}

fn exported() -> String {
    String::from_iter((0..2000).map(|n| format!("order {n}: 5 €\n")))
}

fn names(tools: &Value) -> Vec<&str> {
    let tools = tools.as_array().unwrap().iter();
    tools.map(|it| it["name"].as_str().unwrap()).collect()
}

#[tokio::test]
async fn the_command_the_library_and_the_gateway_rank_alike() {
    let server = shop(20);
    let config = table("a", &server) + SEARCH + "[permissions]\ndeny = ['a__erase']";
    let (project, query) = (Project::new(config), "delete or pay back an order");
    let printed = project
        .run(&["--json", "search", query, "--limit", "7"])
        .await;
    let printed = printed.exits(0).json()["tools"].take();
    assert_eq!(
        (names(&printed)[0], names(&printed).len()),
        ("a__refund", 7)
    );
    assert!(printed[0]["score"].as_f64() > printed[1]["score"].as_f64());
    assert_eq!(printed[0]["input_schema"]["type"], "object");

    let config = Config::load(project.folder().join("toolrack.toml")).unwrap();
    let rack = config.start().await.unwrap();
    let tools = rack.tools(DEFAULT_AGENT).await.unwrap();
    let index = config.search().await.unwrap().index(&tools);
    let hits = index.find(query, 7).await.unwrap();
    assert_eq!(
        Vec::from_iter(hits.iter().map(|it| it.tool().name())),
        names(&printed)
    );
    rack.stop().await.unwrap();

    let mut client = Client::start(&project, &["serve"]).await;
    let asked = client.begin_call("search_tools", json!({"query": query, "limit": 7}));
    let asked = asked.await;
    let found: Value = client.outcome(asked).await.parse().unwrap();
    assert_eq!(names(&found["tools"]), names(&printed));

    let shown = project.run(&["search", "refunds"]).await.exits(0).stdout;
    assert_eq!(shown, "allow  a__refund()\n         Pays an order back.\n");
    project
        .run(&["search", "xqzzy"])
        .await
        .exits(0)
        .says("no tool matches");
}

#[tokio::test]
async fn a_wrapped_call_is_asked_about_and_audited_under_its_own_name() {
    let server = shop(0);
    let settings = "ask = 'caller'\npinned = ['a__exp*', 'a__typo']\n[audit]\nfile = 'audit.jsonl'\n\
                    [permissions]\nask = ['a__refund']";
    let project = Project::new(table("a", &server) + SEARCH + settings);
    let mut client = Client::start(&project, &["serve"]).await;
    assert_eq!(
        client.tools().await,
        ["a__export", "call_tool", "search_tools"]
    );
    let refund = json!({"name": "a__refund"});
    let (question, paid) = client
        .call_answering("call_tool", refund, choice("once"))
        .await;
    assert!(question["message"].as_str().unwrap().contains("a__refund"));
    assert_eq!(paid, "paid");

    project.write("toolrack.toml", table("a", &server));
    let reload = project.run(&["reload"]).await;
    reload
        .exits(2)
        .says("`serve.pinned`, `serve.tools` needs a restart");
    client
        .close()
        .await
        .says("`pinned` has `a__typo`, which matches no tool");
    let audit = project.read("audit.jsonl");
    assert!(audit.contains("a__refund") && !audit.contains("call_tool"));
}

#[tokio::test]
async fn pages_are_read_on_another_replica_and_the_tool_runs_once() {
    let server = shop(0);
    let project = Project::new(table("a", &server) + "[serve]\nmax_result_bytes = 9000");
    let replicas = [project.serve_http(&[]).await, project.serve_http(&[]).await];
    let (mut call, mut whole) = (("a__export", json!({})), String::new());
    for (_, url) in replicas.iter().cycle() {
        let page = post_call_with_arguments(url, call.0, call.1).await["result"].take();
        whole += page["content"][0]["text"].as_str().unwrap();
        let facts = &page["_meta"]["toolrack/page"];
        if facts["next_offset"].is_null() {
            break;
        }
        call = (
            "read_result",
            json!({"id": facts["id"], "offset": facts["next_offset"]}),
        );
    }
    assert_eq!(
        (whole, server.record().seen().writes().len()),
        (exported(), 1)
    );
    // A person's call is never paged.
    let printed = project.run(&["call", "a__export"]).await.exits(0).stdout;
    assert_eq!(printed, exported());
}

#[tokio::test]
async fn an_agent_searches_and_goes_on_when_its_embedder_is_down() {
    let server = shop(3);
    let (vendor, main) = model([
        calls("search_tools", r#"{"query":"refund"}"#),
        calls("call_tool", r#"{"name":"a__refund"}"#),
        says("Paid."),
    ])
    .await;
    let (embedder, other) = model([toolrack_testkit::vendor::Reply::status(503, "Busy")]).await;
    let search = other.replace("main", "embedder") + "[search]\nmodel = 'embedder'\n";
    let clerk = format!("{CLERK}tools = 'search'\npinned = ['a__export']");
    let project = Project::new(table("a", &server) + &main + &search + &clerk);

    let run = project.run(&["run", "clerk", "Go."]).await.exits(0);
    run.says("searching by words alone")
        .says("done   a__refund");
    let tools = sent(&vendor, 0, "tools");
    assert!(tools.contains("a__export") && !tools.contains("a__refund"));
    assert_eq!(embedder.requests()[0].body()["input"], json!(["refund"]));

    let keyless = search.replace("[search]", "api_key = '${UNSET}'\n[search]");
    let found = Project::new(table("a", &server) + &keyless);
    let found = found.run(&["--json", "search", "refund"]).await.exits(0);
    assert_eq!(found.says("`UNSET` is not set").tool_names(), ["a__refund"]);
}

#[tokio::test]
async fn mistakes_are_named_with_their_place() {
    let other = "[models.m]\nprovider = 'anthropic'\nmodel = 'm'\n[search]\nmodel = 'm'";
    for (config, cause) in [
        ("serve.tools = 'some'", r#"expected "all" or "search""#),
        (
            "serve.pinned = ['read_file']",
            "toolrack.toml:1:17: the selector",
        ),
        ("serve.max_result_bytes = 0", "toolrack.toml:1:26"),
        ("search.model = 'm'", "there is no `[models.m]`"),
        (
            other,
            r#"embeddings need a model with `provider = "openai"`"#,
        ),
    ] {
        Project::new(config)
            .run(&["serve"])
            .await
            .exits(2)
            .says(cause);
    }
}

#[tokio::test]
async fn the_cost_is_shown_by_server_and_init_suggests_search_only_for_many_tools() {
    let (large, small) = (shop(120), shop(0));
    let project = Project::new(table("a", &small) + &table("b", &large));
    let cost = project
        .run(&["--json", "list", "--cost"])
        .await
        .exits(0)
        .json();
    let number = |pointer| cost.pointer(pointer).unwrap().as_u64().unwrap();
    assert_eq!(names(&cost["servers"]), ["b", "a"]);
    assert_eq!(
        [number("/servers/0/tools"), number("/servers/1/tools")],
        [123, 3]
    );
    assert_eq!(
        number("/tokens"),
        number("/servers/0/tokens") + number("/servers/1/tokens")
    );
    assert!((12_000..14_000).contains(&number("/tokens")) && number("/search_tokens") < 600);
    let shown = project.run(&["list", "--cost"]).await.exits(0).stdout;
    let row = format!(
        "{}  {}  123 tools\n",
        number("/servers/0/tokens"),
        "█".repeat(30)
    );
    assert!(
        shown.contains(&row) && shown.contains("  █  3 tools\n"),
        "{shown}"
    );
    assert!(shown.contains("b__report100") && shown.contains("which saves"));

    for (server, is_suggested) in [(&small, false), (&large, true)] {
        let project = Project::empty();
        let servers = json!({"mcpServers": {"a": entry(server, json!({}))}});
        project.write(".mcp.json", servers.to_string());
        let report = project.run(&["init", "--yes"]).await.exits(0).stderr;
        assert_eq!(report.contains(r#"`tools = "search"`"#), is_suggested);
        let tools = Client::start(&project, &["serve"]).await.tools().await;
        assert_eq!(tools.last().unwrap(), "read_result");
    }
}

#[tokio::test]
async fn all_but_the_pinned_tools_are_deferred_for_a_vendor_that_searches() {
    let server = shop(0);
    let project = Project::new(table("a", &server) + "[serve]\npinned = ['a__export']");
    let export = |vendor| ["list", "--format", vendor, "--deferred"];
    for (vendor, search) in [
        ("anthropic", "tool_search_tool_bm25_20251119"),
        ("openai-responses", "tool_search"),
    ] {
        let tools = project.run(&export(vendor)).await.exits(0).json();
        assert_eq!(tools[0]["type"], search);
        let marks = [1, 2, 3].map(|at| &tools[at]["defer_loading"]);
        assert_eq!(json!(marks), json!([true, null, true]));
    }
    project
        .run(&export("gemini"))
        .await
        .exits(2)
        .says("cannot defer tools");
}
