//! The device grant (RFC 8628).

use std::fmt;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use http::StatusCode;
use oauth2::{
    DeviceAuthorizationUrl, HttpResponse, RequestTokenError, Scope,
    StandardDeviceAuthorizationResponse, TokenUrl,
};
use parking_lot::Mutex;
use serde_json::json;
use tokio::time::{sleep, timeout};
use toolrack_core::{ErrorKind, Result};
use url::Url;

use super::browser::failed;
use super::client::{STEP_TIMEOUT, within};
use super::current::Current;
use super::record::{Grant, LoginStatus};
use crate::endpoint::SendFuture;
use crate::refusal::quotable;

const MAX_WAIT: Duration = Duration::from_secs(30 * 60);
const MIN_INTERVAL: Duration = Duration::from_secs(1);

/// A log-in that waits for a person to enter its [`code`](Self::code) at its [`url`](Self::url). It
/// stores nothing unless it is finished.
#[must_use]
pub struct DeviceLogin {
    current: Arc<Current>,
    url: Url,
    code: String,
    grant: Grant,
    details: StandardDeviceAuthorizationResponse,
}

impl DeviceLogin {
    pub(super) async fn begin(current: Arc<Current>) -> Result<Self> {
        let (provider, transport) = (
            current.account.provider().await?,
            &current.account.transport,
        );
        let start = provider.link("device_authorization_endpoint");
        let start = start.map_err(|error| error.context("the device grant cannot be used"))?;
        let flow = json!({
            "grant_types": ["urn:ietf:params:oauth:grant-type:device_code", "refresh_token"],
            "response_types": [],
            "redirect_uris": [],
        });
        let client = provider.client(flow).await?;
        let endpoint = client.endpoint("device authorization", &start, transport)?;
        let grant = provider.grant(client)?;

        let url = DeviceAuthorizationUrl::from_url(start.clone());
        let oauth = grant.client.oauth().set_device_authorization_url(url);
        let scopes = grant.asked_scope.iter().map(|it| Scope::new(it.into()));
        let mut request = oauth.exchange_device_code().add_scopes(scopes);
        if let Some(resource) = &grant.resource {
            request = request.add_extra_param("resource", resource);
        }
        let send = |request| endpoint.send(request);
        let details = endpoint.answer(Box::pin(request.request_async(&send)));
        let details: StandardDeviceAuthorizationResponse =
            within(STEP_TIMEOUT, "the OAuth2 issuer", details).await?;
        let complete = details.verification_uri_complete();
        let page = complete.map_or(&**details.verification_uri(), |it| it.secret());
        Ok(Self {
            url: transport.discovered("verification_uri", page, &start)?,
            code: quotable(details.user_code().secret()),
            current,
            grant,
            details,
        })
    }

    /// The issuer's page, which is `http` or `https`.
    pub fn url(&self) -> &Url {
        &self.url
    }

    /// What the person enters or confirms there.
    pub fn code(&self) -> &str {
        &self.code
    }

    /// Asks the issuer until the person has decided or the code has expired, for 30 minutes at
    /// most, and stores the log-in.
    pub async fn finish(self) -> Result<LoginStatus> {
        let (grant, transport) = (&self.grant, &self.current.account.transport);
        let endpoint = grant
            .client
            .endpoint("token", &grant.token_endpoint, transport)?;
        let url = TokenUrl::from_url(grant.token_endpoint.clone());
        let oauth = grant.client.oauth().set_token_uri(url);
        let mut request = oauth.exchange_device_access_token(&self.details);
        if let Some(resource) = &grant.resource {
            request = request.add_extra_param("resource", resource);
        }

        // The oauth2 crate polls on after an error, and reads a refusal to see if it is final.
        let (asked_at, refusal) = (Mutex::new(SystemTime::now()), Arc::new(Mutex::new(None)));
        let send = |request| -> SendFuture<'static, Result<HttpResponse>> {
            *asked_at.lock() = SystemTime::now();
            let (endpoint, refusal) = (endpoint.clone(), Arc::clone(&refusal));
            Box::pin(async move {
                let attempt = within(STEP_TIMEOUT, "the OAuth2 issuer", endpoint.attempt(request));
                let (body, verdict) = attempt.await?;
                let mut response = HttpResponse::new(body);
                match verdict {
                    Err(error) if error.kind() == ErrorKind::ServerUnavailable => {
                        return Err(error);
                    }
                    Err(error) => {
                        *response.status_mut() = StatusCode::BAD_REQUEST;
                        *refusal.lock() = Some(error);
                    }
                    Ok(()) => {}
                }
                Ok(response)
            })
        };
        let pause = |interval: Duration| sleep(interval.max(MIN_INTERVAL));
        let polling: SendFuture<'_, _> =
            Box::pin(request.request_async(&send, pause, Some(MAX_WAIT)));
        let answer = match timeout(self.details.expires_in().min(MAX_WAIT), polling).await {
            Ok(Ok(answer)) => answer,
            Ok(Err(RequestTokenError::ServerResponse(_))) if let Some(error) = &*refusal.lock() => {
                return Err(failed(&error.to_string()));
            }
            Ok(Err(_)) => return Err(endpoint.malformed("no `access_token`")),
            Err(_) => return Err(failed("the code has expired")),
        };
        answer.header().map_err(|fault| endpoint.malformed(fault))?;
        let requested_at = *asked_at.lock();
        self.current.log_in(grant, &answer, requested_at).await
    }
}

impl fmt::Debug for DeviceLogin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("DeviceLogin").finish_non_exhaustive()
    }
}
