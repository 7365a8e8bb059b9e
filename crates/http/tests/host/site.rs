//! A running host, and a client that sends exactly the bytes it is given.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use http::{Request, Response};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::sync::Notify;
use toolrack_core::{Plugin, Result, Runtime, Setup, async_trait};
use toolrack_http::{Body, Host, Middleware, Route};

pub(crate) struct Adds(
    pub(crate) &'static str,
    pub(crate) Vec<Route>,
    pub(crate) Vec<Middleware>,
);

#[async_trait]
impl Plugin for Adds {
    fn name(&self) -> &str {
        self.0
    }

    async fn init(&mut self, setup: &mut Setup) -> Result<()> {
        self.1.drain(..).for_each(|route| setup.contribute(route));
        self.2.drain(..).for_each(|layer| setup.contribute(layer));
        Ok(())
    }
}

pub(crate) fn loopback() -> Host {
    Host::bind("127.0.0.1:0")
}

pub(crate) async fn start(host: Host, routes: Vec<Route>) -> (Runtime, SocketAddr) {
    let handle = host.handle();
    let rack = try_start(host, routes).await.unwrap();
    (rack, handle.address().unwrap())
}

pub(crate) async fn try_start(host: Host, routes: Vec<Route>) -> Result<Runtime> {
    let routes = Adds("routes", routes, vec![]);
    Runtime::builder().plugin(host).plugin(routes).start().await
}

/// `/echo`, which answers with the request's body.
pub(crate) fn echo() -> Route {
    Route::from_fn("/echo", |request: Request<Body>| async {
        Response::new(request.into_body())
    })
}

/// `/wait`, which answers when it is told to.
#[derive(Default)]
pub(crate) struct Gate {
    pub(crate) entered: Notify,
    pub(crate) open: Notify,
}

impl Gate {
    pub(crate) fn new() -> (Arc<Self>, Route) {
        let gate = Arc::new(Self::default());
        let shared = Arc::clone(&gate);
        let route = Route::from_fn("/wait", move |_| {
            let gate = Arc::clone(&shared);
            async move {
                gate.entered.notify_one();
                gate.open.notified().await;
                Response::new(Body::from("released"))
            }
        });
        (gate, route)
    }
}

#[derive(Debug)]
pub(crate) struct Answer {
    pub(crate) status: u16,
    pub(crate) head: String,
    pub(crate) body: String,
}

pub(crate) async fn soon<T>(work: impl Future<Output = T>) -> T {
    let done = tokio::time::timeout(Duration::from_secs(60), work).await;
    done.expect("it never happened")
}

pub(crate) async fn open(address: SocketAddr, bytes: &str) -> TcpStream {
    let mut stream = TcpStream::connect(address).await.unwrap();
    soon(stream.write_all(bytes.as_bytes())).await.unwrap();
    stream
}

/// Reads until the server closes. Nothing at all has the status 0.
pub(crate) async fn answer(mut stream: TcpStream) -> Answer {
    let mut text = String::new();
    soon(stream.read_to_string(&mut text)).await.unwrap();
    let (head, body) = text.split_once("\r\n\r\n").unwrap_or_default();
    Answer {
        status: head
            .split(' ')
            .nth(1)
            .map_or(0, |code| code.parse().unwrap()),
        head: head.to_owned(),
        body: body.to_owned(),
    }
}

pub(crate) fn head(target: &str, headers: &str) -> String {
    format!("{target} HTTP/1.1\r\nconnection: close\r\n{headers}\r\n\r\n")
}

pub(crate) async fn send(address: SocketAddr, target: &str, headers: &str) -> Answer {
    answer(open(address, &head(target, headers)).await).await
}

pub(crate) async fn get(address: SocketAddr, path: &str) -> Answer {
    send(address, &format!("GET {path}"), "host: localhost").await
}
