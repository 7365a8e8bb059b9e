//! Replicas of one agent, and a client of theirs.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use http::{Request, Response};
use http_body_util::BodyExt;
use serde_json::{Value, json};
use tokio::sync::Notify;
use toolrack_agent::{AgentExt, RuntimeBuilderExt};
use toolrack_auth_api_key::{ApiKey, ApiKeys};
use toolrack_core::{Agent, Approvals, FnTool, MemoryStore, Runtime, RuntimeBuilder};
use toolrack_http::{Auth, Body, Host, HostService};
use toolrack_protocol_a2a_server::A2aServer;
use toolrack_protocol_a2ui::A2ui;
use toolrack_testkit::model::{Reply, ScriptedModel};
use tower::ServiceExt;

/// What replicas share: the store, the model, and what the tools have seen.
#[derive(Clone)]
pub(crate) struct World {
    pub(crate) store: MemoryStore,
    pub(crate) model: ScriptedModel,
    deploys: Arc<AtomicUsize>,
    pub(crate) hanging: Arc<Notify>,
    pub(crate) dropped: Arc<Notify>,
}

pub(crate) struct Replica {
    pub(crate) rack: Runtime,
    host: HostService,
}

struct OnDrop(Arc<Notify>);

impl Drop for OnDrop {
    fn drop(&mut self) {
        self.0.notify_one();
    }
}

pub(crate) fn server() -> A2aServer {
    A2aServer::new("ops")
}

pub(crate) fn deploy() -> Reply {
    Reply::call("deploy", json!({"to": "live"}))
}

impl World {
    pub(crate) fn new(replies: impl IntoIterator<Item = Reply>) -> Self {
        Self {
            store: MemoryStore::new(),
            model: ScriptedModel::new(replies),
            deploys: Arc::default(),
            hanging: Arc::default(),
            dropped: Arc::default(),
        }
    }

    pub(crate) fn deploys(&self) -> usize {
        self.deploys.load(Ordering::SeqCst)
    }

    pub(crate) fn operator(&self) -> Approvals {
        Approvals::new(self.store.clone())
    }

    /// `deploy` asks, `ship` does the same work unasked, and `hang` never ends.
    pub(crate) fn agent(&self) -> Agent {
        let counted = |name| {
            let count = Arc::clone(&self.deploys);
            FnTool::new(name, "Deploys.", move |_: Value, _call| {
                count.fetch_add(1, Ordering::SeqCst);
                async { Ok("deployed") }
            })
        };
        let world = self.clone();
        let hang = FnTool::new("hang", "Hangs.", move |(), _call| {
            world.hanging.notify_one();
            let guard = OnDrop(Arc::clone(&world.dropped));
            async move {
                let _guard = guard;
                std::future::pending::<toolrack_core::Result<()>>().await
            }
        });
        let agent = Agent::new("ops")
            .description("Runs things.")
            .ask("tool:deploy");
        agent
            .tool(counted("deploy"))
            .tool(counted("ship"))
            .tool(hang)
    }

    pub(crate) fn builder(&self) -> RuntimeBuilder {
        Runtime::builder()
            .model(self.model.clone())
            .store(self.store.clone())
            .plugin(A2ui)
    }

    pub(crate) async fn replica(&self, server: A2aServer) -> Replica {
        self.replica_of(self.agent(), server).await
    }

    /// `ann` and `bob` may run `ops` and `typed`, `kim` may without approving, and the others may not.
    pub(crate) async fn replica_of(&self, agent: Agent, server: A2aServer) -> Replica {
        let key = |name: &str| {
            ApiKey::new(format!("the-api-key-of-{name}"))
                .name(name)
                .agent("ops")
                .may_run(["typed"])
        };
        let keys = ApiKeys::new([
            key("ann"),
            key("bob"),
            key("kim").actions(["a2a"]),
            key("mcp-only").actions(["mcp"]),
        ]);
        let agentless = ApiKeys::new([ApiKey::new("the-api-key-of-no-agent")]);
        let host = Host::embedded();
        let service = host.service();
        let typed = Agent::new("typed").output_schema(json!({"type": "object"}));
        let builder = self
            .builder()
            .agent(agent)
            .agent(typed)
            .plugin(server)
            .plugin(host);
        let rack = builder
            .plugin(
                Auth::new()
                    .strategy(keys.unwrap())
                    .strategy(agentless.unwrap()),
            )
            .start()
            .await
            .unwrap();
        Replica {
            rack,
            host: service,
        }
    }
}

/// The params of a send. `more` adds to the message.
pub(crate) fn message(text: &str, mut more: Value) -> Value {
    (more["messageId"], more["role"]) = (json!(format!("m-{text}")), json!("ROLE_USER"));
    if more["parts"].is_null() {
        more["parts"] = json!([{"text": text}]);
    }
    json!({"message": more})
}

pub(crate) fn state(task: &Value) -> &str {
    let state = task["status"]["state"]
        .as_str()
        .unwrap_or_else(|| panic!("no task: {task}"));
    state.trim_start_matches("TASK_STATE_")
}

impl Replica {
    pub(crate) async fn request(
        &self,
        request: http::request::Builder,
        body: String,
    ) -> Response<Body> {
        let request = request
            .header("host", "localhost:8080")
            .body(Body::from(body));
        self.host.clone().oneshot(request.unwrap()).await.unwrap()
    }

    pub(crate) async fn post(&self, caller: &str, body: String) -> Response<Body> {
        let request = Request::post("/a2a").header("a2a-version", "1.0");
        self.request(
            request.header("authorization", format!("Bearer the-api-key-of-{caller}")),
            body,
        )
        .await
    }

    pub(crate) async fn open(&self, caller: &str, method: &str, params: Value) -> Body {
        let body = json!({"jsonrpc": "2.0", "id": 7, "method": method, "params": params});
        self.post(caller, body.to_string()).await.into_body()
    }

    /// The result, or else the error.
    pub(crate) async fn call(&self, caller: &str, method: &str, params: Value) -> Value {
        let mut reply = json_of(self.open(caller, method, params).await).await;
        assert_eq!(reply["id"], 7);
        let key = if reply["error"].is_null() {
            "result"
        } else {
            "error"
        };
        reply[key].take()
    }

    /// The task that a send by `ann` gives.
    pub(crate) async fn send(&self, text: &str, more: Value) -> Value {
        let mut answer = self.call("ann", "SendMessage", message(text, more)).await;
        answer.get_mut("task").map(Value::take).unwrap_or(answer)
    }

    /// As `send`, without waiting.
    pub(crate) async fn begin(&self, text: &str) -> Value {
        let mut params = message(text, json!({}));
        params["configuration"] = json!({"returnImmediately": true});
        self.call("ann", "SendMessage", params).await["task"].take()
    }

    pub(crate) async fn on(&self, task: &Value, method: &str) -> Value {
        self.call("ann", method, json!({"id": task["id"]})).await
    }
}

pub(crate) async fn json_of(body: Body) -> Value {
    serde_json::from_slice(&body.bytes().await.unwrap()).unwrap()
}

/// The result of the next event.
pub(crate) async fn next(stream: &mut Body) -> Option<Value> {
    loop {
        let frame = stream.frame().await?.unwrap().into_data().unwrap();
        if let Some(data) = frame.strip_prefix(b"data: ") {
            return Some(serde_json::from_slice::<Value>(data).unwrap()["result"].take());
        }
    }
}

/// The answer that a client puts together from the rest of a stream, and the states that it is told.
pub(crate) async fn rest(mut stream: Body) -> (String, Vec<String>) {
    let (mut answer, mut states) = (String::new(), Vec::new());
    while let Some(event) = next(&mut stream).await {
        let Some(update) = event.get("artifactUpdate") else {
            states.push(state(event.get("task").unwrap_or(&event["statusUpdate"])).to_owned());
            continue;
        };
        if update["append"] != true {
            answer.clear();
        }
        answer += update["artifact"]["parts"][0]["text"].as_str().unwrap();
    }
    (answer, states)
}
