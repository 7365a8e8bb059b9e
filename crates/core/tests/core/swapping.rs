//! Agents, policy and feeds that change under a running runtime.

use std::sync::Arc;

use futures_util::FutureExt;
use toolrack_core::ErrorKind::*;
use toolrack_core::*;

use crate::fixtures::*;

fn agent(answer: &'static str) -> Agent {
    Agent::new("a").tool(answering("t", answer))
}

async fn call(tools: &ToolSet, name: &str) -> Result<Output> {
    tools.call(name, no_arguments()).await
}

fn remote(description: &str) -> ToolDefinition {
    ToolDefinition::new("s__t", description).with_server("s", "t")
}

#[tokio::test]
async fn a_new_agent_has_the_global_tools_and_policy_and_its_plugins_tools() {
    let plugin = Journal::default().plugin("p");
    let rack = Runtime::builder()
        .plugin(plugin.resolving("a", feed_of(&["resolved"], "")))
        .tool(answering("open", ""))
        .tool(answering("shut", ""))
        .permissions(Permissions::new().deny("tool:shut"));
    let rack = rack.start().await.unwrap();
    let tools = rack.set_agent(agent("")).await.unwrap();
    let mut listed = ids(&tools);
    listed.sort();
    assert_eq!(listed, ["plugin:p/resolved", "tool:open", "tool:t"]);
    fails(call(&tools, "shut").await, PermissionDenied, &[]);
    assert_eq!(ids(&rack.tools("a").await.unwrap()), ids(&tools));
}

#[tokio::test(start_paused = true)]
async fn sets_follow_a_replaced_agent_and_its_calls_finish() {
    let rack = Runtime::builder().agent(agent("old").tool(slow(5)));
    let rack = rack.start().await.unwrap();
    let tools = rack.tools("a").await.unwrap();
    let (narrow, seen) = (tools.only(["t"]), tools.list());
    let replace = async {
        settle().await;
        rack.set_agent(agent("new")).await.unwrap();
    };
    let (answer, changed, ()) =
        tokio::join!(text_of(&tools, "slow"), tools.changed(&seen), replace);
    assert_eq!((answer.as_str(), changed.len()), ("done", 1));
    assert_eq!(text_of(&narrow, "t").await, "new");
    fails(call(&tools, "slow").await, ToolNotFound, &[]);
}

#[tokio::test]
async fn an_agent_that_fails_its_checks_changes_nothing() {
    let journal = Journal::default();
    let rack = Runtime::builder()
        .plugin(journal.plugin("p"))
        .tool(answering("global", ""))
        .agent(agent("old"));
    let rack = rack.start().await.unwrap();
    let tools = rack.tools("a").await.unwrap();
    for (unfit, kind) in [
        (agent("new").deny("nonsense:x"), InvalidPermission),
        (agent("new").deny("t"), InvalidPermission),
        (
            agent("new").tool(answering("global", "")),
            ToolNameCollision,
        ),
        (
            agent("new").plugin_config("absent", no_arguments()),
            InvalidConfig,
        ),
        (Agent::new("not a name"), InvalidName),
    ] {
        fails(rack.set_agent(unfit).await, kind, &[]);
        assert_eq!(text_of(&tools, "t").await, "old");
        assert_eq!(rack.agents().len(), 1);
    }
}

#[tokio::test]
async fn a_removed_agents_sets_never_get_the_tools_of_its_namesake() {
    let rack = Runtime::builder()
        .agent(agent("old"))
        .start()
        .await
        .unwrap();
    let tools = rack.tools("a").await.unwrap();
    rack.remove_agent("a").unwrap();
    fails(rack.tools("a").await, AgentNotFound, &[]);
    fails(rack.remove_agent("a"), AgentNotFound, &[]);

    let fresh = rack.set_agent(agent("new")).await.unwrap();
    assert_eq!(text_of(&fresh, "t").await, "new");
    assert!(tools.is_removed() && tools.list().is_empty() && !fresh.is_removed());
    fails(call(&tools, "t").await, ToolNotFound, &[]);
}

#[tokio::test]
async fn new_permissions_bind_the_sets_in_use_unless_they_are_unfit() {
    let rack = Runtime::builder()
        .agent(agent("ran"))
        .start()
        .await
        .unwrap();
    let tools = rack.tools("a").await.unwrap();
    let denying = |selector: &str| rack.set_permissions(Permissions::new().deny(selector));
    denying("tool:t").unwrap();
    assert!(tools.list().is_empty());
    for unfit in ["t", "nonsense:t"] {
        fails(denying(unfit), InvalidPermission, &[]);
        fails(call(&tools, "t").await, PermissionDenied, &[]);
    }
    rack.set_permissions(Permissions::new()).unwrap();
    assert_eq!(text_of(&tools, "t").await, "ran");
}

#[tokio::test(start_paused = true)]
async fn a_call_that_waited_for_its_approver_meets_the_new_permissions() {
    struct Slow;
    #[async_trait]
    impl Approver for Slow {
        async fn decide(&self, _: &ApprovalRequest) -> Result<Approval> {
            tokio::time::sleep(std::time::Duration::from_secs(1)).await;
            Ok(Approval::Approved)
        }
    }
    let journal = Journal::default();
    let asking = Agent::new("a").tool(journal.tool("t")).ask("tool:t");
    let rack = Runtime::builder().agent(asking).approver(Slow);
    let rack = rack.start().await.unwrap();
    let tools = rack.tools("a").await.unwrap();
    let deny = async {
        settle().await;
        rack.set_permissions(Permissions::new().deny("tool:t"))
    };
    let (outcome, denied) = tokio::join!(call(&tools, "t"), deny);
    denied.unwrap();
    fails(outcome, PermissionDenied, &[]);
    assert!(journal.take().is_empty());
}

#[tokio::test]
async fn a_lock_is_set_replaced_and_lifted() {
    let tool = Journal::default().tool_for(remote("Now."));
    let rack = Runtime::builder().agent(Agent::new("a").tool(tool));
    let rack = rack.start().await.unwrap();
    let tools = rack.tools("a").await.unwrap();
    for (pinned, runs) in [
        (Some("Before."), false),
        (Some("Now."), true),
        (Some("Before."), false),
        (None, true),
    ] {
        let lock = pinned.map(|description| {
            let mut lock = Lock::new();
            lock.add(&remote(description));
            lock
        });
        rack.set_lock(lock).unwrap();
        let refusal = call(&tools, "s__t").await.err().map(|error| error.kind());
        assert_eq!(refusal, (!runs).then_some(DefinitionChanged));
    }
}

#[tokio::test]
async fn a_stopped_runtime_takes_no_change() {
    let rack = Runtime::builder().agent(agent("")).start().await.unwrap();
    rack.stop().await.unwrap();
    fails(rack.set_agent(agent("")).await, NotRunning, &[]);
    fails(rack.remove_agent("a"), NotRunning, &[]);
    fails(rack.set_permissions(Permissions::new()), NotRunning, &[]);
    fails(rack.set_lock(None), NotRunning, &[]);
}

#[tokio::test]
async fn a_feed_follows_its_latest_leader_alone() {
    let (first, second) = (feed_of(&["t"], "first"), feed_of(&["t"], "second"));
    let feed = ToolFeed::default();
    let tools = ToolSet::builder().feed(feed.clone()).build().unwrap();
    feed.follow(Some(&first));
    assert_eq!(text_of(&tools, "t").await, "first");

    feed.follow(Some(&second));
    second.replace(tools_named(&["t"], "second again"));
    first.replace(tools_named(&["t"], "first again"));
    assert_eq!(text_of(&tools, "t").await, "second again");

    feed.follow(None);
    second.replace(tools_named(&["t"], "too late"));
    assert!(tools.list().is_empty());
}

#[test]
fn a_feeds_owner_lives_as_long_as_a_set_draws_on_it() {
    let (feed, owner) = (feed_of(&["t"], ""), Arc::new(()));
    let tools = ToolSet::builder().feed(feed.with_owner(Arc::clone(&owner)));
    let narrow = tools.build().unwrap().only(["t"]);
    assert_eq!(Arc::strong_count(&owner), 2);
    drop(narrow);
    assert_eq!(Arc::strong_count(&owner), 1);
}

#[tokio::test]
async fn removing_an_agent_with_no_tools_is_one_change() {
    let rack = Runtime::builder().agent(Agent::new("a"));
    let rack = rack.start().await.unwrap();
    let tools = rack.tools("a").await.unwrap().only(["t"]);
    let seen = tools.list();
    rack.remove_agent("a").unwrap();
    let last = tools.changed(&seen).now_or_never().unwrap();
    assert!(tools.changed(&last).now_or_never().is_none());
}

#[tokio::test]
async fn a_remote_caller_learns_no_other_agents_name() {
    let rack = Runtime::builder().agent(Agent::new("acme"));
    let missing = rack.start().await.unwrap().tools("acmf").await;
    let error = fails(missing, AgentNotFound, &["acme"]);
    assert!(!error.for_remote_caller().to_string().contains("acme"));
}

#[test]
fn a_new_leaders_bad_list_does_not_leave_the_old_leaders_tools() {
    let (feed, old) = (ToolFeed::default(), feed_of(&["old"], ""));
    feed.follow(Some(&old));
    let tools = ToolSet::builder().tool(answering("own", ""));
    let tools = tools.feed(feed.clone()).build().unwrap();
    feed.follow(Some(&feed_of(&["own"], "")));
    assert_eq!(ids(&tools), ["tool:own"]);
}

#[tokio::test]
async fn an_update_with_one_unfit_part_changes_nothing() {
    let rack = Runtime::builder().agent(agent("old").tool(answering("u", "")));
    let rack = rack.start().await.unwrap();
    let tools = rack.tools("a").await.unwrap();
    let update = |denied: &str| {
        let replaced = Update::new().agent(agent("new").tool(answering("u", "")));
        let added = replaced.agent(Agent::new("b"));
        added.permissions(Permissions::new().deny(denied))
    };
    let unfit = rack.handle().update(update("nonsense:x")).await;
    fails(unfit, InvalidPermission, &[]);
    assert_eq!(
        (text_of(&tools, "t").await, rack.agents().len()),
        ("old".into(), 1)
    );

    rack.handle().update(update("tool:u")).await.unwrap();
    assert_eq!(
        (text_of(&tools, "t").await, rack.agents().len()),
        ("new".into(), 2)
    );
    fails(call(&tools, "u").await, PermissionDenied, &[]);
}

#[tokio::test]
async fn restrictions_add_up_and_loosen_nothing_until_the_permissions_are_replaced() {
    let tools = ["w", "x", "y", "z"].map(|name| answering(name, ""));
    let rack = tools
        .into_iter()
        .fold(Runtime::builder(), RuntimeBuilder::tool)
        .agent(Agent::new("a"))
        .agent(Agent::new("b"))
        .permissions(Permissions::new().deny("tool:w"));
    let rack = rack.start().await.unwrap();
    let (a, b) = (
        rack.tools("a").await.unwrap(),
        rack.tools("b").await.unwrap(),
    );
    let only = |tools: [&str; 3]| {
        tools
            .into_iter()
            .fold(Permissions::new(), Permissions::allow)
    };
    rack.restrict(None, only(["tool:w", "tool:x", "tool:y"]))
        .unwrap();
    rack.restrict(None, Permissions::new()).unwrap();
    rack.restrict(Some("a"), Permissions::new().deny("tool:x"))
        .unwrap();
    assert_eq!(ids(&a), ["tool:y"]);
    assert_eq!(ids(&b), ["tool:x", "tool:y"]);
    fails(
        rack.restrict(Some("c"), Permissions::new()),
        AgentNotFound,
        &[],
    );

    rack.set_permissions(Permissions::new()).unwrap();
    assert_eq!(ids(&a), ["tool:w", "tool:y", "tool:z"]);
    assert_eq!(ids(&b).len(), 4);
}
