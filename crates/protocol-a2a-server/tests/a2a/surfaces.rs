use http::Request;
use serde_json::{Value, json};
use toolrack_agent::{Message, ModelFailure};
use toolrack_protocol_a2ui::A2ui;
use toolrack_testkit::model::Reply;

use crate::rig::{World, json_of, message, next, server, state};

const URI: &str = "https://a2ui.org/a2a-extension/a2ui/v0.9.1";

fn shows() -> Reply {
    Reply::call(
        "show_ui",
        json!({"title": "Where to?", "fields": [{"name": "city", "label": "City"}]}),
    )
}

fn last_message(world: &World) -> String {
    format!(
        "{:?}",
        world.model.requests().pop().unwrap().messages().last()
    )
}

#[tokio::test(start_paused = true)]
async fn a_surface_is_an_artifact_and_its_action_the_next_input() {
    // The pause lets the stream open before there is a surface.
    let busy = Reply::fail(ModelFailure::transient("429"));
    let world = World::new([
        busy,
        shows(),
        Reply::text("Fill it in."),
        Reply::text("Booked."),
    ]);
    let replica = world.replica_of(world.agent().with(A2ui), server()).await;
    let card = replica.request(Request::get("/.well-known/agent-card.json"), String::new());
    let card = json_of(card.await.into_body()).await;
    assert_eq!(card["capabilities"]["extensions"][0]["uri"], URI);

    let request = Request::post("/a2a").header("a2a-version", "1.0");
    let request = request.header("authorization", "Bearer the-api-key-of-ann");
    let request = request.header("a2a-extensions", format!("urn:other, {URI}"));
    let params = message("Book a trip.", json!({"contextId": "t"}));
    let body =
        json!({"jsonrpc": "2.0", "id": 7, "method": "SendStreamingMessage", "params": params});
    let response = replica.request(request, body.to_string()).await;
    assert_eq!(response.headers()["a2a-extensions"], URI);
    let (mut stream, mut surfaces) = (response.into_body(), Vec::new());
    let task = next(&mut stream).await.unwrap()["task"].take();
    while let Some(event) = next(&mut stream).await {
        let artifact = &event["artifactUpdate"]["artifact"];
        surfaces.extend((artifact["name"] == "surface").then(|| artifact.clone()));
    }
    let [surface] = &surfaces[..] else {
        panic!("{surfaces:?}")
    };
    assert_eq!(
        surface["parts"][0]["metadata"]["mimeType"],
        "application/a2ui+json"
    );
    let stored = world.replica(server()).await.on(&task, "GetTask").await;
    assert_eq!(
        (&stored["artifacts"][0]["name"], &stored["artifacts"][1]),
        (&json!("answer"), surface)
    );

    let id = &surface["parts"][0]["data"][0]["createSurface"]["surfaceId"];
    let send = async |action: Value| {
        let part = json!({"data": [{"version": "v0.9", "action": action}], "mediaType": "application/a2ui+json"});
        replica
            .send("", json!({"contextId": "t", "parts": [part]}))
            .await
    };
    assert_eq!(send(json!({"name": "submit"})).await["code"], -32602);
    let done = send(json!({"name": "submit", "surfaceId": id, "context": {"city": "Oslo"}})).await;
    assert_eq!(state(&done), "COMPLETED");
    let said = format!(r#"I pressed "submit" on {id}, with: {{"city":"Oslo"}}"#);
    assert_eq!(
        last_message(&world),
        format!("{:?}", Some(Message::User(said)))
    );
}

#[tokio::test]
async fn the_model_is_told_when_its_caller_has_not_asked_for_a2ui() {
    let world = World::new([
        shows(),
        Reply::text("Which city?"),
        shows(),
        Reply::text("There."),
    ]);
    let replica = world.replica_of(world.agent().with(A2ui), server()).await;
    let task = replica.send("Book a trip.", json!({})).await;
    assert_eq!(task["artifacts"].as_array().unwrap().len(), 1);
    assert!(last_message(&world).contains("say it in text"));

    let task = replica
        .send(
            "Again.",
            json!({"metadata": {"a2uiClientCapabilities": {}}}),
        )
        .await;
    assert_eq!(task["artifacts"][1]["name"], "surface");
}
