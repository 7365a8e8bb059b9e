//! Search and paging through the gateway, for the official client and with a real embedding model.

use std::fs;

use serde_json::{Value, json};
use tempfile::TempDir;
use toolrack_testkit::mcp::{MockServer, MockTool, Step};

use crate::peers::{self, NEW, OLD};
use crate::toolrack::Toolrack;

/// 1,000 tools whose words are close to those of real ones.
fn crowd() -> MockServer {
    let verbs = "read write list search create delete move get edit add";
    let kinds = "invoice ticket calendar photo account report branch alert contract message";
    let parts = "file text directory entity note time graph number content name";
    let tools = verbs.split(' ').flat_map(|verb| {
        kinds.split(' ').flat_map(move |kind| {
            parts.split(' ').map(move |part| {
                let description = json!(format!("Lets you {verb} the {part} of one {kind}."));
                MockTool::new(format!("{verb}_{kind}_{part}"), [Step::Echo])
                    .field("description", description.to_string())
            })
        })
    });
    MockServer::new().tools(tools)
}

fn names(tools: &Value) -> Vec<&str> {
    let tools = tools.as_array().unwrap().iter();
    tools.map(|it| it["name"].as_str().unwrap()).collect()
}

fn text(result: &Value) -> &str {
    result["content"][0]["text"].as_str().unwrap()
}

#[tokio::test]
async fn the_official_client_finds_and_calls_a_real_tool_among_1000_and_no_denied_one() {
    let (root, crowd) = (TempDir::new().unwrap(), crowd().start());
    let (from, to) = (root.path().join("from.txt"), root.path().join("to.txt"));
    let toolrack = Toolrack::new(&json!({
        "servers": {
            "crowd": {"url": crowd.listen().await.unwrap()},
            "files": peers::filesystem(root.path()),
            "time": peers::time(),
        },
        "permissions": {"deny": ["files__write_file"]},
        "serve": {"tools": "search"},
    }));
    let gateway = toolrack.serve_http().await;
    let stdio = json!(toolrack.command(&["serve"]));
    for (revision, server) in [(OLD, stdio), (NEW, json!({"url": gateway.url}))] {
        fs::write(&from, revision).unwrap();
        let write =
            json!({"name": "files__write_file", "arguments": {"path": from, "content": ""}});
        let search =
            |query| json!({"name": "search_tools", "arguments": {"query": query, "limit": 100}});
        let plan = json!({
            "server": server,
            "revision": revision,
            "calls": [
                search("files__write_file"),
                search("overwrite an existing file with new content"),
                {"name": "call_tool", "arguments": write},
                write,
                search("files__edit_file"),
            ],
            "tasks": [
                {"query": "rename a file", "arguments": {"source": from, "destination": to}},
                {"query": "the current time in Tokyo", "arguments": {"timezone": "Asia/Tokyo"}},
            ],
        });
        let seen = peers::sdk_client(&plan).run().await.json();

        assert_eq!(names(&seen["tools"]), ["call_tool", "search_tools"]);
        assert!(seen["tools"].to_string().contains("crowd, files, time"));
        assert_eq!(
            fs::read_to_string(&to).unwrap(),
            revision,
            "{}",
            seen["done"]
        );
        assert!(
            text(&seen["done"][1]).contains("+09:00"),
            "{}",
            seen["done"]
        );
        fs::remove_file(&to).unwrap();

        let results = &seen["results"];
        let hits = |at: usize| serde_json::from_str::<Value>(text(&results[at])).unwrap();
        assert_eq!(names(&hits(4)["tools"])[0], "files__edit_file");
        for hits in [hits(0), hits(1)] {
            let hits = names(&hits["tools"]);
            assert_eq!(hits.len(), 100);
            assert!(!hits.contains(&"files__write_file"));
        }
        assert!(text(&results[2]).starts_with("TOOL_NOT_FOUND") && results[2]["isError"] == true);
        assert_eq!(results[3]["error"]["code"], -32602);
    }
    gateway.stop().await;
}

#[tokio::test]
async fn the_official_client_puts_5_mb_together_from_its_pages() {
    let root = TempDir::new().unwrap();
    let file = root.path().join("large.txt");
    let line = |n| {
        format!(
            "{n} Grüße \"天气\" \\ 🦀{}",
            if n % 1000 == 0 { "\r\n" } else { "\t" }
        )
    };
    let large = String::from_iter((0..170_000).map(line));
    assert!(large.len() > 5_000_000);
    fs::write(&file, &large).unwrap();
    let toolrack = Toolrack::new(&json!({
        "servers": {"files": peers::filesystem(root.path())},
        "serve": {"max_result_bytes": 50_000},
        "audit": {"file": "audit.jsonl"},
    }));
    // This client refuses a result that lacks what a tool's output schema promises.
    let direct = json!({"server": peers::filesystem(root.path()), "revision": OLD});
    let direct = peers::sdk_client(&direct).run().await.json();
    assert!(direct["tools"][1]["outputSchema"].is_object());

    let gateway = toolrack.serve_http().await;
    let stdio = json!(toolrack.command(&["serve"]));
    for (revision, server) in [(OLD, stdio), (NEW, json!({"url": gateway.url}))] {
        let read = json!({"name": "files__read_text_file", "arguments": {"path": file}});
        let plan = json!({"server": server, "revision": revision, "paged": read});
        let seen = peers::sdk_client(&plan).run().await.json();
        let pages = seen["pages"].as_array().unwrap().iter();
        let pages = Vec::from_iter(pages.map(|it| it.as_str().unwrap()));
        assert!(pages.iter().all(|page| page.len() <= 50_000));
        assert!(pages.concat() == large, "{} pages differ", pages.len());
    }
    gateway.stop().await;
    let audit = fs::read_to_string(toolrack.path("audit.jsonl")).unwrap();
    assert_eq!(audit.lines().count(), 2, "{audit}");
}

#[tokio::test]
async fn minilm_finds_what_words_miss_and_search_outlives_it() {
    let (root, model) = (TempDir::new().unwrap(), peers::embeddings_server());
    let model = peers::listen(&model, "/v1").await;
    let toolrack = Toolrack::new(&json!({
        "servers": {
            "files": peers::filesystem(root.path()),
            "everything": peers::everything("stdio"),
            "time": peers::time(),
        },
        "models": {"embedder": {"provider": "openai", "model": "minilm", "base_url": model.url}},
        "search": {"model": "embedder"},
    }));
    let search =
        async |query| toolrack.run(&["--json", "search", query]).await.json()["tools"].take();
    let embedded = async || {
        let client = reqwest::Client::builder().no_proxy().build().unwrap();
        let count = client.get(model.url.replace("v1", "count")).send().await;
        count
            .unwrap()
            .text()
            .await
            .unwrap()
            .parse::<usize>()
            .unwrap()
    };
    let tools = names(&toolrack.run(&["--json", "list"]).await.json()["tools"]).len();
    let meanings = [
        ("arithmetic: 3 plus 4", "everything__get_sum"),
        ("clock in Japan", "time__get_current_time"),
    ];
    for (query, tool) in meanings {
        assert!(names(&search(query).await)[..2].contains(&tool), "{query}");
    }
    assert_eq!(embedded().await, tools + meanings.len());

    model.kill().await;
    for (query, tool) in meanings {
        assert!(!names(&search(query).await).contains(&tool), "{query}");
    }
    assert_eq!(names(&search("rename a file").await)[0], "files__move_file");
}
