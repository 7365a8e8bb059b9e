//! One server's settings for logging in, and its place in the token store.

use std::sync::Arc;

use oauth2::ClientSecret;
use toolrack_core::{Error, ErrorKind, Result};
use url::Url;

use super::client::Client;
use super::record::{Grant, Record};
use super::store::TokenStore;
use super::turn::Turns;
use crate::SecretSource;
use crate::answer::bearer;
use crate::discovery::same_issuer;
use crate::transport::Transport;

#[derive(Clone, Default)]
pub(super) struct Settings {
    pub(super) client_id: Option<String>,
    pub(super) client_secret: Option<SecretSource>,
    pub(super) issuer: Option<String>,
    pub(super) scope: Option<String>,
    pub(super) resource: Option<String>,
    pub(super) redirect_uri: Option<String>,
    pub(super) redirect_port: Option<u16>,
    pub(super) command: Option<String>,
}

pub(super) struct Account {
    pub(super) server: Url,
    pub(super) settings: Settings,
    pub(super) transport: Transport,
    pub(super) store: Arc<dyn TokenStore>,
    /// The server's name in the store.
    pub(super) key: String,
    pub(super) turns: Turns,
}

impl Account {
    pub(super) async fn load(&self) -> Result<Option<Record>> {
        let text = match self.store.load(&self.key).await {
            Ok(Some(text)) => text,
            Ok(None) => return Ok(None),
            Err(error) if error.kind() == ErrorKind::LoginRequired => {
                return Err(self.required(&error.to_string()));
            }
            Err(error) => return Err(error),
        };
        let record = Record::read(&text)?.filter(|it| bearer(&it.tokens.access_token).is_some());
        let damaged = || self.required("its stored log-in is damaged");
        record.ok_or_else(damaged).map(Some)
    }

    /// For what replaces or deletes a log-in, and so can do without one that is damaged.
    pub(super) async fn load_if_whole(&self) -> Result<Option<Record>> {
        match self.load().await {
            Err(error) if error.kind() == ErrorKind::LoginRequired => Ok(None),
            loaded => loaded,
        }
    }

    pub(super) async fn save(&self, record: &Record) -> Result<()> {
        self.store.save(&self.key, &record.write()?).await
    }

    /// Runs `work` while no other process can change the log-in.
    pub(super) async fn exclusively<T: Send>(
        &self,
        work: impl Future<Output = Result<T>> + Send,
    ) -> Result<T> {
        let mut outcome = None;
        let work = Box::pin(async { outcome = Some(work.await) });
        self.store.exclusively(&self.key, work).await?;
        let skipped = || Error::new(ErrorKind::StoreUnavailable, "the token store gave no turn");
        outcome.ok_or_else(skipped)?
    }

    /// Changes the stored log-in, with nobody in between.
    pub(super) async fn change<T, F>(
        self: &Arc<Self>,
        work: impl FnOnce(Arc<Self>) -> F,
    ) -> Result<T>
    where
        T: Send + 'static,
        F: Future<Output = Result<T>> + Send + 'static,
    {
        let (account, work) = (Arc::clone(self), work(Arc::clone(self)));
        self.turns
            .run(async move { account.exclusively(work).await })
            .await
    }

    /// The grant's client, with the secret that the settings have for it now, which may have rotated.
    pub(super) async fn client(&self, grant: &Grant) -> Client {
        let mut client = grant.client.clone();
        let is_its_issuer = |name: &String| same_issuer(name.trim(), &grant.issuer);
        if self.settings.client_id.as_ref() == Some(&client.id)
            && self.settings.issuer.as_ref().is_none_or(is_its_issuer)
            && let Some(source) = &self.settings.client_secret
            && let Ok(secret) = source.read().await
        {
            client.secret = Some(ClientSecret::new(secret.expose().to_owned()));
        }
        client
    }

    /// Remote callers see this error, so `problem` must name no host and no setting's value.
    pub(super) fn required(&self, problem: &str) -> Error {
        let message = match &self.settings.command {
            Some(command) => format!("{problem}; run `{command}`"),
            None => format!("{problem}; log in to it"),
        };
        Error::new(ErrorKind::LoginRequired, message)
    }
}
