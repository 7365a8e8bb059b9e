//! Config files, plans and turns.

use std::time::SystemTime;

use serde_json::json;
use tempfile::TempDir;
use toolrack_adapter_agentxchain::{Project, TurnRequest};
use toolrack_config::{Config, DEFAULT_AGENT, Scope};
use toolrack_core::{Cancellation, ErrorKind, Record, Result, Store};
use toolrack_http::Host;
use toolrack_protocol_mcp_client::Server;
use toolrack_protocol_mcp_server::McpServer;
use toolrack_store_sql::SqlStore;
use toolrack_testkit::mcp::{MockServer, MockTool, Step};

use super::{MINUTE, ship};

#[tokio::test]
async fn files_and_plans() -> Result<()> {
    let folder = TempDir::new()?;
    let store =
        SqlStore::new(format!("sqlite://{}/state.db", folder.path().display()))?.timeout(MINUTE);
    let record = Record::new("k", json!(1))
        .with_group("g")
        .with_expiry(SystemTime::now() + 60 * MINUTE)
        .with_revision(7);
    store.insert("mine", &record, None).await?;
    assert_eq!(
        store.get("mine", "k").await?.map(|found| found.revision()),
        Some(7)
    );

    let result = json!({"schema_version": "1.0", "turn_id": "t", "status": "completed"});
    let mock = MockServer::new()
        .tool(MockTool::new(
            "agentxchain_turn",
            [Step::Text(result.to_string())],
        ))
        .start();
    let url = mock.listen().await?;
    let config = Config::parse(
        &format!("servers.a.url = '{url}'"),
        folder.path().join("toolrack.toml"),
    )?;
    let plan = config
        .plan(&Scope::agent(DEFAULT_AGENT).server("a").tool("a__echo"))
        .await?;
    let rack = plan
        .with(|builder| builder.tool(ship()))
        .wait_for_optional(true)
        .without_audit()
        .cancellation(Cancellation::new())
        .start()
        .await?;
    assert_eq!(
        rack.tools(DEFAULT_AGENT)
            .await?
            .call("a__echo", json!({"n": 1}))
            .await?
            .text(),
        r#"{"n":1}"#
    );
    let checks = Config::single(Server::http("a", &url))?
        .plan(&Scope::all())
        .await?
        .check()
        .await?;
    assert!(checks[0].outcome().is_ok());
    assert_eq!(
        config.plan(&Scope::run("nobody")).await.unwrap_err().kind(),
        ErrorKind::AgentNotFound
    );
    assert_eq!(
        config.plan_stdio(DEFAULT_AGENT).await?.served_agent(),
        DEFAULT_AGENT
    );
    let server = config.limit_mcp_server(McpServer::agent(DEFAULT_AGENT));
    config
        .plan_http(DEFAULT_AGENT, Host::embedded())
        .await?
        .with(|builder| builder.plugin(server))
        .start()
        .await?
        .stop()
        .await?;

    let path = folder.path().join("agentxchain.json");
    std::fs::write(
        &path,
        json!({"runtimes": {"dev": {"type": "mcp", "url": url}}}).to_string(),
    )?;
    let request = TurnRequest::new("r", "t", "dev", "qa").with("prompt", "Fix it.")?;
    let report = Project::load(path)?
        .timeout(Project::DEFAULT_TIMEOUT)
        .turn("dev", &request)
        .await?;
    assert_eq!(json!(report.result()), result);
    rack.stop().await
}
