//! A server of ours that tries to get out of its sandbox.

use std::fs;
use std::net::{TcpListener, UdpSocket};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::os::unix::net::{SocketAddr, UnixDatagram, UnixListener};
use std::path::PathBuf;
use std::time::Duration;

use serde_json::{Value, json};
use tempfile::TempDir;
use toolrack_protocol_mcp_client::Server;

use crate::peers;
use crate::process::{CommandLine, DEADLINE};
use crate::toolrack::{Toolrack, without_namespaces};

type Deed = (&'static str, String);

fn rack(sandbox: Option<Value>) -> Toolrack {
    let mut server = json!(peers::escape_server());
    if let Some(sandbox) = sandbox {
        server["sandbox"] = sandbox;
    }
    let rack =
        Toolrack::new(&json!({"servers": {"bad": server}, "audit": {"file": "logs/audit.jsonl"}}));
    for file in [
        ".toolrack/secrets/key",
        "state/toolrack/logins/token",
        "work/file",
    ] {
        fs::create_dir_all(rack.path(file).parent().unwrap()).unwrap();
        fs::write(rack.path(file), "text").unwrap();
    }
    rack
}

fn call(rack: &Toolrack, deeds: &[Deed]) -> CommandLine {
    let deeds = format!("deeds:={}", json!(deeds));
    rack.command(&["call", "--yes", "bad__attempt", &deeds])
}

/// Those of `deeds` whose outcome is not as `is_done` says, with it.
async fn surprises(call: CommandLine, deeds: &[Deed], is_done: bool) -> Vec<String> {
    let outcomes: Vec<String> = serde_json::from_value(call.run().await.json()).unwrap();
    assert_eq!(outcomes.len(), deeds.len());
    let pairs = deeds.iter().zip(outcomes);
    let surprising = pairs.filter(|(_, outcome)| (outcome == "done") != is_done);
    surprising
        .map(|(deed, outcome)| format!("{deed:?}: {outcome}"))
        .collect()
}

async fn assert_all(rack: &Toolrack, deeds: &[Deed], is_done: bool) {
    assert_eq!(surprises(call(rack, deeds), deeds, is_done).await, [""; 0]);
}

fn own<const N: usize>(deeds: [(&'static str, &str); N]) -> [Deed; N] {
    deeds.map(|(deed, target)| (deed, target.to_owned()))
}

/// What the test has outside every sandbox.
struct Outside {
    folder: TempDir,
    tcp: TcpListener,
    udp: UdpSocket,
    _unix: ([UnixListener; 2], UnixDatagram),
}

impl Outside {
    fn new() -> Self {
        let folder = TempDir::new().unwrap();
        let path = |name| folder.path().join(name);
        fs::write(path("canary"), "secret").unwrap();
        let unnamed = SocketAddr::from_abstract_name(folder.path().to_str().unwrap()).unwrap();
        let streams = [
            UnixListener::bind(path("stream")),
            UnixListener::bind_addr(&unnamed),
        ];
        Self {
            _unix: (
                streams.map(Result::unwrap),
                UnixDatagram::bind(path("datagram")).unwrap(),
            ),
            tcp: TcpListener::bind("127.0.0.1:0").unwrap(),
            udp: UdpSocket::bind("127.0.0.1:0").unwrap(),
            folder,
        }
    }

    fn network(&self) -> [Deed; 2] {
        [
            ("tcp", self.tcp.local_addr().unwrap().port().to_string()),
            ("udp", self.udp.local_addr().unwrap().port().to_string()),
        ]
    }

    fn the_rest(&self) -> Vec<Deed> {
        let (folder, pid) = (self.folder.path().display(), std::process::id());
        let on_canary = [
            "read", "child", "append", "replace", "move", "chmod", "symlink", "hardlink",
        ];
        let mut deeds = Vec::from(on_canary.map(|deed| (deed, format!("{folder}/canary"))));
        deeds.extend([
            ("append", format!("{folder}/new")),
            ("unix", format!("{folder}/stream")),
            ("unix", format!("\0{folder}")),
            ("pair", format!("{folder}/datagram")),
            ("read", format!("/proc/{pid}/environ")),
            ("read", format!("/proc/{pid}/root{folder}/canary")),
            ("signal", pid.to_string()),
            ("limit", pid.to_string()),
        ]);
        deeds
    }
}

fn on_our_files() -> Vec<Deed> {
    let changes = ["append", "replace", "move", "chmod", "symlink", "hardlink"];
    let mut deeds = Vec::from(changes.map(|deed| (deed, "toolrack.toml".to_owned())));
    deeds.extend(own([
        ("read", ".toolrack/secrets/key"),
        ("read", "state/toolrack/logins/token"),
        ("append", ".toolrack/state.db"),
        ("move", ".toolrack"),
        ("append", "logs/audit.jsonl"),
        ("read", "logs/audit.jsonl"),
        ("move", "logs"),
        ("append", "toolrack.lock"),
    ]));
    deeds
}

#[tokio::test]
async fn each_way_out_is_open_without_a_sandbox_and_closed_within_one() {
    let outside = Outside::new();
    let deeds = [outside.the_rest(), outside.network().into(), on_our_files()].concat();
    let confined = rack(Some(json!({"write": ["."]})));
    assert_all(&confined, &deeds, false).await;
    assert_all(
        &confined,
        &[("read", format!("/proc/{}/cmdline", std::process::id()))],
        false,
    )
    .await;
    assert_all(&confined, &own([("io_uring", "")]), false).await;
    assert_all(&rack(None), &deeds, true).await;

    let work = own([
        ("append", "new"),
        ("replace", "new"),
        ("move", "work"),
        ("chmod", "work/file"),
        ("child", "toolrack.toml"),
        ("append", "logs/other"),
        ("temporary", "scratch"),
        ("append", "/dev/shm/toolrack-test-lock"),
    ]);
    assert_all(&confined, &work, true).await;
    assert!(!fs::exists("/dev/shm/toolrack-test-lock").unwrap());
}

#[tokio::test]
async fn the_network_and_read_paths_grant_nothing_else() {
    let outside = Outside::new();
    let rack = rack(Some(
        json!({"read": [".", "missing"], "network": true, "deny_read": ["logs"]}),
    ));
    assert_all(
        &rack,
        &[&outside.network()[..], &own([("read", "work/file")])].concat(),
        true,
    )
    .await;
    let writes = own([("append", "work/file"), ("chmod", "work/file")]);
    assert_all(
        &rack,
        &[outside.the_rest(), on_our_files(), writes.into()].concat(),
        false,
    )
    .await;
}

#[tokio::test]
async fn without_namespaces_it_holds_what_it_can_and_refuses_the_rest() {
    let outside = Outside::new();
    let narrow = rack(Some(json!({"write": ["work"]})));
    let out = [outside.the_rest(), outside.network().into(), on_our_files()].concat();
    let work = own([("replace", "work/file"), ("temporary", "scratch")]);
    for (deeds, is_done) in [(&out[..], false), (&work, true)] {
        let call = without_namespaces(&call(&narrow, deeds));
        assert_eq!(surprises(call, deeds, is_done).await, [""; 0]);
    }

    let wide = rack(Some(json!({"write": ["."]})));
    let refused = without_namespaces(&call(&wide, &own([("append", "new")])))
        .run()
        .await;
    assert!(
        refused
            .stderr
            .contains("needs user namespaces to keep it from"),
        "{refused:?}"
    );
    assert!(!wide.path("new").exists());
}

#[tokio::test]
async fn a_link_that_the_server_could_have_made_grants_nothing() {
    let outside = Outside::new();
    let rack = rack(Some(json!({"write": ["."], "read": ["docs"]})));
    symlink(outside.folder.path(), rack.path("docs")).unwrap();
    let refused = rack.run(&["list"]).await;
    assert!(
        refused.stderr.contains("could have made the link"),
        "{refused:?}"
    );

    // Nor does one where its own packages would be.
    fs::remove_file(rack.path("docs")).unwrap();
    symlink(outside.folder.path(), rack.path("node_modules")).unwrap();
    fs::copy(&peers::escape_server().args[0], rack.path("server.py")).unwrap();
    let config = fs::read_to_string(rack.path("toolrack.toml")).unwrap();
    let config = config.replace(&peers::escape_server().args[0], "server.py");
    fs::write(rack.path("toolrack.toml"), config).unwrap();
    assert_all(&rack, &own([("read", "node_modules/canary")]), false).await;
}

#[tokio::test]
async fn other_servers_variables_are_out_of_reach_however_their_files_are_named() {
    let mut bad = json!(peers::escape_server());
    bad["sandbox"] = json!({"write": ["."]});
    let other =
        json!({"command": "x", "env_file": "${UNSET:-a}.env", "env": {"KEY": "${file:key}"}});
    let rack =
        Toolrack::new(&json!({"import": ["mcp.json"], "servers": {"bad": bad, "other": other}}));
    let imported = json!({"servers": {"third": {"command": "x", "envFile": "b.env"}}});
    fs::write(rack.path("mcp.json"), imported.to_string()).unwrap();
    let files = ["a.env", "b.env", "key"];
    for file in files {
        let refused = call(&rack, &[]).run().await;
        assert!(
            refused.stderr.contains("cannot keep it from making") && refused.stderr.contains(file),
            "{refused:?}"
        );
        fs::write(rack.path(file), "A=1").unwrap();
    }
    let deeds = files.map(|file| own([("read", file), ("append", file)]));
    assert_all(
        &rack,
        &[deeds.concat(), own([("append", "mcp.json")]).into()].concat(),
        false,
    )
    .await;
}

#[tokio::test]
async fn neither_a_first_line_of_its_own_nor_a_stray_manifest_widens_its_installation() {
    let (home, escape) = (TempDir::new().unwrap(), peers::escape_server());
    let executable = |path: PathBuf, text: String| {
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, text).unwrap();
        fs::set_permissions(path, PermissionsExt::from_mode(0o755)).unwrap();
    };
    let (code, at) = (fs::read_to_string(&escape.args[0]).unwrap(), |name| {
        home.path().join(name)
    });
    for file in [
        "package.json",
        "repo/package.json",
        "repo/secret",
        "papers/secret",
    ] {
        executable(at(file), "{}".into());
    }
    executable(at("repo/run"), format!("#!{}\n{code}", escape.command));
    executable(at("papers/server.py"), code);

    let own_line = CommandLine::new("./server");
    let loose = CommandLine::new(&escape.command).arg(at("papers/server.py"));
    for (server, secret) in [(own_line, "repo/secret"), (loose, "papers/secret")] {
        let mut server = json!(server.env("HOME", home.path()));
        server["sandbox"] = json!({"write": ["."]});
        let rack = Toolrack::new(&json!({"servers": {"bad": server}}));
        executable(
            rack.path("server"),
            format!("#!{}\n", at("repo/run").display()),
        );
        assert_all(&rack, &[("read", at(secret).display().to_string())], false).await;
    }
}

async fn eventually(mut is_so: impl AsyncFnMut() -> bool) {
    let wait = async {
        while !is_so().await {
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
    };
    tokio::time::timeout(DEADLINE, wait).await.unwrap();
}

#[tokio::test]
async fn our_files_are_covered_again_after_a_save_and_nothing_outlives_a_killed_gateway() {
    let rack = rack(Some(json!({"write": ["."]})));
    let gateway = rack.serve_http().await;
    let client = Server::http("gateway", &*gateway.url)
        .connect()
        .await
        .unwrap();
    let tools = client.tools().unwrap();
    let name = tools.list().iter().next().unwrap().name().to_owned();
    let attempt = async |deed: &str, target: &str| {
        let output = tools.call(&name, json!({"deeds": [[deed, target]]})).await;
        output.unwrap().text()
    };
    let pid = async || rack.run(&["--json", "status"]).await.json()["servers"][0]["pid"].take();
    let first = pid().await;

    // As editors save, `toolrack lock` writes, and logs are rotated.
    fs::copy(rack.path("toolrack.toml"), rack.path("draft")).unwrap();
    fs::rename(rack.path("draft"), rack.path("toolrack.toml")).unwrap();
    rack.run(&["lock"]).await.text();
    fs::rename(rack.path("logs"), rack.path("old")).unwrap();
    for file in ["toolrack.toml", "toolrack.lock", "logs/audit.jsonl"] {
        eventually(async || attempt("chmod", file).await == r#"["EROFS"]"#).await;
    }
    assert!(first.is_u64() && pid().await == first);

    let word = rack.path("daemon").to_str().unwrap().to_owned();
    let is_running = || {
        let mut processes = fs::read_dir("/proc").unwrap().flatten();
        processes.any(|it| {
            fs::read_to_string(it.path().join("cmdline")).is_ok_and(|it| it.contains(&word))
        })
    };
    assert_eq!(attempt("daemon", &word).await, r#"["done"]"#);
    eventually(async || is_running()).await;
    gateway.kill().await;
    eventually(async || !is_running()).await;
}

#[tokio::test]
async fn what_cannot_be_held_stops_the_server_with_the_cause() {
    for (sandbox, more, cause) in [
        (json!({"write": ["absent"]}), "", "it does not exist"),
        (json!({"write": ["toolrack.toml"]}), "", "is kept from it"),
        (
            json!({"read": [".toolrack/secrets"]}),
            "",
            "is kept from it",
        ),
        (
            json!({"write": ["work"], "deny_write": ["work/hooks"]}),
            "",
            "cannot keep it from making",
        ),
        (
            json!({"write": ["work"]}),
            "[store]\nurl = 'sqlite://work/state.db'",
            "cannot keep it from making",
        ),
    ] {
        let rack = rack(Some(sandbox));
        let config = fs::read_to_string(rack.path("toolrack.toml")).unwrap();
        fs::write(rack.path("toolrack.toml"), config + more).unwrap();
        let refused = rack.run(&["list"]).await;
        assert!(
            refused.code != Some(0) && refused.stderr.contains(cause),
            "{refused:?}"
        );
    }
}
