//! A Streamable HTTP client on one thread, with one kept connection for each call in flight.

use std::cell::{Cell, RefCell};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use futures_util::future::try_join_all;
use http::{HeaderMap, HeaderValue, Method, Request, Response, Uri};
use http_body_util::{BodyExt, Full};
use hyper::client::conn::http1::{SendRequest, handshake};
use hyper_util::rt::TokioIo;
use tokio::net::TcpStream;
use tokio::runtime::Runtime;

use crate::stats::{Sample, Stopwatch};
use crate::workload::{INITIALIZE, INITIALIZED, Load, Subject, check_response};

const SESSION_ID: &str = "mcp-session-id";

type Connection = SendRequest<Full<Bytes>>;

pub(crate) struct Http {
    runtime: Runtime,
    session: Session,
    calls: Cell<u64>,
    calls_in_a_session: Option<u64>,
}

#[derive(Clone)]
struct Session {
    authority: String,
    path: Uri,
    headers: HeaderMap,
}

impl Http {
    pub(crate) fn open(url: &str) -> Result<Self> {
        let url: Uri = url.parse()?;
        let mut session = Session {
            authority: url.authority().context("no host")?.to_string(),
            path: url.path().parse()?,
            headers: HeaderMap::new(),
        };
        let headers = &mut session.headers;
        headers.insert("host", session.authority.parse()?);
        headers.insert("content-type", HeaderValue::from_static("application/json"));
        headers.insert(
            "accept",
            HeaderValue::from_static("application/json, text/event-stream"),
        );
        headers.insert(
            "mcp-protocol-version",
            HeaderValue::from_static("2025-11-25"),
        );

        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_io()
            .build()?;
        runtime.block_on(async { session.begin(&mut session.connect().await?).await })?;
        Ok(Self {
            runtime,
            session,
            calls: Cell::new(0),
            calls_in_a_session: None,
        })
    }

    /// Has each caller begin a new session after that many `calls`. Half of the old ones are ended,
    /// and the others left.
    pub(crate) fn changing_sessions(mut self, calls: u64) -> Self {
        self.calls_in_a_session = Some(calls);
        self
    }

    pub(crate) fn measure(
        &self,
        subject: &Subject,
        load: Load,
        in_flight: usize,
        window: Duration,
    ) -> Result<Sample> {
        let mut watch = Stopwatch::start(window);
        self.call(subject, super::rows_in(load), in_flight, |sent| {
            watch.record(sent)
        })?;
        watch.finish()
    }

    /// As [`Pipes::call`](super::Pipes::call).
    pub(crate) fn call(
        &self,
        subject: &Subject,
        rows: usize,
        in_flight: usize,
        answered: impl FnMut(Instant) -> bool,
    ) -> Result<()> {
        let answered = RefCell::new(answered);
        let caller = async |_| {
            let mut session = self.session.clone();
            let mut connection = session.connect().await?;
            for made in 0_u64.. {
                if let Some(calls) = self
                    .calls_in_a_session
                    .filter(|it| made.is_multiple_of(*it))
                {
                    if made / calls % 2 == 1 {
                        session.send(&mut connection, Method::DELETE, "").await?;
                    }
                    session.begin(&mut connection).await?;
                }
                self.calls.set(self.calls.get() + 1);
                let (n, sent, mut body) = (self.calls.get(), Instant::now(), Vec::new());
                subject.write_call(&mut body, n);
                let response = session.send(&mut connection, Method::POST, body).await?;
                ensure!(
                    check_response(response.body(), rows)? == n,
                    "another call's answer"
                );
                if !answered.borrow_mut()(sent) {
                    break;
                }
            }
            Ok(())
        };
        self.runtime
            .block_on(try_join_all((0..in_flight).map(&caller)))?;
        Ok(())
    }
}

impl Session {
    async fn connect(&self) -> Result<Connection> {
        let socket = TcpStream::connect(&self.authority).await?;
        socket.set_nodelay(true)?;
        let (sender, connection) = handshake(TokioIo::new(socket)).await?;
        tokio::spawn(connection);
        Ok(sender)
    }

    async fn begin(&mut self, connection: &mut Connection) -> Result<()> {
        self.headers.remove(SESSION_ID);
        let greeted = self.send(connection, Method::POST, INITIALIZE).await?;
        if let Some(id) = greeted.headers().get(SESSION_ID) {
            self.headers.insert(SESSION_ID, id.clone());
        }
        self.send(connection, Method::POST, INITIALIZED).await?;
        Ok(())
    }

    async fn send(
        &self,
        connection: &mut Connection,
        method: Method,
        body: impl Into<Bytes>,
    ) -> Result<Response<Bytes>> {
        let mut request = Request::new(Full::new(body.into()));
        (*request.method_mut(), *request.uri_mut()) = (method, self.path.clone());
        *request.headers_mut() = self.headers.clone();
        connection.ready().await?;
        let (head, body) = connection.send_request(request).await?.into_parts();
        ensure!(head.status.is_success(), "HTTP {}", head.status);
        Ok(Response::from_parts(head, body.collect().await?.to_bytes()))
    }
}
