//! Accepts HTTP connections, records each request, and applies the faults that precede MCP.

use std::{
    collections::HashMap,
    convert::Infallible,
    io,
    net::Ipv4Addr,
    sync::Arc,
    time::{Duration, Instant},
};

use http::{HeaderName, HeaderValue, Request, Uri};
use http_body_util::{BodyExt, Limited};
use hyper::{body::Incoming, server::conn::http1, service::service_fn};
use hyper_util::rt::TokioIo;
use parking_lot::Mutex;
use tokio::{
    net::{TcpListener, TcpSocket, TcpStream},
    sync::mpsc,
    time::sleep,
};
use tokio_util::sync::CancellationToken;

use super::{
    MAX_MESSAGE_BYTES, legacy_sse,
    response::{Response, fixed, gzipped, plain},
    streamable,
};
use crate::mcp::{
    Event, Fault, HttpMode, HttpReply, Message,
    engine::{Frame, Peer, Process, State},
    event::Head,
};

const BIND_PATIENCE: Duration = Duration::from_secs(2);
const RETRY_INTERVAL: Duration = Duration::from_millis(20);
const BACKLOG: u32 = 4096;

/// What the connections to one port share.
pub(super) struct Listener {
    pub(super) state: Arc<State>,
    pub(super) process: Process,
    /// Stands for every client when there are no sessions.
    pub(super) anyone: Arc<Peer>,
    /// The rest of each suspended response, by its last event id.
    pub(super) suspended: Mutex<HashMap<String, mpsc::Receiver<Frame>>>,
}

/// Returns the URL.
pub(in crate::mcp) async fn serve_http(
    state: &Arc<State>,
    port: u16,
) -> io::Result<(String, Process)> {
    let socket = bind(port).await?;
    let url = format!(
        "http://{}{}",
        socket.local_addr()?,
        state.server().http_path()
    );
    let process = state.new_process();
    let listener = Arc::new(Listener {
        state: Arc::clone(state),
        process: process.clone(),
        anyone: Arc::new(Peer::stateless()),
        suspended: Mutex::default(),
    });
    state.spawn(&process.ended, async move {
        if let Some(status) = listener.state.start(None).await {
            return listener.process.exit(status);
        }
        loop {
            match socket.accept().await {
                Ok((stream, _)) => serve_connection(&listener, stream),
                Err(_) => sleep(RETRY_INTERVAL).await,
            }
        }
    });
    Ok((url, process))
}

/// The port of a server that has just ended can take a moment to come free.
async fn bind(port: u16) -> io::Result<TcpListener> {
    let start = Instant::now();
    loop {
        let socket = TcpSocket::new_v4()?;
        #[cfg(unix)]
        socket.set_reuseaddr(true)?;
        match socket
            .bind((Ipv4Addr::LOCALHOST, port).into())
            .and_then(|()| socket.listen(BACKLOG))
        {
            Err(error)
                if error.kind() == io::ErrorKind::AddrInUse && start.elapsed() < BIND_PATIENCE =>
            {
                sleep(RETRY_INTERVAL).await;
            }
            Err(error) => {
                let message = format!("cannot listen on 127.0.0.1:{port}: {error}");
                return Err(io::Error::new(error.kind(), message));
            }
            Ok(listener) => return Ok(listener),
        }
    }
}

fn serve_connection(listener: &Arc<Listener>, stream: TcpStream) {
    listener.state.record(Event::Connected);
    let _ = stream.set_nodelay(true);
    let connection = listener.process.ended.child_token();
    let service = service_fn({
        let (listener, connection) = (Arc::clone(listener), connection.clone());
        move |request| {
            let (listener, connection) = (Arc::clone(&listener), connection.clone());
            async move {
                let response = respond(Arc::clone(&listener), connection, request).await;
                Ok::<_, Infallible>(altered(&listener.state, response))
            }
        }
    });
    listener.state.spawn(&connection, async {
        let _ = http1::Builder::new()
            .serve_connection(TokioIo::new(stream), service)
            .await;
    });
}

async fn respond(
    listener: Arc<Listener>,
    connection: CancellationToken,
    request: Request<Incoming>,
) -> Response {
    let (parts, body) = request.into_parts();
    let Ok(body) = Limited::new(body, MAX_MESSAGE_BYTES).collect().await else {
        return plain(
            413,
            "The body was cut short, or is over the mock server's 64 MiB",
        );
    };
    let headers = parts.headers.iter().map(|(name, value)| {
        (
            name.to_string(),
            String::from_utf8_lossy(value.as_bytes()).into_owned(),
        )
    });
    let head = Head {
        method: parts.method.to_string(),
        path: parts.uri.path().into(),
        query: parts.uri.query().map(Into::into),
        headers: headers.collect(),
    };
    let message = Message::new(&body.to_bytes(), Some(head));
    listener.state.record(Event::Received(message.clone()));

    if message
        .header("origin")
        .is_some_and(|origin| !is_loopback(origin))
    {
        return plain(403, "The mock server serves loopback origins only");
    }
    if let Some(reply) = listener.state.fault(|fault| fixed_reply(fault, &message)) {
        return fixed(reply);
    }
    match listener.state.server().http {
        HttpMode::LegacySse => legacy_sse::respond(listener, connection, message).await,
        HttpMode::Json | HttpMode::Sse => streamable::respond(listener, connection, message).await,
    }
}

/// Applies the faults that act on any response.
fn altered(state: &State, mut response: Response) -> Response {
    let added = state.fault(|fault| match fault {
        Fault::AddHeader { name, value } => HeaderName::try_from(name)
            .ok()
            .zip(HeaderValue::from_bytes(value.as_bytes()).ok()),
        _ => None,
    });
    if let Some((name, value)) = added {
        response.headers_mut().append(name, value);
    }
    if state.has_fault(&Fault::Gzip) {
        gzipped(response)
    } else {
        response
    }
}

fn is_loopback(origin: &str) -> bool {
    origin
        .parse::<Uri>()
        .is_ok_and(|uri| matches!(uri.host(), Some("127.0.0.1" | "localhost" | "[::1]")))
}

fn fixed_reply(fault: &Fault, message: &Message) -> Option<HttpReply> {
    match (fault, message.http_method()?) {
        (Fault::Post(reply), "POST")
        | (Fault::Get(reply), "GET")
        | (Fault::Delete(reply), "DELETE") => Some(reply.clone()),
        (Fault::Redirect { from, status, to }, _) if message.path() == Some(from) => {
            let location = to.replace("$HOST", message.header("host").unwrap_or_default());
            Some(HttpReply::new(*status).header("location", location))
        }
        (Fault::RequireHeader { name, value }, _) if message.header(name) != Some(value) => {
            Some(HttpReply::new(401).header("www-authenticate", "Bearer"))
        }
        _ => None,
    }
}
