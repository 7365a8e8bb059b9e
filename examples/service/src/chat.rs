//! Runs a tenant's agent, and waits while one of its calls needs approval.

use axum::Extension;
use axum::extract::State;
use toolrack::agent::RuntimeExt;
use toolrack::http::Identity;
use toolrack::{Error, ErrorKind};

use crate::App;
use crate::failure::Result;

pub(crate) async fn chat(
    State(app): State<App>,
    Extension(tenant): Extension<Identity>,
    message: String,
) -> Result<String> {
    let run = app.rack.run(tenant.caller(), message);
    let mut outcome = run.context(tenant.call_context()).await;
    while let Some(id) = outcome.as_ref().err().and_then(Error::approval_id) {
        // An approval that has expired counts as denied, so the run goes on then too.
        if let Err(error) = app.approvals.decided(id).await
            && error.kind() != ErrorKind::ApprovalNotFound
        {
            return Err(error.into());
        }
        outcome = app.rack.resume(id).context(tenant.call_context()).await;
    }
    Ok(outcome?.text().to_string())
}
