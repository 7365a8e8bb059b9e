//! Which redirects are followed.

use http::{Method, StatusCode, header};
use url::Url;

use crate::{Request, SendError, shown};

const MAX_HOPS: usize = 5;

/// Sends `request` through `send_hop`, and again to wherever it is redirected within its origin.
pub async fn follow<E, F>(
    mut request: Request,
    send_hop: impl Fn(Request) -> F,
) -> Result<reqwest::Response, E>
where
    E: From<SendError>,
    F: Future<Output = Result<reqwest::Response, E>>,
{
    for _ in 0..=MAX_HOPS {
        let response = send_hop(request.clone()).await?;
        match target(&request.method, &request.url, &response) {
            Ok(None) => return Ok(response),
            Ok(Some(next)) => request.url = next,
            Err(refusal) => return Err(SendError::Redirected(refusal).into()),
        }
    }
    Err(SendError::Redirected(format!("it redirects more than {MAX_HOPS} times")).into())
}

/// Where `response` says to send the same request, or why we won't.
fn target(
    method: &Method,
    from: &Url,
    response: &reqwest::Response,
) -> Result<Option<Url>, String> {
    let status = response.status();
    let location = response.headers().get(header::LOCATION);
    let Some(location) = location.filter(|_| status.is_redirection()) else {
        return Ok(None);
    };
    let mut to = (location.to_str().ok())
        .and_then(|location| from.join(location).ok())
        .ok_or("it redirects to something that is not a URL")?;

    if to.origin() != from.origin() {
        let downgrade = from.scheme() == "https" && to.scheme() == "http";
        // A server behind TLS termination names plain http, and means its own https address.
        if downgrade && to.host() == from.host() && to.set_scheme("https").is_ok() {
            let _ = to.set_port(from.port());
            return Err(format!(
                "it redirects from https to plain http, which is never followed; configure {} \
                 instead",
                shown(&to)
            ));
        }
        return Err(format!(
            "it redirects to another origin, which is never followed, since our headers would go \
             along; if you trust it, configure {} instead",
            shown(&to)
        ));
    }
    let keeps_request = matches!(
        status,
        StatusCode::TEMPORARY_REDIRECT | StatusCode::PERMANENT_REDIRECT
    );
    if !keeps_request && method != Method::GET {
        return Err(format!(
            "it answers a {method} with a {} redirect, which would lose the body; configure {} \
             instead",
            status.as_u16(),
            shown(&to)
        ));
    }
    // The log-in in a URL belongs to the origin, and an absolute redirect leaves it out.
    let _ = (
        to.set_username(from.username()),
        to.set_password(from.password()),
    );
    Ok(Some(to))
}
