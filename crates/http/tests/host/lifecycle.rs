use std::sync::Arc;
use std::time::Duration;

use serde_json::json;
use tokio::sync::Notify;
use toolrack_core::{Agent, FnTool, Runtime};

use crate::site::{Adds, Gate, answer, echo, get, loopback, open, soon, start};

#[tokio::test]
async fn while_calls_drain_the_host_is_alive_but_not_ready() {
    let finish = Arc::new(Notify::new());
    let finished = Arc::clone(&finish);
    let slow = FnTool::new("slow", "Waits.", move |(), _call| {
        let finished = Arc::clone(&finished);
        async move {
            finished.notified().await;
            Ok(())
        }
    });
    let host = loopback();
    let handle = host.handle();
    let rack = Runtime::builder()
        .agent(Agent::new("a").tool(slow))
        .plugin(host);
    let rack = rack
        .plugin(Adds("routes", vec![echo()], vec![]))
        .start()
        .await
        .unwrap();
    let at = handle.address().unwrap();
    let tools = rack.tools("a").await.unwrap();

    let probe = async {
        assert_eq!(get(at, "/healthz").await.status, 200);
        assert_eq!(get(at, "/readyz").await.status, 503);
        let refused = get(at, "/echo").await;
        assert_eq!(refused.status, 503);
        assert!(refused.head.contains("retry-after: 1"));
        finish.notify_one();
    };
    let (called, stopped, ()) =
        tokio::join!(biased; tools.call("slow", json!({})), rack.stop(), probe);
    called.unwrap();
    stopped.unwrap();
}

#[tokio::test]
async fn stopping_closes_idle_connections_and_lets_responses_finish() {
    let (gate, route) = Gate::new();
    let (rack, at) = start(loopback().drain_timeout(Duration::MAX), vec![route]).await;
    let idle = open(at, "").await;
    let waiting = tokio::spawn(get(at, "/wait"));
    soon(gate.entered.notified()).await;

    let stopping = tokio::spawn(async move { rack.stop().await });
    assert_eq!(answer(idle).await.status, 0);
    gate.open.notify_one();
    assert_eq!(waiting.await.unwrap().body, "released");
    soon(stopping).await.unwrap().unwrap();
}

#[tokio::test]
async fn a_response_that_outlasts_the_drain_is_cut_off() {
    let (gate, route) = Gate::new();
    let (rack, at) = start(loopback().drain_timeout(Duration::ZERO), vec![route]).await;
    let waiting = tokio::spawn(get(at, "/wait"));
    soon(gate.entered.notified()).await;
    soon(rack.stop()).await.unwrap();
    assert_eq!(waiting.await.unwrap().status, 0);
}

#[tokio::test]
async fn dropping_the_runtime_ends_its_connections() {
    let (gate, route) = Gate::new();
    let (rack, at) = start(loopback(), vec![route]).await;
    let waiting = tokio::spawn(get(at, "/wait"));
    soon(gate.entered.notified()).await;
    drop(rack);
    assert_eq!(waiting.await.unwrap().status, 0);
}
