//! A service for many tenants, on one runtime. Each tenant has an agent, and its own CRM server.
//!
//! | Route | Does |
//! |---|---|
//! | `PUT /admin/tenants/NAME` | Adds or replaces a tenant: `{"key": …, "crm": URL}` |
//! | `DELETE /admin/tenants/NAME` | Removes it |
//! | `GET /admin/tenants/NAME/approvals` | Lists its approvals |
//! | `POST /admin/tenants/NAME/approvals/ID` | Decides one: `{"approve": true, "by": …, "reason": …}` |
//! | `POST /chat` | Runs the tenant's agent on the body, and waits for any approval |
//! | `POST /mcp` | The tenant's tools, over MCP |
//!
//! Every request has a bearer key. A tenant's also has its name in `x-tenant`.

mod admin;
mod auth;
mod chat;
mod failure;
mod ledger;
mod rates;

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use anyhow::Context;
use axum::Router;
use axum::middleware::from_fn_with_state;
use axum::routing::post;
use parking_lot::RwLock;
use rmcp::ServiceExt;
use toolrack::agent::{Model, RuntimeBuilderExt};
use toolrack::http::{Host, Identity};
use toolrack::mcp::{Connections, McpClient, Server};
use toolrack::mcp_server::McpServer;
use toolrack::{Approvals, MemoryStore, Runtime, Secret, ToolSet};

use ledger::Ledger;

#[derive(Clone)]
struct App {
    rack: Runtime,
    servers: Connections,
    approvals: Approvals,
    ledger: Ledger,
    admin_key: Secret,
    tenants: Arc<RwLock<HashMap<String, Tenant>>>,
    /// How many tenants have ever been added.
    joined: Arc<AtomicU64>,
}

#[derive(Clone)]
struct Tenant {
    key: Secret,
    identity: Identity,
}

/// Starts the runtime, with no tenant yet, and gives it with the routes.
pub async fn start(model: impl Model, admin_key: Secret) -> anyhow::Result<(Runtime, Router)> {
    let rates = Server::in_process("rates", |stream| async {
        Ok(rates::Rates.serve(stream).await?.waiting().await?)
    });
    let client = McpClient::new().server(rates);
    let servers = client.connections();

    let host = Host::embedded();
    let mcp = host.service();
    // A caller sees the tools of the agent that its identity names, and any other sees none.
    let no_tools = ToolSet::builder().build()?;

    let ledger = Ledger::default();
    let rack = Runtime::builder()
        .plugin(client)
        .plugin(host)
        .plugin(McpServer::tools(no_tools))
        .model(model)
        .hook(ledger.clone())
        .store(MemoryStore::new())
        .start()
        .await?;
    let app = App {
        approvals: rack.approvals().context("the runtime has no store")?,
        rack: rack.clone(),
        servers,
        ledger,
        admin_key,
        tenants: Arc::default(),
        joined: Arc::default(),
    };

    let for_tenants = Router::new()
        .route("/chat", post(chat::chat))
        .route_service("/mcp", mcp)
        .route_layer(from_fn_with_state(app.clone(), auth::tenant));
    let for_admins = admin::routes().route_layer(from_fn_with_state(app.clone(), auth::admin));
    let routes = for_tenants.nest("/admin", for_admins).with_state(app);
    Ok((rack, routes))
}
