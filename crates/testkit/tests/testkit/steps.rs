use std::time::Duration;

use serde_json::{Value, json};
use tokio::io::AsyncReadExt;
use toolrack_testkit::mcp::{MockServer, MockTool, Revision, Step};

use crate::wire::{Pipe, call, cancelled, list, modern, request, scripted, soon};

#[tokio::test]
async fn echo_keeps_numbers_key_order_and_spacing() {
    let (server, mut pipe) = Pipe::initialized(MockServer::new()).await;
    let arguments =
        r#"{"z":9007199254740993, "a":184467440737095516150,"m":0.10,"e":1e999,"z":"\u00e9"}"#;
    let params = format!(r#"{{"name":"echo","arguments":{arguments}}}"#);
    pipe.send(format!(
        r#"{{"jsonrpc":"2.0","id":18446744073709551616,"method":"tools/call","params":{params}}}"#
    ))
    .await;

    let line = pipe.line().await.unwrap();
    assert!(
        line.starts_with(r#"{"jsonrpc":"2.0","id":18446744073709551616,"#),
        "{line}"
    );
    assert!(
        line.ends_with(&format!(r#""structuredContent":{arguments}}}}}"#)),
        "{line}"
    );
    assert!(line.contains(&Value::from(arguments).to_string()), "{line}");
    assert_eq!(
        server.record().seen().calls()[0].arguments(),
        Some(arguments)
    );
}

#[tokio::test]
async fn each_answering_step_sends_exactly_its_message() {
    let cases = [
        (
            Step::Text("a\"b".into()),
            r#""id":7,"result":{"content":[{"type":"text","text":"a\"b"}]}"#,
        ),
        (
            Step::ToolError("no".into()),
            r#""id":7,"result":{"content":[{"type":"text","text":"no"}],"isError":true}"#,
        ),
        (
            Step::Result("{\"b\":1.0,\n\"a\":[]}".into()),
            r#""id":7,"result":{"b":1.0, "a":[]}"#,
        ),
        (
            Step::Error {
                code: -1,
                message: "no".into(),
            },
            r#""id":7,"error":{"code":-1,"message":"no"}"#,
        ),
        (
            Step::Reply(r#"{"jsonrpc":"2.0","id":"$ID"}"#.into()),
            r#""id":"7""#,
        ),
        (
            Step::NullIdError,
            r#""id":null,"error":{"code":-32603,"message":"Internal error"}"#,
        ),
        (
            Step::WrongId,
            r#""id":"never-used","result":{"content":[{"type":"text","text":"misplaced"}]}"#,
        ),
        (
            Step::Nested(3),
            r#""id":7,"result":{"content":[],"structuredContent":{"nest":[[[0]]]}}"#,
        ),
        (
            Step::Large(4),
            r#""id":7,"result":{"content":[{"type":"text","text":"xxxx"}]}"#,
        ),
    ];
    for (step, members) in cases {
        let (_server, mut pipe) = Pipe::initialized(scripted([step])).await;
        pipe.send(call(7, "it")).await;
        assert_eq!(
            pipe.line().await.unwrap(),
            format!(r#"{{"jsonrpc":"2.0",{members}}}"#)
        );
        assert_eq!(pipe.ask(list(8)).await["id"], 8, "one answer only");
    }
}

#[tokio::test]
async fn arbitrary_bytes_and_messages_precede_the_answer() {
    let steps = [
        Step::Bytes(vec![0xff, 0, b'\n']),
        Step::Send("[$ID]".into()),
    ];
    let (_server, mut pipe) = Pipe::initialized(scripted(steps)).await;
    pipe.send(call(1, "it")).await;
    let mut bytes = [0; 3];
    soon(pipe.reader.read_exact(&mut bytes)).await.unwrap();
    assert_eq!(bytes, [0xff, 0, b'\n']);
    assert_eq!(pipe.next().await, json!([1]));
    assert_eq!(
        pipe.next().await["result"]["structuredContent"],
        json!({"n": 1})
    );
}

#[tokio::test]
async fn an_endless_answer_has_no_line_break() {
    let (_server, mut pipe) = Pipe::initialized(scripted([Step::Endless])).await;
    pipe.send(call(1, "it")).await;
    let mut bytes = vec![0; 4 << 20];
    soon(pipe.reader.read_exact(&mut bytes)).await.unwrap();
    assert!(bytes.starts_with(br#"{"jsonrpc":"2.0","id":1,"#) && !bytes.contains(&b'\n'));
}

#[tokio::test(start_paused = true)]
async fn progress_goes_only_to_a_caller_with_a_token() {
    let progress = Step::Progress {
        count: 2,
        interval: Duration::from_millis(300),
    };
    let (_server, mut pipe) = Pipe::initialized(scripted([progress])).await;
    let start = tokio::time::Instant::now();
    assert_eq!(pipe.ask(call(1, "it")).await["id"], 1);
    assert_eq!(start.elapsed(), Duration::from_millis(600));

    pipe.send(request(
        2,
        "tools/call",
        json!({"name": "it", "_meta": {"progressToken": "t"}}),
    ))
    .await;
    for done in 1..=2 {
        let params = &pipe.next().await["params"];
        assert_eq!(
            (&params["progressToken"], &params["progress"]),
            (&json!("t"), &json!(done))
        );
    }
    assert_eq!(pipe.next().await["id"], 2);
}

#[tokio::test(start_paused = true)]
async fn a_barrier_counts_only_calls_that_still_wait() {
    let server =
        scripted([Step::Barrier(2), Step::Write]).tool(MockTool::new("go", [Step::Barrier(2)]));
    let (server, mut pipe) = Pipe::initialized(server).await;
    for message in [call(1, "it"), cancelled(1), call(2, "it")] {
        pipe.send(message).await;
        tokio::time::sleep(Duration::from_secs(1)).await;
    }
    assert!(server.record().seen().writes().is_empty());
    let mut ids =
        [pipe.ask(call(3, "go")).await, pipe.next().await].map(|reply| reply["id"].as_u64());
    ids.sort();
    assert_eq!(ids, [Some(2), Some(3)]);
}

#[tokio::test]
async fn a_write_is_recorded_whether_or_not_it_is_answered() {
    for (ending, answers) in [
        (vec![Step::Disconnect], 0),
        (vec![Step::Exit(1)], 0),
        (vec![Step::Echo, Step::Exit(0)], 1),
    ] {
        let (server, mut pipe) =
            Pipe::initialized(scripted([vec![Step::Write], ending].concat())).await;
        pipe.send(call(1, "it")).await;
        for _ in 0..answers {
            assert_eq!(pipe.next().await["id"], 1);
        }
        assert_eq!(pipe.line().await, None);
        let seen = server.record().seen();
        let writes: Vec<_> = seen
            .writes()
            .iter()
            .map(|call| (call.id(), call.tool()))
            .collect();
        assert_eq!(writes, [("1", "it")]);
    }
}

#[tokio::test]
async fn asking_the_client_returns_what_it_answered() {
    let ask = Step::Ask {
        method: "roots/list".into(),
        params: "{}".into(),
    };
    let (_server, mut pipe) = Pipe::initialized(scripted([ask])).await;
    let question = pipe.ask(call(1, "it")).await;
    assert_eq!(question["method"], "roots/list");
    let refusal = json!({"jsonrpc": "2.0", "id": question["id"], "error": {"code": -32601}});
    assert_eq!(
        pipe.ask(&refusal).await["result"]["structuredContent"],
        refusal
    );
}

#[tokio::test]
async fn input_rounds_need_their_state_and_run_the_rest_once() {
    let (server, mut pipe) = Pipe::initialized(scripted([Step::InputRounds(2), Step::Write])).await;
    let mut retry = call(1, "it");
    for _ in 0..2 {
        let result = pipe.ask(&retry).await["result"].take();
        assert_eq!(result["resultType"], "input_required");
        assert!(result.get("inputRequests").is_none());
        retry["params"]["requestState"] = result["requestState"].clone();
    }
    assert_eq!(
        pipe.ask(&retry).await["result"]["structuredContent"],
        json!({"n": 1})
    );
    retry["params"]["requestState"] = json!("altered");
    assert_eq!(pipe.ask(&retry).await["error"]["code"], -32602);
    assert_eq!(server.record().seen().writes().len(), 1);
}

#[tokio::test]
async fn input_requests_return_the_responses() {
    let requests = json!({"where": {"method": "roots/list"}});
    let (_server, mut pipe) =
        Pipe::initialized(scripted([Step::InputRequests(requests.to_string())])).await;
    let mut retry = call(1, "it");
    assert_eq!(pipe.ask(&retry).await["result"]["inputRequests"], requests);
    retry["params"]["inputResponses"] = json!({"where": {"roots": []}});
    assert_eq!(
        pipe.ask(&retry).await["result"]["structuredContent"],
        json!({"where": {"roots": []}})
    );
}

#[tokio::test]
async fn only_a_yes_with_the_arguments_confirms_a_call_in_either_era() {
    let server = scripted([Step::Confirm, Step::Write]);
    let both = server.revisions([Revision::V2025_11_25, Revision::V2026_07_28]);
    let (server, mut pipe) = Pipe::initialized(both).await;
    for (action, n, text) in [
        ("decline", 1, "decline: not confirmed"),
        ("accept", 2, "accept: not confirmed"),
        ("accept", 1, r#"{"n":1}"#),
    ] {
        let answer = json!({"action": action, "content": {"n": n}});
        let question = pipe.ask(call(1, "it")).await;
        assert_eq!(question["params"]["message"], r#"{"n":1}"#);
        let response = json!({"jsonrpc": "2.0", "id": question["id"], "result": answer});

        let mut retry = modern(call(1, "it"));
        let live = pipe.ask(response).await;
        let round = pipe.ask(&retry).await;
        let asked = &round["result"]["inputRequests"]["confirm"];
        assert_eq!(asked["params"], question["params"]);
        retry["params"]["inputResponses"] = json!({"confirm": answer});
        for reply in [live, pipe.ask(&retry).await] {
            assert_eq!(reply["result"]["content"][0]["text"], text);
        }
    }
    assert_eq!(server.record().seen().writes().len(), 2);
}
