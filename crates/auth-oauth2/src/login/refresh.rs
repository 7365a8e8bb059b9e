//! Trading the refresh token for new tokens, once for all processes.
//!
//! An issuer may end the whole log-in if it sees a refresh token twice. So one is sent only under
//! the store's lock, and the lock is kept until its successor has been saved.

use std::time::{Duration, SystemTime};

use oauth2::{RefreshToken, TokenUrl};
use toolrack_core::{ErrorKind, Result};

use super::account::Account;
use super::client::within;
use super::record::{Record, Tokens};

/// Longer than any request waits: an answer that comes late still holds the only refresh token.
const REFRESH_TIMEOUT: Duration = Duration::from_secs(60);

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
            let tokens = within(REFRESH_TIMEOUT, "the OAuth2 issuer", trade).await?;
            let next = Record::new(record.grant, tokens);
            Ok(self.keep(&record.tokens, next).await)
        })
        .await
    }

    async fn trade(&self, record: &Record, token: &RefreshToken) -> Result<Tokens> {
        let (grant, client) = (&record.grant, self.client(&record.grant.client).await);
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
        answer.header().map_err(|fault| endpoint.malformed(fault))?;
        let mut tokens = Tokens::new(&answer, requested_at, &record.tokens.scope);
        tokens.refresh_token.get_or_insert_with(|| token.clone());
        Ok(tokens)
    }

    /// Saves `record` in place of the `spent` tokens, trying for as long as the process lives.
    async fn keep(&self, spent: &Tokens, record: Record) -> Option<Record> {
        let save = async || match self.load().await? {
            Some(stored) if stored.tokens.are(spent) => {
                self.save(&record).await.map(|()| Some(record.clone()))
            }
            // A save that seemed to fail, or the work of one who took our lock for abandoned.
            other => Ok(other),
        };
        let mut has_warned = false;
        loop {
            match save().await {
                Ok(stored) => return stored,
                Err(error) if !std::mem::replace(&mut has_warned, true) => {
                    tracing::warn!("a refreshed log-in is not saved yet; trying on: {error:#}");
                }
                Err(_) => {}
            }
            tokio::time::sleep(SAVE_INTERVAL).await;
        }
    }
}
