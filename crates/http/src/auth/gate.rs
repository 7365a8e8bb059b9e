//! Decides whether a request may go on to the middleware and its route.

use std::fmt;
use std::sync::Arc;

use http::header::WWW_AUTHENTICATE;
use http::request::Parts;
use http::{HeaderName, HeaderValue, Response, StatusCode};

use super::{AuthStrategy, Authentication, Challenge, Identity};
use crate::refusal::{no_route, plain, try_later};
use crate::{Body, Route};

pub(super) type Authorize = dyn Fn(&Identity, &str) -> bool + Send + Sync;

/// What [`Auth`](super::Auth) contributes. The type is private, so only that plugin can tell the
/// host that it is guarded.
pub(crate) struct Gate {
    pub(super) strategies: Vec<Arc<dyn AuthStrategy>>,
    pub(super) authorize: Vec<Arc<Authorize>>,
    /// The headers that carry credentials.
    pub(super) headers: Vec<HeaderName>,
}

/// Why a request stops here. Where strategies differ, the greatest counts.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Denial {
    Anonymous,
    Unknown,
    Refused(String),
    Unavailable,
    Forbidden(String),
    NoRoute,
}

impl Gate {
    /// Swaps the request's credentials for an identity, or gives the answer that refuses it.
    pub(crate) async fn refusal(
        &self,
        head: &mut Parts,
        route: Option<&Route>,
    ) -> Option<Response<Body>> {
        // An identity from a server that this host is mounted in was not checked here.
        head.extensions.remove::<Identity>();
        if !route.is_some_and(|route| route.public) {
            let identity = self.identify(head).await;
            match identity.and_then(|identity| self.permit(identity, route)) {
                Ok(identity) => head.extensions.insert(identity),
                Err(denial) => return Some(self.answer(head, denial)),
            };
        }
        for name in &self.headers {
            head.headers.remove(name);
        }
        None
    }

    async fn identify(&self, head: &Parts) -> Result<Identity, Denial> {
        let presented = self
            .headers
            .iter()
            .any(|name| head.headers.contains_key(name));
        let mut worst = match presented {
            true => Denial::Unknown,
            false => Denial::Anonymous,
        };
        for strategy in &self.strategies {
            let denial = match strategy.authenticate(head).await {
                Ok(Authentication::Identified(identity)) => return Ok(identity),
                Ok(Authentication::NotMine) => continue,
                Ok(Authentication::Refused(reason)) => Denial::Refused(reason),
                Ok(Authentication::Forbidden(reason)) => Denial::Forbidden(reason),
                Err(error) => {
                    let error = format!("{error:#}");
                    tracing::warn!(error, "a caller's credentials could not be checked");
                    Denial::Unavailable
                }
            };
            worst = worst.max(denial);
        }
        Err(worst)
    }

    fn permit(&self, identity: Identity, route: Option<&Route>) -> Result<Identity, Denial> {
        let Some(action) = &route.ok_or(Denial::NoRoute)?.action else {
            let reason = "this route names no action, so no caller may use it";
            return Err(Denial::Forbidden(reason.to_owned()));
        };
        if identity.may_perform(action) && self.authorize.iter().all(|ok| ok(&identity, action)) {
            return Ok(identity);
        }
        tracing::info!(caller = identity.caller(), action, "refused an action");
        let reason = format!("this caller may not perform the action `{action}`");
        Err(Denial::Forbidden(reason))
    }

    fn answer(&self, head: &Parts, denial: Denial) -> Response<Body> {
        let (unauthorized, invalid) = (StatusCode::UNAUTHORIZED, Some("invalid_token"));
        let (status, error, reason) = match &denial {
            Denial::Anonymous => (unauthorized, None, "this server needs credentials"),
            Denial::Unknown => (unauthorized, invalid, "the credentials are not known here"),
            Denial::Refused(reason) => (unauthorized, invalid, &**reason),
            Denial::Forbidden(why) => (StatusCode::FORBIDDEN, Some("insufficient_scope"), &**why),
            Denial::NoRoute => return no_route(),
            Denial::Unavailable => {
                let message = "the server cannot check credentials just now; nothing ran";
                return try_later(StatusCode::SERVICE_UNAVAILABLE, message);
            }
        };
        tracing::debug!(%status, reason, "refused a request");
        let mut response = plain(status, reason);
        let challenges = self
            .strategies
            .iter()
            .map(|strategy| strategy.challenge(head));
        for mut challenge in Challenge::merge(challenges) {
            if let Some(error) = error {
                challenge = challenge
                    .param("error", error)
                    .param("error_description", reason);
            }
            if let Ok(value) = HeaderValue::try_from(challenge.to_string().into_bytes()) {
                response.headers_mut().append(WWW_AUTHENTICATE, value);
            }
        }
        response
    }
}

impl fmt::Debug for Gate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Gate").finish_non_exhaustive()
    }
}
