use serde_json::json;
use toolrack_agent::{AgentExt, Router};
use toolrack_core::Agent;
use toolrack_testkit::model::Reply;

use crate::rig::{World, server, state};

#[tokio::test]
async fn a_router_answers_as_its_agent_does_and_rejects_what_fits_none() {
    let replies = [
        r#"{"agent": "typed"}"#,
        r#"{"up": true}"#,
        r#"{"agent": null}"#,
    ];
    let world = World::new(replies.map(Reply::text));
    let router = Agent::new("ops").router(Router::new(["typed"]));
    let replica = world.replica_of(router, server()).await;

    let done = replica.send("Is it up?", json!({"contextId": "t"})).await;
    assert_eq!(
        done["artifacts"][0]["parts"][0]["data"],
        json!({"up": true})
    );
    let lost = replica.send("Sing.", json!({"contextId": "t"})).await;
    assert_eq!(state(&lost), "REJECTED");
    assert_eq!(
        lost["status"]["message"]["parts"][1]["data"]["error"]["code"],
        "NO_AGENT_FITS"
    );
}
