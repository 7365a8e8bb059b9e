//! A request after a pause finds a connection open.

use std::time::Duration;

use tokio::time::sleep;

use crate::server::{BOTH, HTTP1, Server};

const PAUSE: Duration = Duration::from_secs(6);

#[tokio::test]
async fn an_http_2_connection_outlasts_a_pause() {
    let server = Server::start(BOTH).await;
    server.post("/").await.unwrap();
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
async fn after_a_server_has_cut_an_idle_connection_the_next_is_replaced_in_time() {
    let server = Server::start(BOTH).await;
    server.post("/").await.unwrap();
    sleep(PAUSE).await;
    server.seen.borrow().connections[0].abort();
    server.wait_until(|seen| seen.connections.len() == 2).await;
    // Without that lesson, the next spare would take 54 seconds.
    server.wait_until(|seen| seen.connections.len() == 3).await;
    assert_eq!(server.seen.borrow().requests.len(), 1);
}

#[tokio::test]
async fn a_pool_at_rest_closes_its_connection_and_opens_none() {
    let server = Server::start(HTTP1).await;
    server.post("/").await.unwrap();
    server.pool.rest();
    server.wait_until(|seen| seen.closed == 1).await;
    assert_eq!(server.connections(), 1);
}
