//! The service's own middleware, which says who is calling.

use axum::extract::{Request, State};
use axum::http::StatusCode;
use axum::http::header::AUTHORIZATION;
use axum::middleware::Next;
use axum::response::Response;
use subtle::ConstantTimeEq;
use toolrack::Secret;
use toolrack::http::bearer_token;

use crate::App;

pub(crate) async fn tenant(
    State(app): State<App>,
    mut request: Request,
    next: Next,
) -> Result<Response, StatusCode> {
    let name = request.headers().get("x-tenant");
    let name = name.and_then(|it| it.to_str().ok()).unwrap_or_default();
    let tenant = app.tenants.read().get(name).cloned();
    let tenant = tenant.ok_or(StatusCode::UNAUTHORIZED)?;
    check_key(&request, &tenant.key)?;
    // This is all that toolrack needs. Tools, hooks, events and approvals get the caller from it.
    request.extensions_mut().insert(tenant.identity);
    Ok(next.run(request).await)
}

pub(crate) async fn admin(
    State(app): State<App>,
    request: Request,
    next: Next,
) -> Result<Response, StatusCode> {
    check_key(&request, &app.admin_key)?;
    Ok(next.run(request).await)
}

fn check_key(request: &Request, key: &Secret) -> Result<(), StatusCode> {
    match bearer_token(request.headers(), &AUTHORIZATION) {
        Some(given) if given.as_bytes().ct_eq(key.expose().as_bytes()).into() => Ok(()),
        _ => Err(StatusCode::UNAUTHORIZED),
    }
}
