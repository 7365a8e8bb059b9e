//! A router behind the official AG-UI client. The models are loopback stand-ins.

use serde_json::{Value, json};
use toolrack_testkit::vendor::{MockVendor, Reply, Wire};

use crate::peers;
use crate::toolrack::Toolrack;

pub(crate) fn picks(agent: &str) -> Reply {
    Reply::new().text(json!({"agent": agent, "confidence": 0.9}).to_string())
}

/// What the model was sent in its last request, after the system prompt.
fn last_conversation(vendor: &MockVendor) -> Vec<Value> {
    let messages = vendor.requests().last().unwrap().body()["messages"].clone();
    let messages = messages.as_array().unwrap().iter();
    let said = messages.filter(|message| message["role"] != "system");
    said.map(|message| message["content"].clone()).collect()
}

#[tokio::test]
async fn three_turns_over_ag_ui_go_to_two_agents_and_each_sees_only_its_own() {
    let listen = async |replies: Vec<_>| MockVendor::listen(Wire::OpenAi, replies).await.unwrap();
    let says = |text: &str| Reply::new().text(text);
    let chooser = listen(["billing", "support", "billing"].map(picks).into()).await;
    let billing = listen(vec![says("Which invoice?"), says("Refunded.")]).await;
    let support = listen(vec![says("Restart it.")]).await;
    let model = |it: &MockVendor| json!({"provider": "openai", "model": "m", "base_url": it.url()});
    let rack = Toolrack::new(&json!({
        "models": {"a": model(&chooser), "b": model(&billing), "c": model(&support)},
        "agents": {
            "billing": {"model": "b", "description": "Invoices."},
            "support": {"model": "c", "description": "Faults."},
        },
        "routers": {"front": {"model": "a", "agents": ["billing", "support"]}},
        "serve": {"ag_ui": ["front"]},
    }));
    let gateway = rack.serve_http().await;

    let url = gateway.url.replace("/mcp", "/ag-ui/front");
    let inputs = ["I paid twice.", "The app hangs.", "Yes, the second one."];
    let turns = peers::ag_ui_chat().arg(url).args(inputs).run().await.json();
    assert_eq!(
        turns,
        json!([
            "billing: Which invoice?",
            "support: Restart it.",
            "billing: Refunded."
        ])
    );
    assert_eq!(
        last_conversation(&billing),
        [inputs[0], "Which invoice?", inputs[2]]
    );
    assert_eq!(last_conversation(&support), [inputs[1]]);
    let asked = last_conversation(&chooser)[0].to_string();
    for said in [
        inputs[0],
        "Which invoice?",
        inputs[1],
        "Restart it.",
        inputs[2],
    ] {
        assert!(asked.contains(said), "{asked}");
    }
}
