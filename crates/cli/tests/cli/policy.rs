//! One policy, whichever way a call comes in.

use nix::sys::signal::Signal;
use serde_json::Value;
use toolrack_config::Config;
use toolrack_core::ErrorKind;
use toolrack_testkit::mcp::{MockServer, MockTool, Step};

use crate::project::{Project, finish, mock, post_call_with_arguments, request, send, table};
use Outcome::{Denied, NeedsApproval, Ran, Withheld};

#[derive(Debug, Clone, Copy)]
enum Way {
    Library,
    Call,
    Stdio,
    Http,
}

#[derive(Debug, Clone, Copy, PartialEq)]
enum Outcome {
    Ran,
    Denied,
    NeedsApproval,
    Withheld,
}

const POLICY: &str = r#"
[permissions]
deny = ["*__delete"]
ask = ["*__send"]

[[permissions.rules]]
tool = "a__pay"
effect = "ask"
when = { required = ["sum"], properties.sum = { required = ["cents"], properties.cents.minimum = 100 } }

[[permissions.rules]]
tool = "a__*"
effect = "deny"
unless = { properties.path.pattern = '^docs/[a-z]+$' }

[agents.clerk]
permissions.allow = ["a__read", "a__delete", "a__pay", "a__note"]
permissions.deny = ["a__send"]
plugins.mcp_client.servers = ["a"]

[[agents.clerk.permissions.rules]]
tool = "a__pay"
effect = "deny"
when = { required = ["to"], properties.to.const = "self" }
"#;

/// The agent, the tool, its arguments, what comes of the call, and how the deciding rule starts.
#[rustfmt::skip]
const CASES: [(&str, &str, &str, Outcome, &str); 21] = [
    ("default", "a__read", "{}", Ran, ""),
    ("default", "a__edit", "{}", Ran, ""),
    ("default", "a__send", "{}", NeedsApproval, "permissions.ask"),
    ("default", "a__delete", "{}", Denied, "permissions.deny"),
    ("default", "a__read", r#"{"path":"docs/a"}"#, Ran, ""),
    ("default", "a__read", r#"{"path":"docs/../a"}"#, Denied, "permissions.rules[1]"),
    ("default", "a__send", r#"{"path":"/"}"#, Denied, "permissions.rules[1]"),
    ("default", "a__pay", r#"{"sum":{"cents":99},"to":"self"}"#, Ran, ""),
    ("default", "a__pay", r#"{"sum":{"cents":100}}"#, NeedsApproval, "permissions.rules[0]"),
    ("default", "a__note", "{}", Withheld, "its definition differs"),
    ("default", "a__new", "{}", Withheld, "it is not in the lock"),
    ("clerk", "a__read", "{}", Ran, "agents.clerk.permissions.allow"),
    ("clerk", "a__edit", "{}", Denied, "agents.clerk.permissions.allow"),
    ("clerk", "a__send", "{}", Denied, "agents.clerk.permissions.deny"),
    ("clerk", "a__delete", "{}", Denied, "permissions.deny"),
    ("clerk", "a__read", r#"{"path":"/"}"#, Denied, "permissions.rules[1]"),
    ("clerk", "a__pay", r#"{"sum":{"cents":99}}"#, Ran, "agents.clerk.permissions.allow"),
    ("clerk", "a__pay", r#"{"sum":{"cents":100}}"#, NeedsApproval, "permissions.rules[0]"),
    ("clerk", "a__pay", r#"{"sum":{"cents":100},"to":"self"}"#, Denied, "agents.clerk.permissions.rules[0]"),
    ("clerk", "a__note", "{}", Withheld, "its definition differs"),
    ("clerk", "a__new", "{}", Denied, "agents.clerk.permissions.allow"),
];

fn writing(name: &str) -> MockTool {
    MockTool::new(name, [Step::Write, Step::Text("ran".into())])
}

#[tokio::test]
async fn the_library_call_explain_and_serve_give_the_same_verdicts() {
    let steady = || ["read", "edit", "send", "delete", "pay"].map(writing);
    let server = MockServer::new()
        .tools(steady())
        .tool(writing("note"))
        .start();
    let url = server.listen().await.unwrap();
    let project = Project::new(format!("servers.a.url = '{url}'\n{POLICY}"));
    project.run(&["lock"]).await.exits(0);
    let since = [writing("note").description("Changed."), writing("new")];
    server.set_tools(steady().into_iter().chain(since));
    let calls_seen = || server.record().seen().requests("tools/call").len();

    for (agent, tool, arguments, expected, rule) in CASES {
        let case = format!("{agent} calls {tool} {arguments}");
        let before = calls_seen();
        let explain = [
            "--json", "--agent", agent, "explain", tool, "--args", arguments,
        ];
        let told = project.run(&explain).await.exits(0).json();
        let verdict = match expected {
            Ran => "allow",
            NeedsApproval => "ask",
            Denied | Withheld => "deny",
        };
        assert_eq!(told["verdict"], verdict, "{case}");
        match told["rule"].as_str() {
            Some(told) => assert!(!rule.is_empty() && told.starts_with(rule), "{case}: {told}"),
            None => assert_eq!(rule, "", "{case}"),
        }
        assert_eq!(calls_seen(), before, "{case}");

        for way in [Way::Library, Way::Call, Way::Stdio, Way::Http] {
            let before = calls_seen();
            let outcome = call(way, &project, agent, tool, arguments).await;
            let wanted = (expected, usize::from(expected == Ran));
            assert_eq!(
                (outcome, calls_seen() - before),
                wanted,
                "{case} through {way:?}"
            );
        }
    }
}

async fn call(way: Way, project: &Project, agent: &str, tool: &str, arguments: &str) -> Outcome {
    let parsed: Value = serde_json::from_str(arguments).unwrap();
    match way {
        Way::Library => {
            let config = Config::load(project.folder().join("toolrack.toml")).unwrap();
            let rack = config.start().await.unwrap();
            let called = rack.tools(agent).await.unwrap().call(tool, parsed).await;
            rack.stop().await.unwrap();
            match called.map_err(|error| error.kind()) {
                Ok(_) => Ran,
                Err(ErrorKind::PermissionDenied) => Denied,
                Err(ErrorKind::ApprovalRequired) => NeedsApproval,
                Err(ErrorKind::DefinitionChanged) => Withheld,
                Err(other) => panic!("{other:?}"),
            }
        }
        Way::Call => {
            let args = ["--agent", agent, "call", tool, "--args", arguments];
            let run = project.run(&args).await;
            match run.status {
                0 => Ran,
                6 => Denied,
                7 => NeedsApproval,
                9 => Withheld,
                _ => panic!("{run:#?}"),
            }
        }
        Way::Stdio => {
            let params = serde_json::json!({"name": tool, "arguments": parsed});
            let run = project
                .run_with_input(&["--agent", agent, "serve"], request("tools/call", params))
                .await;
            read_reply(&run.exits(0).json())
        }
        Way::Http => {
            let (child, url) = project.serve_http(&["--agent", agent]).await;
            let reply = post_call_with_arguments(&url, tool, parsed).await;
            send(&child, Signal::SIGTERM);
            finish(child).await.exits(0);
            read_reply(&reply)
        }
    }
}

fn read_reply(reply: &Value) -> Outcome {
    let text = reply["result"]["content"][0]["text"].as_str();
    match text.and_then(|text| text.split(':').next()) {
        None if reply["error"]["code"] == -32602 => Denied,
        Some("PERMISSION_DENIED") => Denied,
        Some("APPROVAL_REQUIRED") => NeedsApproval,
        Some("DEFINITION_CHANGED") => Withheld,
        Some("ran") => Ran,
        _ => panic!("{reply}"),
    }
}

#[tokio::test]
async fn yes_approves_a_call_that_asks_and_never_one_that_is_denied() {
    let server = mock(MockServer::new().tools(["send", "delete", "pay"].map(writing)));
    let project = Project::new(table("a", &server) + POLICY);

    let unasked = project.run_with_input(&["call", "a__send"], "y\n").await;
    unasked.exits(7).says("--yes");
    project.run(&["call", "a__delete", "--yes"]).await.exits(6);
    let by_rule = ["call", "a__send", "path=/", "--yes"];
    project.run(&by_rule).await.exits(6);
    assert!(server.record().seen().writes().is_empty());
    project.run(&["call", "a__send", "--yes"]).await.exits(0);
    assert_eq!(server.record().seen().writes().len(), 1);
}

#[tokio::test]
async fn explain_types_arguments_as_call_does_and_leaves_no_trace() {
    let schema = r#"{"type":"object","properties":{"cents":{"type":"integer"}}}"#;
    let server = mock(MockServer::new().tools([writing("pay").input_schema(schema)]));
    let rule = "[audit]\nfile = 'audit.jsonl'\n[[permissions.rules]]\ntool = 'plugin:*'\n\
                effect = 'ask'\nwhen.properties.cents.minimum = 100";
    let project = Project::new(table("a", &server) + rule);

    let small = project.run(&["explain", "a__pay", "cents=5"]).await;
    assert_eq!(
        small.exits(0).stdout,
        "allow  nothing restricts this call\n"
    );
    let wrong = project.run(&["explain", "a__pay", "cents=many"]).await;
    let wrong = wrong.exits(0).says("would fail before any rule");
    assert!(wrong.stdout.starts_with("ask  permissions.rules[0]"));
    project.run(&["explain", "a__pya"]).await.exits(2);
    project.run(&["list"]).await.exits(0);
    assert_eq!(project.files(), ["toolrack.toml"]);
}

#[tokio::test]
async fn a_slip_in_the_policy_does_not_open_it() {
    let server = mock(MockServer::new());
    let twins = table("'a.b'", &server) + &table("a_b", &server);
    let run = Project::new(twins).run(&["call", "a_b__write"]).await;
    run.exits(2).says("both come out as `a_b`");

    for (policy, complaint) in [
        ("[permissions]\nalow = []", "did you mean `allow`"),
        ("[[permissions.rule]]", "did you mean `rules`"),
        (
            "[[permissions.rules]]\ntool = 'plugin:*'\neffect = 'deny'\nwhen.requird = ['x']",
            "toolrack.toml:4:1",
        ),
    ] {
        let project = Project::new(table("a", &server) + policy);
        let run = project.run(&["call", "a__write"]).await;
        run.exits(2).says(complaint);
    }
    assert!(server.record().seen().starts().is_empty());
}
