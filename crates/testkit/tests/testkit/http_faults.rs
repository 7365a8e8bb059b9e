use toolrack_testkit::mcp::{Fault, HttpReply, MockServer};

use crate::wire::{Http, initialize, list};

#[tokio::test]
async fn each_http_method_can_have_a_fixed_reply() {
    let refusal = HttpReply::new(429)
        .header("retry-after", "1")
        .body("text/plain", "slow down");
    let server = MockServer::new()
        .fault(Fault::Post(refusal).times(1))
        .fault(Fault::Get(
            HttpReply::new(200).body("text/event-stream", ""),
        ))
        .fault(Fault::Delete(HttpReply::new(405)));
    let (_server, client) = Http::to(server).await;

    let reply = client.post(list(1)).await;
    assert_eq!(
        (reply.status(), reply.header("retry-after")),
        (429, Some("1"))
    );
    assert_eq!(reply.text().await.unwrap(), "slow down");
    let client = client.in_session().await;
    assert_eq!(client.get().await.text().await.unwrap(), "");
    assert_eq!(
        client.send("DELETE", String::new()).await.unwrap().status(),
        405
    );
}

#[tokio::test]
async fn a_reply_that_http_cannot_carry_explains_itself() {
    let (_server, client) = Http::to(MockServer::new().fault(Fault::Get(HttpReply::new(7)))).await;
    let reply = client.get().await;
    assert_eq!(reply.status(), 500);
    assert!(reply.text().await.unwrap().contains("invalid status code"));
}

#[tokio::test]
async fn a_required_header_is_checked_and_refusals_are_recorded() {
    let fault = Fault::RequireHeader {
        name: "X-Key".into(),
        value: "right".into(),
    };
    let (server, client) = Http::to(MockServer::new().fault(fault)).await;
    for (client, status) in [
        (client.with("x-key", "right"), 200),
        (client.with("x-key", "wrong"), 401),
        (client, 401),
    ] {
        assert_eq!(client.post(initialize("2025-11-25")).await.status(), status);
    }
    let seen = server.record().seen();
    assert_eq!((seen.messages().len(), seen.handshakes().len()), (3, 1));
}

#[tokio::test]
async fn one_path_redirects_to_the_real_one() {
    let fault = Fault::Redirect {
        from: "/mcp".into(),
        status: 307,
        to: "http://$HOST/mcp/".into(),
    };
    let (_server, client) = Http::to(MockServer::new().path("/mcp/").fault(fault)).await;
    let reply = client.at("/mcp").post(initialize("2025-11-25")).await;
    let location = format!("http://127.0.0.1:{}/mcp/", client.port());
    assert_eq!(
        (reply.status(), reply.header("location")),
        (307, Some(location.as_str()))
    );
    assert_eq!(client.post(initialize("2025-11-25")).await.status(), 200);
    assert_eq!(client.at("/other").post(list(1)).await.status(), 404);
}
