//! Bare clients that show exactly what the server sent.

use std::time::Duration;

use http_body_util::BodyExt;
use hyper_util::rt::TokioIo;
use serde_json::{Value, json};
use tokio::{
    io::{AsyncBufReadExt, AsyncRead, AsyncWrite, AsyncWriteExt, BufReader},
    net::TcpStream,
};
use toolrack_testkit::mcp::{MockServer, MockTool, RunningServer, Step};

pub(crate) const LIST_CHANGED: &str = "notifications/tools/list_changed";

pub(crate) async fn soon<T>(future: impl Future<Output = T>) -> T {
    tokio::time::timeout(Duration::from_secs(60), future)
        .await
        .expect("nothing came in time")
}

/// A server with the added tool `it`.
pub(crate) fn scripted(steps: impl IntoIterator<Item = Step>) -> MockServer {
    MockServer::new().tool(MockTool::new("it", steps))
}

pub(crate) fn request(id: u32, method: &str, params: Value) -> Value {
    json!({"jsonrpc": "2.0", "id": id, "method": method, "params": params})
}

pub(crate) fn initialize(revision: &str) -> Value {
    request(
        0,
        "initialize",
        json!({"protocolVersion": revision, "capabilities": {}}),
    )
}

pub(crate) fn list(id: u32) -> Value {
    request(id, "tools/list", json!({}))
}

pub(crate) fn call(id: u32, tool: &str) -> Value {
    request(
        id,
        "tools/call",
        json!({"name": tool, "arguments": {"n": id}}),
    )
}

pub(crate) fn cancelled(id: u32) -> Value {
    json!({"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": id}})
}

pub(crate) fn modern(mut request: Value) -> Value {
    request["params"]["_meta"] = json!({
        "io.modelcontextprotocol/protocolVersion": "2026-07-28",
        "io.modelcontextprotocol/clientCapabilities": {},
    });
    request
}

pub(crate) fn names(reply: &Value) -> Vec<&str> {
    let tools = reply["result"]["tools"].as_array().unwrap();
    tools
        .iter()
        .map(|tool| tool["name"].as_str().unwrap())
        .collect()
}

pub(crate) struct Pipe {
    pub(crate) reader: BufReader<Box<dyn AsyncRead + Unpin>>,
    pub(crate) writer: Box<dyn AsyncWrite + Unpin>,
}

impl Pipe {
    pub(crate) fn new(
        reader: impl AsyncRead + Unpin + 'static,
        writer: impl AsyncWrite + Unpin + 'static,
    ) -> Self {
        Self {
            reader: BufReader::new(Box::new(reader)),
            writer: Box::new(writer),
        }
    }

    pub(crate) fn to(server: &RunningServer) -> Self {
        let (reader, writer) = tokio::io::split(server.connect());
        Self::new(reader, writer)
    }

    pub(crate) async fn initialized(server: MockServer) -> (RunningServer, Self) {
        let server = server.start();
        let mut pipe = Self::to(&server);
        pipe.ask(initialize("2025-11-25")).await;
        (server, pipe)
    }

    pub(crate) async fn send(&mut self, message: impl std::fmt::Display) {
        self.writer
            .write_all(format!("{message}\n").as_bytes())
            .await
            .unwrap();
    }

    pub(crate) async fn line(&mut self) -> Option<String> {
        soon((&mut self.reader).lines().next_line()).await.unwrap()
    }

    pub(crate) async fn next(&mut self) -> Value {
        serde_json::from_str(&self.line().await.expect("the stream ended")).unwrap()
    }

    pub(crate) async fn ask(&mut self, message: impl std::fmt::Display) -> Value {
        self.send(message).await;
        self.next().await
    }
}

/// Makes each request on a connection of its own.
#[derive(Clone)]
pub(crate) struct Http {
    url: http::Uri,
    headers: Vec<(String, String)>,
}

impl Http {
    pub(crate) fn new(url: &str) -> Self {
        Self {
            url: url.parse().unwrap(),
            headers: Vec::new(),
        }
        .with("accept", "application/json, text/event-stream")
    }

    pub(crate) async fn to(server: MockServer) -> (RunningServer, Self) {
        let server = server.start();
        let client = Self::new(&server.listen().await.unwrap());
        (server, client)
    }

    pub(crate) async fn initialized(server: MockServer) -> (RunningServer, Self) {
        let (server, client) = Self::to(server).await;
        (server, client.in_session().await)
    }

    pub(crate) async fn in_session(&self) -> Self {
        let reply = self.post(initialize("2025-11-25")).await;
        self.with("mcp-session-id", reply.header("mcp-session-id").unwrap())
    }

    pub(crate) fn with(&self, name: &str, value: &str) -> Self {
        let mut client = self.clone();
        client.headers.retain(|(own, _)| own != name);
        client.headers.push((name.into(), value.into()));
        client
    }

    pub(crate) fn at(&self, path: &str) -> Self {
        let url = format!("http://127.0.0.1:{}{path}", self.port())
            .parse()
            .unwrap();
        Self {
            url,
            ..self.clone()
        }
    }

    pub(crate) fn port(&self) -> u16 {
        self.url.port_u16().unwrap()
    }

    pub(crate) async fn post(&self, message: Value) -> Reply {
        self.send("POST", message.to_string())
            .await
            .expect("no response")
    }

    pub(crate) async fn get(&self) -> Reply {
        self.send("GET", String::new()).await.expect("no response")
    }

    pub(crate) async fn send(&self, method: &str, body: String) -> Option<Reply> {
        let host = self.url.authority().unwrap().as_str();
        let stream = TokioIo::new(TcpStream::connect(host).await.ok()?);
        let (mut sender, connection) = hyper::client::conn::http1::handshake(stream).await.ok()?;
        tokio::spawn(connection);
        let mut request = http::Request::builder()
            .method(method)
            .uri(self.url.path_and_query().unwrap().as_str())
            .header("host", host);
        for (name, value) in &self.headers {
            request = request.header(name, value.as_bytes());
        }
        let response = soon(sender.send_request(request.body(body).unwrap()))
            .await
            .ok()?;
        Some(Reply {
            response,
            unread: String::new(),
        })
    }
}

pub(crate) struct Reply {
    response: http::Response<hyper::body::Incoming>,
    unread: String,
}

impl Reply {
    pub(crate) fn status(&self) -> u16 {
        self.response.status().as_u16()
    }

    pub(crate) fn header(&self, name: &str) -> Option<&str> {
        Some(self.response.headers().get(name)?.to_str().unwrap())
    }

    pub(crate) async fn chunk(&mut self) -> hyper::Result<Option<String>> {
        let frame = soon(self.response.frame()).await.transpose()?;
        Ok(frame.map(|frame| String::from_utf8(frame.into_data().unwrap().into()).unwrap()))
    }

    /// The rest of the body, or an error if the connection broke.
    pub(crate) async fn text(mut self) -> hyper::Result<String> {
        while let Some(chunk) = self.chunk().await? {
            self.unread += &chunk;
        }
        Ok(self.unread)
    }

    pub(crate) async fn json(self) -> Value {
        assert_eq!(self.header("content-type"), Some("application/json"));
        serde_json::from_str(&self.text().await.unwrap()).unwrap()
    }

    pub(crate) async fn event(&mut self) -> String {
        assert_eq!(self.header("content-type"), Some("text/event-stream"));
        while !self.unread.contains("\n\n") {
            let chunk = self.chunk().await.unwrap().expect("the stream ended");
            self.unread += &chunk;
        }
        let (event, rest) = self.unread.split_once("\n\n").unwrap();
        let event = event.to_owned();
        self.unread = rest.into();
        event
    }

    pub(crate) async fn next(&mut self) -> Value {
        let event = self.event().await;
        serde_json::from_str(event.strip_prefix("event: message\ndata: ").unwrap()).unwrap()
    }
}
