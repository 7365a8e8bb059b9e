//! The tool, through the call path. `cargo xtask interop` gives its surfaces to a real renderer.

use serde_json::{Value, json};
use toolrack_core::{Agent, CallContext, Result, Runtime};
use toolrack_protocol_a2ui::{A2ui, Screen};

async fn start() -> Runtime {
    let builder = Runtime::builder().plugin(A2ui).agent(Agent::new("plain"));
    builder
        .agent(Agent::new("clerk").with(A2ui))
        .start()
        .await
        .unwrap()
}

async fn show_on(screen: &Screen, view: Value) -> Result<Vec<Value>> {
    let (rack, context) = (
        start().await,
        CallContext::new().with_extension(screen.clone()),
    );
    let called = rack
        .tools("clerk")
        .await?
        .call_with("show_ui", view, context)
        .await;
    let surfaces = screen.take();
    assert_eq!(surfaces.len(), usize::from(called.is_ok()));
    assert!(called?.text().contains(surfaces[0].id()));
    let messages: Value = surfaces[0].messages().parse()?;
    Ok(messages[2]["updateComponents"]["components"]
        .as_array()
        .unwrap()
        .clone())
}

/// The components of one kind, in the order of the page.
async fn shown(view: Value, kind: &str) -> Vec<Value> {
    let components = show_on(&Screen::new(), view).await.unwrap().into_iter();
    components
        .rev()
        .filter(|it| it["component"] == kind)
        .collect()
}

#[tokio::test]
async fn only_an_agent_that_opts_in_has_the_tool_and_its_schema_is_plain() {
    let rack = start().await;
    assert!(rack.tools("plain").await.unwrap().list().is_empty());
    let tools = rack.tools("clerk").await.unwrap().list();
    let tool = tools.get("show_ui").unwrap();
    assert_eq!(tool.id().as_str(), A2ui::TOOL_ID);
    let schema = tool.definition().input_schema().as_str();
    for unportable in ["$ref", "oneOf", "anyOf", "null", "maxLength"] {
        assert!(!schema.contains(unportable), "{schema}");
    }
}

#[tokio::test]
async fn a_misfit_shows_nothing_and_says_what_is_wrong() {
    let field = |mut more: Value| {
        (more["name"], more["label"]) = (json!("when"), json!("When"));
        json!({"title": "T", "fields": [more]})
    };
    let twice = json!({"name": "a", "label": "A"});
    for (view, problem) in [
        (json!({"text": "No title."}), "title"),
        (
            json!({"title": "T", "image": "http://localhost/a.png"}),
            "image",
        ),
        (
            json!({"title": "T", "items": vec![json!({"title": "I"}); 101]}),
            "100",
        ),
        (
            json!({"title": "T", "fields": [twice, twice]}),
            "another field has that name",
        ),
        (
            json!({"title": "T", "fields": [{"name": "__proto__", "label": "A"}]}),
            "name",
        ),
        (field(json!({"kind": "password"})), "kind"),
        (field(json!({"kind": "choice"})), "needs `options`"),
        (
            field(json!({"kind": "date", "options": ["a"]})),
            "only a choice",
        ),
        (field(json!({"options": ["a", "a"]})), "the same"),
        (
            field(json!({"options": ["a"], "value": "b"})),
            "none of its `options`",
        ),
        (
            field(json!({"kind": "checkbox", "value": "yes"})),
            "\"true\"",
        ),
        (
            field(json!({"kind": "number", "value": "NaN"})),
            "no number",
        ),
        (
            field(json!({"kind": "date", "value": "1 May"})),
            "YYYY-MM-DD",
        ),
        (field(json!({"kind": "time", "value": "9:30"})), "HH:MM"),
        (
            field(json!({"kind": "date_time", "value": "2027-05-01"})),
            "DDTHH:MM",
        ),
    ] {
        let error = show_on(&Screen::new(), view).await.unwrap_err();
        assert_eq!(error.code(), "INVALID_ARGUMENTS");
        assert!(error.to_string().contains(problem), "{problem}: {error}");
    }
}

#[tokio::test]
async fn markup_is_escaped_and_prose_is_not() {
    let prose = "R&D owes $4.50 (order #12), a-b > c! 1.5 kg";
    for (text, markdown) in [
        (prose, prose),
        (
            "![](http://localhost/?k) <b>",
            r"!\[](http://localhost/?k) \<b>",
        ),
        (r"*a* _b_ `c` ~d~ \", r"\*a\* \_b\_ \`c\` \~d\~ \\"),
        ("    # a &amp; b", r"\# a \&amp; b"),
        ("12. a", r"12\. a"),
        ("- a", r"\- a"),
        ("> a", r"\> a"),
    ] {
        let view =
            json!({"title": text, "text": text, "buttons": [{"label": text, "action": "go"}]});
        let texts = shown(view, "Text").await;
        let heading = if text == prose {
            prose.to_owned()
        } else {
            format!("#### {markdown}")
        };
        let texts = Vec::from_iter(texts.iter().map(|it| it["text"].as_str().unwrap()));
        assert_eq!(texts, [&heading, markdown, markdown]);
    }
}

#[tokio::test]
async fn only_the_first_button_waits_for_required_fields() {
    let fields = json!([{"name": "city", "label": "City", "required": true}]);
    let [send, cancel] = ["send", "cancel"].map(|it| json!({"label": it, "action": it}));
    let buttons = shown(
        json!({"title": "T", "fields": fields, "buttons": [send, cancel]}),
        "Button",
    )
    .await;
    assert_eq!(buttons[0]["checks"][0]["condition"]["call"], "required");
    assert_eq!(buttons[1].get("checks"), None);

    let buttons = shown(json!({"title": "T", "fields": fields}), "Button").await;
    assert_eq!(buttons[0]["action"]["event"]["name"], "submit");
    assert!(shown(json!({"title": "T"}), "Button").await.is_empty());
}

#[tokio::test]
async fn a_screen_takes_only_so_much() {
    let item = json!({"title": "I", "text": "x".repeat(1000)});
    let (screen, view) = (
        Screen::new(),
        json!({"title": "T", "items": vec![item; 100]}),
    );
    let mut outcomes = Vec::new();
    for _ in 0..9 {
        outcomes.push(
            show_on(&screen, view.clone())
                .await
                .map(drop)
                .map_err(|it| it.code()),
        );
    }
    assert_eq!(outcomes[7..], [Ok(()), Err("LIMIT_EXCEEDED")]);
}
