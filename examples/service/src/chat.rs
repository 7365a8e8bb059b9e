//! Runs a tenant's agent, and waits while one of its calls needs approval.

use axum::Extension;
use axum::extract::State;
use toolrack::agent::RuntimeExt;
use toolrack::http::Identity;
use toolrack::{Error, ErrorKind, Output};

use crate::App;
use crate::failure::Result;

pub(crate) async fn chat(
    State(app): State<App>,
    Extension(tenant): Extension<Identity>,
    message: String,
) -> Result<String> {
    let outcome = run(&app, &tenant, message).await;
    // An error may name hosts, or other tenants' agents.
    Ok(outcome.map_err(Error::for_remote_caller)?.text())
}

async fn run(app: &App, tenant: &Identity, message: String) -> toolrack::Result<Output> {
    let run = app.rack.run(tenant.agent().unwrap_or_default(), message);
    let mut outcome = run.context(tenant.call_context()).await;
    while let Some(id) = outcome.as_ref().err().and_then(Error::approval_id) {
        // An approval that has expired counts as denied, so the run goes on then too.
        if let Err(error) = app.approvals.decided(id).await
            && error.kind() != ErrorKind::ApprovalNotFound
        {
            return Err(error);
        }
        outcome = app.rack.resume(id).context(tenant.call_context()).await;
    }
    outcome
}
