//! A2UI's own processor and renderer, on our surfaces. The model is a loopback stand-in.

use std::fs;

use serde_json::{Value, json};
use toolrack_testkit::vendor::{MockVendor, Reply, Wire};

use crate::peers;
use crate::routing::picks;
use crate::toolrack::Toolrack;

/// Each would be markup, were it not escaped.
const MARKUP: [&str; 12] = [
    "![](http://127.0.0.1:9/?secret) [a](b) [c]: d",
    "<img src=x onerror=alert(1)> <b>e</b> <http://f>",
    r"*a* __b__ `c` ~~d~~ \* e\",
    "&lt; &#65; R&D",
    "# a #",
    "##",
    "> a",
    "- a",
    "+ a",
    "---",
    "12) a",
    "``` ${/field_0}",
];

fn last_said(vendor: &MockVendor) -> String {
    let requests = vendor.requests();
    let messages = requests.last().unwrap().body()["messages"].as_array();
    messages.unwrap().last().unwrap()["content"]
        .as_str()
        .unwrap()
        .to_owned()
}

/// The values in an action, as the model read them.
fn values(action: &str) -> Value {
    serde_json::from_str(action.split_once(", with: ").unwrap().1).unwrap()
}

#[tokio::test]
async fn the_projects_processor_takes_a_card_a_list_and_a_form_over_a2a() {
    let card = json!({"title": "A card", "text": MARKUP.join("\n")});
    let pick = json!([{"label": "OK", "action": "pick"}]);
    let list =
        json!({"title": "A list", "items": [{"title": "One"}, {"title": "Two", "buttons": pick}]});
    // The first names are A2UI's own keywords.
    let kinds = [
        ("path", "text", "a"),
        ("call", "long_text", "b"),
        ("constructor", "number", "1.5"),
        ("d", "checkbox", "true"),
        ("e", "choice", "x"),
        ("f", "multiple_choice", ""),
        ("g", "date", "2027-05-17"),
        ("h", "time", "09:30"),
        ("i", "date_time", "2027-05-17T09:30"),
    ];
    let fields = kinds.map(|(name, kind, value)| {
        let options = if kind.ends_with("choice") { json!(["x", "y"]) } else { json!([]) };
        json!({"name": name, "label": name, "kind": kind, "value": value, "options": options, "required": true})
    });
    let form = json!({"title": "A form", "fields": fields});
    let shows = |view: Value| Reply::new().call("c", "show_ui", view.to_string());
    let misfit =
        shows(json!({"title": "T", "fields": [{"name": "a", "label": "A", "kind": "choice"}]}));
    let says = |text| Reply::new().text(text);
    let replies = [
        misfit,
        shows(card),
        shows(list),
        shows(form),
        says("There."),
        says("Thanks."),
    ];
    let vendor = MockVendor::listen(Wire::OpenAi, replies).await.unwrap();
    let rack = Toolrack::new(&json!({
        "models": {"main": {"provider": "openai", "model": "m", "base_url": vendor.url()}},
        "agents": {"clerk": {"model": "main", "a2ui": true}},
        "serve": {"a2a": "clerk"},
    }));
    let gateway = rack.serve_http().await;

    let origin = gateway.url.replace("/mcp", "");
    let seen = peers::a2ui_client().arg(origin).run().await.json();
    assert_eq!(
        (&seen["hasCatalog"], &seen["surfaces"]),
        (&json!(true), &json!(3))
    );
    assert_eq!(seen["listed"], json!([1, 2]));
    assert!(
        vendor.requests()[1]
            .body()
            .to_string()
            .contains("needs `options`")
    );
    let as_html = |text: &str| {
        text.replace('&', "&amp;")
            .replace('<', "&lt;")
            .replace('>', "&gt;")
    };
    let texts = MARKUP.iter().chain(&["OK", "Submit"]);
    assert_eq!(
        seen["html"],
        Value::from_iter(texts.map(|it| format!("<p>{}</p>", as_html(it))))
    );

    let actions = Vec::from_iter(last_said(&vendor).lines().map(values));
    let sent = json!({
        "path": "a", "call": "b", "constructor": "1.5", "d": true, "e": ["x"], "f": [],
        "g": "2027-05-17", "h": "09:30", "i": "2027-05-17T09:30",
    });
    assert_eq!(actions, [json!({"item": "Two", "position": 2}), sent]);
}

#[tokio::test]
async fn a_form_on_the_example_page_reaches_its_agent_from_chromium() {
    let form = json!({
        "title": "Your *trip*",
        "text": MARKUP[..2].join("\n"),
        "fields": [
            {"name": "city", "label": "City", "required": true},
            {"name": "day", "label": "Day", "kind": "date"},
            {"name": "by", "label": "By", "options": ["Train", "Plane"], "value": "Plane"},
            {"name": "agreed", "label": "I agree", "kind": "checkbox", "required": true},
        ],
        "buttons": [{"label": "Book", "action": "book"}, {"label": "Cancel", "action": "cancel"}],
    });
    let replies = [
        picks("travel"),
        Reply::new().call("c1", "show_ui", form.to_string()),
        Reply::new().text("Fill it in."),
        picks("support"),
        Reply::new().call("c1", "setBackground", r#"{"color":"teal"}"#),
        Reply::new().text("It is teal."),
        Reply::new().text("Booked."),
    ];
    let vendor = MockVendor::listen(Wire::OpenAi, replies).await.unwrap();
    let page = peers::listen(&peers::page_server(), "").await;
    let config = fs::read_to_string(peers::page_config()).unwrap();
    let rack = Toolrack::new(&toml::from_str(&config).unwrap());
    let variables = [
        ("MODEL", "m"),
        ("MODEL_URL", vendor.url()),
        ("PAGE_ORIGIN", &page.url),
    ];
    let gateway = rack.serve_http_with(&variables).await;

    let port = gateway
        .url
        .trim_end_matches("/mcp")
        .rsplit(':')
        .next()
        .unwrap();
    let user = peers::page_user().arg(format!("{}/?port={port}", page.url));
    let seen = user
        .arg(peers::target_dir().join("tmp/page.png"))
        .run()
        .await
        .json();
    let expected = json!({
        "errors": [], "waited": [true, true], "markup": 0, "background": "teal",
        "texts": ["Your *trip*", MARKUP[0], MARKUP[1], "Book", "Cancel"],
    });
    assert_eq!(seen, expected);

    let requests = vendor.requests();
    assert_eq!(requests.len(), 7);
    assert!(requests[5].body().to_string().contains("It is set."));
    let (last, action) = (requests[6].body().to_string(), last_said(&vendor));
    assert!(
        last.contains("Book a trip.") && !last.contains("teal"),
        "{last}"
    );
    assert!(action.starts_with(r#"I pressed "book""#), "{action}");
    let filled = json!({"city": "Tromsø", "day": "2027-05-17", "by": ["Train"], "agreed": true});
    assert_eq!(values(&action), filled);
}
