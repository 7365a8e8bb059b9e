//! Runtimes that are mounted in one program, and share a store.

use serde_json::Value;
use toolrack_core::{Agent, FnTool, MemoryStore, Runtime, ScopedStore, Store};
use toolrack_http::{Body, Host, HostService, Identity};
use toolrack_protocol_mcp_server::McpServer;
use tower::ServiceExt;

use crate::peer::{call, text};

struct Tenant(Runtime, HostService);

impl Tenant {
    async fn start(store: impl Store) -> Self {
        let host = Host::embedded();
        let service = host.service();
        let deploy = FnTool::new("deploy", "", |(), _call| async { Ok("deployed") });
        let rack = Runtime::builder()
            .agent(Agent::new("ops").tool(deploy).ask("tool:deploy"))
            .plugin(McpServer::agent("ops"))
            .plugin(host)
            .store(store);
        Self(rack.start().await.unwrap(), service)
    }

    async fn deploys(&self, user: Option<&str>) -> bool {
        let mut request = http::Request::post("http://localhost/mcp")
            .header("content-type", "application/json")
            .header("accept", "application/json")
            .body(Body::from(call(1, "deploy").to_string()))
            .unwrap();
        if let Some(user) = user {
            request.extensions_mut().insert(Identity::new(user));
        }
        let Ok(response) = self.1.clone().oneshot(request).await;
        let body = response.into_body().bytes().await.unwrap();
        text(&serde_json::from_slice::<Value>(&body).unwrap()) == "deployed"
    }

    async fn get_approval(&self, user: Option<&str>) {
        assert!(!self.deploys(user).await);
        let approvals = self.0.approvals().unwrap();
        for approval in approvals.list().await.unwrap() {
            approvals.approve(approval.id()).await.unwrap();
        }
    }
}

#[tokio::test]
async fn an_approval_for_nobody_in_particular_holds_in_its_own_runtime_alone() {
    let store = MemoryStore::new();
    let (a, b) = (
        Tenant::start(store.clone()).await,
        Tenant::start(store).await,
    );
    a.get_approval(None).await;
    assert!(!b.deploys(None).await);
    assert!(a.deploys(None).await);
}

#[tokio::test]
async fn an_approval_follows_the_identity_that_the_program_gives() {
    let store = MemoryStore::new();
    let (a, replica) = (
        Tenant::start(store.clone()).await,
        Tenant::start(store).await,
    );
    a.get_approval(Some("ann")).await;
    assert!(!a.deploys(Some("bob")).await && !a.deploys(None).await);
    assert!(replica.deploys(Some("ann")).await);
}

#[tokio::test]
async fn an_approval_holds_in_every_runtime_of_its_scope_and_in_no_other() {
    for user in [None, Some("ann")] {
        let store = MemoryStore::new();
        let tenant = |scope| Tenant::start(ScopedStore::new(store.clone(), scope));
        let (a, replica, b) = (tenant("a").await, tenant("a").await, tenant("b").await);
        a.get_approval(user).await;
        assert!(b.0.approvals().unwrap().list().await.unwrap().is_empty());
        assert!(!b.deploys(user).await);
        assert!(replica.deploys(user).await);
    }
}
