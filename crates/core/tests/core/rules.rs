//! Rules on arguments, and `explain`.

use serde_json::{Value, json};
use toolrack_core::Verdict::{Allow, Ask, Deny};
use toolrack_core::*;

use crate::fixtures::*;
use crate::logs::Log;

fn under(journal: &Journal, permissions: Permissions) -> ToolSetBuilder {
    ToolSet::builder()
        .tool(journal.tool("t"))
        .permissions(permissions)
}

fn ruled(rule: Rule) -> ToolSet {
    let permissions = Permissions::new().rule(rule);
    under(&Journal::default(), permissions).build().unwrap()
}

/// A schema for arguments that have `key`, with a value that fits `schema`.
fn having(key: &str, schema: Value) -> Value {
    json!({"required": [key], "properties": {key: schema}})
}

/// What really happens to a call to `t`, which `explain` must have foretold.
pub(crate) async fn verdict(tools: &ToolSet, arguments: impl Into<Json>) -> Verdict {
    let arguments = arguments.into();
    let explained = tools.explain("t", &arguments).unwrap();
    let real = match tools.call("t", &arguments).await {
        Ok(_) => Allow,
        Err(error) => {
            assert!(error.to_string().contains(explained.rule().unwrap()));
            match error.kind() {
                ErrorKind::ApprovalRequired => Ask,
                ErrorKind::PermissionDenied => Deny,
                _ => panic!("{error:?}"),
            }
        }
    };
    assert_eq!(explained.verdict(), real, "{arguments}");
    real
}

#[tokio::test]
async fn a_null_does_not_slip_past_a_rule() {
    let small = || having("n", json!({"maximum": 100}));
    let deny = || Rule::deny("tool:t");
    let in_dollars = json!({"required": ["n", "unit"], "properties": {"unit": {"const": "USD"}}});
    let in_each_row = having("rows", json!({"items": small()}));
    let null = json!({"n": null, "unit": "EUR", "rows": [{"n": 1}, {"n": null}]});
    for (rule, expected) in [
        (deny().unless(small()), Deny),
        (deny().unless(in_each_row), Deny),
        (deny().unless(json!({"required": ["n"]})), Deny),
        (deny().when(json!({"not": small()})), Deny),
        (deny().when(having("n", json!({"minimum": 100}))), Deny),
        (deny().when(having("n", json!({"type": "null"}))), Deny),
        (
            deny().unless(having("n", json!({"enum": [1, null]}))),
            Allow,
        ),
        (
            deny().unless(json!({"properties": {"n": {"maximum": 1}}})),
            Allow,
        ),
        (deny().when(having("n", json!({"const": true}))), Allow),
        (deny().when(in_dollars), Allow),
    ] {
        let shown = format!("{rule:?}");
        assert_eq!(verdict(&ruled(rule), &null).await, expected, "{shown}");
    }
}

#[tokio::test]
async fn a_rule_sees_nested_arguments_however_they_are_spelt() {
    let large = having("cents", json!({"minimum": 100}));
    let order = having("order", having("lines", json!({"contains": large})));
    let tools = ruled(Rule::deny("tool:t").when(order));
    for (arguments, expected) in [
        (r#"{"order":{"lines":[{"cents":1},{"cents":99}]}}"#, Allow),
        (r#"{"order":{"lines":[{"cents":1},{"cents":100}]}}"#, Deny),
        (r#"{"\u006frder":{"lines":[{"c\u0065nts":1e2}]}}"#, Deny),
        (r#"{"order":{"lines":[{"cents":1e999}]}}"#, Deny),
        (r#"{"lines":[{"cents":100}]}"#, Allow),
    ] {
        assert_eq!(
            verdict(&tools, raw(arguments)).await,
            expected,
            "{arguments}"
        );
    }
    assert_eq!(ids(&tools), ["tool:t"], "it stays listed");
}

#[tokio::test]
async fn a_repeated_key_cannot_show_a_rule_one_value_and_the_tool_another() {
    let tools = ruled(Rule::deny("tool:t").unless(having("n", json!({"const": 1}))));
    for arguments in [r#"{"n":1,"n":2}"#, r#"{"n":2,"\u006e":1}"#] {
        let kind = ErrorKind::InvalidArguments;
        fails(tools.call("t", raw(arguments)).await, kind, &["twice"]);
        fails(tools.explain("t", raw(arguments)), kind, &["twice"]);
    }
}

#[tokio::test]
async fn with_both_schemas_a_rule_applies_to_what_fits_the_first_and_not_the_second() {
    let rule = Rule::ask("tool:t").when(json!({"required": ["a"]}));
    let tools = ruled(rule.unless(json!({"required": ["b"]})));
    assert_eq!(verdict(&tools, json!({"a": 1})).await, Ask);
    for other in [json!({}), json!({"b": 1}), json!({"a": 1, "b": 1})] {
        assert_eq!(verdict(&tools, other).await, Allow);
    }
}

#[tokio::test]
async fn properties_alone_fits_a_missing_key_and_a_value_of_another_type_matches_the_rule() {
    let loose = json!({"properties": {"index": {"pattern": "^docs$"}}});
    let tight = having("index", json!({"type": "string", "pattern": "^docs$"}));
    for (arguments, loosely) in [(json!({}), Allow), (json!({"index": ["payroll"]}), Deny)] {
        for (rule, expected) in [
            (Rule::deny("tool:t").when(&loose), Deny),
            (Rule::deny("tool:t").unless(&loose), loosely),
            (Rule::deny("tool:t").when(&tight), Allow),
            (Rule::deny("tool:t").unless(&tight), Deny),
        ] {
            assert_eq!(verdict(&ruled(rule), &arguments).await, expected);
        }
    }
}

#[tokio::test]
async fn a_format_is_checked_and_a_pattern_reads_to_the_end_of_long_text() {
    let tools = ruled(Rule::deny("tool:t").unless(having("ip", json!({"format": "ipv4"}))));
    assert_eq!(verdict(&tools, json!({"ip": "127.0.0.1"})).await, Allow);
    assert_eq!(verdict(&tools, json!({"ip": "home"})).await, Deny);

    let tools = ruled(Rule::deny("tool:t").when(having("q", json!({"pattern": "(a+)+b|drop"}))));
    let padding = "a".repeat(200_000);
    assert_eq!(verdict(&tools, json!({"q": padding})).await, Allow);
    assert_eq!(verdict(&tools, json!({"q": padding + " drop"})).await, Deny);
}

#[tokio::test]
async fn arguments_that_are_too_deep_to_judge_count_as_matching() {
    // Each level costs the validator a chain of subschemas, which lowers the depth that it takes.
    let chain = (0..20).fold(json!({"$ref": "#"}), |inner, _| json!({"allOf": [inner]}));
    let everything = json!({"additionalProperties": chain});
    let nothing = json!({"additionalProperties": chain, "required": ["absent"]});
    let nested = |levels| (0..levels).fold(json!({}), |inner, _| json!({"a": inner}));
    for rule in [
        Rule::deny("tool:t").unless(everything),
        Rule::deny("tool:t").when(nothing),
    ] {
        let tools = ruled(rule);
        assert_eq!(verdict(&tools, nested(3)).await, Allow);
        assert_eq!(verdict(&tools, nested(100)).await, Deny);
    }
}

#[tokio::test]
async fn a_rule_judges_what_a_hook_made_of_the_arguments_and_no_hook_lifts_a_denial() {
    let (bad, good) = (r#"{"force":true}"#, "{}");
    let forced = having("force", json!({"const": true}));
    for (rule, given, sent, kind, steps) in [
        (
            Rule::deny("tool:t"),
            good,
            bad,
            ErrorKind::PermissionDenied,
            1,
        ),
        (
            Rule::ask("tool:t"),
            good,
            bad,
            ErrorKind::ApprovalRequired,
            2,
        ),
        (
            Rule::deny("tool:t"),
            bad,
            good,
            ErrorKind::PermissionDenied,
            0,
        ),
    ] {
        let journal = Journal::default();
        let hook = journal.hook("h").before(BeforeRun::Replace(raw(sent)));
        let tools = under(&journal, Permissions::new().rule(rule.when(&forced)))
            .hook(hook.erring(OnError::Recover(Output::empty())));
        let outcome = tools.build().unwrap().call("t", raw(given)).await;
        fails(outcome, kind, &["permissions.rules[0]"]);
        assert_eq!(journal.take(), ["h before", "h suspend"][..steps]);
    }
}

#[tokio::test]
async fn a_rule_never_loosens_a_verdict() {
    let asking = || Rule::ask("tool:t").when(json!({"required": ["a"]}));
    let denying = || Rule::deny("tool:t").when(json!({"required": ["a"]}));
    let none = Permissions::new;
    for (permissions, matching, other) in [
        (none().deny("tool:t").rule(asking()), Deny, Deny),
        (none().allow("tool:other").rule(asking()), Deny, Deny),
        (none().ask("tool:t").rule(denying()), Deny, Ask),
        (none().rule(asking()).rule(denying()), Deny, Allow),
    ] {
        let tools = under(&Journal::default(), permissions).build().unwrap();
        assert_eq!(verdict(&tools, json!({"a": 1})).await, matching);
        assert_eq!(verdict(&tools, json!({})).await, other);
    }
}

#[tokio::test]
async fn the_runtimes_rules_and_the_agents_both_hold_and_say_where_they_are_written() {
    let on = |rule: Rule, key| Permissions::new().rule(rule.when(json!({"required": [key]})));
    let rack = Runtime::builder()
        .tool(answering("t", ""))
        .permissions(on(Rule::ask("tool:*"), "a"))
        .agent(Agent::new("strict").permissions(on(Rule::deny("tool:t"), "b")))
        .agent(Agent::new("loose").allow("tool:t"));
    let rack = rack.start().await.unwrap();
    let top = "permissions.rules[0]: ask tool:*";
    let own = "agents.strict.permissions.rules[0]: deny tool:t";
    for (agent, arguments, verdict, rule) in [
        ("loose", json!({"a": 1, "b": 1}), "ask", Some(top)),
        ("strict", json!({"a": 1}), "ask", Some(top)),
        ("strict", json!({"a": 1, "b": 1}), "deny", Some(own)),
        ("strict", json!({}), "allow", None),
    ] {
        let explained = rack.tools(agent).await.unwrap().explain("t", arguments);
        assert_eq!(
            json!(explained.unwrap()),
            json!({"verdict": verdict, "rule": rule})
        );
    }
}

#[tokio::test]
async fn a_schema_that_is_wrong_or_would_be_ignored_fails_the_start() {
    let draft_4 = "http://json-schema.org/draft-04/schema#";
    for (schema, problem) in [
        (json!({"required": "a"}), "does not compile"),
        (json!({"requierd": ["a"]}), "did you mean `required`"),
        (
            having("a", json!({"patern": "x"})),
            "did you mean `pattern`",
        ),
        (json!({"anyOf": [{"not": {"konst": 1}}]}), "\"konst\""),
        (json!({"branch": {"const": "main"}}), "under `properties`"),
        (json!({"x-mode": {"const": "safe"}}), "\"x-mode\""),
        (json!({"pattern": "^/data"}), "arguments as a whole"),
        (json!({"default": {"const": true}}), "checks nothing"),
        (json!({}), "checks nothing"),
        (json!(true), "checks nothing"),
        (json!({"then": {"required": ["a"]}}), "without `if`"),
        (having("a", json!({"additionalItems": false})), "no effect"),
        (having("a", json!({"format": "e-mail"})), "e-mail"),
        (having("a", json!({"pattern": "("})), "does not compile"),
        (having("a", json!({"pattern": "a(?!b)"})), "look-around"),
        (having("a", json!({"pattern": r"(a)\1"})), "back-references"),
        // Draft 4 would compile these, and ignore `contains` and `const`.
        (having("a", json!({"contains": "rm"})), "does not compile"),
        (json!({"$schema": draft_4, "const": {}}), "2020-12"),
        (json!({"$ref": "#/$defs/absent"}), "does not compile"),
        (json!({"$ref": "#"}), "leads back to itself"),
    ] {
        let permissions = Permissions::new().rule(Rule::deny("tool:t").unless(schema));
        let agent = Agent::new("a").permissions(permissions);
        fails(
            Runtime::builder().agent(agent).start().await,
            ErrorKind::InvalidPermission,
            &["agents.a.permissions.rules[0].unless", problem],
        );
    }
}

#[test]
fn a_rule_needs_a_schema_with_distinct_keys_and_a_well_formed_selector() {
    let twice = raw(r#"{"required":["a"],"required":[]}"#);
    for (rule, problem) in [
        (Rule::deny("tool:t"), "`when` or `unless`"),
        (Rule::deny("tool:t").when(twice), "twice"),
        (
            Rule::deny("t").when(json!({"required": ["a"]})),
            "malformed",
        ),
    ] {
        let built = under(&Journal::default(), Permissions::new().rule(rule)).build();
        fails(built, ErrorKind::InvalidPermission, &["rules[0]", problem]);
    }
}

#[test]
fn a_rule_that_matches_no_tool_warns() {
    let log = Log::capture();
    ruled(Rule::deny("tool:typo").when(json!({"required": ["a"]})));
    assert!(log.warnings()[0].contains("permissions.rules[0]: deny tool:typo"));
}

#[tokio::test]
async fn explain_runs_nothing_and_leaves_no_trace() {
    let (journal, store) = (Journal::default(), MemoryStore::new());
    let (asked, lines) = (journal.clone(), crate::audit::Lines::default());
    let definition = ToolDefinition::new("t", "").with_input_schema(json!({"required": ["a"]}));
    let tools = ToolSet::builder()
        .tool(journal.tool_for(definition))
        .permissions(Permissions::new().ask("tool:t"))
        .hook(journal.hook("h"))
        .approver(move |_: &ApprovalRequest| {
            asked.note("asked");
            Approval::Undecided
        });
    let tools = tools
        .store(store.clone())
        .audit(lines.clone())
        .build()
        .unwrap();
    let mut events = tools.subscribe();

    let valid = tools.explain("t", json!({"a": 1})).unwrap();
    assert_eq!(
        (valid.verdict(), valid.rule()),
        (Ask, Some("permissions.ask: tool:t"))
    );
    assert!(valid.invalid_arguments().is_none());
    let invalid = tools.explain("t", json!({})).unwrap();
    assert!(
        invalid
            .invalid_arguments()
            .unwrap()
            .to_string()
            .contains("`a`")
    );
    fails(tools.explain("u", json!({})), ErrorKind::ToolNotFound, &[]);
    fails(
        tools.explain("t", json!([])),
        ErrorKind::InvalidArguments,
        &[],
    );

    assert!(journal.take().is_empty() && lines.take().is_empty());
    assert!(waiting(&mut events).is_empty());
    assert!(Approvals::new(store).list().await.unwrap().is_empty());
}

#[tokio::test]
async fn a_number_is_compared_exactly_or_matches_the_rule() {
    let id = having("n", json!({"const": 1_234_567_890_123_456_789_u64}));
    let positive = having("n", json!({"type": "integer", "minimum": 1}));
    let small = having("n", json!({"type": "number", "maximum": 0.1}));
    let zero = having("n", json!({"enum": [0]}));
    let (when, unless) = (
        |it| Rule::deny("tool:t").when(it),
        |it| Rule::deny("tool:t").unless(it),
    );
    for (rule, number, expected) in [
        (when(&id), "1234567890123456789.0", Deny),
        (when(&id), "12345678901234567890e-1", Deny),
        (when(&id), "1234567890123456789.00000000001", Deny),
        (when(&id), "1234567890123456788.0", Allow),
        (unless(&id), "1234567890123456790.0", Deny),
        (unless(&positive), "0.99999999999999999999", Deny),
        (unless(&positive), "1.00000000000000000001", Deny),
        (unless(&positive), "1.0", Allow),
        (unless(&small), "0.10000000000000000001", Deny),
        (unless(&small), "0.1", Allow),
        (unless(&small), "0.030000000000000002", Allow),
        (when(&id), r#""1234567890123456789""#, Deny),
        (when(&zero), "-0.0", Deny),
        (unless(&zero), "1e-999", Deny),
        // The rule does not look at this one.
        (
            unless(&positive),
            r#"7, "other": 0.10000000000000000001"#,
            Allow,
        ),
    ] {
        let arguments = raw(&format!(r#"{{"n": {number}}}"#));
        assert_eq!(verdict(&ruled(rule), arguments).await, expected, "{number}");
    }

    let tools = set_of(
        Journal::default().tool_for(ToolDefinition::new("t", "").with_input_schema(positive)),
    );
    let almost = tools
        .call("t", raw(r#"{"n": 0.99999999999999999999}"#))
        .await;
    fails(almost, ErrorKind::InvalidArguments, &["`n`"]);
}

#[tokio::test]
async fn a_key_in_another_case_matches_the_rule_that_names_it() {
    let forced = having("options", having("kill", json!({"const": true})));
    let tools = ruled(Rule::deny("tool:t").when(forced));
    for (arguments, expected) in [
        (json!({"options": {"kill": false}}), Allow),
        (json!({"options": {"kill": false, "Kill": true}}), Deny),
        (json!({"options": {"\u{212a}ill": true}}), Deny),
        (json!({"OPTIONS": {"kill": true}}), Deny),
        (json!({"other": {"Kill": true}}), Allow),
    ] {
        assert_eq!(verdict(&tools, &arguments).await, expected, "{arguments}");
    }
}
