//! Approvals in a real PostgreSQL, shared by the command and several gateways.

#[path = "../../../../crates/cli/tests/cli/replicas.rs"]
mod replicas;

use serde_json::Value;

use crate::postgres::Postgres;
use crate::process::Listening;
use crate::toolrack::Toolrack;

impl replicas::Installation for Toolrack {
    type Gateway = Listening;

    fn with_config(config: &Value) -> Self {
        Self::new(config)
    }

    async fn gateway(&self) -> (Listening, String) {
        let gateway = self.serve_http().await;
        let url = gateway.url.clone();
        (gateway, url)
    }

    async fn output(&self, arguments: &[&str]) -> Value {
        self.run(arguments).await.json()
    }
}

#[tokio::test]
async fn an_approval_in_postgres_outlives_a_kill_and_runs_once_across_replicas() {
    let postgres = Postgres::start().await;
    replicas::an_approval_runs_once::<Toolrack>(&postgres.url()).await;
}

#[tokio::test]
async fn fifty_racing_calls_on_two_replicas_run_as_many_as_a_budget_in_postgres_allows() {
    let postgres = Postgres::start().await;
    replicas::a_budget_holds_for_all_replicas::<Toolrack>(&postgres.url()).await;
}
