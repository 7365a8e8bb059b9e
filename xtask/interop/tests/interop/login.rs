//! `toolrack login` against real issuers, and log-ins that many processes refresh.

use std::fs;
use std::time::Duration;

use futures_util::future::join_all;
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, BufReader};
use tokio::time::{Instant, sleep, timeout};
use toolrack_protocol_mcp_client::Server;

use crate::guarded::Guarded;
use crate::issuer::Issuer;
use crate::peers;
use crate::postgres::Postgres;
use crate::process::{CommandLine, DEADLINE, Finished};
use crate::toolrack::{self, Toolrack};

const LONG: Duration = Duration::from_secs(600);
const SHORT: Duration = Duration::from_secs(2);
const LOAD: Duration = Duration::from_secs(30);

/// Runs `login` with Chromium as `$BROWSER`, and also gives what that saw.
async fn log_in(rack: &Toolrack, choice: &str) -> (Finished, Value) {
    let report = rack.path(choice);
    let browser = peers::browser(choice, &report);
    let words = [browser.command].into_iter().chain(browser.args);
    let line = Vec::from_iter(words.map(|word| format!("'{word}'"))).join(" ");
    let login = rack.command(&["-vv", "login", "s"]).env("BROWSER", line);
    let finished = login.run().await;
    assert!(
        finished.stderr.contains("open this address"),
        "{finished:#?}"
    );
    let written = async {
        while !report.exists() {
            sleep(Duration::from_millis(20)).await;
        }
    };
    let waited = timeout(DEADLINE, written).await;
    waited.unwrap_or_else(|_| panic!("the browser left no report: {finished:#?}"));
    let seen = serde_json::from_slice(&fs::read(report).unwrap()).unwrap();
    (finished, seen)
}

/// Runs a `login` that opens no browser, and has `visit` go to the address that it prints.
async fn log_in_by_hand(login: CommandLine, visit: impl AsyncFnOnce(&str)) {
    let flow = async {
        let mut child = login.spawn();
        let (mut stderr, mut said) = (BufReader::new(child.stderr.take().unwrap()), String::new());
        while !said.contains("\n  http") {
            assert_ne!(stderr.read_line(&mut said).await.unwrap(), 0, "{said}");
        }
        visit(said.lines().last().unwrap().trim()).await;
        stderr.read_to_string(&mut said).await.unwrap();
        assert!(child.wait().await.unwrap().success(), "{said}");
    };
    timeout(DEADLINE, flow).await.expect("the log-in ends");
}

fn assert_needs_login(finished: &Finished) {
    assert_eq!(finished.code, Some(3), "{finished:#?}");
    assert!(finished.stderr.contains("run `toolrack login "));
}

#[tokio::test]
async fn fastmcp_needs_only_its_url() {
    let server = peers::listen(&peers::fastmcp_server().arg("oauth"), "/mcp").await;
    let state = tempfile::tempdir().unwrap();
    let command = |words: &[&str]| {
        let command = toolrack::command().args(["--url", &server.url]).args(words);
        command.env("XDG_STATE_HOME", state.path())
    };
    let add = command(&["call", "add", "a=19", "b=23"]);
    assert_needs_login(&add.run().await);

    // FastMCP asks no questions, so following its redirect is all that a browser does.
    let follow = async |address: &str| {
        let browser = reqwest::Client::builder().no_proxy().build().unwrap();
        let page = browser.get(address).send().await.unwrap();
        assert!(page.text().await.unwrap().contains("You are logged in"));
    };
    log_in_by_hand(command(&["login", "--no-browser"]), follow).await;
    assert!(add.run().await.text().contains("42"));
    let report = command(&["--json", "check"]).run().await.json();
    assert_eq!(report["servers"][0]["login"]["scope"], "math");

    // As if an hour had passed. FastMCP ends the log-in if it is shown an expired token.
    let files = fs::read_dir(state.path().join("toolrack/logins")).unwrap();
    let mut files = files.map(|entry| entry.unwrap().path());
    let file = files.find(|it| it.extension().unwrap() == "json").unwrap();
    let read = || serde_json::from_slice::<Value>(&fs::read(&file).unwrap()).unwrap();
    let mut old = read();
    old["tokens"]["requested_at"] = json!(0);
    fs::write(&file, old.to_string()).unwrap();
    assert!(add.run().await.text().contains("42"));
    let new = read();
    assert_ne!(
        new["tokens"]["refresh_token"],
        old["tokens"]["refresh_token"]
    );

    let logout = command(&["--json", "logout"]).run().await.json();
    assert_eq!(logout["revoked"], true);
    assert!(!file.exists());
    fs::write(&file, new.to_string()).unwrap();
    assert_needs_login(&add.run().await);
}

#[tokio::test]
async fn oidc_provider_asks_for_consent_in_chromium() {
    let issuer = Issuer::start(SHORT).await;
    let server = Guarded::start(&issuer).await;
    let config = json!({"servers": {"s": {"url": server.url}}, "audit": {"file": "audit.jsonl"}});
    let rack = Toolrack::new(&config);
    let ping = rack.command(&["-vv", "call", "s__ping"]);

    let (cancelled, seen) = log_in(&rack, "cancel").await;
    assert_eq!(cancelled.code, Some(3), "{cancelled:#?}");
    let pages = ["Sign-in", "Authorize", "You are not logged in"];
    assert_eq!(seen["headings"], json!(pages));
    assert!(seen["text"].as_str().unwrap().contains("access_denied"));
    assert!(!rack.path("state").exists());

    let (login, seen) = log_in(&rack, "agree").await;
    assert!(login.text().contains("with the scope tools"), "{login:#?}");
    let pages = ["Sign-in", "Authorize", "You are logged in"];
    assert_eq!(seen["headings"], json!(pages));

    let mut shown = vec![cancelled, login];
    while issuer.token_requests().await < 3 {
        shown.push(ping.run().await);
        assert_eq!(shown.last().unwrap().text(), "pong\n");
    }
    shown.push(rack.run(&["-vv", "check"]).await);
    assert!(shown.last().unwrap().text().contains("logged in at"));
    shown.push(rack.run(&["-vv", "logout", "s"]).await);
    assert_eq!(issuer.revoked().await, 1, "{shown:#?}");
    shown.push(ping.run().await);
    assert_needs_login(shown.last().unwrap());

    let audit = fs::read_to_string(rack.path("audit.jsonl")).unwrap();
    assert!(audit.contains("s__ping"));
    let (shown, secrets) = (format!("{shown:?}{audit}"), issuer.issued().await);
    assert!(secrets.len() >= 7, "{secrets:?}");
    for secret in secrets {
        assert!(!shown.contains(&secret), "{secret} is in {shown}");
    }
}

#[tokio::test]
async fn oidc_provider_takes_a_code_on_another_device() {
    let issuer = Issuer::start(LONG).await;
    let server = Guarded::start(&issuer).await;
    let rack = Toolrack::new(&json!({"servers": {"s": {"url": server.url}}}));
    let visit = async |address: &str| {
        let browser = peers::browser("agree", &rack.path("report"));
        browser.arg(address).run().await.text();
    };
    log_in_by_hand(rack.command(&["login", "s", "--device"]), visit).await;
    assert_eq!(rack.run(&["call", "s__ping"]).await.text(), "pong\n");
}

/// Calls through a gateway of its own until `end`, four at a time, and says how often.
async fn load_gateway(rack: &Toolrack, end: Instant) -> usize {
    let gateway = rack.serve_http().await;
    let connection = Server::http("g", &gateway.url).connect().await.unwrap();
    let caller = async |_| {
        let mut calls = 0;
        while Instant::now() < end {
            let output = connection.call("s__ping", json!({})).await.unwrap();
            assert_eq!(output.text(), "pong");
            calls += 1;
            sleep(Duration::from_millis(50)).await;
        }
        calls
    };
    let calls = join_all((0..4).map(caller)).await;
    connection.close().await;
    gateway.stop().await;
    calls.iter().sum()
}

async fn assert_still_logged_in(rack: &Toolrack, issuer: &Issuer, calls: &[usize]) {
    sleep(SHORT).await;
    assert_eq!(rack.run(&["call", "s__ping"]).await.text(), "pong\n");
    let (requests, revoked) = (issuer.token_requests().await, issuer.revoked().await);
    println!("calls: {calls:?}; token requests: {requests}");
    assert!(calls.iter().all(|&calls| calls > 0) && requests > 3);
    assert_eq!(revoked, 0);
}

#[tokio::test]
async fn twelve_processes_share_two_second_tokens() {
    let issuer = Issuer::start(SHORT).await;
    let server = Guarded::start(&issuer).await;
    let rack = Toolrack::new(&json!({"servers": {"s": {"url": server.url}}}));
    log_in(&rack, "agree").await.0.text();

    let end = Instant::now() + LOAD;
    let one_after_another = async |_| {
        let mut calls = 0;
        while Instant::now() < end {
            assert_eq!(rack.run(&["call", "s__ping"]).await.text(), "pong\n");
            calls += 1;
        }
        calls
    };
    let (brief, lasting) = tokio::join!(
        join_all((0..8).map(one_after_another)),
        join_all((0..4).map(|_| load_gateway(&rack, end))),
    );
    assert_still_logged_in(&rack, &issuer, &[brief, lasting].concat()).await;
}

#[tokio::test]
async fn two_replicas_share_two_second_tokens_through_postgres() {
    let (issuer, postgres) = tokio::join!(Issuer::start(SHORT), Postgres::start());
    let server = Guarded::start(&issuer).await;
    let config = json!({
        "servers": {"s": {"url": server.url}},
        "store": {"url": postgres.url()},
        "login": {"key": "canary-key-for-log-ins"},
    });
    let replicas = [Toolrack::new(&config), Toolrack::new(&config)];
    log_in(&replicas[0], "agree").await.0.text();

    let end = Instant::now() + LOAD;
    let calls = join_all(replicas.iter().map(|rack| load_gateway(rack, end))).await;
    assert_still_logged_in(&replicas[1], &issuer, &calls).await;

    assert!(replicas.iter().all(|rack| !rack.path("state").exists()));
    let stored = postgres.sql("postgres", "TABLE toolrack_records").await;
    assert!(stored.contains("sealed"), "{stored}");
    assert!(issuer.issued().await.iter().all(|it| !stored.contains(it)));
}
