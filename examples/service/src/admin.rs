//! Adds and removes tenants while the service runs, and decides their approvals.

use axum::extract::{Path, State};
use axum::routing::{get, post, put};
use axum::{Json, Router};
use serde::Deserialize;
use toolrack::mcp::{self, Server};
use toolrack::{Agent, Error, ErrorKind, Secret, StoredApproval};

use crate::App;
use crate::failure::Result;

pub(crate) fn routes() -> Router<App> {
    Router::new()
        .route("/tenants/{name}", put(add).delete(remove))
        .route("/tenants/{name}/approvals", get(approvals))
        .route("/tenants/{name}/approvals/{id}", post(decide))
}

#[derive(Deserialize)]
struct Tenant {
    key: Secret,
    crm: Secret,
}

async fn add(
    State(app): State<App>,
    Path(name): Path<String>,
    Json(tenant): Json<Tenant>,
) -> Result<()> {
    // Other names could be cleaned into one, and two tenants would then share a server.
    if !name.bytes().all(|it| it.is_ascii_lowercase()) {
        let problem = "a tenant's name has only the letters a to z";
        return Err(Error::new(ErrorKind::InvalidName, problem).into());
    }
    let crm = Server::http(crm_of(&name), tenant.crm).required(true);
    app.servers.set(crm).await?;
    let agent = Agent::new(&name)
        .with(mcp::servers(["rates", &crm_of(&name)]))
        .tool(app.ledger.refund_tool())
        .ask("tool:refund");
    app.rack.set_agent(agent).await?;
    app.tenant_keys.write().insert(name, tenant.key);
    Ok(())
}

async fn remove(State(app): State<App>, Path(name): Path<String>) -> Result<()> {
    app.tenant_keys.write().remove(&name);
    app.rack.remove_agent(&name)?;
    app.servers.remove(&crm_of(&name));
    // This also ends the chats that wait for one.
    let approvals = app.approvals.of_caller(name).because("the tenant has left");
    for approval in approvals.list().await? {
        approvals.deny(approval.id()).await?;
    }
    Ok(())
}

fn crm_of(tenant: &str) -> String {
    format!("crm_{tenant}")
}

async fn approvals(
    State(app): State<App>,
    Path(name): Path<String>,
) -> Result<Json<Vec<StoredApproval>>> {
    Ok(Json(app.approvals.of_caller(name).list().await?))
}

#[derive(Deserialize)]
struct Decision {
    approve: bool,
    by: String,
    reason: String,
}

async fn decide(
    State(app): State<App>,
    Path((name, id)): Path<(String, String)>,
    Json(decision): Json<Decision>,
) -> Result<Json<StoredApproval>> {
    let approvals = app.approvals.of_caller(name);
    let approvals = approvals.by(decision.by).because(decision.reason);
    Ok(Json(match decision.approve {
        true => approvals.approve(&id).await?,
        false => approvals.deny(&id).await?,
    }))
}
