//! Selectors and verdicts.

use toolrack_core::*;

use crate::fixtures::*;
use crate::logs::Log;

/// A tool with this id.
fn tool_with(id: &str) -> FnTool {
    let (scope, path) = id.split_once(':').unwrap();
    let (plugin, name) = path.split_once('/').unwrap_or(("", path));
    let origin = match scope {
        "plugin" => Origin::Plugin(plugin.into()),
        "agent" => Origin::Agent,
        "task" => Origin::Task,
        "core" => Origin::Core,
        _ => Origin::Tool,
    };
    Journal::default().tool_for(ToolDefinition::new(name, "").with_origin(origin))
}

fn verdict(permissions: Permissions, id: &str) -> Verdict {
    let tools = ToolSet::builder()
        .tool(tool_with(id))
        .permissions(permissions)
        .build()
        .unwrap();
    tools
        .list()
        .iter()
        .next()
        .map_or(Verdict::Deny, ListedTool::verdict)
}

#[test]
fn deny_beats_ask_beats_allow_and_an_allow_list_denies_the_rest() {
    let (none, hit, miss) = (Permissions::new, "tool:t", "tool:other");
    for (permissions, expected) in [
        (none(), Verdict::Allow),
        (none().ask(miss).deny(miss), Verdict::Allow),
        (none().allow(hit), Verdict::Allow),
        (none().allow(miss), Verdict::Deny),
        (none().allow(miss).ask(hit), Verdict::Ask),
        (none().allow(hit).ask("tool:*"), Verdict::Ask),
        (none().ask("tool:*").allow(hit), Verdict::Ask),
        (none().allow(hit).ask(hit).deny("tool:*"), Verdict::Deny),
        (none().deny("tool:*").ask(hit).allow(hit), Verdict::Deny),
    ] {
        assert_eq!(
            verdict(permissions.clone(), hit),
            expected,
            "{permissions:?}"
        );
    }
}

#[test]
fn a_malformed_selector_fails_the_start() {
    for selector in [
        "*",
        "",
        "t",
        "*:*",
        "tool:",
        "tools:t",
        "Tool:t",
        "tool:a/b",
        "tool:a:b",
        "tool:Read",
        "tool:a-b",
        " tool:t",
        "tool:t??",
        "a?__t",
        "A__t",
        "p/a__t",
        "plugin:p",
        "plugin:mcp_*",
        "plugin:/t",
        "plugin:p/",
        "plugin:p/a/b",
    ] {
        let built = ToolSet::builder()
            .permissions(Permissions::new().ask(selector))
            .build();
        fails(
            built,
            ErrorKind::InvalidPermission,
            &["permissions.ask", &format!("{selector:?}")],
        );
    }
}

#[test]
fn selectors_agree_with_a_naive_matcher() {
    fn naive(pattern: &[u8], text: &[u8]) -> bool {
        match (pattern, text) {
            ([b'*', rest @ ..], _) => {
                naive(rest, text)
                    || (text.first().is_some_and(|&next| next != b'/')
                        && naive(pattern, &text[1..]))
            }
            ([a, rest @ ..], [b, tail @ ..]) => a == b && naive(rest, tail),
            _ => pattern.is_empty() && text.is_empty(),
        }
    }

    fn generate(rng: &mut fastrand::Rng, letters: &str) -> String {
        let scope = rng
            .choice(["plugin", "plugin", "plugin", "plugin", "tool", "task"])
            .unwrap();
        let mut word = || -> String {
            (0..rng.usize(1..5))
                .map(|_| char::from(rng.choice(letters.bytes()).unwrap()))
                .collect()
        };
        match scope {
            "plugin" => format!("plugin:{}/{}", word(), word()),
            _ => format!("{scope}:{}", word()),
        }
    }

    let mut rng = fastrand::Rng::with_seed(1);
    let mut matches = 0;
    for _ in 0..8_000 {
        let (selector, id) = (generate(&mut rng, "ab**"), generate(&mut rng, "ab"));
        let expected = naive(selector.as_bytes(), id.as_bytes());
        let denied = verdict(Permissions::new().deny(format!("{selector}?")), &id) == Verdict::Deny;
        assert_eq!(denied, expected, "{selector} on {id}");
        matches += usize::from(expected);
    }
    assert!((400..4_000).contains(&matches), "{matches}");
}

#[test]
fn a_scope_with_a_star_is_that_whole_scope_and_no_other() {
    let all = ["tool:t", "plugin:p/t", "agent:t", "task:t", "core:t"];
    for scope in ["tool", "plugin", "agent", "task", "core"] {
        for id in all {
            let found = verdict(Permissions::new().ask(format!("{scope}:*")), id);
            assert_eq!(
                found == Verdict::Ask,
                id.starts_with(scope),
                "{scope} on {id}"
            );
        }
    }
}

#[tokio::test]
async fn a_denied_tool_is_not_listed_not_callable_and_reaches_no_hook_or_approver() {
    let journal = Journal::default();
    let hook = journal
        .hook("h")
        .before(BeforeRun::Answer(Output::empty()))
        .erring(OnError::Recover(Output::empty()));
    let tools = ToolSet::builder()
        .tool(journal.tool("t"))
        .hook(hook)
        .approver(|_: &ApprovalRequest| Approval::Approved)
        .permissions(Permissions::new().deny("tool:t"))
        .permissions(Permissions::new().ask("tool:t"))
        .build()
        .unwrap();
    assert!(tools.list().is_empty() && tools.list().get("t").is_none());
    fails(
        tools.call("t", raw("[]")).await,
        ErrorKind::PermissionDenied,
        &["permissions.deny: tool:t"],
    );
    assert_eq!(journal.take(), [""; 0]);
}

#[tokio::test]
async fn an_agent_can_tighten_the_runtimes_permissions_but_not_loosen_them() {
    let agent = Agent::new("a")
        .allow("tool:denied")
        .allow("tool:asked")
        .ask("tool:tightened");
    let builder = Runtime::builder()
        .agent(agent)
        .permissions(Permissions::new().deny("tool:denied").ask("tool:asked"));
    let builder = ["denied", "asked", "tightened", "unlisted"]
        .iter()
        .fold(builder, |builder, name| builder.tool(answering(name, "")));
    let rack = builder.start().await.unwrap();
    let tools = rack.tools("a").await.unwrap();
    for (name, kind, rule) in [
        (
            "denied",
            ErrorKind::PermissionDenied,
            "(permissions.deny: tool:denied)",
        ),
        (
            "asked",
            ErrorKind::ApprovalRequired,
            "(permissions.ask: tool:asked)",
        ),
        (
            "tightened",
            ErrorKind::ApprovalRequired,
            "(agents.a.permissions.ask: tool:tightened)",
        ),
        (
            "unlisted",
            ErrorKind::PermissionDenied,
            "agents.a.permissions.allow does not list it",
        ),
    ] {
        fails(tools.call(name, no_arguments()).await, kind, &[rule]);
    }
}

#[test]
fn a_selector_that_matches_nothing_warns() {
    let log = Log::capture();
    let permissions = Permissions::new()
        .deny("tool:t")
        .ask("tool:t*")
        .deny("tool:typo");
    ToolSet::builder()
        .tool(answering("t", ""))
        .permissions(permissions)
        .build()
        .unwrap();
    let [warning] = &log.warnings()[..] else {
        panic!("{}", log.text())
    };
    assert!(warning.contains("permissions.deny: tool:typo"));
}

#[tokio::test]
async fn a_top_level_selector_warns_once_and_only_if_no_agent_has_a_match() {
    let log = Log::capture();
    let feed = feed_of(&["lazy"], "");
    let plugin = Journal::default()
        .plugin("p")
        .resolving("b", feed.clone())
        .setup(|setup| setup.announce_feed(feed));
    let rack = Runtime::builder()
        .plugin(plugin)
        .permissions(
            Permissions::new()
                .deny("plugin:p/lazy")
                .deny("tool:of_b")
                .deny("tool:typo"),
        )
        .agent(Agent::new("a").deny("tool:of_b"))
        .agent(Agent::new("b").tool(answering("of_b", "")));
    let rack = rack.start().await.unwrap();
    for agent in ["a", "b", "a"] {
        rack.tools(agent).await.unwrap();
    }
    let [own, top] = &log.warnings()[..] else {
        panic!("{}", log.text())
    };
    assert!(own.ends_with("agents.a.permissions.deny: tool:of_b"));
    assert!(top.ends_with(" permissions.deny: tool:typo"));
}
