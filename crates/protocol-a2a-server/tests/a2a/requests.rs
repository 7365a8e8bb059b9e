use http::Request;
use serde_json::json;
use toolrack_core::Runtime;
use toolrack_http::Host;
use toolrack_protocol_a2a_server::A2aServer;

use crate::rig::{World, json_of, message, server};

#[tokio::test(start_paused = true)]
async fn a_bad_request_gets_the_specifications_code_and_starts_no_run() {
    let world = World::new([]);
    let replica = world.replica(server()).await;
    let mut with_push = message("Go.", json!({}));
    with_push["configuration"] =
        json!({"taskPushNotificationConfig": {"url": "http://127.0.0.1:9"}});
    let from_agent =
        json!({"message": {"messageId": "m", "role": "ROLE_AGENT", "parts": [{"text": "x"}]}});
    for (method, params, code) in [
        ("message/send", json!({}), -32601),
        ("SendMessage", json!({}), -32602),
        ("SendMessage", from_agent, -32602),
        ("SendMessage", message("x", json!({"parts": []})), -32602),
        (
            "SendStreamingMessage",
            message("x", json!({"contextId": "c".repeat(257)})),
            -32602,
        ),
        (
            "SendMessage",
            message("x", json!({"parts": [{"url": "http://127.0.0.1:9/a"}]})),
            -32005,
        ),
        (
            "SendMessage",
            message("x", json!({"taskId": "none\0"})),
            -32001,
        ),
        ("SendMessage", with_push, -32003),
        ("GetTask", json!({"id": "x", "historyLength": -1}), -32602),
        ("GetTaskPushNotificationConfig", json!({}), -32003),
        ("GetExtendedAgentCard", json!({}), -32004),
    ] {
        assert_eq!(
            replica.call("ann", method, params.clone()).await["code"],
            code,
            "{method} {params}"
        );
    }
    for (body, code) in [
        ("{", -32700),
        ("[]", -32600),
        (r#"{"id":1,"method":"GetTask"}"#, -32600),
    ] {
        let reply = json_of(replica.post("ann", body.into()).await.into_body()).await;
        assert_eq!(reply["error"]["code"], code, "{body}");
    }
    assert!(world.model.requests().is_empty());
}

#[tokio::test(start_paused = true)]
async fn the_version_comes_in_a_header_or_the_query_and_is_0_3_without() {
    let replica = World::new([]).replica(server()).await;
    let body = json!({"jsonrpc": "2.0", "id": 1, "method": "GetTask", "params": {"id": "x"}});
    for (target, code) in [
        ("/a2a", -32009),
        ("/a2a?A2A-Version=2.0", -32009),
        ("/a2a?A2A-Version=1.0", -32001),
    ] {
        let request = Request::post(target).header("authorization", "Bearer the-api-key-of-ann");
        let reply = json_of(replica.request(request, body.to_string()).await.into_body()).await;
        assert_eq!(reply["error"]["code"], code, "{target}");
    }
}

#[tokio::test]
async fn the_start_names_what_is_missing() {
    let world = World::new([]);
    let hosted = |builder: toolrack_core::RuntimeBuilder| builder.plugin(Host::embedded());
    for (builder, server, part) in [
        (world.builder(), server(), "`Host`"),
        (hosted(Runtime::builder()), server(), "store"),
        (
            hosted(Runtime::builder().store(world.store.clone())),
            server(),
            "no model",
        ),
        (
            hosted(world.builder()),
            A2aServer::new("opps"),
            "did you mean `ops`",
        ),
        (hosted(world.builder()), server().url("/a2a"), "absolute"),
    ] {
        let error = builder
            .agent(world.agent())
            .plugin(server)
            .start()
            .await
            .unwrap_err();
        assert!(format!("{error:#}").contains(part), "{error:#}");
    }
}

#[tokio::test(start_paused = true)]
async fn an_id_in_snake_case_is_refused_and_not_taken_for_a_new_conversation() {
    let world = World::new([]);
    let replica = world.replica(server()).await;
    for (written, meant) in [("task_id", "taskId"), ("context_id", "contextId")] {
        let error = replica.send("Go on.", json!({written: "x"})).await;
        assert_eq!(error["code"], -32602, "{error}");
        assert!(error["message"].as_str().unwrap().contains(meant));
    }
    assert!(world.model.requests().is_empty());
}
