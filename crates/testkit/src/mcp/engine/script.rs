//! Acts out the steps of a tool or a fault for one request.

use std::{
    collections::BTreeMap,
    env,
    ops::ControlFlow,
    sync::{Arc, atomic::Ordering},
    time::Duration,
};

use serde_json::{Value, json};
use tokio::sync::oneshot;

use super::{
    Frame, Link, Refusal, State, answer, flush, is_modern,
    rpc::{Request, notification, response},
};
use crate::mcp::{Call, Event, Step, json::quote};

pub(super) struct Exchange {
    pub(super) state: Arc<State>,
    pub(super) request: Request,
    pub(super) link: Link,
    pub(super) is_modern: bool,
    pub(super) was_initialized: bool,
    answered: bool,
    suspended: bool,
}

impl Exchange {
    pub(super) fn new(
        state: Arc<State>,
        request: Request,
        link: Link,
        was_initialized: bool,
    ) -> Self {
        let is_modern = is_modern(&state.server(), &request.message);
        Self {
            state,
            request,
            link,
            is_modern,
            was_initialized,
            answered: false,
            suspended: false,
        }
    }

    /// Runs a fault's steps, around the normal answer.
    pub(super) async fn intercept(&mut self, steps: &[Step]) {
        // On Streamable HTTP the normal answer may yet need a status of its own.
        if !self.link.is_streamable_http() || steps.contains(&Step::Hang) {
            self.open(steps).await;
        }
        for step in steps {
            if *step == Step::Proceed {
                answer::normally(self).await;
            } else if self.take(step).await.is_break() {
                return;
            }
        }
        if !self.answered {
            answer::normally(self).await;
        }
    }

    pub(super) async fn run_tool(&mut self, steps: &[Step]) {
        self.open(steps).await;
        for step in steps {
            if self.take(step).await.is_break() {
                return;
            }
        }
        if !self.answered {
            self.echo().await;
        }
    }

    async fn open(&self, steps: &[Step]) {
        if !steps.iter().any(|step| matches!(step, Step::Http(_))) {
            self.link.send(Frame::Open).await;
        }
    }

    async fn take(&mut self, step: &Step) -> ControlFlow<()> {
        let id = self.request.id.clone();
        match step {
            Step::Proceed | Step::Echo => self.echo().await,
            Step::Text(text) => self.complete(&content(text)).await,
            Step::ToolError(text) => self.fail(text).await,
            Step::Result(result) => self.reply(response(&id, result)).await,
            Step::Error { code, message } => self.refuse(&Refusal::new(200, *code, message)).await,
            Step::Reply(text) => self.reply(text.replace("$ID", &id)).await,
            Step::NullIdError => {
                self.reply(Refusal::new(200, -32603, "Internal error").render("null"))
                    .await;
            }
            Step::WrongId => {
                self.reply(response(
                    r#""never-used""#,
                    &self.result(&content("misplaced")),
                ))
                .await;
            }
            Step::Environment => self.structured(&environment()).await,
            Step::Large(bytes) => {
                let text = "x".repeat(*bytes);
                self.complete(&format!(r#""content":[{{"type":"text","text":"{text}"}}]"#))
                    .await;
            }
            Step::Nested(depth) => {
                let nest = "[".repeat(*depth) + "0" + &"]".repeat(*depth);
                self.complete(&format!(
                    r#""content":[],"structuredContent":{{"nest":{nest}}}"#
                ))
                .await;
            }
            Step::Endless => {
                let start = format!(
                    r#"{{"jsonrpc":"2.0","id":{id},"result":{{"content":[{{"type":"text","text":""#
                );
                self.finish(Frame::Endless(start)).await;
            }
            Step::Http(reply) => self.finish(Frame::Http(reply.clone())).await,
            Step::EndResponse => self.finish(Frame::End).await,
            Step::Hang => std::future::pending().await,
            Step::Disconnect => {
                self.flush().await;
                self.link.connection.cancel();
                self.answered = true;
            }
            Step::Exit(status) => {
                self.flush().await;
                self.link.process.exit(*status);
                return ControlFlow::Break(());
            }
            Step::InputRounds(rounds) => return self.input_round(*rounds).await,
            Step::InputRequests(requests) => return self.input_requests(requests).await,
            Step::Ask { method, params } => {
                if let Some(response) = self.ask(method, params).await {
                    self.structured(&response).await;
                }
            }
            Step::Confirm => return self.confirm().await,
            Step::Write => self.state.record(Event::Write(self.call())),
            Step::Sleep(duration) => tokio::time::sleep(*duration).await,
            Step::Progress { count, interval } => self.progress(*count, *interval).await,
            Step::Barrier(size) => self.state.barrier(*size).await,
            Step::Send(text) => {
                self.link
                    .send(Frame::Message(text.replace("$ID", &id)))
                    .await
            }
            Step::Bytes(bytes) => self.link.send(Frame::Bytes(bytes.clone())).await,
            Step::Stderr(text) => self.state.write_stderr(text),
            Step::Suspend(retry) => {
                self.suspended = self.link.is_streamable_http();
                self.link.send(Frame::Suspend(*retry)).await;
            }
            Step::SetTools(tools) => self.state.set_tools(tools.clone()),
            Step::NotifyToolsChanged(times) => self.state.notify_tools_changed(*times),
            Step::EndSubscriptions => self.state.end_subscriptions(),
            Step::ForgetHandshake => self.link.peer.initialized.store(false, Ordering::SeqCst),
            Step::ForgetSessions => {
                // On Streamable HTTP, waiting would let the client's next request slip in.
                if !self.link.is_streamable_http() {
                    self.flush().await;
                }
                self.state.forget_sessions();
            }
        }
        ControlFlow::Continue(())
    }

    async fn flush(&self) {
        let flushed = flush(&self.link.out);
        if self.suspended {
            // Nobody may ever come to read the rest.
            let _ = tokio::time::timeout(Duration::from_millis(100), flushed).await;
        } else {
            flushed.await;
        }
    }

    pub(super) fn call(&self) -> Call {
        let params = self.request.params();
        Call {
            id: self.request.id.clone(),
            tool: params.string("name").unwrap_or_default(),
            arguments: params.raw("arguments").map(Into::into),
        }
    }

    async fn progress(&self, count: u32, interval: Duration) {
        let token = self.request.params().object("_meta").raw("progressToken");
        for done in 1..=count {
            tokio::time::sleep(interval).await;
            if let Some(token) = token {
                let params = format!(
                    r#"{{"progressToken":{token},"progress":{done},"total":{count},"message":"step {done}"}}"#
                );
                self.link
                    .send(Frame::Message(notification(
                        "notifications/progress",
                        &params,
                    )))
                    .await;
            }
        }
    }

    async fn input_round(&mut self, rounds: u32) -> ControlFlow<()> {
        let done = match self.request.params().string("requestState") {
            Some(state) => state
                .strip_prefix("round-")
                .and_then(|round| round.parse().ok()),
            None => Some(0),
        };
        match done {
            Some(done) if done >= rounds => return ControlFlow::Continue(()),
            Some(done) => {
                self.require_input(&format!(r#""requestState":"round-{}""#, done + 1))
                    .await
            }
            None => {
                self.refuse(&Refusal::new(200, -32602, "Unknown requestState"))
                    .await
            }
        }
        ControlFlow::Break(())
    }

    async fn input_requests(&mut self, requests: &str) -> ControlFlow<()> {
        let Some(responses) = self
            .request
            .params()
            .raw("inputResponses")
            .map(str::to_owned)
        else {
            self.require_input(&format!(r#""inputRequests":{requests}"#))
                .await;
            return ControlFlow::Break(());
        };
        self.structured(&responses).await;
        ControlFlow::Continue(())
    }

    async fn confirm(&mut self) -> ControlFlow<()> {
        const METHOD: &str = "elicitation/create";
        let parse = |text: &str| serde_json::from_str::<Value>(text).unwrap_or_default();
        let arguments = self.call().arguments.unwrap_or_else(|| "{}".into());
        let schema = json!({"type": "object", "properties": {}});
        let form = json!({"message": arguments, "requestedSchema": schema});
        let answer = if !self.is_modern {
            let response = self.ask(METHOD, &form.to_string()).await;
            parse(&response.unwrap_or_default())["result"].clone()
        } else if let Some(responses) = self.request.params().raw("inputResponses") {
            parse(responses)["confirm"].clone()
        } else {
            let requests = json!({"confirm": {"method": METHOD, "params": form}});
            self.require_input(&format!(r#""inputRequests":{requests}"#))
                .await;
            return ControlFlow::Break(());
        };
        let action = answer["action"].as_str().unwrap_or("error");
        if action == "accept" && answer["content"] == parse(&arguments) {
            return ControlFlow::Continue(());
        }
        self.fail(&format!("{action}: not confirmed")).await;
        ControlFlow::Break(())
    }

    async fn require_input(&mut self, members: &str) {
        let result = format!(r#"{{"resultType":"input_required",{members}}}"#);
        self.reply(response(&self.request.id, &result)).await;
    }

    async fn ask(&mut self, method: &str, params: &str) -> Option<String> {
        let (id, method) = (format!("ask-{}", self.state.fresh_id()), quote(method));
        let request =
            format!(r#"{{"jsonrpc":"2.0","id":"{id}","method":{method},"params":{params}}}"#);
        let (asker, answer) = oneshot::channel();
        self.state.asked.lock().insert(id, asker);
        self.link.send(Frame::Message(request)).await;
        answer.await.ok()
    }

    async fn fail(&mut self, text: &str) {
        self.complete(&format!(r#"{},"isError":true"#, content(text)))
            .await;
    }

    async fn echo(&mut self) {
        let arguments = self
            .request
            .params()
            .raw("arguments")
            .unwrap_or("{}")
            .to_owned();
        self.structured(&arguments).await;
    }

    async fn structured(&mut self, json: &str) {
        self.complete(&format!(r#"{},"structuredContent":{json}"#, content(json)))
            .await;
    }

    fn result(&self, members: &str) -> String {
        let kind = if self.is_modern {
            r#""resultType":"complete","#
        } else {
            ""
        };
        format!("{{{kind}{members}}}")
    }

    /// Answers with a result that has these members.
    pub(super) async fn complete(&mut self, members: &str) {
        self.reply(response(&self.request.id, &self.result(members)))
            .await;
    }

    pub(super) async fn refuse(&mut self, refusal: &Refusal) {
        let text = refusal.render(&self.request.id);
        self.finish(Frame::Reply {
            status: refusal.status,
            text,
        })
        .await;
    }

    async fn reply(&mut self, text: String) {
        self.finish(Frame::Reply { status: 200, text }).await;
    }

    async fn finish(&mut self, frame: Frame) {
        self.answered = true;
        self.link.peer.unanswered.lock().remove(&self.request.id);
        self.link.send(frame).await;
    }
}

fn content(text: &str) -> String {
    format!(r#""content":[{{"type":"text","text":{}}}]"#, quote(text))
}

fn environment() -> String {
    let variables: BTreeMap<_, _> = env::vars_os()
        .map(|(name, value)| (name.display().to_string(), value.display().to_string()))
        .collect();
    let cwd = env::current_dir()
        .ok()
        .map(|path| path.display().to_string());
    json!({"env": variables, "cwd": cwd, "pid": std::process::id()}).to_string()
}
