//! Requests share connections, and none waits for another.

use futures_util::future::try_join_all;
use http::header::{AUTHORIZATION, HOST};

use crate::server::{BOTH, HTTP1, STREAMS, Server, soon};

/// Sends `count` requests, of which none is answered until all have come.
async fn meet(server: &Server, count: usize) {
    let path = format!("/after/{}", server.seen.borrow().requests.len() + count);
    try_join_all((0..count).map(|_| server.post(&path)))
        .await
        .unwrap();
}

#[tokio::test]
async fn requests_that_come_at_once_share_one_handshake() {
    let server = Server::start(BOTH).await;
    meet(&server, 64).await;
    assert_eq!(server.connections(), 1);
}

#[tokio::test]
async fn requests_past_the_servers_limit_get_more_connections() {
    let server = Server::start(BOTH).await;
    server.post("/").await.unwrap();
    for _ in 0..2 {
        meet(&server, 3 * STREAMS as usize).await;
        assert_eq!(server.connections(), 3);
    }
}

#[tokio::test]
async fn on_http_1_each_request_in_flight_has_a_connection_that_is_used_again() {
    let server = Server::start(HTTP1).await;
    meet(&server, 20).await;
    let opened = server.connections();
    for _ in 0..20 {
        assert!(server.post("/").await.unwrap() < opened);
    }
}

#[tokio::test]
async fn answers_that_nobody_reads_hold_up_no_other() {
    let server = Server::start(BOTH).await;
    let send = || server.pool.send(server.request("/large"));
    let _unread = soon(try_join_all((0..8).map(|_| send()))).await.unwrap();
    let read = soon(async { send().await.unwrap().bytes().await }).await;
    assert_eq!((read.unwrap().len(), server.connections()), (4 << 20, 1));
}

#[tokio::test]
async fn a_connection_that_left_a_request_unanswered_gets_no_more_and_finishes_the_rest() {
    let server = Server::start(BOTH).await;
    let give_up = async {
        tokio::select! {
            outcome = server.post("/after/9") => panic!("it ended: {outcome:?}"),
            () = server.wait_until(|seen| seen.requests.len() == 2) => {}
        }
        server.post("/").await.unwrap()
    };
    let (earlier, later) = tokio::join!(server.post("/after/3"), give_up);
    assert_eq!((earlier.unwrap(), later), (0, 1));
    server.wait_until(|seen| seen.closed == 1).await;
}

#[tokio::test]
async fn both_versions_carry_the_query_the_login_and_a_chosen_host() {
    for protocols in [BOTH, HTTP1] {
        let server = Server::start(protocols).await;
        let mut request = server.request("/a?b=c#d");
        request.url.set_username("me").unwrap();
        request.url.set_password(Some("p@ss")).unwrap();
        request.headers.insert(HOST, "inner.test".parse().unwrap());
        server.pool.send(request).await.unwrap();

        let head = &server.seen.borrow().requests[0];
        let header = head.headers.get(HOST).map(|it| it.to_str().unwrap());
        assert_eq!(head.uri.host().xor(header), Some("inner.test"));
        assert_eq!(head.uri.path_and_query().unwrap(), "/a?b=c");
        assert_eq!(head.headers[AUTHORIZATION], "Basic bWU6cEBzcw==");
    }
}

#[tokio::test]
async fn an_http_2_connection_is_left_before_its_thousandth_request() {
    let server = Server::start(BOTH).await;
    let mut last = 0;
    for _ in 0..999 {
        last = server.post("/").await.unwrap();
    }
    assert!(last > 0);
}
