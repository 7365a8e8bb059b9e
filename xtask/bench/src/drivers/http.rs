//! A Streamable HTTP client on one thread, with one kept connection for each call in flight.

use std::cell::{Cell, RefCell};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use futures_util::future::try_join_all;
use http::{HeaderMap, HeaderValue, Request, Response, Uri};
use http_body_util::{BodyExt, Full};
use hyper::client::conn::http1::{SendRequest, handshake};
use hyper_util::rt::TokioIo;
use tokio::net::TcpStream;
use tokio::runtime::Runtime;

use crate::stats::{Sample, Stopwatch};
use crate::workload::{INITIALIZE, INITIALIZED, Load, check_response, write_call};

pub(crate) struct Http {
    runtime: Runtime,
    session: Session,
    calls: Cell<u64>,
}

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
        runtime.block_on(async {
            let mut connection = session.connect().await?;
            let greeted = session.post(&mut connection, INITIALIZE.into()).await?;
            if let Some(id) = greeted.headers().get("mcp-session-id") {
                session.headers.insert("mcp-session-id", id.clone());
            }
            session.post(&mut connection, INITIALIZED.into()).await
        })?;
        let calls = Cell::new(0);
        Ok(Self {
            runtime,
            session,
            calls,
        })
    }

    pub(crate) fn measure(
        &self,
        prefix: &str,
        load: Load,
        in_flight: usize,
        window: Duration,
    ) -> Result<Sample> {
        let (tool, mut watch) = (format!("{prefix}{}", load.tool()), Stopwatch::start(window));
        self.call(&tool, super::rows_in(load), in_flight, |sent| {
            watch.record(sent)
        })?;
        watch.finish()
    }

    /// As [`Pipes::call`](super::Pipes::call).
    pub(crate) fn call(
        &self,
        tool: &str,
        rows: usize,
        in_flight: usize,
        answered: impl FnMut(Instant) -> bool,
    ) -> Result<()> {
        let answered = RefCell::new(answered);
        let caller = async |_| {
            let mut connection = self.session.connect().await?;
            loop {
                self.calls.set(self.calls.get() + 1);
                let (n, sent, mut body) = (self.calls.get(), Instant::now(), Vec::new());
                write_call(&mut body, tool, n);
                let response = self.session.post(&mut connection, body.into()).await?;
                ensure!(
                    check_response(response.body(), rows)? == n,
                    "another call's answer"
                );
                if !answered.borrow_mut()(sent) {
                    return Ok(());
                }
            }
        };
        self.runtime
            .block_on(try_join_all((0..in_flight).map(&caller)))?;
        Ok(())
    }
}

impl Session {
    async fn connect(&self) -> Result<SendRequest<Full<Bytes>>> {
        let socket = TcpStream::connect(&self.authority).await?;
        socket.set_nodelay(true)?;
        let (sender, connection) = handshake(TokioIo::new(socket)).await?;
        tokio::spawn(connection);
        Ok(sender)
    }

    async fn post(
        &self,
        connection: &mut SendRequest<Full<Bytes>>,
        body: Bytes,
    ) -> Result<Response<Bytes>> {
        let mut request = Request::post(self.path.clone()).body(Full::new(body))?;
        *request.headers_mut() = self.headers.clone();
        connection.ready().await?;
        let (head, body) = connection.send_request(request).await?.into_parts();
        ensure!(head.status.is_success(), "HTTP {}", head.status);
        Ok(Response::from_parts(head, body.collect().await?.to_bytes()))
    }
}
