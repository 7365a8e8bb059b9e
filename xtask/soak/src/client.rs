//! A plain HTTP client of the gateway. It never sends a request twice.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use reqwest::RequestBuilder;
use serde_json::{Value, json};

use crate::config::TOOLS_KEY;

pub(crate) const MODERN: &str = "2026-07-28";
pub(crate) const LEGACY: &str = "2025-11-25";
const SESSION: &str = "mcp-session-id";

pub(crate) struct Client {
    http: reqwest::Client,
    pub(crate) address: String,
    /// All older callers who take questions share it, so that only ids keep their answers apart.
    session: String,
}

#[derive(Debug, PartialEq)]
pub(crate) enum Answer {
    Result {
        result: Value,
        notices: usize,
    },
    /// A result with `isError`, by the code that starts its text.
    Failure(String),
    RpcError(i64),
    Unauthorized,
}

impl Client {
    pub(crate) async fn connect(address: &str) -> Result<Self> {
        let http = reqwest::Client::builder()
            .no_proxy()
            .retry(reqwest::retry::never())
            // Idle connections are the gateway's descriptors too, so none may outlast a rest.
            .pool_idle_timeout(Duration::from_secs(1))
            .build()?;
        let (address, session) = (address.to_owned(), String::new());
        let mut client = Self {
            http,
            address,
            session,
        };
        let hello = json!({
            "protocolVersion": LEGACY,
            "capabilities": {"elicitation": {}},
            "clientInfo": {"name": "soak", "version": "1"},
        });
        let request = client.mcp(TOOLS_KEY, false, 0, "initialize", hello);
        let response = request.send().await?.error_for_status()?;
        let session = response.headers().get(SESSION).context("no session")?;
        client.session = session.to_str()?.into();
        let ready = json!({"jsonrpc": "2.0", "method": "notifications/initialized"});
        client.tell(&ready).await?;
        Ok(client)
    }

    pub(crate) fn in_session(&self, request: RequestBuilder) -> RequestBuilder {
        request.header(SESSION, &self.session)
    }

    /// Sends a notification or a response in the session.
    pub(crate) async fn tell(&self, message: &Value) -> Result<()> {
        let request = self.in_session(self.post("/mcp", TOOLS_KEY, message));
        let request = request.header("mcp-protocol-version", LEGACY);
        request.send().await?.error_for_status()?;
        Ok(())
    }

    pub(crate) async fn probe(&self) -> Result<()> {
        let request = self.http.get(format!("http://{}/readyz", self.address));
        request.send().await?.error_for_status()?.bytes().await?;
        Ok(())
    }

    pub(crate) fn post(&self, path: &str, key: &str, body: &Value) -> RequestBuilder {
        (self.http.post(format!("http://{}{path}", self.address)))
            .bearer_auth(key)
            .header("content-type", "application/json")
            .header("accept", "application/json, text/event-stream")
            .body(body.to_string())
    }

    pub(crate) fn mcp(
        &self,
        key: &str,
        is_modern: bool,
        id: u64,
        method: &str,
        mut params: Value,
    ) -> RequestBuilder {
        let mut headers = vec![("mcp-protocol-version", LEGACY.to_owned())];
        if is_modern {
            params["_meta"]["io.modelcontextprotocol/protocolVersion"] = json!(MODERN);
            params["_meta"]["io.modelcontextprotocol/clientCapabilities"] =
                json!({"elicitation": {}});
            headers = vec![
                ("mcp-protocol-version", MODERN.into()),
                ("mcp-method", method.into()),
            ];
            headers.extend(params["name"].as_str().map(|it| ("mcp-name", it.into())));
        }
        let body = json!({"jsonrpc": "2.0", "id": id, "method": method, "params": params});
        let request = self.post("/mcp", key, &body);
        (headers.into_iter()).fold(request, |request, (name, value)| {
            request.header(name, value)
        })
    }
}

/// Sends a JSON-RPC request, and reads its response to the end.
pub(crate) async fn answer(request: RequestBuilder) -> Result<Answer> {
    let response = request.send().await?;
    if response.status() == 401 {
        return Ok(Answer::Unauthorized);
    }
    let (status, body) = (response.status(), response.text().await?);
    read(&body).with_context(|| format!("{status}: {body:.200}"))
}

/// The JSON of a plain body, or of each event of a stream.
pub(crate) fn messages(body: &str) -> Result<Vec<Value>> {
    if body.starts_with('{') {
        return Ok(vec![serde_json::from_str(body)?]);
    }
    let events = body.lines().filter_map(|line| line.strip_prefix("data:"));
    // A stream that can be resumed starts with an empty event.
    let events = events.filter(|data| !data.trim().is_empty());
    events.map(|data| Ok(serde_json::from_str(data)?)).collect()
}

pub(crate) fn read(body: &str) -> Result<Answer> {
    let mut messages = messages(body)?;
    let mut last = messages.pop().context("no message")?;
    if let Some(code) = last["error"]["code"].as_i64() {
        return Ok(Answer::RpcError(code));
    }
    let result = last.get_mut("result").context("no result")?.take();
    let is_notice = |message: &Value| message.get("id").is_none();
    ensure!(messages.iter().all(is_notice), "more than one answer");
    if result["isError"] == true {
        let text = result["content"][0]["text"].as_str().unwrap_or_default();
        let (code, _) = text.split_once(':').context("no error code")?;
        return Ok(Answer::Failure(code.into()));
    }
    let notices = messages.len();
    Ok(Answer::Result { result, notices })
}

#[cfg(test)]
mod tests {
    use super::*;

    const PROGRESS: &str = "data: {\"method\":\"notifications/progress\"}\n\n";
    const RESULT: &str = "data: {\"id\":1,\"result\":{}}\n\n";

    #[test]
    fn a_stream_has_exactly_one_answer() {
        let (result, notices) = (json!({}), 1);
        let answer = read(&[PROGRESS, RESULT].concat()).unwrap();
        assert_eq!(answer, Answer::Result { result, notices });
        assert!(read(PROGRESS).is_err());
        assert!(read(&[RESULT, RESULT].concat()).is_err());
    }
}
