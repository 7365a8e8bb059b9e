//! A request after a pause finds a connection open.

use std::time::Duration;

use tokio::time::sleep;

use crate::server::{BOTH, HTTP1, Server};

const PAUSE: Duration = Duration::from_secs(6);

#[tokio::test]
async fn an_http_2_connection_idles_for_as_long_as_an_earlier_one_has() {
    let server = Server::start(BOTH).await;
    server.post("/").await.unwrap();
    for _ in 0..2 {
        sleep(PAUSE).await;
        assert_eq!(
            (server.connections(), server.post("/").await.unwrap()),
            (2, 1)
        );
    }
}

#[tokio::test]
async fn an_http_2_connection_with_an_open_stream_needs_no_spare() {
    let server = Server::start(BOTH).await;
    let _open = server.pool.send(server.request("/large")).await.unwrap();
    sleep(PAUSE).await;
    assert_eq!(
        (server.post("/").await.unwrap(), server.connections()),
        (0, 1)
    );
}

#[tokio::test]
async fn on_http_1_a_spare_takes_over_and_a_server_that_keeps_spares_gets_only_two() {
    let server = Server::start(HTTP1).await;
    server.post("/").await.unwrap();
    server
        .wait_until(|seen| seen.connections.len() == 3 && seen.closed == 1)
        .await;
    sleep(PAUSE).await;
    assert_eq!(
        (server.connections(), server.post("/").await.unwrap()),
        (3, 2)
    );
}

#[tokio::test]
async fn a_spare_is_replaced_once_the_server_has_closed_an_older_one() {
    let server = Server::start(HTTP1).await;
    server.post("/").await.unwrap();
    server.wait_until(|seen| seen.connections.len() == 3).await;
    server.seen.borrow().connections[1].abort();
    server.wait_until(|seen| seen.connections.len() == 4).await;
}

#[tokio::test]
async fn no_request_crosses_the_moment_when_a_server_cuts_an_idle_http_2_connection() {
    let server = Server::start(BOTH).await;
    server.post("/").await.unwrap();
    sleep(Duration::from_secs(5)).await;
    // The pool cannot hear of it before the next request is on its way.
    server.seen.borrow().connections[0].abort();
    server.post("/").await.unwrap();
}

#[tokio::test]
async fn a_server_that_closes_after_each_answer_gets_no_spare() {
    let server = Server::start(HTTP1).await;
    server.post("/close").await.unwrap();
    sleep(Duration::from_secs(2)).await;
    assert_eq!(server.connections(), 1);
}

#[tokio::test]
async fn a_pool_at_rest_closes_its_connection_and_opens_none() {
    let server = Server::start(HTTP1).await;
    server.post("/").await.unwrap();
    server.pool.rest();
    server.wait_until(|seen| seen.closed == 1).await;
    assert_eq!(server.connections(), 1);
}
