//! No caller takes what the others need.

use std::net::SocketAddr;

use bytes::Bytes;
use http::Response;
use http::header::AUTHORIZATION;
use http::request::Parts;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use toolrack_core::{Result, Runtime, async_trait};
use toolrack_http::{
    Auth, AuthStrategy, Authentication, Body, Host, Identity, LongLived, Route, bearer_token,
    respond,
};

use crate::site::{Adds, answer, echo, get, head, loopback, open, send, soon};

/// Takes a token for the caller's name.
struct Trusting;

#[async_trait]
impl AuthStrategy for Trusting {
    async fn authenticate(&self, head: &Parts) -> Result<Authentication> {
        let name = bearer_token(&head.headers, &AUTHORIZATION);
        Ok(name.map_or(Authentication::NotMine, |name| Identity::new(name).into()))
    }
}

async fn start(host: Host) -> (Runtime, SocketAddr) {
    let endless = || respond::events(futures_util::stream::pending());
    // The responses share one text, so that the test is small.
    let text = Bytes::from(vec![b'x'; 15_000_000]);
    let routes = [
        echo(),
        Route::from_fn("/slow", move |_| async move { endless() }),
        Route::from_fn("/public", move |_| async move { endless() }).public(),
        Route::from_fn("/listen", move |_| async move {
            let mut response = endless();
            response.extensions_mut().insert(LongLived);
            response
        }),
        Route::from_fn("/large", move |_| {
            std::future::ready(Response::new(Body::from(text.clone())))
        }),
    ];
    let routes = routes.map(|route| route.action("any")).into();
    let handle = host.handle();
    let rack = Runtime::builder()
        .plugin(host)
        .plugin(Auth::new().strategy(Trusting))
        .plugin(Adds("routes", routes, vec![]));
    (rack.start().await.unwrap(), handle.address().unwrap())
}

fn key(caller: &str) -> String {
    format!("host: localhost\r\nauthorization: Bearer {caller}")
}

/// Reads a response's head, and no more of it.
async fn status(stream: &mut TcpStream) -> u16 {
    let mut head = Vec::new();
    while !head.ends_with(b"\r\n\r\n") {
        head.push(soon(stream.read_u8()).await.unwrap());
    }
    str::from_utf8(&head[9..12]).unwrap().parse().unwrap()
}

/// Repeats `request` until it is refused with `refusal`, and gives those that were taken.
async fn hoard(at: SocketAddr, request: &str, refusal: u16) -> Vec<TcpStream> {
    let mut held = Vec::new();
    while held.len() < 100 {
        let mut stream = open(at, request).await;
        if status(&mut stream).await == refusal {
            break;
        }
        held.push(stream);
    }
    held
}

#[tokio::test]
async fn a_caller_gets_three_quarters_of_the_requests_that_the_others_leave() {
    let (_rack, at) = start(loopback().max_in_flight(16)).await;
    let ann = hoard(at, &head("GET /slow", &key("ann")), 429).await;
    let bob = hoard(at, &head("GET /slow", &key("bob")), 429).await;
    assert_eq!((ann.len(), bob.len()), (12, 3));
    assert_eq!(send(at, "GET /echo", &key("cy")).await.status, 200);
    let refusal = send(at, "GET /echo", &key("ann")).await;
    assert!(refusal.body.contains("`max_in_flight`"), "{refusal:?}");

    drop(ann);
    soon(async { while send(at, "GET /echo", &key("ann")).await.status != 200 {} }).await;
}

#[tokio::test]
async fn all_who_have_no_key_get_a_quarter() {
    let (_rack, at) = start(loopback().max_in_flight(16)).await;
    let held = hoard(at, &head("GET /public", "host: localhost"), 429).await;
    assert_eq!(held.len(), 4);
}

#[tokio::test]
async fn connections_without_a_key_give_way_to_those_with_one() {
    let (_rack, at) = start(loopback().max_connections(8)).await;
    let request = format!("GET /echo HTTP/1.1\r\n{}\r\n\r\n", key("ann"));
    let mut kept = open(at, &request).await;
    assert_eq!(status(&mut kept).await, 200);

    let mut crowd = Vec::new();
    for begun in ["", "GET /echo HTTP/1.1\r\nho"].repeat(50) {
        crowd.push(open(at, begun).await);
    }
    assert_eq!(get(at, "/healthz").await.status, 200);
    assert_eq!(send(at, "GET /echo", &key("bob")).await.status, 200);
    kept.write_all(request.as_bytes()).await.unwrap();
    assert_eq!(status(&mut kept).await, 200);
}

#[tokio::test]
async fn one_callers_idle_connections_give_way_too() {
    let (_rack, at) = start(loopback().max_connections(8)).await;
    let request = format!("GET /echo HTTP/1.1\r\n{}\r\n\r\n", key("ann"));
    let idle = hoard(at, &request, 429).await;
    assert_eq!(idle.len(), 100);
    assert_eq!(send(at, "GET /echo", &key("bob")).await.status, 200);
}

#[tokio::test]
async fn probes_are_answered_while_every_connection_is_in_use() {
    let (_rack, at) = start(loopback().max_connections(4)).await;
    let ann = hoard(at, &head("GET /listen", &key("ann")), 429).await;
    let bob = hoard(at, &head("GET /listen", &key("bob")), 429).await;
    assert_eq!((ann.len(), bob.len()), (3, 1));
    assert_eq!(get(at, "/readyz").await.status, 200);
}

#[tokio::test]
async fn responses_that_wait_for_their_readers_have_a_cap() {
    let (_rack, at) = start(loopback()).await;
    let unread = hoard(at, &head("GET /large", &key("ann")), 507).await;
    assert_eq!(unread.len(), 13);
    let refusal = send(at, "GET /large", &key("ann")).await;
    assert!(refusal.body.contains("the request ran"), "{refusal:?}");
    assert_eq!(send(at, "GET /echo", &key("ann")).await.status, 200);
    assert_eq!(send(at, "GET /large", &key("bob")).await.status, 200);

    for stream in unread.into_iter().take(2) {
        answer(stream).await;
    }
    assert_eq!(send(at, "GET /large", &key("ann")).await.status, 200);
}

#[tokio::test]
async fn request_bodies_that_are_being_read_have_a_cap() {
    let (_rack, at) = start(loopback()).await;
    let upload = |caller| {
        let framing = "content-length: 15000000\r\nexpect: 100-continue";
        head("POST /echo", &format!("{}\r\n{framing}", key(caller)))
    };
    let ann = hoard(at, &upload("ann"), 429).await;
    let bob = hoard(at, &upload("bob"), 429).await;
    assert_eq!((ann.len(), bob.len()), (13, 3));
}
