//! Ten thousand writes while the server is killed at random.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use serde_json::{Value, json};
use tokio::task::JoinSet;
use toolrack_core::{ErrorKind, Result};
use toolrack_protocol_mcp_client::Server;
use toolrack_testkit::mcp::{HttpMode, MockServer, Record, Revision};

use crate::rig::{Client, child, is_running, process, until};

const CALLS: usize = 10_000;
const IN_FLIGHT: usize = 32;
const KILLS: usize = 20;

/// Writes until the calls are used up, never getting ahead of `allowed`.
async fn write(
    client: Client,
    next: Arc<AtomicUsize>,
    allowed: Arc<AtomicUsize>,
) -> Vec<(usize, Result<()>)> {
    let mut outcomes = Vec::new();
    loop {
        let n = next.fetch_add(1, SeqCst);
        if n >= CALLS {
            return outcomes;
        }
        until(|| n < allowed.load(SeqCst)).await;
        let outcome = client.tools.call("s__write", json!({"n": n})).await;
        let own =
            |output: toolrack_core::Output| assert_eq!(output.parse::<Value>().unwrap()["n"], n);
        outcomes.push((n, outcome.map(own)));
    }
}

async fn write_through_kills(
    seed: u64,
    client: Client,
    record: Record,
    mut kill: impl AsyncFnMut(),
) {
    let mut random = fastrand::Rng::with_seed(seed);
    let (next, allowed) = (Arc::<AtomicUsize>::default(), Arc::<AtomicUsize>::default());
    let mut writers = JoinSet::new();
    for _ in 0..IN_FLIGHT {
        writers.spawn(write(
            client.clone(),
            Arc::clone(&next),
            Arc::clone(&allowed),
        ));
    }
    // Each stretch of calls gets one kill, however fast this machine is.
    let stretch = CALLS / KILLS;
    for start in (0..CALLS).step_by(stretch) {
        allowed.store(start + stretch, SeqCst);
        let moment = start + IN_FLIGHT + random.usize(1..stretch / 2);
        while next.load(SeqCst) < moment {
            tokio::task::yield_now().await;
        }
        kill().await;
        client
            .call("echo")
            .await
            .expect("the next call after a kill");
    }
    let outcomes = tokio::time::timeout(Duration::from_secs(50), writers.join_all()).await;
    let outcomes: HashMap<_, _> = outcomes
        .expect("no call hangs")
        .into_iter()
        .flatten()
        .collect();
    assert_eq!(outcomes.len(), CALLS);

    let seen = record.seen();
    let mut ran = HashSet::new();
    for call in seen.writes() {
        let arguments: Value = serde_json::from_str(call.arguments().unwrap()).unwrap();
        let n = arguments["n"].as_u64().unwrap() as usize;
        assert!(ran.insert(n), "call {n} ran twice");
    }
    let mut unknown = 0;
    for (n, outcome) in &outcomes {
        match outcome.as_ref().map_err(|error| error.kind()) {
            Ok(()) => assert!(ran.contains(n), "call {n} succeeded without running"),
            Err(ErrorKind::OutcomeUnknown) => unknown += 1,
            Err(ErrorKind::ServerUnavailable) => {
                assert!(!ran.contains(n), "call {n} ran: {outcome:?}")
            }
            Err(_) => panic!("call {n}: {outcome:?}"),
        }
    }
    println!("{} ran, {unknown} unknown", ran.len());
    assert_eq!(seen.starts().len(), KILLS + 1);
    assert!(unknown > 0, "no kill met a call in flight");
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn no_write_runs_twice_on_stdio() {
    let (program, server) = child(MockServer::new());
    let client = Client::of(server).await;
    write_through_kills(13, client, program.record(), async || {
        let pid = *program.record().seen().starts().last().unwrap();
        rustix::process::kill_process(process(pid), rustix::process::Signal::KILL).unwrap();
        until(|| !is_running(pid)).await;
    })
    .await;
}

async fn on_http(seed: u64, mock: MockServer) {
    let program = mock.program(&crate::LAUNCHER).unwrap();
    let mut server = program.spawn_http().await.unwrap();
    let client = Client::of(Server::http("s", server.url())).await;
    write_through_kills(seed, client, program.record(), async || {
        server.restart().await.unwrap()
    })
    .await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn no_write_runs_twice_on_http_with_sessions() {
    on_http(14, MockServer::new().http(HttpMode::Sse)).await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn no_write_runs_twice_on_stateless_http() {
    on_http(15, MockServer::new().revisions([Revision::V2026_07_28])).await;
}
