//! An MCP client of 2025-11-25 on a gateway's stdio, as an editor is.

use std::collections::VecDeque;

use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, Lines};
use tokio::process::{Child, ChildStdout};
use toolrack_testkit::mcp::{MockServer, MockTool, Step};

use crate::project::{Finished, Project, finish, in_time};

/// A server whose tools `read` and `write` answer with `answer`.
pub(crate) fn reader_and_writer(answer: &str) -> MockServer {
    let answer = Step::Text(answer.into());
    MockServer::new().tools([
        MockTool::new("read", [answer.clone()]).field("annotations", r#"{"readOnlyHint":true}"#),
        MockTool::new("write", [Step::Write, answer]),
    ])
}

pub(crate) struct Client {
    pub(crate) child: Child,
    output: Lines<BufReader<ChildStdout>>,
    /// What has been read, and nobody has asked for.
    pub(crate) unclaimed: VecDeque<Value>,
    last_id: u64,
}

impl Client {
    pub(crate) async fn start(project: &Project, args: &[&str]) -> Self {
        Self::greet(project.spawn(args), json!({"elicitation": {}})).await
    }

    pub(crate) async fn greet(mut child: Child, capabilities: Value) -> Self {
        let mut client = Self {
            output: BufReader::new(child.stdout.take().unwrap()).lines(),
            child,
            unclaimed: VecDeque::new(),
            last_id: 0,
        };
        let info = json!({"name": "test-editor", "version": "1"});
        let hello = json!({"protocolVersion": "2025-11-25", "capabilities": capabilities, "clientInfo": info});
        assert!(client.request("initialize", hello).await["result"].is_object());
        client
    }

    pub(crate) async fn send(&mut self, message: Value) {
        self.send_together([message]).await;
    }

    pub(crate) async fn send_together(&mut self, messages: impl IntoIterator<Item = Value>) {
        let lines = String::from_iter(messages.into_iter().map(|mut message| {
            message["jsonrpc"] = "2.0".into();
            format!("{message}\n")
        }));
        let input = self.child.stdin.as_mut().unwrap();
        input.write_all(lines.as_bytes()).await.unwrap();
    }

    /// The first message that `is_wanted`, which may have come already.
    pub(crate) async fn take(&mut self, is_wanted: impl Fn(&Value) -> bool) -> Value {
        in_time(async {
            loop {
                if let Some(place) = self.unclaimed.iter().position(&is_wanted) {
                    return self.unclaimed.remove(place).unwrap();
                }
                let line = self.output.next_line().await.unwrap();
                let line =
                    line.unwrap_or_else(|| panic!("the gateway ended: {:?}", self.unclaimed));
                self.unclaimed
                    .push_back(serde_json::from_str(&line).unwrap());
            }
        })
        .await
    }

    pub(crate) async fn heard(&mut self, method: &str) -> Value {
        self.take(|it| it["method"] == method).await
    }

    pub(crate) async fn begin(&mut self, method: &str, params: Value) -> u64 {
        self.last_id += 1;
        let id = self.last_id;
        self.send(json!({"id": id, "method": method, "params": params}))
            .await;
        id
    }

    pub(crate) async fn reply(&mut self, id: u64) -> Value {
        self.take(|it| it["id"] == id && it.get("method").is_none())
            .await
    }

    pub(crate) async fn request(&mut self, method: &str, params: Value) -> Value {
        let id = self.begin(method, params).await;
        self.reply(id).await
    }

    pub(crate) async fn begin_call(&mut self, tool: &str, arguments: Value) -> u64 {
        let params = json!({"name": tool, "arguments": arguments, "_meta": {"progressToken": "p"}});
        self.begin("tools/call", params).await
    }

    /// The text of a call's result, or of its error.
    pub(crate) async fn outcome(&mut self, id: u64) -> String {
        let reply = self.reply(id).await;
        let text = reply["result"]["content"][0]["text"].as_str();
        text.or(reply["error"]["message"].as_str())
            .unwrap()
            .to_owned()
    }

    pub(crate) async fn call(&mut self, tool: &str) -> String {
        let id = self.begin_call(tool, json!({})).await;
        self.outcome(id).await
    }

    /// Makes a call and gives its question `answer`. It gives the question and the outcome.
    pub(crate) async fn call_answering(
        &mut self,
        tool: &str,
        arguments: Value,
        answer: Value,
    ) -> (Value, String) {
        let id = self.begin_call(tool, arguments).await;
        let mut question = self.heard("elicitation/create").await;
        self.send(json!({"id": question["id"], "result": answer}))
            .await;
        (question["params"].take(), self.outcome(id).await)
    }

    pub(crate) async fn tools(&mut self) -> Vec<String> {
        let reply = self.request("tools/list", json!({})).await;
        let tools = reply["result"]["tools"].as_array().unwrap().iter();
        tools
            .map(|it| it["name"].as_str().unwrap().into())
            .collect()
    }

    pub(crate) async fn close(mut self) -> Finished {
        drop(self.child.stdin.take());
        while in_time(self.output.next_line()).await.unwrap().is_some() {}
        finish(self.child).await
    }
}

pub(crate) fn choice(choice: &str) -> Value {
    json!({"action": "accept", "content": {"choice": choice}})
}
