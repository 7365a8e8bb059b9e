use std::fs;
use std::os::unix::fs::symlink;

use serde_json::json;
use toolrack_config::Scope;
use toolrack_core::ErrorKind;
use toolrack_testkit::mcp::{Fault, HttpMode, MockServer, MockTool, Revision, Step};

use crate::setup::{config, mock, surroundings, table, tool_names};

#[tokio::test]
async fn relative_paths_start_at_the_files_folder() {
    let (folder, a) = (tempfile::tempdir().unwrap(), mock());
    let root = folder.path().canonicalize().unwrap();
    fs::create_dir(root.join("my data")).unwrap();
    symlink(a.program(), root.join("sh")).unwrap();
    let text = format!(
        "[servers.a]\ncommand = './sh'\nargs = {}\n",
        json!(a.args())
    );

    assert_eq!(
        surroundings(&config(&root, &text, &[])).await["cwd"],
        json!(root)
    );
    let moved = config(&root, &(text + "cwd = 'my data'"), &[]);
    assert_eq!(
        surroundings(&moved).await["cwd"],
        json!(root.join("my data"))
    );
}

#[tokio::test]
async fn a_child_gets_our_variables_only_when_the_file_says_so() {
    let (folder, a) = (tempfile::tempdir().unwrap(), mock());
    for (keys, passed) in [
        ("", false),
        ("pass_env = ['CARGO_PKG_NAME']", true),
        ("inherit_env = true", true),
    ] {
        let seen = surroundings(&config(folder.path(), &(table("a", &a) + keys), &[])).await;
        assert_eq!(seen["env"]["CARGO_PKG_NAME"].is_string(), passed, "{keys}");
    }
}

#[tokio::test]
async fn env_overrides_an_env_file_and_a_path_starts_at_the_files_folder() {
    let (folder, a) = (tempfile::tempdir().unwrap(), mock());
    let root = folder.path().canonicalize().unwrap();
    fs::write(root.join(".env"), "A=file\nB=file\n").unwrap();
    let text = table("a", &a) + "env_file = '.env'\nenv.B = '${path:data}'";
    let seen = surroundings(&config(&root, &text, &[])).await;
    assert_eq!(seen["env"]["A"], "file");
    assert_eq!(seen["env"]["B"], json!(root.join("data")));
}

#[tokio::test]
async fn a_tool_asks_if_ask_lists_it_or_ask_except_does_not() {
    let (folder, a) = (tempfile::tempdir().unwrap(), mock());
    let text = table("a", &a) + "ask = ['echo']\nask_except = ['e*']";
    let rack = config(folder.path(), &text, &[]).start().await.unwrap();
    let tools = rack.tools("default").await.unwrap();
    tools.call("a__env", json!({})).await.unwrap();
    for tool in ["a__echo", "a__write"] {
        let refusal = tools.call(tool, json!({})).await.unwrap_err();
        assert_eq!(refusal.kind(), ErrorKind::ApprovalRequired);
    }
    rack.stop().await.unwrap();
}

#[tokio::test]
async fn filters_and_renames_reach_the_client() {
    let (folder, a) = (tempfile::tempdir().unwrap(), mock());
    let text = table("my-files", &a)
        + "include = ['echo', 'env', 'write']\nexclude = ['env']\nrename = { write = 'save' }\n\
           retry_safe = ['echo']";
    let rack = config(folder.path(), &text, &[]).start().await.unwrap();
    let list = rack.tools("default").await.unwrap().list();
    let found: Vec<_> = list
        .iter()
        .map(|t| (t.name(), t.definition().is_retry_safe()))
        .collect();
    assert_eq!(found, [("my_files__echo", true), ("my_files__save", false)]);
    rack.stop().await.unwrap();
}

#[tokio::test]
async fn each_limit_reaches_the_client() {
    let folder = tempfile::tempdir().unwrap();
    let slow = Fault::on("initialize", [Step::Hang]);
    let tool = |step| MockServer::new().tools([MockTool::new("t", [step])]);
    for (key, value, server) in [
        ("startup_timeout", "'50ms'", MockServer::new().fault(slow)),
        ("timeout", "'500ms'", tool(Step::Hang)),
        ("max_duration", "'50ms'", tool(Step::Hang)),
        ("max_message_bytes", "4096", tool(Step::Large(5000))),
        ("max_depth", "16", tool(Step::Nested(20))),
        ("max_tools", "2", MockServer::new()),
    ] {
        let program = server.program(&crate::LAUNCHER).unwrap();
        let config = config(
            folder.path(),
            &format!("{}{key} = {value}", table("a", &program)),
            &[],
        );
        let call = async {
            config
                .start()
                .await?
                .tools("default")
                .await?
                .call("a__t", json!({}))
                .await
        };
        let error = call.await.unwrap_err();
        assert!(
            format!("{error:#}").contains(&format!("`{key}`")),
            "{key}: {error:#}"
        );
    }
}

#[tokio::test]
async fn an_agent_has_only_its_own_servers_under_both_sets_of_permissions() {
    let (folder, a, b) = (tempfile::tempdir().unwrap(), mock(), mock());
    let key = Fault::RequireHeader {
        name: "x-key".into(),
        value: "sesame".into(),
    };
    let wiki = MockServer::new().fault(key).start();
    let text = table("a", &a)
        + &table("b", &b)
        + &format!(
            r#"
        [permissions]
        deny = ["plugin:mcp_client/*__env"]
        [agents.reader]
        permissions.allow = ["plugin:mcp_client/*__e*"]
        [agents.reader.plugins.mcp_client]
        servers = ["a"]
        external = [{{ name = "wiki", url = "{}", headers = {{ x-key = "${{KEY}}" }} }}]
        "#,
            wiki.listen().await.unwrap()
        );
    let config = config(folder.path(), &text, &[("KEY", "sesame")]);
    let rack = config
        .plan(&Scope::agent("reader"))
        .await
        .unwrap()
        .start()
        .await
        .unwrap();

    assert_eq!(tool_names(&rack, "reader").await, ["a__echo", "wiki__echo"]);
    assert!(b.record().seen().starts().is_empty());
    rack.stop().await.unwrap();
}

#[tokio::test]
async fn a_default_agent_in_the_file_replaces_the_built_in_one() {
    let (folder, a) = (tempfile::tempdir().unwrap(), mock());
    let text = table("a", &a) + "include = ['echo']\n" + &table("b", &a) + "include = ['echo']\n";
    for (agent, expected) in [
        ("", &["a__echo", "b__echo"][..]),
        (
            "[agents.default.plugins.mcp_client]\nservers = ['b']",
            &["b__echo"],
        ),
    ] {
        let rack = config(folder.path(), &(text.clone() + agent), &[])
            .start()
            .await
            .unwrap();
        assert_eq!(tool_names(&rack, "default").await, expected);
        rack.stop().await.unwrap();
    }
}

#[tokio::test]
async fn check_reports_each_servers_transport_and_revision() {
    let folder = tempfile::tempdir().unwrap();
    let both = MockServer::new()
        .revisions([Revision::V2025_11_25, Revision::V2026_07_28])
        .start();
    let old = MockServer::new().http(HttpMode::LegacySse).start();
    let (both_url, old_url) = (both.listen().await.unwrap(), old.listen().await.unwrap());
    let text = format!(
        "servers.new = {{ url = '{both_url}', protocol = 2026-07-28 }}
         servers.old = {{ url = '{old_url}', transport = 'SSE' }}
         servers.unset = {{ url = '${{UNSET}}' }}"
    );
    let plan = config(folder.path(), &text, &[])
        .plan(&Scope::all())
        .await
        .unwrap();
    let report = plan.check().await.unwrap();

    let found: Vec<_> = report
        .iter()
        .map(|check| {
            let outcome = check.outcome().map(|status| status.protocol().unwrap());
            (
                check.name(),
                check.transport().as_str(),
                outcome.map_err(|error| error.kind()),
            )
        })
        .collect();
    assert_eq!(
        found,
        [
            ("new", "http", Ok("2026-07-28")),
            ("old", "sse", Ok("2025-11-25")),
            ("unset", "http", Err(ErrorKind::InvalidConfig)),
        ]
    );
    assert_eq!(old.record().seen().messages()[0].http_method(), Some("GET"));
}

#[tokio::test]
async fn a_ca_file_reaches_the_client() {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("ca.pem"), "no certificate").unwrap();
    let text = "servers.a = { url = 'https://127.0.0.1:1/mcp', ca_file = 'ca.pem' }";
    let error = config(folder.path(), text, &[]).start().await.unwrap_err();
    assert_eq!(
        error.kind(),
        toolrack_core::ErrorKind::InvalidConfig,
        "{error:#}"
    );
    assert!(format!("{error:#}").contains("certificate"), "{error:#}");
}
