use std::time::Duration;

use serde_json::json;
use tokio::{io::AsyncWriteExt, time::Instant};
use toolrack_testkit::mcp::{Event, Fault, MockServer, Revision, Step};

use crate::wire::{Pipe, call, cancelled, initialize, list, modern, request, scripted};

const SECOND: Duration = Duration::from_secs(1);

#[tokio::test]
async fn initialize_gets_its_own_revision_or_else_the_newest() {
    let revisions = [
        Revision::V2025_06_18,
        Revision::V2024_11_05,
        Revision::V2025_03_26,
    ];
    let server = MockServer::new().name("old").revisions(revisions).start();
    for (asked, answered) in [("2024-11-05", "2024-11-05"), ("2025-11-25", "2025-06-18")] {
        let reply = Pipe::to(&server).ask(initialize(asked)).await;
        assert_eq!(reply["result"]["protocolVersion"], answered);
        assert_eq!(reply["result"]["serverInfo"]["name"], "old");
    }
    let seen = server.record().seen();
    assert_eq!(
        seen.handshakes(),
        [Revision::V2024_11_05, Revision::V2025_06_18]
    );
    assert_eq!(seen.starts().len(), 2);
}

#[tokio::test]
async fn bad_messages_get_errors_and_the_stream_goes_on() {
    let server = MockServer::new().start();
    let mut pipe = Pipe::to(&server);
    let probe = modern(request(1, "server/discover", json!({})));
    assert_eq!(pipe.ask(probe).await["error"]["code"], -32601);
    assert_eq!(pipe.ask(call(2, "echo")).await["error"]["code"], -32000);
    assert_eq!(pipe.ask("{not json").await["error"]["code"], -32700);
    assert_eq!(
        pipe.ask(r#"{"level":"info"}"#).await["error"]["code"],
        -32600
    );
    pipe.ask(initialize("2025-11-25")).await;
    assert_eq!(pipe.ask(call(3, "missing")).await["error"]["code"], -32602);
    assert_eq!(
        pipe.ask(request(4, "ping", json!({}))).await["result"],
        json!({})
    );
    assert!(server.record().seen().calls().is_empty());
}

#[tokio::test(start_paused = true)]
async fn greetings_and_a_slow_start_come_in_order() {
    let server = MockServer::new()
        .fault(Fault::Greeting("ready v1\n".into()))
        .fault(Fault::SlowStart(20 * SECOND))
        .start();
    let (start, mut pipe) = (Instant::now(), Pipe::to(&server));
    assert_eq!(pipe.line().await.unwrap(), "ready v1");
    assert_eq!(pipe.line().await.unwrap(), "");
    assert_eq!(start.elapsed(), Duration::ZERO);
    assert_eq!(pipe.ask(initialize("2025-11-25")).await["id"], 0);
    assert_eq!(start.elapsed(), 20 * SECOND);
}

#[tokio::test]
async fn a_limited_fault_wears_off() {
    let server = MockServer::new()
        .fault(Fault::ExitAtStart(1).times(2))
        .start();
    assert_eq!(Pipe::to(&server).line().await, None);
    assert_eq!(Pipe::to(&server).line().await, None);
    assert_eq!(
        Pipe::to(&server).ask(initialize("2025-11-25")).await["id"],
        0
    );
}

#[tokio::test]
async fn a_request_before_initialize_can_end_the_server_or_get_silence_or_an_error() {
    let probe = modern(request(1, "server/discover", json!({})));
    let start = |step| {
        MockServer::new()
            .fault(Fault::BeforeInitialize(vec![step]))
            .start()
    };

    let server = start(Step::Exit(1));
    let mut pipe = Pipe::to(&server);
    pipe.send(&probe).await;
    assert_eq!(pipe.line().await, None);

    let server = start(Step::Hang);
    let mut pipe = Pipe::to(&server);
    pipe.send(&probe).await;
    assert_eq!(pipe.ask(initialize("2025-11-25")).await["id"], 0);
    assert_eq!(pipe.ask(list(2)).await["id"], 2);

    let server = start(Step::Error {
        code: -32602,
        message: "no".into(),
    });
    assert_eq!(Pipe::to(&server).ask(&probe).await["error"]["code"], -32602);
}

#[tokio::test(start_paused = true)]
async fn a_cancelled_call_stops_unless_cancellation_is_ignored() {
    for ignores in [false, true] {
        let server = scripted([Step::Sleep(2 * SECOND), Step::Write]);
        let server = if ignores {
            server.fault(Fault::IgnoreCancellation)
        } else {
            server
        };
        let (server, mut pipe) = Pipe::initialized(server).await;
        pipe.send(call(1, "it")).await;
        server
            .record()
            .wait_until(|seen| seen.calls().len() == 1)
            .await;
        pipe.send(cancelled(1)).await;
        tokio::time::sleep(10 * SECOND).await;

        assert_eq!(pipe.ask(list(2)).await["id"], if ignores { 1 } else { 2 });
        let seen = server.record().seen();
        assert_eq!(seen.cancellations(), ["1"]);
        assert_eq!(seen.writes().len(), usize::from(ignores));
    }
}

#[tokio::test(start_paused = true)]
async fn closed_input_gets_its_last_answers_and_ends_the_server() {
    let (server, mut pipe) = Pipe::initialized(MockServer::new()).await;
    pipe.send(call(1, "hang")).await;
    pipe.send(call(2, "progress")).await;
    pipe.writer.shutdown().await.unwrap();
    assert_eq!(pipe.next().await["id"], 2);
    assert_eq!(pipe.line().await, None);
    assert_eq!(server.record().seen().count(&Event::InputClosed), 1);
}

#[tokio::test]
async fn the_server_stops_with_its_last_clone() {
    let (server, mut pipe) = Pipe::initialized(MockServer::new()).await;
    let clone = server.clone();
    drop(server);
    assert_eq!(pipe.ask(list(1)).await["id"], 1);
    drop(clone);
    assert_eq!(pipe.line().await, None);
}

#[tokio::test]
async fn resources_are_listed_and_read() {
    let server = MockServer::new()
        .resource("mock://a", "alpha")
        .raw_resource("mock://b", json!([{"uri": "mock://b", "blob": "AA=="}]));
    let (_server, mut pipe) = Pipe::initialized(server).await;
    let read = |uri| request(1, "resources/read", json!({"uri": uri}));
    assert_eq!(
        pipe.ask(read("mock://a")).await["result"]["contents"][0]["text"],
        "alpha"
    );
    assert_eq!(
        pipe.ask(read("mock://b")).await["result"]["contents"][0]["blob"],
        "AA=="
    );
    assert_eq!(pipe.ask(read("mock://c")).await["error"]["code"], -32002);
    let listed = pipe.ask(request(2, "resources/list", json!({}))).await;
    assert_eq!(listed["result"]["resources"][1]["uri"], "mock://b");
}
