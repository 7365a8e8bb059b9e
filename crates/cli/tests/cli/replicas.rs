//! An approval and a budget, through crashes and races. The interop tests run this file too, on PostgreSQL.

use serde_json::{Value, json};
use tokio::task::JoinSet;
use toolrack_core::ToolSet;
use toolrack_protocol_mcp_client::{Connection, Server};
use toolrack_testkit::mcp::{MockServer, MockTool, Step};

/// The `toolrack` command with one config file.
pub(crate) trait Installation {
    /// Dropping it sends SIGKILL.
    type Gateway;

    fn with_config(config: &Value) -> Self;

    /// Starts `serve --http`, and gives its URL.
    async fn gateway(&self) -> (Self::Gateway, String);

    /// What a command that succeeds prints.
    async fn output(&self, arguments: &[&str]) -> Value;
}

pub(crate) async fn an_approval_runs_once<I: Installation>(store_url: &str) {
    let pay = MockTool::new("pay", [Step::Write, Step::Text("paid".into())]);
    let bank = MockServer::new().tools([pay]).start();
    let toolrack = I::with_config(&json!({
        "servers": {"bank": {"url": bank.listen().await.unwrap()}},
        "permissions": {"ask": ["plugin:mcp_client/bank__pay"]},
        "store": {"url": store_url},
        "limits": {"store_timeout": "50s"},
    }));
    let payments = || bank.record().seen().writes().len();
    let approvals = async || toolrack.output(&["--json", "approvals", "list"]).await;

    let (first, url) = toolrack.gateway().await;
    let client = connect(&url).await;
    let asked = pay_through(client.tools().unwrap(), 100).await;
    drop(first);
    client.close().await;

    let waiting = approvals().await["approvals"][0].take();
    let id = waiting["id"].as_str().unwrap();
    assert!(is_request(&asked) && asked.contains(id), "{asked}");
    assert_eq!(waiting["arguments"], json!({"cents": 100}));
    let approved = toolrack
        .output(&["--json", "approvals", "approve", id])
        .await;
    assert_eq!(approved["state"], "approved");

    let (one, other) = tokio::join!(toolrack.gateway(), toolrack.gateway());
    let clients = [connect(&one.1).await, connect(&other.1).await];
    let changed = pay_through(clients[0].tools().unwrap(), 101).await;
    assert!(is_request(&changed) && !changed.contains(id), "{changed}");
    assert_eq!(payments(), 0);

    let racing: JoinSet<_> = (clients.iter().cycle().take(50))
        .map(|client| pay_through(client.tools().unwrap(), 100))
        .collect();
    let (mut refused, paid): (Vec<_>, Vec<_>) =
        (racing.join_all().await.into_iter()).partition(|answer| is_request(answer));
    assert_eq!(paid, ["paid"]);
    assert_eq!(payments(), 1);

    // The losers wait together for one new approval.
    refused.dedup();
    assert!(
        refused.len() == 1 && !refused[0].contains(id),
        "{refused:?}"
    );
    let left = approvals().await;
    let states = left["approvals"].as_array().unwrap().iter();
    let states: Vec<_> = states.map(|approval| &approval["state"]).collect();
    assert_eq!(states, ["pending", "pending"]);
}

pub(crate) async fn a_budget_holds_for_all_replicas<I: Installation>(store_url: &str) {
    let pay = MockTool::new("pay", [Step::Write, Step::Text("paid".into())]);
    let bank = MockServer::new().tools([pay]).start();
    let toolrack = I::with_config(&json!({
        "servers": {"bank": {"url": bank.listen().await.unwrap()}},
        "permissions": {"budgets": [{"tool": "bank__pay", "calls": 10, "per": "1h"}]},
        "store": {"url": store_url},
        "limits": {"store_timeout": "50s"},
    }));
    let (one, other) = tokio::join!(toolrack.gateway(), toolrack.gateway());
    let clients = [connect(&one.1).await, connect(&other.1).await];
    let racing: JoinSet<_> = (0..50)
        .map(|number| pay_through(clients[number % 2].tools().unwrap(), 100))
        .collect();
    let answers = racing.join_all().await.into_iter();
    let (paid, refused): (Vec<_>, Vec<_>) = answers.partition(|answer| answer == "paid");
    assert_eq!((paid.len(), bank.record().seen().writes().len()), (10, 10));
    for answer in refused {
        assert!(
            answer.starts_with("LIMIT_EXCEEDED") && answer.contains("try again in"),
            "{answer}"
        );
    }

    let explained = toolrack.output(&["--json", "explain", "bank__pay"]).await;
    let budget = &explained["budgets"][0];
    assert_eq!((&budget["calls"], &budget["left"]), (&json!(10), &json!(0)));
    assert!((1..=3_600_001).contains(&budget["wait_ms"].as_u64().unwrap()));
    let words = ["--json", "explain", "--caller", "other", "bank__pay"];
    assert_eq!(toolrack.output(&words).await["budgets"][0]["left"], 10);
}

async fn connect(url: &str) -> Connection {
    Server::http("gateway", url).connect().await.unwrap()
}

async fn pay_through(tools: ToolSet, cents: u32) -> String {
    let list = tools.list();
    let [only] = list.iter().as_slice() else {
        panic!("the gateway offers {list:?}");
    };
    let output = tools.call(only.name(), json!({"cents": cents})).await;
    output.unwrap().text()
}

fn is_request(answer: &str) -> bool {
    answer.starts_with("APPROVAL_REQUIRED")
}
