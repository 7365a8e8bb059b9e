//! The service as its admin and its tenants use it, over HTTP.

use reqwest::{Method, RequestBuilder, StatusCode};
use serde_json::Value;
use tokio::net::TcpListener;
use tokio::task::JoinHandle;
use toolrack::agent::{Message, ModelRequest};
use toolrack::mcp::{Connection, Server};
use toolrack::{Events, Runtime, json};
use toolrack_testkit::mcp::{MockServer, MockTool, RunningServer, Step};
use toolrack_testkit::model::{Reply, ScriptedModel};

struct Service {
    rack: Runtime,
    url: String,
}

/// Refunds each amount in the message, and answers with the results.
fn script(request: &ModelRequest) -> Reply {
    match request.messages().last().unwrap() {
        Message::User(amounts) => amounts.split(' ').fold(Reply::empty(), |reply, cents| {
            reply.and_call("refund", json!({"cents": cents.parse::<u32>().unwrap()}))
        }),
        Message::ToolResults(all) => Reply::text(String::from_iter(all.iter().map(|it| it.text()))),
        other => panic!("{other:?}"),
    }
}

impl Service {
    async fn start() -> Self {
        let started =
            toolrack_example_service::start(ScriptedModel::from_fn(script), "root".into());
        let (rack, routes) = started.await.unwrap();
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        tokio::spawn(axum::serve(listener, routes).into_future());
        Self { rack, url }
    }

    fn request(&self, method: Method, path: &str) -> RequestBuilder {
        let client = reqwest::Client::builder().no_proxy().build().unwrap();
        client.request(method, format!("{}{path}", self.url))
    }

    async fn admin(&self, method: Method, path: &str, body: Value) -> (StatusCode, Value) {
        let request = self.request(method, &format!("/admin/tenants/{path}"));
        let response = request
            .bearer_auth("root")
            .json(&body)
            .send()
            .await
            .unwrap();
        (response.status(), response.json().await.unwrap_or_default())
    }

    /// Adds a tenant, whose CRM answers `lookup` with `answer`.
    async fn add(&self, tenant: &str, answer: &str) -> RunningServer {
        let lookup = MockTool::new("lookup", [Step::Text(answer.into())]);
        let crm = MockServer::new().tools([lookup]).start();
        let body = json!({"key": format!("key-{tenant}"), "crm": crm.listen().await.unwrap()});
        assert_eq!(self.admin(Method::PUT, tenant, body).await.0, 200);
        crm
    }

    async fn connect(&self, tenant: &str, key: &str) -> toolrack::Result<Connection> {
        let server = Server::http("it", format!("{}/mcp", self.url));
        let server = server.header("x-tenant", tenant);
        let server = server.header("authorization", format!("Bearer key-{key}"));
        server.connect().await
    }

    /// Starts a chat. Once that waits, gives it with the approvals of its tenant.
    async fn chat(&self, tenant: &str, message: &str) -> (JoinHandle<String>, Vec<Value>) {
        let mut events = self.rack.subscribe();
        let request = self.request(Method::POST, "/chat").body(message.to_owned());
        let request = request.header("x-tenant", tenant);
        let sending = request.bearer_auth(format!("key-{tenant}")).send();
        let chat = tokio::spawn(async { sending.await.unwrap().text().await.unwrap() });
        assert_eq!(tenant_of(&mut events, "run_end").await, tenant);
        let path = format!("{tenant}/approvals");
        let (_, listed) = self.admin(Method::GET, &path, Value::Null).await;
        (chat, listed.as_array().unwrap().clone())
    }

    async fn decide(&self, tenant: &str, approval: &Value, approve: bool) -> (StatusCode, Value) {
        let path = format!("{tenant}/approvals/{}", approval["id"].as_str().unwrap());
        let body = json!({"approve": approve, "by": "finance", "reason": "the monthly cap"});
        self.admin(Method::POST, &path, body).await
    }
}

/// The tenant of the next event of the type `name`.
async fn tenant_of(events: &mut Events, name: &str) -> String {
    loop {
        let event = events.recv().await.unwrap();
        if event.kind().name() == name {
            return event.caller().unwrap().split_once('#').unwrap().0.into();
        }
    }
}

fn names(connection: &Connection) -> Vec<String> {
    let list = connection.tools().unwrap().list();
    let mut names = Vec::from_iter(list.iter().map(|tool| tool.name().to_owned()));
    names.sort();
    names
}

#[tokio::test]
async fn each_tenant_has_its_own_server_and_the_shared_one() {
    let service = Service::start().await;
    let crm = service.add("acme", "first").await;
    let _other = service.add("globex", "second").await;
    let acme = service.connect("acme", "acme").await.unwrap();
    let expected = ["it__crm_acme_lookup", "it__rates_refund_fee", "it__refund"];
    assert_eq!(names(&acme), expected);
    assert!(service.connect("globex", "acme").await.is_err());

    let mut events = service.rack.subscribe();
    let found = acme.call("crm_acme__lookup", json!({})).await.unwrap();
    assert_eq!(found.text(), "first");
    assert_eq!(tenant_of(&mut events, "tool_result").await, "acme");
    let fee = acme.call("rates__refund_fee", json!({})).await.unwrap();
    assert_eq!(fee.text(), "30 cents");

    let seen = crm.record().seen();
    assert_eq!(seen.calls().len(), 1);
    for message in seen.messages() {
        let sent = format!("{} {:?}", message.text(), Vec::from_iter(message.headers()));
        assert!(!sent.contains("acme"), "{sent}");
    }
}

#[tokio::test]
async fn a_tenant_is_replaced_and_removed_while_another_goes_on() {
    let service = Service::start().await;
    let _crms = [
        service.add("acme", "old").await,
        service.add("globex", "other").await,
    ];
    let acme = service.connect("acme", "acme").await.unwrap();
    let globex = service.connect("globex", "globex").await.unwrap();

    let _moved = service.add("acme", "new").await;
    let found = acme.call("crm_acme__lookup", json!({})).await.unwrap();
    assert_eq!(found.text(), "new");

    let (chat, _) = service.chat("acme", "500").await;
    let mut events = service.rack.subscribe();
    assert_eq!(
        service.admin(Method::DELETE, "acme", Value::Null).await.0,
        200
    );
    assert!(chat.await.unwrap().contains("AGENT_NOT_FOUND"));
    assert!(acme.call("crm_acme__lookup", json!({})).await.is_err());
    assert!(service.rack.agent("acme").is_err());
    assert_eq!(tenant_of(&mut events, "run_end").await, "acme");

    let _namesake = service.add("acme", "").await;
    let (_, approvals) = service.chat("acme", "500").await;
    assert_eq!(approvals.len(), 1);
    let found = globex.call("crm_globex__lookup", json!({})).await.unwrap();
    assert_eq!(found.text(), "other");
}

#[tokio::test]
async fn a_chat_waits_for_the_decisions_on_its_own_tenants_calls() {
    let service = Service::start().await;
    let _crms = [
        service.add("acme", "").await,
        service.add("globex", "").await,
    ];
    let (acme_chat, acme) = service.chat("acme", "500 20").await;
    let (globex_chat, globex) = service.chat("globex", "700").await;
    assert_eq!((acme.len(), globex.len()), (2, 1));
    assert_eq!(globex[0]["arguments"].to_string().matches("700").count(), 1);
    assert_eq!(service.decide("acme", &globex[0], true).await.0, 404);

    for approval in &acme {
        let (_, decided) = service.decide("acme", approval, true).await;
        assert_eq!(decided["decided_by"], "finance");
        assert_eq!(decided["reason"], "the monthly cap");
    }
    let answer = acme_chat.await.unwrap();
    assert!(
        answer.contains(r#""refunded":520"#) && !answer.contains(r#""calls":0"#),
        "{answer}"
    );

    assert!(!globex_chat.is_finished());
    service.decide("globex", &globex[0], false).await;
    let answer = globex_chat.await.unwrap();
    assert!(answer.contains("the monthly cap"), "{answer}");
}

#[tokio::test]
async fn the_admin_routes_refuse_other_keys_and_unfit_tenants() {
    let service = Service::start().await;
    let _crm = service.add("acme", "").await;
    let request = service.request(Method::DELETE, "/admin/tenants/acme");
    let refused = request.bearer_auth("key-acme").send().await.unwrap();
    assert_eq!(refused.status(), 401);

    let body = json!({"key": "k", "crm": format!("{}/nowhere", service.url)});
    assert_eq!(service.admin(Method::PUT, "a.b", body.clone()).await.0, 400);
    assert_eq!(service.admin(Method::PUT, "initech", body).await.0, 502);
    assert_eq!(service.rack.agents().len(), 1);
}
