//! Older clients' sessions over HTTP, and calls that outlast a request, on one replica or two.

use serde_json::{Value, json};
use toolrack_core::{MemoryStore, Runtime, ToolDefinition};
use toolrack_http::Auth;
use toolrack_protocol_mcp_server::McpServer;

use crate::callers::Trusting;
use crate::peer::{Web, call, initialize, parse, request, soon, text};
use crate::questions::{able, accept, answering, server};
use crate::shelf::{Shelf, one_more};

const REVISION: &str = "2025-11-25";
const OWNER: (&str, &str) = ("authorization", "Bearer lasting");
const STRANGER: (&str, &str) = ("authorization", "Bearer stranger");

/// Two that share a store, and nothing else.
pub(crate) async fn replicas(server: impl Fn() -> McpServer) -> [Web; 2] {
    let store = MemoryStore::new();
    let replica = async || {
        let rack = Runtime::builder().store(store.clone()).plugin(server());
        Web::start(|host| rack.plugin(host).plugin(Auth::new().strategy(Trusting))).await
    };
    [replica().await, replica().await]
}

pub(crate) struct Session(String);

impl Session {
    pub(crate) async fn begin(web: &Web) -> Self {
        let mut hello = initialize(REVISION);
        hello["params"]["capabilities"] = json!({"elicitation": {}});
        let response = web.post(hello, &[OWNER]).await;
        Self(
            response.headers()["mcp-session-id"]
                .to_str()
                .unwrap()
                .into(),
        )
    }

    fn headers(&self) -> [(&'static str, &str); 3] {
        let revision = ("mcp-protocol-version", REVISION);
        [OWNER, ("mcp-session-id", &self.0), revision]
    }

    pub(crate) async fn post(&self, web: &Web, message: Value) -> reqwest::Response {
        web.post(message, &self.headers()).await
    }

    fn bodiless(&self, web: &Web, method: reqwest::Method) -> reqwest::RequestBuilder {
        let request = web.client.request(method, &web.url);
        let headers = self.headers().into_iter();
        headers.fold(request, |request, (name, value)| {
            request.header(name, value)
        })
    }

    async fn ping(&self, web: &Web) -> u16 {
        let ping = self.post(web, request(9, "ping", json!({})));
        ping.await.status().as_u16()
    }
}

/// Reads an event stream a message at a time.
pub(crate) struct Events {
    response: reqwest::Response,
    unread: String,
    last_id: String,
}

impl Events {
    pub(crate) fn new(response: reqwest::Response) -> Self {
        assert_eq!(response.headers()["content-type"], "text/event-stream");
        let [unread, last_id] = Default::default();
        Self {
            response,
            unread,
            last_id,
        }
    }

    pub(crate) async fn next(&mut self) -> Value {
        loop {
            let Some(end) = self.unread.find('\n') else {
                let chunk = soon(self.response.chunk()).await.unwrap().unwrap();
                self.unread += std::str::from_utf8(&chunk).unwrap();
                continue;
            };
            let line: String = self.unread.drain(..=end).collect();
            match line.trim_end().split_once(": ") {
                Some(("id", id)) => self.last_id = id.to_owned(),
                Some(("data", data)) => return parse(data),
                _ => {}
            }
        }
    }
}

fn yes_to(question: &Value) -> Value {
    assert_eq!(question["method"], "elicitation/create");
    json!({"jsonrpc": "2.0", "id": question["id"], "result": accept()})
}

#[tokio::test]
async fn a_session_serves_its_caller_on_any_replica_until_it_is_deleted() {
    let [here, there] = replicas(server).await;
    let session = Session::begin(&here).await;
    let forged = Session(session.0.replace(REVISION, "2025-06-18"));
    for web in [&here, &there] {
        let stolen = [STRANGER, ("mcp-session-id", &session.0)];
        assert_eq!(web.post(call(1, "ask"), &stolen).await.status(), 404);
        assert_eq!(
            (session.ping(web).await, forged.ping(web).await),
            (200, 404)
        );
    }
    let deleted = session.bodiless(&here, reqwest::Method::DELETE).send();
    assert_eq!(deleted.await.unwrap().status(), 204);
    assert_eq!(session.ping(&here).await, 404);
    soon(async { while session.ping(&there).await != 404 {} }).await;
}

#[tokio::test]
async fn a_session_hears_of_a_change_to_the_list() {
    let shelf = Shelf::new();
    let [here, there] = replicas(|| shelf.server()).await;
    let session = Session::begin(&here).await;
    let stream = session.bodiless(&there, reqwest::Method::GET).send();
    let mut events = Events::new(stream.await.unwrap());
    shelf.offer([ToolDefinition::new("new", "")]);
    let notice = events.next().await;
    assert_eq!(notice["method"], "notifications/tools/list_changed");
}

#[tokio::test]
async fn an_answer_reaches_its_question_from_any_replica_and_from_no_other_session() {
    let [here, there] = replicas(server).await;
    let (session, other) = (Session::begin(&here).await, Session::begin(&here).await);
    let mut events = Events::new(session.post(&here, call(1, "ask")).await);
    for web in [&here, &there] {
        let yes = yes_to(&events.next().await);
        let mut no = yes.clone();
        no["result"] = json!({"action": "decline"});
        other.post(web, no).await;
        assert_eq!(session.post(web, yes).await.status(), 202);
    }
    assert_eq!(text(&events.next().await), r#"1 {"n":1} {"n":1}"#);
}

#[tokio::test]
async fn a_cancellation_reaches_its_call_from_any_replica() {
    let shelf = Shelf::new();
    let [here, there] = replicas(|| shelf.server()).await;
    let session = Session::begin(&here).await;
    let params = json!({"requestId": "c"});
    let cancel = json!({"jsonrpc": "2.0", "method": "notifications/cancelled", "params": params});
    for web in [&here, &there] {
        let cancelling = async {
            one_more(&shelf.entered).await;
            session.post(web, cancel.clone()).await;
            one_more(&shelf.dropped).await;
        };
        let (response, ()) = tokio::join!(session.post(&here, call("c", "wait")), cancelling);
        assert!(!response.text().await.unwrap().contains("result"));
    }
}

#[tokio::test]
async fn a_large_answer_crosses_replicas_and_late_cancellations_do_not_hold_it_up() {
    let [here, there] = replicas(server).await;
    let session = Session::begin(&here).await;
    let params = json!({"requestId": 1});
    let late = json!({"jsonrpc": "2.0", "method": "notifications/cancelled", "params": params});
    for _ in 0..201 {
        session.post(&here, late.clone()).await;
    }
    let mut events = Events::new(session.post(&here, call(1, "ask")).await);
    let long = "x".repeat(20_000);
    for _ in 0..2 {
        let mut yes = yes_to(&events.next().await);
        yes["result"]["content"]["n"] = json!(long);
        assert_eq!(session.post(&there, yes).await.status(), 202);
    }
    assert_eq!(text(&events.next().await).matches(&long).count(), 2);
}

#[tokio::test]
async fn late_answers_do_not_crowd_out_one_for_another_replica() {
    let [here, there] = replicas(server).await;
    let session = Session::begin(&here).await;
    let mut events = Events::new(session.post(&here, call(1, "ask")).await);
    let first = yes_to(&events.next().await);
    for _ in 0..202 {
        assert_eq!(session.post(&here, first.clone()).await.status(), 202);
    }
    let second = yes_to(&events.next().await);
    assert_eq!(session.post(&there, second).await.status(), 202);
    assert_eq!(text(&events.next().await), r#"1 {"n":1} {"n":1}"#);
}

#[tokio::test]
async fn a_broken_response_is_resumed_on_any_replica_and_the_tool_runs_once() {
    let [here, there] = replicas(server).await;
    let session = Session::begin(&here).await;
    let mut events = Events::new(session.post(&here, call(1, "ask")).await);
    for web in [&here, &there] {
        let yes = yes_to(&events.next().await);
        let resume = session.bodiless(web, reqwest::Method::GET);
        let resume = resume.header("last-event-id", &events.last_id);
        drop(events);
        session.post(&here, yes).await;
        events = Events::new(resume.send().await.unwrap());
    }
    assert_eq!(text(&events.next().await), r#"1 {"n":1} {"n":1}"#);
}

#[tokio::test]
async fn past_the_cap_an_idle_session_makes_room_and_a_busy_one_does_not() {
    let [web, _] = replicas(|| server().max_sessions(1)).await;
    let (idle, busy) = (Session::begin(&web).await, Session::begin(&web).await);
    let mut events = Events::new(busy.post(&web, call(1, "ask")).await);
    let first = events.next().await;
    let unkept = idle.post(&web, call(1, "ask")).await.text().await.unwrap();
    assert!(unkept.contains("2 Declined Declined"), "{unkept}");
    busy.post(&web, yes_to(&first)).await;
    assert_eq!(events.next().await["params"]["message"], "Second?");
}

#[tokio::test]
async fn a_modern_callers_rounds_land_on_any_replica_and_are_no_other_callers() {
    let [here, there] = replicas(server).await;
    let ask = async |web: &Web, who, message| {
        parse(&web.post(message, &[who]).await.text().await.unwrap())
    };
    let first = ask(&here, OWNER, able(call(1, "ask"))).await;
    let mut other_arguments = answering(&first, accept());
    other_arguments["params"]["arguments"] = json!({"all": true});
    for (who, message) in [
        (STRANGER, answering(&first, accept())),
        (OWNER, other_arguments),
    ] {
        assert_eq!(ask(&here, who, message).await["error"]["code"], -32602);
    }
    let second = ask(&there, OWNER, answering(&first, accept())).await;
    let done = ask(&here, OWNER, answering(&second, accept())).await;
    assert_eq!(text(&done), r#"1 {"n":1} {"n":1}"#);
}

#[tokio::test]
async fn sessions_that_are_left_make_way_and_lose_nothing() {
    let shelf = Shelf::new();
    let rack = Runtime::builder().plugin(shelf.server());
    let web = Web::start(|host| rack.plugin(host).plugin(Auth::new().strategy(Trusting))).await;
    let (ended, unread) = (Session::begin(&web).await, Session::begin(&web).await);
    let deleted = ended.bodiless(&web, reqwest::Method::DELETE).send();
    assert_eq!(deleted.await.unwrap().status(), 204);
    shelf.offer([ToolDefinition::new("new", "")]);
    let blank = Session::begin(&web).await;

    for _ in 0..1_000 {
        Session::begin(&web).await;
    }
    // Each session in memory has a task.
    let tasks = tokio::runtime::Handle::current()
        .metrics()
        .num_alive_tasks();
    assert!(tasks < 200, "{tasks} tasks");
    shelf.offer([ToolDefinition::new("newer", "")]);
    assert_eq!((blank.ping(&web).await, ended.ping(&web).await), (200, 404));
    for session in [unread, blank] {
        let stream = session.bodiless(&web, reqwest::Method::GET).send();
        let notice = Events::new(stream.await.unwrap()).next().await;
        assert_eq!(notice["method"], "notifications/tools/list_changed");
    }
}
