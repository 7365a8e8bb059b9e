use std::convert::Infallible;
use std::time::Duration;

use bytes::Bytes;
use futures_util::{StreamExt, stream};
use http::Response;
use http_body::Frame;
use http_body_util::StreamBody;
use tokio::io::AsyncReadExt;
use toolrack_http::{Body, Route};

use crate::site::{Gate, answer, echo, get, head, loopback, open, soon, start};

const BRIEF: Duration = Duration::from_millis(200);

fn post(framing: &str, body: &str) -> String {
    head("POST /echo", &format!("host: localhost\r\n{framing}")) + body
}

/// `/stream`, which sends this many megabytes and then stays open.
fn streaming(chunks: usize) -> Route {
    Route::from_fn("/stream", move |_| async move {
        let chunks = stream::repeat(Bytes::from(vec![b'x'; 1 << 20])).take(chunks);
        let frames = chunks.chain(stream::pending()).map(Frame::data);
        Response::new(Body::new(StreamBody::new(frames.map(Ok::<_, Infallible>))))
    })
}

#[tokio::test]
async fn a_body_past_the_limit_gets_413_however_it_is_framed() {
    let (_rack, at) = start(loopback().max_body_bytes(4), vec![echo()]).await;
    let chunked = "transfer-encoding: chunked";
    for (request, status) in [
        (post("content-length: 4", "1234"), 200),
        (post(chunked, "2\r\n12\r\n2\r\n34\r\n0\r\n\r\n"), 200),
        (post("content-length: 5", "12345"), 413),
        (post("content-length: 5000000000", ""), 413),
        (post(chunked, "3\r\n123\r\n2\r\n45\r\n0\r\n\r\n"), 413),
    ] {
        let answer = answer(open(at, &request).await).await;
        assert_eq!(answer.status, status, "{request}");
        assert!(answer.body.contains(if status == 200 {
            "1234"
        } else {
            "max_body_bytes"
        }));
    }
}

#[tokio::test]
async fn a_client_that_sends_all_of_a_large_body_still_reads_the_413() {
    let (_rack, at) = start(loopback().max_body_bytes(4), vec![echo()]).await;
    let request = post("content-length: 8000000", &"x".repeat(8_000_000));
    assert_eq!(answer(open(at, &request).await).await.status, 413);
}

#[tokio::test]
async fn a_slow_body_gets_408() {
    let (_rack, at) = start(loopback().body_timeout(BRIEF), vec![echo()]).await;
    let answer = answer(open(at, &post("content-length: 9", "123")).await).await;
    assert_eq!(answer.status, 408);
}

#[tokio::test]
async fn slow_headers_get_408_and_an_idle_connection_is_just_closed() {
    let (_rack, at) = start(loopback().header_timeout(BRIEF), vec![echo()]).await;
    assert_eq!(
        answer(open(at, "GET /echo HTTP/1.1\r\nho").await)
            .await
            .status,
        408
    );
    assert_eq!(answer(open(at, "").await).await.status, 0);
}

#[tokio::test]
async fn a_slow_route_is_not_a_slow_request() {
    let (gate, route) = Gate::new();
    let (_rack, at) = start(
        loopback().header_timeout(BRIEF).body_timeout(BRIEF),
        vec![route],
    )
    .await;
    let waiting = open(at, &head("GET /wait", "host: localhost")).await;
    soon(gate.entered.notified()).await;
    // A later connection has timed out, so both deadlines have passed for this one.
    answer(open(at, "").await).await;
    gate.open.notify_one();
    assert_eq!(answer(waiting).await.body, "released");
}

#[tokio::test]
async fn past_the_cap_requests_get_429_and_probes_still_pass() {
    let (gate, route) = Gate::new();
    let (_rack, at) = start(loopback().max_in_flight(1), vec![route, echo()]).await;
    let waiting = tokio::spawn(get(at, "/wait"));
    soon(gate.entered.notified()).await;

    let refused = get(at, "/echo").await;
    assert_eq!(refused.status, 429);
    assert!(refused.head.contains("retry-after: 1"));
    assert_eq!(get(at, "/readyz").await.status, 200);

    gate.open.notify_one();
    assert_eq!(waiting.await.unwrap().status, 200);
    assert_eq!(get(at, "/echo").await.status, 200);
}

#[tokio::test]
async fn a_stream_is_in_flight_until_its_client_leaves() {
    let (_rack, at) = start(loopback().max_in_flight(1), vec![streaming(1), echo()]).await;
    let mut stream = open(at, &head("GET /stream", "host: localhost")).await;
    soon(stream.read_u8()).await.unwrap();
    assert_eq!(get(at, "/echo").await.status, 429);
    drop(stream);
    soon(async { while get(at, "/echo").await.status != 200 {} }).await;
}

#[tokio::test]
async fn a_client_that_does_not_read_loses_its_connection_to_the_next() {
    let host = loopback()
        .max_connections(1)
        .max_in_flight(1)
        .body_timeout(BRIEF);
    let (_rack, at) = start(host, vec![streaming(usize::MAX), echo()]).await;
    let mut stalled = open(at, &head("GET /stream", "host: localhost")).await;
    soon(stalled.read_u8()).await.unwrap();
    soon(async { while get(at, "/echo").await.status != 200 {} }).await;
}
