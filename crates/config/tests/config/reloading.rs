//! `Config::reload` and `Config::watch`, with what a program adds to the file.

use std::fs;

use toolrack_config::{Config, Scope};
use toolrack_core::{Agent, ErrorKind, Permissions, Runtime};
use toolrack_testkit::mcp::{MockServer, MockTool};

use crate::setup::{in_time, table, tool_names};

#[tokio::test]
async fn a_save_restricts_a_reload_loosens_and_the_programs_own_policy_and_agents_stay() {
    let server = MockServer::new().tools(["w", "x", "y", "z"].map(|it| MockTool::new(it, [])));
    let (server, folder) = (
        server.program(&crate::LAUNCHER).unwrap(),
        tempfile::tempdir().unwrap(),
    );
    let path = folder.path().join("toolrack.toml");
    let deny = |tool: &str| {
        let policy = format!("[permissions]\ndeny = ['{tool}']");
        fs::write(&path, table("a", &server) + &policy).unwrap();
    };
    deny("a__x");
    let config = Config::load(&path).unwrap();
    let plan = config.plan(&Scope::agent("default")).await.unwrap();
    let plan = plan.with(|rack| {
        rack.permissions(Permissions::new().deny("a__w"))
            .agent(Agent::new("own"))
    });
    let rack = plan.start().await.unwrap();
    let tools = rack.tools("default").await.unwrap();
    let seen = tools.list();
    assert_eq!(tool_names(&rack, "default").await, ["a__y", "a__z"]);

    deny("a__y");
    tokio::select! {
        ended = config.watch(&rack) => panic!("{ended:?}"),
        _ = in_time(tools.changed(&seen)) => {}
    }
    assert_eq!(tool_names(&rack, "default").await, ["a__z"]);
    assert!(config.status(&rack).await.unwrap().awaits_reload);

    config.reload(&rack).await.unwrap();
    assert_eq!(tool_names(&rack, "default").await, ["a__x", "a__z"]);
    assert!(rack.agent("own").is_ok() && !config.status(&rack).await.unwrap().awaits_reload);
    assert_eq!(server.record().seen().starts().len(), 1);
    rack.stop().await.unwrap();
}

#[tokio::test]
async fn a_runtime_that_no_file_started_cannot_be_reloaded() {
    let rack = Runtime::builder().start().await.unwrap();
    let config = Config::parse("", "toolrack.toml").unwrap();
    let error = config.reload(&rack).await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::InvalidConfig);
    assert!(error.to_string().contains("not started from a config file"));
}
