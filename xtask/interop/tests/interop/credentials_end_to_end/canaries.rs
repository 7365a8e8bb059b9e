//! No secret reaches a log, an error, an event or `Debug` output, whether things work or fail.

use std::fmt::Write;
use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use jsonwebtoken::{EncodingKey, Header, get_current_timestamp};
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, BufReader};
use tokio::process::Command;
use tokio::sync::oneshot;
use tokio::time::timeout;
use toolrack_config::{Config, DEFAULT_AGENT, Scope};
use toolrack_http::Host;
use toolrack_protocol_mcp_server::McpServer;

use super::planted::{CALLER_KEY, HTTP_SERVERS, JWT_SECRET, Planted, VARIABLES};
use super::recording::record;
use crate::process::DEADLINE;
use crate::toolrack::Toolrack;

#[tokio::test]
async fn the_command_shows_no_secret_at_its_most_verbose() {
    let planted = Planted::start().await;
    let mut shown = String::new();
    for (logins, work) in [(planted.wrong_logins(), false), (planted.logins(), true)] {
        for login in logins {
            let mut check = command(&planted.config(login), &["--json", "check"]);
            let output = timeout(DEADLINE, check.output()).await.unwrap().unwrap();
            let report: Value = serde_json::from_slice(&output.stdout).unwrap();
            let servers = report["servers"].as_array().unwrap().iter();
            let servers = servers.map(|s| (s["name"].as_str().unwrap(), s["ok"] == true));
            assert_outcomes(servers, work, &report.to_string());
            writeln!(
                shown,
                "{report}\n{}",
                String::from_utf8_lossy(&output.stderr)
            )
            .unwrap();
        }
    }

    let [_, approle] = planted.logins();
    let mut gateway = command(&planted.config(approle), &["serve", "--http", "0"]);
    let mut gateway = gateway.spawn().unwrap();
    let mut stderr = BufReader::new(gateway.stderr.take().unwrap());
    let url = loop {
        let mut line = String::new();
        let read = timeout(DEADLINE, stderr.read_line(&mut line)).await;
        assert_ne!(read.unwrap().unwrap(), 0, "{shown}");
        shown += &line;
        if let Some(url) = line.strip_prefix("listening on ") {
            break url.trim().to_owned();
        }
    };
    let calling = async {
        let answers = call_gateway(&planted, &url).await;
        gateway.kill().await.unwrap();
        answers
    };
    let (answers, read) = tokio::join!(
        calling,
        timeout(DEADLINE, stderr.read_to_string(&mut shown))
    );
    read.unwrap().unwrap();
    shown += &answers;

    assert_has(
        &shown,
        &[
            "debug:",
            "cannot use *** *** ***",
            "call to `by_key__echo`: ok",
        ],
    );
    planted.assert_no_secret(&shown);
    println!("{} lines of output hold no secret", shown.lines().count());
}

#[tokio::test]
async fn a_program_that_logs_every_crate_sees_no_secret() {
    let planted = Planted::start().await;
    let mut shown = String::new();
    for (logins, work) in [(planted.wrong_logins(), false), (planted.logins(), true)] {
        for login in logins {
            let config = load(&planted.config(login));
            shown += &record(async move {
                let plan = config.plan(&Scope::all()).await.unwrap();
                let before = format!("{config:#?}\n{plan:#?}");
                let report = plan.check().await.unwrap();
                let servers = report.iter().map(|s| (s.name(), s.outcome().is_ok()));
                assert_outcomes(servers, work, &format!("{report:#?}"));
                format!("{before}\n{report:#?}\n")
            })
            .await;
        }
    }

    let [token, _] = planted.logins();
    let config = load(&planted.config(token));
    let ((announce, announced), (stop, stopped)) = (oneshot::channel(), oneshot::channel());
    let calling = async {
        let url: String = announced.await.unwrap();
        let answers = call_gateway(&planted, &url).await;
        stop.send(()).unwrap();
        answers
    };
    let (log, answers) = tokio::join!(record(serve(config, announce, stopped)), calling);
    shown += &(log + &answers);

    // `reqwest` writes to `log`, and `hyper_util` to `tracing`.
    assert_has(
        &shown,
        &[
            "TRACE",
            " reqwest::",
            " hyper_util::",
            "ToolError",
            "ToolResult",
        ],
    );
    planted.assert_no_secret(&shown);
    println!(
        "{} lines of log, events and errors hold no secret",
        shown.lines().count()
    );
}

fn command(config: &Path, arguments: &[&str]) -> Command {
    let program = Toolrack::new(&json!({})).command(&[]).command;
    let mut command = Command::new(program);
    command.arg("-vv").arg("-c").arg(config).args(arguments);
    command.envs(VARIABLES).env("RUST_LOG", "trace");
    command.stdin(Stdio::null()).stderr(Stdio::piped());
    command.kill_on_drop(true);
    command
}

fn load(config: &Path) -> Config {
    Config::load(config).unwrap().variables(|wanted| {
        let found = VARIABLES.iter().find(|(name, _)| *name == wanted);
        found.map(|(_, value)| (*value).to_owned())
    })
}

/// Serves until `stop`, and gives the events and the `Debug` output of what was running.
async fn serve(
    config: Config,
    url: oneshot::Sender<String>,
    stop: oneshot::Receiver<()>,
) -> String {
    let host = Host::bind("127.0.0.1:0");
    let listening = host.handle();
    let plan = config.plan_http(DEFAULT_AGENT, host).await.unwrap();
    let plan = plan.with(|builder| builder.plugin(McpServer::agent(DEFAULT_AGENT)));
    let rack = plan.start().await.unwrap();
    let mut events = rack.subscribe();
    let tools = rack.tools(DEFAULT_AGENT).await.unwrap();
    let address = listening.address().unwrap();
    url.send(format!("http://{address}/mcp")).unwrap();
    stop.await.unwrap();

    let mut shown = format!("{rack:#?}\n{:#?}\n{tools:#?}\n", rack.agents());
    rack.stop().await.unwrap();
    while let Some(event) = events.recv().await {
        writeln!(shown, "{event:?}").unwrap();
    }
    shown
}

/// Calls every server with good and bad credentials, and gives all that the callers were told.
async fn call_gateway(planted: &Planted, url: &str) -> String {
    let mut answers = String::new();
    let mut call = async |credential: &str, tool: &str, status: i32| {
        let headers = json!({"authorization": format!("Bearer {credential}")});
        let caller = Toolrack::new(&json!({"servers": {"g": {"url": url, "headers": headers}}}));
        let run = caller.run(&["-vv", "call", &format!("g__{tool}")]).await;
        assert_eq!(run.code, Some(status), "{tool}: {run:#?}");
        writeln!(answers, "{}\n{}", run.stdout, run.stderr).unwrap();
    };

    let (now, hour) = (get_current_timestamp(), Duration::from_secs(3600).as_secs());
    let token = jwt(JWT_SECRET, now + hour);
    for credential in [CALLER_KEY, &token] {
        call(credential, "child_revision", 0).await;
        for server in HTTP_SERVERS {
            call(credential, &format!("{server}_echo"), 0).await;
        }
    }
    let (forged, expired) = (
        jwt("another-secret", now + hour),
        jwt(JWT_SECRET, now - hour),
    );
    for credential in ["canary-wrong-caller-key", &forged, &expired] {
        call(credential, "keyed_echo", 3).await;
    }
    planted.turn_hostile();
    for server in HTTP_SERVERS {
        call(&token, &format!("{server}_echo"), 5).await;
    }

    // The servers got their own secrets, which shows that each canary was really in use.
    let received = planted.received();
    let own = [
        "Key canary-header",
        "canary-file",
        "canary-vault-value",
        "key=canary-query",
    ];
    assert_has(&received, &own);
    assert_has(&received, &["/canary-path/", "Basic ", "Bearer eyJ"]);
    for credential in [CALLER_KEY, &token, JWT_SECRET] {
        assert!(!received.contains(credential), "{credential} went upstream");
    }
    answers
}

fn jwt(secret: &str, expiry: u64) -> String {
    let claims = json!({"iss": "test", "aud": "tools", "sub": "caller", "exp": expiry});
    let key = EncodingKey::from_secret(secret.as_bytes()).unwrap();
    jsonwebtoken::encode(&Header::default(), &claims, &key).unwrap()
}

/// Without Vault, only the server with a private key works.
#[track_caller]
fn assert_outcomes<'a>(servers: impl Iterator<Item = (&'a str, bool)>, has_vault: bool, all: &str) {
    let servers: Vec<_> = servers.collect();
    assert_eq!(servers.len(), 14, "{all}");
    for (name, ok) in servers {
        let works = name == "by_key" || has_vault && !name.starts_with("bad_");
        assert_eq!(ok, works, "{name} in {all}");
    }
}

#[track_caller]
fn assert_has(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "no {part:?} in {text}");
    }
}
