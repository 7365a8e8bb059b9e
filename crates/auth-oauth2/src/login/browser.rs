//! The authorization-code grant.

use std::fmt;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use oauth2::{
    AuthUrl, AuthorizationCode, CsrfToken, PkceCodeChallenge, PkceCodeVerifier, Scope, TokenUrl,
};
use serde_json::json;
use toolrack_core::{Error, ErrorKind, Result};
use url::{Url, form_urlencoded};

use super::callback::Callback;
use super::client::{STEP_TIMEOUT, within};
use super::current::Current;
use super::provider::OFFLINE_ACCESS;
use super::record::{Grant, LoginStatus};
use crate::refusal::quotable;
use crate::settings::invalid;

const PERSON_TIMEOUT: Duration = Duration::from_secs(10 * 60);

/// A log-in that waits for a person to open its [`url`](Self::url). It stores nothing unless it is
/// finished.
#[must_use]
pub struct BrowserLogin {
    current: Arc<Current>,
    url: Url,
    callback: Callback,
    grant: Grant,
    state: CsrfToken,
    verifier: PkceCodeVerifier,
    needs_iss: bool,
}

impl BrowserLogin {
    pub(super) async fn begin(current: Arc<Current>) -> Result<Self> {
        let callback = Callback::listen(&current.account.settings).await?;
        let provider = current.account.provider().await?;
        let (page, metadata) = (provider.link("authorization_endpoint")?, &provider.metadata);
        if !metadata.lists("code_challenge_methods_supported", "S256") {
            return Err(invalid(
                "the issuer does not list `S256` under `code_challenge_methods_supported`, and \
                 without PKCE another program could take over the log-in",
            ));
        }
        let needs_iss = metadata.affirms("authorization_response_iss_parameter_supported");
        let flow = json!({
            "grant_types": ["authorization_code", "refresh_token"],
            "response_types": ["code"],
            "redirect_uris": [callback.uri],
        });
        let client = provider.client(flow).await?;
        let grant = provider.grant(client)?;

        let (challenge, verifier) = PkceCodeChallenge::new_random_sha256();
        let oauth = grant.client.oauth().set_redirect_uri(callback.uri.clone());
        let oauth = oauth.set_auth_uri(AuthUrl::from_url(page));
        let mut request = oauth
            .authorize_url(CsrfToken::new_random)
            .set_pkce_challenge(challenge)
            .add_scopes(grant.asked_scope.iter().map(|it| Scope::new(it.into())));
        if let Some(resource) = &grant.resource {
            request = request.add_extra_param("resource", resource);
        }
        // OpenID Connect ignores this scope unless it may ask for consent.
        if grant.asked_scope.has(OFFLINE_ACCESS) {
            request = request.add_extra_param("prompt", "consent");
        }
        let (url, state) = request.url();
        Ok(Self {
            current,
            url,
            callback,
            grant,
            state,
            verifier,
            needs_iss,
        })
    }

    /// The issuer's page, which is `http` or `https`.
    pub fn url(&self) -> &Url {
        &self.url
    }

    /// Waits up to 10 minutes for the browser to come back, and stores the log-in.
    pub async fn finish(self) -> Result<LoginStatus> {
        self.finish_or(std::future::pending()).await
    }

    /// Like [`finish`](Self::finish), for a browser that may be on another machine: `pasted` gives
    /// the address that it ended on.
    pub async fn finish_or(mut self, pasted: impl Future<Output = String>) -> Result<LoginStatus> {
        let (query, browser) = tokio::select! {
            (query, browser) = self.callback.landing() => (query, Some(browser)),
            address = pasted => {
                let query = address.split_once('?').unwrap_or_default().1;
                let mut parts = query.split(|it: char| it.is_whitespace() || "#'\">".contains(it));
                (parts.next().unwrap_or_default().to_owned(), None)
            }
            () = tokio::time::sleep(PERSON_TIMEOUT) => {
                return Err(failed("the browser did not come back within 10 minutes"));
            }
        };
        let outcome = self.redeem(&query).await;
        if let Some(browser) = browser {
            self.callback.show(browser, &outcome).await;
        }
        outcome
    }

    async fn redeem(&self, query: &str) -> Result<LoginStatus> {
        let (code, grant) = (self.code(query)?, &self.grant);
        let transport = &self.current.account.transport;
        let endpoint = grant
            .client
            .endpoint("token", &grant.token_endpoint, transport)?;
        let oauth = grant.client.oauth();
        let oauth = oauth
            .set_redirect_uri(self.callback.uri.clone())
            .set_token_uri(TokenUrl::from_url(grant.token_endpoint.clone()));
        let verifier = PkceCodeVerifier::new(self.verifier.secret().clone());
        let mut request = oauth.exchange_code(code).set_pkce_verifier(verifier);
        if let Some(resource) = &grant.resource {
            request = request.add_extra_param("resource", resource);
        }
        let (send, requested_at) = (|request| endpoint.send(request), SystemTime::now());
        let answer = endpoint.answer(Box::pin(request.request_async(&send)));
        let answer = within(STEP_TIMEOUT, "the OAuth2 issuer", answer).await?;
        answer.header().map_err(|fault| endpoint.malformed(fault))?;
        self.current.log_in(grant, &answer, requested_at).await
    }

    /// Nothing else in an answer is used or shown until it has proved to be for this log-in.
    fn code(&self, query: &str) -> Result<AuthorizationCode> {
        let all = |name: &str| {
            let pairs = form_urlencoded::parse(query.as_bytes());
            Vec::from_iter(pairs.filter_map(|(key, value)| (key == name).then_some(value)))
        };
        if all("state") != [self.state.secret().as_str()] {
            return Err(failed(
                "the answer has the wrong `state`, so it is cut short or belongs to another log-in",
            ));
        }
        match &all("iss")[..] {
            [] if self.needs_iss => {
                return Err(failed("the answer lacks the `iss` that the issuer sends"));
            }
            [] => {}
            [issuer] if *issuer == self.grant.issuer => {}
            _ => {
                return Err(failed(
                    "the answer has the wrong `iss`, so it comes from another issuer",
                ));
            }
        }
        match (&all("error")[..], &all("code")[..]) {
            ([], [code]) => Ok(AuthorizationCode::new(code.to_string())),
            ([], _) => Err(failed("the answer has no `code`")),
            ([error, ..], _) => {
                let said = [vec![error.clone()], all("error_description")].concat();
                let advice = match &**error {
                    "invalid_scope" => {
                        "; set `scope`, or log out to forget the scopes that the server has asked for"
                    }
                    "invalid_target" => "; set `resource`, or leave it out with `resource = \"\"`",
                    _ => "",
                };
                let said = quotable(&said.join(": "));
                Err(failed(&format!("the issuer refused ({said}){advice}")))
            }
        }
    }
}

pub(super) fn failed(problem: &str) -> Error {
    let message = format!("the log-in failed, and nothing was stored: {problem}");
    Error::new(ErrorKind::AuthFailed, message)
}

impl fmt::Debug for BrowserLogin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("BrowserLogin").finish_non_exhaustive()
    }
}
