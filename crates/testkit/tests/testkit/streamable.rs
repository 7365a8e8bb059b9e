use std::time::Duration;

use futures_util::future::join_all;
use serde_json::json;
use toolrack_testkit::mcp::{Event, Fault, HttpMode, HttpReply, MockServer, Step};

use crate::wire::{Http, LIST_CHANGED, call, cancelled, initialize, list, request, scripted};

#[tokio::test]
async fn a_session_is_issued_demanded_and_deleted() {
    let (_server, stranger) = Http::to(MockServer::new()).await;
    let client = stranger.in_session().await;
    let initialized = json!({"jsonrpc": "2.0", "method": "notifications/initialized"});
    assert_eq!(client.post(initialized).await.status(), 202);
    assert_eq!(client.post(call(1, "echo")).await.json().await["id"], 1);
    assert_eq!(stranger.post(list(2)).await.status(), 400);
    assert_eq!(
        client
            .with("mcp-protocol-version", "2099")
            .post(list(3))
            .await
            .status(),
        400
    );
    assert_eq!(
        client
            .with("accept", "application/json")
            .post(list(4))
            .await
            .status(),
        406
    );
    assert_eq!(
        client
            .with("origin", "http://other.test")
            .post(list(5))
            .await
            .status(),
        403
    );

    let stream = client.get().await;
    assert_eq!(
        client.send("DELETE", String::new()).await.unwrap().status(),
        200
    );
    assert_eq!(stream.text().await.unwrap(), "");
    assert_eq!(client.post(list(6)).await.status(), 404);
}

#[tokio::test]
async fn without_sessions_any_request_is_served() {
    let (_server, client) = Http::to(MockServer::new().sessions(false).http(HttpMode::Sse)).await;
    assert_eq!(client.post(call(1, "echo")).await.next().await["id"], 1);
    assert_eq!(
        client
            .post(initialize("2025-11-25"))
            .await
            .header("mcp-session-id"),
        None
    );
}

#[tokio::test]
async fn the_record_has_each_request_with_its_head() {
    let (server, client) = Http::initialized(MockServer::new()).await;
    client
        .at("/mcp?key=k")
        .with("x-demo-key", "canary")
        .post(call(1, "echo"))
        .await;
    let seen = server.record().seen();
    let message = seen.requests("tools/call")[0];
    assert_eq!(
        (message.http_method(), message.path()),
        (Some("POST"), Some("/mcp"))
    );
    assert_eq!(
        (message.query(), message.header("X-Demo-Key")),
        (Some("key=k"), Some("canary"))
    );
    assert_eq!(
        (message.id(), message.text()),
        (Some("1"), call(1, "echo").to_string().as_str())
    );
    assert_eq!(seen.connections(), 2);
}

#[tokio::test]
async fn progress_turns_a_json_reply_into_a_stream() {
    let (_server, client) = Http::initialized(MockServer::new()).await;
    let params = json!({"name": "progress", "_meta": {"progressToken": 9}});
    let mut stream = client.post(request(1, "tools/call", params)).await;
    for done in 1..=3 {
        assert_eq!(stream.next().await["params"]["progress"], done);
    }
    assert_eq!(stream.next().await["id"], 1);
    assert_eq!(stream.text().await.unwrap(), "");
}

#[tokio::test]
async fn the_get_stream_carries_change_notices() {
    let (server, client) = Http::initialized(MockServer::new()).await;
    let mut stream = client.get().await;
    assert_eq!(server.record().seen().count(&Event::Listening), 1);
    server.set_tools([]);
    assert_eq!(stream.next().await["method"], LIST_CHANGED);
}

#[tokio::test]
async fn a_question_is_answered_by_another_post() {
    let ask = Step::Ask {
        method: "ping".into(),
        params: "{}".into(),
    };
    let (_server, client) = Http::initialized(scripted([ask])).await;
    let mut stream = client.post(call(1, "it")).await;
    let pong = json!({"jsonrpc": "2.0", "id": stream.next().await["id"], "result": {}});
    assert_eq!(client.post(pong.clone()).await.status(), 202);
    assert_eq!(stream.next().await["result"]["structuredContent"], pong);
}

#[tokio::test]
async fn a_notification_cancels_a_call_and_ends_its_stream() {
    let (server, client) = Http::initialized(MockServer::new().http(HttpMode::Sse)).await;
    let stream = client.post(call(1, "hang")).await;
    client.post(cancelled(1)).await;
    assert_eq!(stream.text().await.unwrap(), "");
    assert_eq!(server.record().seen().cancellations(), ["1"]);
}

#[tokio::test]
async fn forgotten_sessions_get_404_or_the_chosen_status() {
    for status in [404, 400] {
        let forget = Fault::on("tools/call", [Step::Proceed, Step::ForgetSessions]).times(1);
        let mut server = MockServer::new().fault(forget);
        if status == 400 {
            server = server.fault(Fault::UnknownSessionStatus(400));
        }
        let (server, stranger) = Http::to(server).await;
        let client = stranger.in_session().await;
        assert_eq!(client.post(call(1, "write")).await.status(), 200);
        let refused = client.post(call(2, "write")).await;
        assert_eq!(refused.status(), status);
        assert!(
            refused
                .text()
                .await
                .unwrap()
                .to_lowercase()
                .contains("session")
        );

        let client = stranger.in_session().await;
        for id in 3..=4 {
            assert_eq!(client.post(call(id, "write")).await.status(), 200);
        }
        assert_eq!(server.record().seen().writes().len(), 3);
    }
}

#[tokio::test]
async fn a_disconnect_breaks_the_response_and_spares_the_session() {
    let steps = [Step::Write, Step::Disconnect];
    let (server, client) = Http::initialized(scripted(steps.clone())).await;
    assert!(
        client
            .send("POST", call(1, "it").to_string())
            .await
            .is_none()
    );

    server.reconfigure(scripted(steps).http(HttpMode::Sse));
    assert!(client.post(call(2, "it")).await.text().await.is_err());
    assert_eq!(client.post(list(3)).await.status(), 200);
    assert_eq!(server.record().seen().writes().len(), 2);
}

#[tokio::test]
async fn a_request_can_get_an_empty_stream_a_202_or_endless_bytes() {
    for mode in [HttpMode::Json, HttpMode::Sse] {
        let reply_to = async |step| {
            let (server, client) = Http::initialized(scripted([step]).http(mode)).await;
            (server, client.post(call(1, "it")).await)
        };
        let (_server, reply) = reply_to(Step::EndResponse).await;
        assert_eq!(
            (reply.status(), reply.header("content-type")),
            (200, Some("text/event-stream"))
        );
        assert_eq!(reply.text().await.unwrap(), "");

        assert_eq!(
            reply_to(Step::Http(HttpReply::new(202))).await.1.status(),
            202
        );

        let (_server, mut reply) = reply_to(Step::Endless).await;
        let mut body = String::new();
        while body.len() < 4 << 20 {
            body += &reply.chunk().await.unwrap().unwrap();
        }
        assert!(body.ends_with('x') && !body.contains("\n\n"));
    }
}

#[tokio::test]
async fn a_suspended_response_resumes_from_its_last_event_id() {
    let steps = [
        Step::Suspend(Duration::from_millis(500)),
        Step::Text("late".into()),
    ];
    let (_server, client) = Http::initialized(scripted(steps)).await;
    let primed = client.post(call(1, "it")).await.text().await.unwrap();
    let (id, rest) = primed
        .strip_prefix("id: ")
        .unwrap()
        .split_once('\n')
        .unwrap();
    assert_eq!(rest, "retry: 500\ndata: \n\n");

    assert_eq!(
        client.with("last-event-id", "other").get().await.status(),
        400
    );
    let mut resumed = client.with("last-event-id", id).get().await;
    assert_eq!(resumed.next().await["result"]["content"][0]["text"], "late");
}

#[tokio::test]
async fn a_server_can_exit_while_a_response_is_suspended() {
    let steps = [Step::Suspend(Duration::ZERO), Step::Exit(1)];
    let (_server, client) = Http::initialized(scripted(steps)).await;
    let notices = client.get().await;
    assert!(
        client
            .post(call(1, "it"))
            .await
            .event()
            .await
            .starts_with("id: ")
    );
    assert!(notices.text().await.is_err());
}

#[tokio::test(flavor = "multi_thread")]
async fn a_barrier_holds_256_calls_in_flight() {
    let (_server, client) = Http::initialized(scripted([Step::Barrier(256)])).await;
    let client = &client;
    let calls = (1..=256).map(|id| async move { client.post(call(id, "it")).await.json().await });
    for (id, reply) in (1..).zip(join_all(calls).await) {
        assert_eq!(reply["result"]["structuredContent"]["n"], id);
    }
}

#[tokio::test]
async fn a_stopped_server_comes_back_on_its_port_without_its_sessions() {
    let (server, client) = Http::initialized(MockServer::new().http(HttpMode::Sse)).await;
    let in_flight = client.post(call(1, "hang")).await;
    server.stop().await;
    assert!(in_flight.text().await.is_err());

    server.listen_on(client.port()).await.unwrap();
    assert_eq!(client.post(list(2)).await.status(), 404);
    assert_eq!(server.record().seen().starts().len(), 2);
}
