//! Restrictions that miss the tools they were written for.

use std::sync::Arc;

use serde_json::{Value, json};
use toolrack_core::ErrorKind::InvalidPermission;
use toolrack_core::*;

use crate::fixtures::*;

fn definition(name: &str) -> ToolDefinition {
    ToolDefinition::new(name, "").with_origin(Origin::Plugin("mcp_client".into()))
}

fn tool(definition: ToolDefinition) -> Arc<dyn Tool> {
    Arc::new(Journal::default().tool_for(definition))
}

fn list(feed: &ToolFeed, names: &[&str]) {
    feed.replace(
        names
            .iter()
            .map(|name| tool(definition(&format!("files__{name}")))),
    );
}

fn files(names: &[&str]) -> ToolFeed {
    let feed = ToolFeed::of_server("files");
    list(&feed, names);
    feed
}

fn under(permissions: Permissions, feed: &ToolFeed) -> Result<ToolSet> {
    ToolSet::builder()
        .feed(feed.clone())
        .permissions(permissions)
        .build()
}

fn names(tools: &ToolSet) -> Vec<String> {
    let list = tools.list();
    list.iter()
        .map(|tool| tool.name().replace("files__", ""))
        .collect()
}

#[test]
fn a_restriction_that_misses_its_server_or_tool_is_refused_unless_it_ends_in_a_question_mark() {
    let feed = files(&["read_file", "move_file"]);
    for (selector, complaint) in [
        ("files__mvoe_*", "the nearest is `files__move_file`"),
        (
            "plugin:mcp_client/files__move",
            "the nearest is `files__move_file`",
        ),
        (
            "plugin:mcp_*/files__mvoe_file",
            "the nearest is `files__move_file`",
        ),
        (
            "plugin:mcp/files__move_*",
            "the nearest is `files__move_file`",
        ),
        ("tool:move_file", "as in `files__move_file`"),
        ("plugin:files/*", "as in `files__*`"),
        ("tool:files__move_file", "the nearest is `files__move_file`"),
        (
            "fiels__*",
            "there is no server `fiels`; did you mean `files`?",
        ),
        ("plugin:mcp_client/move_*", "two underscores"),
        ("plugin:mcp_client/files_move_file", "two underscores"),
    ] {
        let restrictions: [fn(String) -> Permissions; 3] = [
            |it| Permissions::new().deny(it),
            |it| Permissions::new().ask(it),
            |it| Permissions::new().rule(Rule::deny(it).when(json!({"required": ["a"]}))),
        ];
        for restrict in restrictions {
            let way_out = format!("\"{selector}?\"");
            fails(
                under(restrict(selector.into()), &feed),
                InvalidPermission,
                &[complaint, &way_out],
            );
            let tools = under(restrict(format!("{selector}?")), &feed).unwrap();
            assert_eq!(names(&tools), ["move_file", "read_file"]);
        }
    }
    let harmless = Permissions::new()
        .deny("*__purge")
        .deny("git*__*")
        .allow("files__read_*")
        .allow("files__typo");
    assert_eq!(names(&under(harmless, &feed).unwrap()), ["read_file"]);
}

#[test]
fn a_slip_in_the_name_of_the_programs_own_tool_is_refused() {
    let build = |selector: &str| {
        let tools = ToolSet::builder().tool(answering("delete_order", ""));
        tools.permissions(Permissions::new().deny(selector)).build()
    };
    for slip in [
        "tool:delte_order",
        "tool:dleete_*",
        "tool:delete_orders",
        "tool:*_ordor",
    ] {
        fails(
            build(slip),
            InvalidPermission,
            &["the nearest is `tool:delete_order`"],
        );
    }
    assert_eq!(build("tool:purge_*").unwrap().list().len(), 1);
}

#[tokio::test]
async fn a_server_that_comes_up_late_is_withheld_until_the_restriction_matches() {
    let feed = ToolFeed::of_server("files");
    let tools = under(Permissions::new().deny("files__mvoe"), &feed).unwrap();
    list(&feed, &["move", "read"]);
    assert!(tools.list().is_empty());
    let refused = tools.call("files__move", no_arguments()).await;
    fails(
        refused,
        InvalidPermission,
        &["withheld", "the nearest is `files__move`"],
    );
    list(&feed, &["mvoe", "read"]);
    assert_eq!(names(&tools), ["read"]);
}

#[tokio::test]
async fn new_tools_are_withheld_while_a_restriction_has_lost_a_tool() {
    for (selector, others) in [
        ("files__delete_file", &[][..]),
        ("*__delete_*", &[]),
        ("files__delete_*", &["delete_folder"]),
    ] {
        let with = |names: &[&'static str]| [names, others].concat();
        let feed = files(&with(&["read", "delete_file"]));
        let tools = under(Permissions::new().deny(selector), &feed).unwrap();
        list(&feed, &with(&["read", "stat", "delete_file"]));
        assert_eq!(names(&tools), ["read", "stat"]);
        for _ in 0..2 {
            list(&feed, &with(&["read", "stat", "remove_file"]));
            assert_eq!(names(&tools), ["read", "stat"], "{selector}");
        }
        list(
            &feed,
            &with(&["read", "stat", "remove_file", "delete_another"]),
        );
        assert!(tools.list().get("files__remove_file").is_none());
        let refused = tools.call("files__remove_file", no_arguments()).await;
        fails(refused, InvalidPermission, &[selector]);
        list(&feed, &with(&["read", "write", "delete_file"]));
        assert_eq!(names(&tools), ["read", "write"]);
    }
}

#[test]
fn a_restriction_that_still_holds_for_a_new_tool_or_may_match_nothing_withholds_none() {
    let feed = files(&["a", "b", "purge"]);
    let tools = under(
        Permissions::new().ask("files__*").deny("files__purge?"),
        &feed,
    )
    .unwrap();
    list(&feed, &["c"]);
    assert_eq!(names(&tools), ["c"]);
}

fn paying(schema: Value) -> Arc<dyn Tool> {
    tool(definition("files__pay").with_input_schema(schema))
}

#[test]
fn a_rule_on_an_argument_that_its_tools_lack_is_refused() {
    let line = json!({"properties": {"amount": {}}});
    let closed = json!({
        "properties": {"amount": {}, "lines": {"items": {"$ref": "#/$defs/line"}}, "extra": {"type": "object"}},
        "$defs": {"line": line},
    });
    let open = json!({"properties": {"amount": {}}, "additionalProperties": true});
    let requires = |key| json!({"required": [key]});
    let in_lines = |key| json!({"properties": {"lines": {"contains": requires(key)}}});
    for (selector, schema, when, unknown) in [
        (
            "files__pay",
            &closed,
            requires("amout"),
            Some("`amout`; the nearest is `amount`"),
        ),
        (
            "files__*",
            &closed,
            json!({"not": {"properties": {"total": {}}}}),
            Some("`total`"),
        ),
        (
            "files__pay",
            &closed,
            in_lines("amout"),
            Some("`lines.amout`"),
        ),
        ("files__pay", &open, requires("Amount"), Some("`Amount`")),
        ("*__pay", &closed, requires("amout"), Some("`amout`")),
        ("files__pay", &closed, in_lines("amount"), None),
        (
            "files__pay",
            &closed,
            json!({"properties": {"extra": requires("any")}}),
            None,
        ),
        ("files__pay", &open, requires("total"), None),
        ("files__pay?", &closed, requires("total"), None),
        (
            "files__pay?",
            &closed,
            requires("amout"),
            Some("name `amount` in the rule too"),
        ),
        (
            "*__pay",
            &closed,
            json!({"required": ["amounts", "amount"]}),
            None,
        ),
        ("*__pay", &closed, requires("total"), None),
    ] {
        let feed = ToolFeed::of_server("files");
        feed.replace([paying(schema.clone())]);
        let built = under(
            Permissions::new().rule(Rule::ask(selector).when(&when)),
            &feed,
        );
        match unknown {
            Some(argument) => drop(fails(built, InvalidPermission, &["rules[0]", argument])),
            None => assert_eq!(names(&built.unwrap()), ["pay"], "{when}"),
        }
    }

    let own = Journal::default().tool_for(ToolDefinition::new("pay", "").with_input_schema(line));
    let rule = Permissions::new().rule(Rule::deny("tool:pay").when(requires("total")));
    let built = ToolSet::builder().tool(own).permissions(rule).build();
    fails(built, InvalidPermission, &["`total`"]);
}

#[test]
fn a_tool_that_renames_the_argument_of_its_rule_is_withheld() {
    let feed = ToolFeed::of_server("files");
    let offer = |key: &str| {
        feed.replace([
            paying(json!({"properties": {key: {}}})),
            tool(definition("files__read")),
        ])
    };
    offer("amount");
    let rule = Rule::deny("files__pay").when(json!({"required": ["amount"]}));
    let tools = under(Permissions::new().rule(rule), &feed).unwrap();
    offer("sum");
    assert_eq!(names(&tools), ["read"]);
}

/// With a scan of the list for each tool, this is 400 million comparisons for each check.
#[test]
fn a_list_with_an_entry_for_each_of_many_tools_decides_each() {
    let all = Vec::from_iter((0..20_000).map(|number| format!("t{number}_x")));
    let feed = files(&Vec::from_iter(all.iter().map(String::as_str)));
    let permissions =
        (0..20_000).fold(Permissions::new(), |permissions, number| match number % 4 {
            0 => permissions.allow(format!("files__t{number}_x")),
            1 => permissions.allow(format!("files__t{number}_*")),
            2 => permissions.ask(format!("*__t{number}_x")),
            _ => permissions.deny(format!("files__*t{number}_*")),
        });
    let list = under(permissions, &feed).unwrap().list();
    let count = |verdict| list.iter().filter(|tool| tool.verdict() == verdict).count();
    assert_eq!(
        (count(Verdict::Allow), count(Verdict::Ask)),
        (10_000, 5_000)
    );
}

#[test]
fn a_restriction_on_the_programs_own_tool_is_not_taken_for_a_servers_of_that_name() {
    let tools = ToolSet::builder()
        .tool(answering("move_file", ""))
        .feed(files(&["move_file"]));
    let tools = tools
        .permissions(Permissions::new().deny("tool:move_file"))
        .build()
        .unwrap();
    assert_eq!(ids(&tools), ["plugin:mcp_client/files__move_file"]);
}
