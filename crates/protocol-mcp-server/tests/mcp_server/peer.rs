//! Clients that send exactly what they are given, on either transport.

use std::fmt::Display;
use std::time::Duration;

use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, DuplexStream, Lines};
use tokio::task::JoinHandle;
use toolrack_core::{Result, Runtime, RuntimeBuilder};
use toolrack_http::Host;
use toolrack_protocol_mcp_server::McpServer;

pub(crate) const MODERN: &str = "2026-07-28";
pub(crate) const VERSION_KEY: &str = "io.modelcontextprotocol/protocolVersion";
pub(crate) const CAPABILITIES_KEY: &str = "io.modelcontextprotocol/clientCapabilities";

pub(crate) async fn soon<T>(work: impl Future<Output = T>) -> T {
    let done = tokio::time::timeout(Duration::from_secs(60), work).await;
    done.expect("it never happened")
}

pub(crate) fn parse(text: &str) -> Value {
    serde_json::from_str(text).unwrap_or_else(|error| panic!("{error}: {text}"))
}

pub(crate) fn request(id: impl Into<Value>, method: &str, params: Value) -> Value {
    json!({"jsonrpc": "2.0", "id": id.into(), "method": method, "params": params})
}

pub(crate) fn call(id: impl Into<Value>, tool: &str) -> Value {
    request(id, "tools/call", json!({"name": tool}))
}

pub(crate) fn initialize(revision: &str) -> Value {
    let client = json!({"name": "test", "version": "1"});
    let params = json!({"protocolVersion": revision, "capabilities": {}, "clientInfo": client});
    request(0, "initialize", params)
}

pub(crate) fn listen(id: impl Into<Value>) -> Value {
    let params = json!({"notifications": {"toolsListChanged": true}});
    modern(request(id, "subscriptions/listen", params))
}

pub(crate) fn modern(request: Value) -> Value {
    with_meta(
        with_meta(request, VERSION_KEY, MODERN),
        CAPABILITIES_KEY,
        json!({}),
    )
}

pub(crate) fn with_meta(mut request: Value, key: &str, value: impl Into<Value>) -> Value {
    request["params"]["_meta"][key] = value.into();
    request
}

pub(crate) fn text(reply: &Value) -> &str {
    let text = reply["result"]["content"][0]["text"].as_str();
    text.unwrap_or_else(|| panic!("no text in {reply}"))
}

/// A client on a byte stream.
pub(crate) struct Pipe {
    pub(crate) input: DuplexStream,
    pub(crate) output: Lines<BufReader<DuplexStream>>,
    pub(crate) served: JoinHandle<Result<()>>,
}

impl Pipe {
    pub(crate) fn new(server: McpServer) -> Self {
        let (input, reader) = tokio::io::duplex(1 << 20);
        let (writer, output) = tokio::io::duplex(1 << 20);
        Self {
            input,
            output: BufReader::new(output).lines(),
            served: tokio::spawn(server.serve(reader, writer)),
        }
    }

    pub(crate) async fn send(&mut self, message: impl Display) {
        let line = format!("{message}\n");
        soon(self.input.write_all(line.as_bytes())).await.unwrap();
    }

    pub(crate) async fn line(&mut self) -> Option<String> {
        soon(self.output.next_line()).await.unwrap()
    }

    pub(crate) async fn next(&mut self) -> Value {
        parse(&self.line().await.unwrap())
    }

    pub(crate) async fn ask(&mut self, message: impl Display) -> Value {
        self.send(message).await;
        self.next().await
    }

    /// Ends the input, and gives all that the server still writes.
    pub(crate) async fn finish(mut self) -> Vec<Value> {
        self.input.shutdown().await.unwrap();
        let mut rest = Vec::new();
        while let Some(line) = self.line().await {
            rest.push(parse(&line));
        }
        soon(self.served).await.unwrap().unwrap();
        rest
    }
}

/// A client of an HTTP endpoint.
pub(crate) struct Web {
    pub(crate) rack: Runtime,
    pub(crate) url: String,
    pub(crate) client: reqwest::Client,
}

impl Web {
    pub(crate) async fn new(server: McpServer) -> Self {
        Self::start(|host| Runtime::builder().plugin(server).plugin(host)).await
    }

    pub(crate) async fn start(build: impl FnOnce(Host) -> RuntimeBuilder) -> Self {
        let host = Host::bind("127.0.0.1:0");
        let handle = host.handle();
        let client = reqwest::Client::builder().no_proxy().tls_certs_only([]);
        Self {
            rack: build(host).start().await.unwrap(),
            url: format!("http://{}/mcp", handle.address().unwrap()),
            client: client
                .redirect(reqwest::redirect::Policy::none())
                .build()
                .unwrap(),
        }
    }

    /// Posts `message` with the headers that suit it, but for `changes`. An empty value removes one.
    pub(crate) async fn post(
        &self,
        message: impl Display,
        changes: &[(&'static str, &str)],
    ) -> reqwest::Response {
        let body = message.to_string();
        let tree: Value = serde_json::from_str(&body).unwrap_or_default();
        let mut wanted = vec![
            ("content-type", "application/json"),
            ("accept", "application/json, text/event-stream"),
        ];
        if let Some(revision) = tree["params"]["_meta"][VERSION_KEY].as_str() {
            wanted.extend([
                ("mcp-protocol-version", revision),
                ("mcp-method", tree["method"].as_str().unwrap()),
                (
                    "mcp-name",
                    tree["params"]["name"].as_str().unwrap_or_default(),
                ),
            ]);
        }
        wanted.retain(|(name, _)| changes.iter().all(|(changed, _)| changed != name));
        let headers = wanted
            .iter()
            .chain(changes)
            .filter(|(_, value)| !value.is_empty());
        let post = self.client.post(&self.url).body(body);
        let post = headers.fold(post, |post, (name, value)| post.header(*name, *value));
        soon(post.send()).await.unwrap()
    }

    pub(crate) async fn ask(&self, message: impl Display) -> Value {
        parse(&self.post(message, &[]).await.text().await.unwrap())
    }
}

/// The messages in a response, whether it is JSON or events.
pub(crate) async fn messages(response: reqwest::Response) -> Vec<String> {
    let is_json = response.headers()["content-type"] == "application/json";
    let body = soon(response.text()).await.unwrap();
    if is_json {
        return vec![body];
    }
    let data = body.lines().filter_map(|line| line.strip_prefix("data: "));
    data.map(str::to_owned).collect()
}

/// Sends one request on each transport, checks that they answer alike, and gives the messages.
pub(crate) async fn on_both(server: McpServer, message: impl Display) -> Vec<String> {
    let web = Web::new(server.clone()).await;
    let over_http = messages(web.post(&message, &[]).await).await;
    let mut pipe = Pipe::new(server);
    pipe.send(message).await;
    for expected in &over_http {
        assert_eq!(pipe.line().await.as_ref(), Some(expected));
    }
    assert_eq!(pipe.finish().await, [] as [Value; 0]);
    over_http
}

/// As [`on_both`], where the reply is the only message.
pub(crate) async fn reply_on_both(server: McpServer, message: impl Display) -> Value {
    let [reply] = on_both(server, message).await.try_into().unwrap();
    parse(&reply)
}
