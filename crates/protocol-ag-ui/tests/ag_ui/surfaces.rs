use serde_json::json;
use toolrack_agent::{AgentExt, Message};
use toolrack_core::Agent;
use toolrack_testkit::model::Reply;

use crate::rig::{Rig, says};

fn picks(agent: &str) -> Reply {
    Reply::text(json!({"agent": agent, "confidence": 1}).to_string())
}

fn shows() -> Reply {
    Reply::call(
        "show_ui",
        json!({"title": "Where to?", "fields": [{"name": "city", "label": "City"}]}),
    )
}

#[tokio::test]
async fn an_action_reaches_the_agent_whose_surface_it_is_on() {
    let text = Reply::text;
    let replies = [
        picks("artist"),
        shows(),
        text("Fill it in."),
        picks("clerk"),
        text("12."),
        text("Booked."),
    ];
    let rig = Rig::new(replies).await;
    let events = rig.run_as("ann", "front", says("Book a trip.")).await;
    assert_eq!(events.0[1]["value"]["agent"], "artist");
    let shown = events
        .0
        .iter()
        .find(|it| it["activityType"] == "a2ui-surface")
        .unwrap();
    let id = &shown["content"]["a2ui_operations"][0]["createSurface"]["surfaceId"];
    rig.run_as("ann", "front", says("How many?")).await;

    let mut input = says("How many?");
    let action = json!({"name": "submit", "surfaceId": id, "context": {"city": "Oslo"}});
    input["forwardedProps"] = json!({"a2uiAction": {"userAction": action}});
    let events = rig.run_as("ann", "front", input).await;
    assert_eq!(
        events.all("TEXT_MESSAGE_CONTENT", "delta").concat(),
        "Booked."
    );
    let request = rig.model.requests().pop().unwrap();
    assert_eq!(request.tools()[0].name(), "show_ui");
    let said = format!(r#"I pressed "submit" on {id}, with: {{"city":"Oslo"}}"#);
    assert_eq!(request.messages().last(), Some(&Message::User(said)));
}

#[tokio::test]
async fn a_called_agents_surface_reaches_the_page_too() {
    let asks = Reply::call("artist", json!({"input": "Ask where."}));
    let rig = Rig::new([
        asks,
        shows(),
        Reply::text("Shown."),
        Reply::text("See above."),
    ])
    .await;
    let events = rig.run_as("ann", "lead", says("Book a trip.")).await;
    assert_eq!(
        events.all("ACTIVITY_SNAPSHOT", "activityType"),
        ["a2ui-surface"]
    );
}

#[tokio::test]
async fn a_key_is_not_routed_to_an_agent_outside_its_may_run() {
    let rig = Rig::new([picks("artist")]).await;
    let events = rig.run_as("bob", "front", says("Book a trip.")).await;
    assert_eq!(events.ending(), "NO_AGENT_FITS");
    assert_eq!(rig.model.requests().len(), 1);
}

#[tokio::test]
async fn the_pages_context_does_not_spoil_the_input_of_a_routed_agent_with_a_schema() {
    let rig = Rig::new([picks("clerk"), Reply::text("Noted.")]).await;
    let typed = Agent::new("clerk").input_schema(json!({"type": "object"}));
    rig.rack.set_agent(typed).await.unwrap();
    let mut input = says(r#"{"order":7}"#);
    input["context"] = json!([{"description": "Page", "value": "Orders"}]);
    assert_eq!(rig.run_as("ann", "front", input).await.ending(), "success");
}
