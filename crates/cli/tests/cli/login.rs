//! `login` and `logout`, and the commands that use a log-in.

use std::collections::HashMap;
use std::os::unix::fs::PermissionsExt;
use std::time::Duration;

use axum::extract::Query;
use nix::sys::signal::Signal;
use serde_json::json;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::process::{Child, Command};
use toolrack_testkit::mcp::{Fault, MockServer};

use crate::hosted::Hosted;
use crate::project::*;

type Fields = HashMap<String, String>;

/// Starts a `login`, and gives the address that it prints.
async fn begin(mut command: Command) -> (Child, String) {
    let mut child = command.spawn().unwrap();
    let mut lines = BufReader::new(child.stderr.as_mut().unwrap()).lines();
    let mut said = String::new();
    while let Some(line) = in_time(lines.next_line()).await.unwrap() {
        if line.starts_with("  http") {
            return (child, line.trim().to_owned());
        }
        said += &line;
    }
    panic!("no address was printed: {said}");
}

/// What the issuer was asked, and where it sends the browser once that is granted.
fn agree(address: &str) -> (Fields, String) {
    let Query(asked) = Query::<Fields>::try_from_uri(&address.parse().unwrap()).unwrap();
    let (back, code) = (&asked["redirect_uri"], asked["scope"].replace(' ', "+"));
    let answer = format!("{back}?code={code}&state={}", asked["state"]);
    (asked, answer)
}

async fn paste(command: Command) -> (Finished, Fields) {
    let (mut child, address) = begin(command).await;
    let (asked, answer) = agree(&address);
    let typed = format!("\nnot that\n{answer}\n");
    let stdin = child.stdin.as_mut().unwrap();
    stdin.write_all(typed.as_bytes()).await.unwrap();
    (finish(child).await.exits(0), asked)
}

async fn log_in(project: &Project, words: &[&str]) -> Fields {
    let command = project.command(&[&["login", "--no-browser"], words].concat());
    paste(command).await.1
}

async fn until(mut holds: impl AsyncFnMut() -> bool) {
    in_time(async {
        while !holds().await {
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
    })
    .await;
}

#[tokio::test]
async fn the_browser_gets_the_address_as_one_argument_and_every_command_the_log_in() {
    let hosted = Hosted::start().await;
    let project = Project::new(hosted.table("tracker"));
    let run = project.run(&["--json", "call", "tracker__read"]).await;
    let run = run.exits(3).says("run `toolrack login tracker`");
    assert_eq!(
        (&*run.code(), run.stderr.lines().count()),
        ("LOGIN_REQUIRED", 1)
    );

    project.write("my browser", "#!/bin/sh\necho \"$#: $1\" > opened");
    let browser = project.folder().join("my browser");
    std::fs::set_permissions(&browser, PermissionsExt::from_mode(0o700)).unwrap();
    let mut command = project.command(&["login", "tracker"]);
    command.env("BROWSER", format!("no-such-browser:{}", browser.display()));
    let (child, address) = begin(command).await;
    let opened = || std::fs::read_to_string(project.folder().join("opened")).ok();
    until(async || opened() == Some(format!("1: {address}\n"))).await;
    let answer = agree(&address).1;
    let (origin, query) = answer.split_once("/callback").unwrap();
    let (status, _, page) =
        exchange(origin, &format!("GET /callback{query} HTTP/1.0\r\n\r\n")).await;
    assert!(
        status == 200 && page.contains("You are logged in"),
        "{page}"
    );
    let done = finish(child).await.exits(0);
    assert!(done.stdout.ends_with("with the scope read\n"), "{done:#?}");

    let url = hosted.url();
    for words in [
        &["call", "tracker__read"][..],
        &["call", "read", "--url", &url],
    ] {
        assert_eq!(project.run(words).await.exits(0).stdout, "access-1\n");
    }
    let report = project.run(&["check", "--json"]).await.exits(0).json();
    assert_eq!(report["servers"][0]["login"]["scope"], "read");
    assert_eq!(
        project.files(),
        ["home", "my browser", "opened", "toolrack.toml"]
    );

    let logout = project.run(&["logout", "tracker"]).await;
    logout.exits(0).says("no `revocation_endpoint`");
    let run = project.run(&["list", "--url", &url]).await.exits(3);
    run.says(&format!("run `toolrack login --url {url}`"));
}

#[tokio::test]
async fn a_browser_that_cannot_be_opened_leaves_pasting() {
    let hosted = Hosted::start().await;
    let project = Project::empty();
    let mut command = project.command(&["--json", "login", "--url", &hosted.url()]);
    // A relative state folder would be inside the project.
    command
        .env("BROWSER", "/bin/false")
        .env("XDG_STATE_HOME", "state");
    assert_eq!(paste(command).await.0.json()["scope"], "read");
    assert_eq!(project.files(), ["home"]);
}

#[tokio::test]
async fn mistakes_are_named() {
    let (hosted, local) = (Hosted::start().await, mock(MockServer::new()));
    let plain = "[servers.plain]\nurl = 'http://mcp.test/mcp'\n";
    let project = Project::new(hosted.table("tracker") + &table("local", &local) + plain);
    for (words, said) in [
        (&["login"][..], "a server's name or `--url URL`"),
        (&["login", "https://mcp.test"], "`--url URL`"),
        (&["login", "trakcer"], "`tracker`"),
        (&["logout", "local"], "has no `url`"),
        (&["login", "plain"], "`allow_http`"),
        (&["login", "tracker", "--device"], "device grant"),
    ] {
        project.run(words).await.exits(2).says(said);
    }
}

#[tokio::test]
async fn the_others_go_on_and_a_gateway_picks_up_each_new_log_in() {
    let (hosted, local) = (Hosted::start().await, mock(MockServer::new()));
    let servers = hosted.table("tracker") + &table("local", &local);
    let project = Project::empty();
    project.write("rack.toml", servers);
    let with_config = |words: &[&'static str]| [words, &["-c", "rack.toml"]].concat();

    let list = project
        .run(&with_config(&["list", "--json"]))
        .await
        .exits(0);
    let list = list.says("toolrack login tracker -c /");
    assert!(list.tool_names().contains(&"local__echo".to_owned()));
    project.run(&with_config(&["check"])).await.exits(3);

    let (_gateway, url) = project.serve_http(&with_config(&[])).await;
    let call = async |tool| post_call(&url, "localhost", tool).await.1;
    let refusal = call("tracker__read").await;
    assert!(refusal.contains("LOGIN_REQUIRED"), "{refusal}");
    assert!(
        refusal.contains("run `toolrack login tracker`"),
        "{refusal}"
    );
    assert!(call("tracker2__read").await.contains("TOOL_NOT_FOUND"));

    log_in(&project, &with_config(&["tracker"])).await;
    until(async || call("tracker__read").await.contains("access-1")).await;
    assert!(call("tracker__write").await.contains("the scope `write`"));
    let asked = log_in(&project, &with_config(&["tracker"])).await;
    assert_eq!(asked["scope"], "read write");
    assert!(call("tracker__write").await.contains("access-2"));

    project.run(&with_config(&["logout", "tracker"])).await;
    until(async || call("tracker__read").await.contains("LOGIN_REQUIRED")).await;
}

#[tokio::test]
async fn a_restriction_holds_on_a_server_that_is_logged_in_to_later() {
    let hosted = Hosted::start().await;
    let policy = "permissions.deny = ['tracker__write']\n".to_owned();
    let project = Project::new(policy + &hosted.table("tracker") + "login.scope = 'read write'");
    let (_gateway, url) = project.serve_http(&[]).await;
    log_in(&project, &["tracker"]).await;
    let call = async |tool| post_call(&url, "localhost", tool).await.1;
    until(async || call("tracker__read").await.contains("access-1")).await;
    assert!(call("tracker__write").await.contains("TOOL_NOT_FOUND"));
}

#[tokio::test]
async fn a_servers_own_credentials_win() {
    let hosted = Hosted::start().await;
    let project = Project::new("");
    project.write("token", "Bearer own");
    log_in(&project, &["--url", &hosted.url()]).await;
    let oauth2 = "oauth2 = { client_id = 'c', client_secret = 's', issuer = 'discover' }";
    for (line, status) in [
        ("headers.x-tenant = '${file:token}'", 0),
        ("headers.authorization = '${UNSET:-}'", 0),
        ("headers.Authorization = 'Bearer own'", 3),
        ("headers.authorization = '${file:token}'", 3),
        (oauth2, 2),
    ] {
        project.write("toolrack.toml", hosted.table("tracker") + line);
        let run = project.run(&["call", "tracker__read"]).await.exits(status);
        assert!(!run.stderr.contains("toolrack login"), "{run:#?}");
    }
}

#[tokio::test]
async fn a_server_with_no_issuer_is_not_said_to_need_a_log_in() {
    let (name, value) = ("x-api-key".into(), "k".into());
    let server = MockServer::new().fault(Fault::RequireHeader { name, value });
    let server = server.start();
    let url = server.listen().await.unwrap();
    let run = Project::empty()
        .run(&["--json", "list", "--url", &url])
        .await;
    assert_eq!(run.exits(3).code(), "AUTH_FAILED");
}

#[tokio::test]
async fn imported_and_inline_servers_have_log_ins_too() {
    let hosted = Hosted::start().await;
    let project = Project::empty();
    let oauth = json!({"clientId": "own", "clientSecret": "${SECRET:-hush}", "scopes": "write"});
    let list = json!({"mcpServers": {"tracker": {"url": hosted.url(), "oauth": oauth}}});
    project.write(".mcp.json", list.to_string());
    let asked = log_in(&project, &["tracker", "-c", ".mcp.json"]).await;
    assert_eq!((&*asked["client_id"], &*asked["scope"]), ("own", "write"));
    assert!(asked["redirect_uri"].starts_with("http://localhost:"));
    let run = project
        .run(&["call", "tracker__write", "-c", ".mcp.json"])
        .await;
    assert_eq!(run.exits(0).stdout, "access-1\n");

    let inline = format!("[{{ name = 'wiki', url = '{}' }}]", hosted.url());
    project.write(
        "toolrack.toml",
        format!("agents.a.plugins.mcp_client.external = {inline}"),
    );
    let read = async || project.run(&["call", "wiki__read", "--agent", "a"]).await;
    read()
        .await
        .exits(3)
        .says("`toolrack login wiki --agent a`");
    log_in(&project, &["wiki", "--agent", "a"]).await;
    assert_eq!(read().await.exits(0).stdout, "access-2\n");
}

#[tokio::test]
async fn with_a_key_log_ins_are_in_the_store_which_no_other_server_needs() {
    let (hosted, open) = (Hosted::start().await, MockServer::new().start());
    let open_table = format!("[servers.open]\nurl = '{}'\n", open.listen().await.unwrap());
    let key = "login.key = '${file:key}'\n".to_owned();
    let project = Project::new(key + &hosted.table("tracker") + &open_table);
    project.run(&["call", "open__echo"]).await.exits(0);
    project
        .run(&["login", "tracker"])
        .await
        .exits(3)
        .says("cannot read");

    project.write("key", "a-key-of-sixteen-bytes\n");
    log_in(&project, &["tracker"]).await;
    hosted.revoke_access_token();
    assert_eq!(
        project.run(&["call", "tracker__read"]).await.stdout,
        "access-2\n"
    );
    assert_eq!(project.files(), [".toolrack", "key", "toolrack.toml"]);

    project.write("key", "a-key-that-is-mistyped");
    let logout = project.run(&["logout", "tracker"]).await;
    logout.exits(3).says("check the key");
    project.write("key", "a-key-of-sixteen-bytes");
    project.run(&["call", "tracker__read"]).await.exits(0);
}

#[tokio::test]
async fn neither_a_full_disk_nor_a_signal_costs_the_log_in() {
    let hosted = Hosted::start().await;
    let hurried = "limits.close_timeout = '10ms'\n".to_owned();
    let project = Project::new(hurried + &hosted.table("tracker"));
    log_in(&project, &["tracker"]).await;

    hosted.revoke_access_token();
    let script = "trap '' XFSZ; ulimit -f 0; exec \"$0\" call tracker__read";
    let full = project
        .other_command("/bin/sh", &["-c", script, TOOLRACK])
        .spawn();
    finish(full.unwrap())
        .await
        .exits(1)
        .says("cannot write a log-in");
    assert_eq!(hosted.token_requests.lock().len(), 1);

    for words in [&["call", "tracker__read"][..], &["check"], &["serve"]] {
        hosted.revoke_access_token();
        let before = hosted.token_requests.lock().len();
        let gate = hosted.gate.write().await;
        let mut child = project.spawn(words);
        until(async || hosted.token_requests.lock().len() > before).await;
        send(&child, Signal::SIGTERM);
        let ended = tokio::time::timeout(Duration::from_millis(300), child.wait()).await;
        assert!(ended.is_err(), "{words:?} left its refresh behind");
        drop(gate);
        finish(child).await;
        let run = project.run(&["call", "tracker__read"]).await.exits(0);
        assert_eq!(run.stdout, format!("access-{}\n", before + 1));
    }
}

#[tokio::test]
async fn a_tool_cannot_change_a_log_in_unasked() {
    let files = mock(MockServer::new());
    let project = Project::new(table("files", &files));
    let path = project
        .folder()
        .join("home/.local/state/toolrack/logins/a.json");
    let path = format!("path={}", path.display());
    let open = MockServer::new().start();
    let url = open.listen().await.unwrap();
    for tool in [&["files__write"][..], &["--url", &url, "write"]] {
        let words = [&["--json", "explain"], tool, &[&path]].concat();
        let verdict = project.run(&words).await;
        assert_eq!(verdict.json()["verdict"], "ask", "{verdict:#?}");
    }
}

#[tokio::test]
async fn check_shows_the_log_in_of_a_server_that_fails() {
    let hosted = Hosted::start().await;
    let project = Project::new(hosted.table("tracker"));
    log_in(&project, &["tracker"]).await;
    project.write("toolrack.toml", hosted.table("tracker") + "exclude = ['x']");
    let check = project.run(&["check"]).await.exits(2);
    assert!(check.stdout.contains("has a log-in at "), "{check:#?}");
}
