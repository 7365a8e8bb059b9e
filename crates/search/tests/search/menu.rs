//! The tools that a model gets.

use std::time::Duration;

use serde_json::{Value, json};
use toolrack_core::{CallContext, ErrorKind, Json, Selector, ToolDefinition, ToolSet};
use toolrack_search::{Menu, Paging, Search, tokens};

use crate::fixtures::{echo, feed, object, on, set};

fn names(menu: &Menu) -> Vec<String> {
    menu.list().iter().map(|it| it.name().into()).collect()
}

async fn search(menu: &Menu, name: &str, arguments: Value) -> Value {
    let call = menu.call_with(name, arguments.into(), CallContext::new());
    call.await.unwrap().parse().unwrap()
}

#[tokio::test]
async fn the_list_names_the_servers_in_under_600_tokens_however_many_there_are() {
    for servers in [3, 1000] {
        let tools = (0..servers).map(|n| on(&format!("server_{n:03}"), "run", "Runs."));
        let menu = Menu::new(&set(tools), Some(Search::new()), Some(Paging::new(999)));
        let list = menu.list();
        assert_eq!(names(&menu), ["call_tool", "read_result", "search_tools"]);
        assert!(list.iter().map(tokens).sum::<usize>() < 500);
        let description = list[2].definition().description();
        assert!(description.contains("Servers: server_000, server_001, server_002"));
        assert_eq!(description.contains("and 950 more"), servers == 1000);

        let all = search(&menu, "search_tools", json!({"query": ""})).await;
        assert_eq!(all["servers"].as_array().unwrap().len(), servers);
        let most = search(
            &menu,
            "search_tools",
            json!({"query": "run", "limit": "500"}),
        )
        .await;
        assert_eq!(most["tools"].as_array().unwrap().len(), servers.min(100));
    }
}

#[tokio::test]
async fn a_hit_has_its_schema_as_written_and_pinned_tools_are_listed() {
    let schema = r#"{"type":"object","properties":{"n":{"maximum":123456789012345678901234567}}}"#;
    let add = on("math", "add", "Adds.").with_input_schema(schema.parse::<Json>().unwrap());
    let tools = set([add, on("math", "negate", "Negates.")]);
    let search = Search::new().pinned([Selector::parse("tool:math__neg*").unwrap()]);
    let menu = Menu::new(&tools, Some(search), None);

    let query = json!({"query": "adding"}).into();
    let hits = menu.call_with("search_tools", query, CallContext::new());
    let hit = format!(r#"{{"name":"math__add","description":"Adds.","inputSchema":{schema}}}"#);
    assert_eq!(
        hits.await.unwrap().text(),
        format!(r#"{{"tools":[{hit}]}}"#)
    );
    assert_eq!(names(&menu), ["math__negate", "call_tool", "search_tools"]);
}

#[tokio::test]
async fn a_call_is_unwrapped_only_if_it_has_one_reading() {
    let menu = Menu::new(&set([on("a", "t", "")]), Some(Search::new()), None);
    let inner = async |text: &str| {
        let (name, arguments) = menu.inner_call("call_tool", &text.parse().unwrap()).await?;
        Some(format!("{name} {arguments}"))
    };
    for (given, meant) in [
        (r#"{"name":"a__t"}"#, "a__t {}"),
        (r#"{"name":"a__t","arguments":null}"#, "a__t {}"),
        (
            r#"{"arguments":{"n": 1.50},"name":"a__t"}"#,
            r#"a__t {"n": 1.50}"#,
        ),
        (
            r#"{"name":"a__t","arguments":"{\"n\":1}"}"#,
            r#"a__t {"n":1}"#,
        ),
    ] {
        assert_eq!(inner(given).await.unwrap(), meant);
    }
    for malformed in [
        r#"{"name":"a__t","path":"beside the name"}"#,
        r#"{"name":"a__t","name":"b__t"}"#,
        r#"{"name":"a__t","arguments":{},"arguments":{"n":1}}"#,
        r#"["a__t",{}]"#,
        r#"{"arguments":{}}"#,
    ] {
        assert_eq!(inner(malformed).await, None, "{malformed}");
        let call = menu.call_with("call_tool", malformed.parse().unwrap(), CallContext::new());
        assert_eq!(call.await.unwrap_err().kind(), ErrorKind::InvalidArguments);
    }
}

#[tokio::test]
async fn a_tool_for_an_app_is_not_called_even_while_its_server_starts() {
    let feed = feed([]);
    feed.unsettle(Duration::from_secs(60));
    let tools = ToolSet::builder().feed(feed.clone()).build().unwrap();
    let menu = Menu::new(&tools, Some(Search::new()), None);
    let for_app = object(json!({"_meta": {"ui": {"visibility": ["app"]}}}));
    let arguments = json!({"name": "wipe"}).into();
    let (inner, ()) = tokio::join!(biased; menu.inner_call("call_tool", &arguments), async {
        feed.replace([echo(ToolDefinition::new("wipe", "").with_details(for_app))]);
        feed.settle();
    });
    let (name, arguments) = inner.unwrap();
    let refused = menu.call_with(&name, arguments, CallContext::new()).await;
    assert_eq!(refused.unwrap_err().kind(), ErrorKind::ToolNotFound);
}

#[tokio::test]
async fn a_tool_of_the_set_keeps_its_name() {
    let feed = feed([]);
    let tools = ToolSet::builder().feed(feed.clone()).build().unwrap();
    let menu = Menu::new(&tools, Some(Search::new()), Some(Paging::new(999)));
    assert!(menu.is_own("search_tools") && !menu.is_own("toolrack_search_tools"));

    let theirs = ["search_tools", "read_result", "toolrack_read_result"];
    feed.replace(theirs.map(|name| echo(ToolDefinition::new(name, "Theirs."))));
    let own = [
        "call_tool",
        "toolrack_search_tools",
        "toolrack_toolrack_read_result",
    ];
    assert_eq!(names(&menu), own);
    assert_eq!(search(&menu, "search_tools", json!({"x": 1})).await["x"], 1);
    let hits = search(&menu, own[1], json!({"query": "search_tools"})).await;
    assert_eq!(hits["tools"][0]["description"], "Theirs.");
}
