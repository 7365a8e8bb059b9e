//! Trading the refresh token for new tokens, once for all processes.
//!
//! An issuer may end the whole log-in if it sees a refresh token twice. So one is sent only under
//! the store's lock, and the lock is kept until its successor has been saved.

use std::time::{Duration, SystemTime};

use oauth2::{RefreshToken, TokenResponse, TokenUrl};
use toolrack_core::{Error, ErrorKind, Result};

use super::account::Account;
use super::client::within;
use super::record::{Record, Tokens};

/// Longer than any request waits: an answer that comes late still holds the only refresh token.
pub(super) const REFRESH_TIMEOUT: Duration = Duration::from_secs(60);

const SAVE_INTERVAL: Duration = Duration::from_millis(500);

pub(super) const ENDED: &str = "its log-in has expired or been revoked";

impl Account {
    /// The log-in that follows the `stale` one, whoever has made it.
    pub(super) async fn refresh(&self, stale: &Tokens) -> Result<Option<Record>> {
        self.exclusively(async {
            let is_spent = |it: &Tokens| it.are(stale) || it.have_expired(SystemTime::now());
            let record = match self.load().await? {
                Some(record) if is_spent(&record.tokens) => record,
                newer => return Ok(newer),
            };
            let token = record.tokens.refresh_token.as_ref();
            let token = token.ok_or_else(|| self.required(ENDED))?;
            self.store.reserve(&self.key).await?;
            let trade = Box::pin(self.trade(&record, token));
            let (tokens, fault) = within(REFRESH_TIMEOUT, "the OAuth2 issuer", trade).await?;
            let next = Record::new(record.grant, tokens);
            let kept = self.keep(&record.tokens, next).await;
            fault.map_or(kept, Err)
        })
        .await
    }

    /// The tokens to keep, and what is wrong with the new access token. Even an answer without a
    /// usable one may hold the only refresh token that still works.
    async fn trade(
        &self,
        record: &Record,
        token: &RefreshToken,
    ) -> Result<(Tokens, Option<Error>)> {
        let (grant, client) = (&record.grant, self.client(&record.grant).await);
        let endpoint = client.endpoint("token", &grant.token_endpoint, &self.transport)?;
        let url = TokenUrl::from_url(grant.token_endpoint.clone());
        let oauth = client.oauth().set_token_uri(url);
        let mut request = oauth.exchange_refresh_token(token);
        if let Some(resource) = &grant.resource {
            request = request.add_extra_param("resource", resource);
        }
        let (send, requested_at) = (|request| endpoint.send(request), SystemTime::now());
        let answer = endpoint.answer(Box::pin(request.request_async(&send)));
        // The log-in stays stored after a refusal, so an issuer that erred has logged nobody out.
        let answer = answer.await.map_err(|error| match error.kind() {
            ErrorKind::AuthFailed => {
                tracing::warn!("a log-in was not refreshed: {error}");
                self.required(ENDED)
            }
            _ => error,
        })?;
        let fault = answer.header().err().map(|it| endpoint.malformed(it));
        let mut tokens = match fault {
            None => Tokens::new(&answer, requested_at, &record.tokens.scope),
            Some(_) => record.tokens.clone(),
        };
        tokens.refresh_token = Some(answer.refresh_token().unwrap_or(token).clone());
        Ok((tokens, fault))
    }

    /// Saves `record` in place of the `spent` tokens, trying for as long as the process lives.
    async fn keep(&self, spent: &Tokens, record: Record) -> Result<Option<Record>> {
        let save = async || match self.load().await {
            // A save that seemed to fail, or the work of one who took our lock for abandoned.
            Ok(other) if !other.as_ref().is_some_and(|it| it.tokens.are(spent)) => Ok(other),
            Err(error) if error.kind() != ErrorKind::LoginRequired => Err(error),
            _spent_or_damaged => self.save(&record).await.map(|()| Some(record.clone())),
        };
        let mut has_warned = false;
        loop {
            match save().await {
                Ok(stored) => return Ok(stored),
                // A newer release has written there, which no wait mends.
                Err(error) if error.kind() == ErrorKind::InvalidConfig => return Err(error),
                Err(error) if !std::mem::replace(&mut has_warned, true) => {
                    tracing::warn!("a refreshed log-in is not saved yet; trying on: {error:#}");
                }
                Err(_) => {}
            }
            tokio::time::sleep(SAVE_INTERVAL).await;
        }
    }
}
