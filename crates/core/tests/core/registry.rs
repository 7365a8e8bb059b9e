//! Names, ids and collisions.

use toolrack_core::*;

use crate::fixtures::*;

#[test]
fn a_name_is_a_lower_case_letter_then_letters_digits_and_underscores() {
    let build = |name| ToolSet::builder().tool(answering(name, "")).build();
    for name in ["a", "a1", "files__read_2", "z_"] {
        assert_eq!(ids(&build(name).unwrap()), [format!("tool:{name}")]);
    }
    for name in [
        "", "1a", "_a", "Read", "a-b", "a.b", "a b", "a\n", "é", "a/b", "a*",
    ] {
        fails(
            build(name),
            ErrorKind::InvalidName,
            &[&format!("{name:?}"), "lower-case"],
        );
    }
}

#[tokio::test]
async fn an_agent_has_its_own_tools_the_global_ones_and_the_resolved_ones_sorted_by_name() {
    let plugin = Journal::default()
        .plugin("p")
        .resolving("a", feed_of(&["b_resolved"], ""))
        .setup(|setup| setup.add_tool(answering("c_added", "")));
    let rack = Runtime::builder()
        .plugin(plugin)
        .tool(answering("a_global", ""))
        .agent(Agent::new("a").tool(answering("d_own", "")))
        .agent(Agent::new("b"));
    let rack = rack.start().await.unwrap();
    let (a, b) = (
        rack.tools("a").await.unwrap(),
        rack.tools("b").await.unwrap(),
    );
    assert_eq!(
        ids(&a),
        [
            "tool:a_global",
            "plugin:p/b_resolved",
            "plugin:p/c_added",
            "tool:d_own"
        ]
    );
    assert_eq!(ids(&b), ["tool:a_global", "plugin:p/c_added"]);
    fails(
        b.call("d_own", no_arguments()).await,
        ErrorKind::ToolNotFound,
        &[],
    );
}

#[test]
fn an_id_says_the_origin() {
    let build = |origin| {
        let definition = ToolDefinition::new("t", "").with_origin(origin);
        ToolSet::builder()
            .tool(Journal::default().tool_for(definition))
            .build()
    };
    for (origin, id) in [
        (Origin::Tool, "tool:t"),
        (Origin::Plugin("p".into()), "plugin:p/t"),
        (Origin::Agent, "agent:t"),
        (Origin::Task, "task:t"),
        (Origin::Core, "core:t"),
    ] {
        let tools = build(origin).unwrap();
        assert_eq!(ids(&tools), [id]);
        assert_eq!(tools.list().get("t").unwrap().id().name(), "t");
    }
    fails(
        build(Origin::Plugin("p/q".into())),
        ErrorKind::InvalidName,
        &["plugin name"],
    );
}

#[tokio::test]
async fn a_collision_fails_the_start_and_names_both_origins() {
    let journal = Journal::default();
    let adding = |name| {
        journal
            .plugin(name)
            .setup(|setup| setup.add_tool(answering("t", "")))
    };
    let both = Runtime::builder().plugin(adding("p")).plugin(adding("q"));
    fails(
        both.start().await,
        ErrorKind::ToolNameCollision,
        &["plugin:p/t", "plugin:q/t"],
    );
    assert_eq!(journal.take(), ["p init", "q init", "q close", "p close"]);

    let own = Runtime::builder()
        .plugin(adding("p"))
        .agent(Agent::new("a").tool(answering("t", "")));
    fails(
        own.start().await,
        ErrorKind::ToolNameCollision,
        &["agent `a`", "tool:t", "plugin:p/t"],
    );
}

#[tokio::test]
async fn a_collision_with_a_resolved_tool_fails_that_agent_alone() {
    let plugin = Journal::default()
        .plugin("p")
        .resolving("a", feed_of(&["t"], ""));
    let agent = |name, answer| Agent::new(name).tool(answering("t", answer));
    let rack = Runtime::builder()
        .plugin(plugin)
        .agent(agent("a", "of a"))
        .agent(agent("b", "of b"));
    let rack = rack.start().await.unwrap();
    fails(
        rack.tools("a").await,
        ErrorKind::ToolNameCollision,
        &["tool:t", "plugin:p/t"],
    );
    assert_eq!(text_of(&rack.tools("b").await.unwrap(), "t").await, "of b");
}

#[tokio::test]
async fn an_unknown_name_gets_a_suggestion_but_never_a_denied_tool() {
    let tools = ToolSet::builder()
        .feed(feed_of(&["files__read_file", "wipe_disk"], ""))
        .permissions(Permissions::new().deny("tool:wipe_disk"))
        .build()
        .unwrap();
    let message = async |name: &str| {
        fails(
            tools.call(name, no_arguments()).await,
            ErrorKind::ToolNotFound,
            &[],
        )
        .to_string()
    };
    assert!(
        message("read-file")
            .await
            .ends_with("did you mean `files__read_file`?")
    );
    assert_eq!(message("wipe_disc").await, "there is no tool `wipe_disc`");
    assert!(!message("\x1b[2J\n").await.contains(['\x1b', '\n']));
    assert!(message(&"x".repeat(100_000)).await.len() < 200);
}
