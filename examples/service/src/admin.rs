//! Adds and removes tenants while the service runs, and decides their approvals.

use std::sync::atomic::Ordering;

use axum::extract::{Path, State};
use axum::routing::{get, post, put};
use axum::{Json, Router};
use serde::Deserialize;
use toolrack::http::Identity;
use toolrack::mcp::{self, Server};
use toolrack::{Agent, Approvals, Error, ErrorKind, Secret, StoredApproval};

use crate::failure::Result;
use crate::{App, Tenant};

pub(crate) fn routes() -> Router<App> {
    Router::new()
        .route("/tenants/{name}", put(add).delete(remove))
        .route("/tenants/{name}/approvals", get(approvals))
        .route("/tenants/{name}/approvals/{id}", post(decide))
}

#[derive(Deserialize)]
struct Settings {
    key: Secret,
    crm: Secret,
}

async fn add(
    State(app): State<App>,
    Path(name): Path<String>,
    Json(Settings { key, crm }): Json<Settings>,
) -> Result<()> {
    // Other names could be cleaned into one, and two tenants would then share a server.
    if !name.bytes().all(|it| it.is_ascii_lowercase()) {
        let problem = "a tenant's name has only the letters a to z";
        return Err(Error::new(ErrorKind::InvalidName, problem).into());
    }
    let crm = Server::http(crm_of(&name), crm);
    app.servers.set(crm).await?;
    let agent = Agent::new(&name)
        .with(mcp::servers(["rates", &crm_of(&name)]))
        .tool(app.ledger.refund_tool())
        .ask("tool:refund");
    app.rack.set_agent(agent).await?;

    let mut tenants = app.tenants.write();
    let known = tenants.get(&name).map(|it| it.identity.clone());
    // The number keeps a later tenant of this name from the approvals and account of this one.
    let identity = known.unwrap_or_else(|| {
        let number = app.joined.fetch_add(1, Ordering::Relaxed) + 1;
        Identity::qualified([&*name], &number.to_string()).with_agent(&name)
    });
    tenants.insert(name, Tenant { key, identity });
    Ok(())
}

async fn remove(State(app): State<App>, Path(name): Path<String>) -> Result<()> {
    let approvals = approvals_of(&app, &name)?.because("the tenant has left");
    app.tenants.write().remove(&name);
    app.rack.remove_agent(&name)?;
    app.servers.remove(&crm_of(&name));
    // This also ends the chats that wait for one.
    for approval in approvals.list().await? {
        approvals.deny(approval.id()).await?;
    }
    Ok(())
}

fn crm_of(tenant: &str) -> String {
    format!("crm_{tenant}")
}

fn approvals_of(app: &App, name: &str) -> Result<Approvals> {
    let unknown = || Error::new(ErrorKind::AgentNotFound, "there is no such tenant");
    let tenant = app.tenants.read().get(name).cloned().ok_or_else(unknown)?;
    Ok(app.approvals.clone().of_caller(tenant.identity.caller()))
}

async fn approvals(
    State(app): State<App>,
    Path(name): Path<String>,
) -> Result<Json<Vec<StoredApproval>>> {
    Ok(Json(approvals_of(&app, &name)?.list().await?))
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
    let approvals = approvals_of(&app, &name)?;
    let approvals = approvals.by(decision.by).because(decision.reason);
    Ok(Json(match decision.approve {
        true => approvals.approve(&id).await?,
        false => approvals.deny(&id).await?,
    }))
}
