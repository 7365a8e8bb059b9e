//! A server's log-in, as a signer.

use std::fmt;
use std::sync::Arc;

use http::header::AUTHORIZATION;
use http::{HeaderMap, StatusCode};
use tokio::sync::OnceCell;
use toolrack_core::{Error, ErrorKind, Result, async_trait};
use toolrack_http::{OutgoingRequest, Signer};
use toolrack_net::shown;

use super::account::Account;
use super::client::{STEP_TIMEOUT, within};
use super::current::Current;
use super::record::{LoginStatus, Record};
use super::scope::Scopes;
use super::turn::Turns;
use super::{BrowserLogin, DeviceLogin};
use crate::audience::Audience;
use crate::challenge::Challenge;

/// Signs a server's requests with the token of a person's log-in, and refreshes it.
///
/// Signing never waits for a person. Where the server wants a log-in and there is none, or it has
/// ended or has too little scope, the request fails with `LOGIN_REQUIRED`. A log-in that is made
/// later, in any process with the same [`TokenStore`](crate::TokenStore), is picked up. Clones
/// share the token.
///
/// ```no_run
/// use toolrack_auth_oauth2::Login;
///
/// # async fn example() -> toolrack_core::Result<()> {
/// let login = Login::builder("https://mcp.example.com/mcp").build()?;
/// if login.status().await?.is_none() {
///     let pending = login.with_browser().await?;
///     println!("Open {}", pending.url());
///     pending.finish().await?;
/// }
/// // Server::http("tracker", "https://mcp.example.com/mcp").signer(login)
/// # Ok(())
/// # }
/// ```
#[derive(Clone)]
pub struct Login {
    current: Arc<Current>,
    audience: Arc<Audience>,
    /// Whether the server has an issuer, once a 401 has left that open.
    has_issuer: Arc<OnceCell<bool>>,
}

/// What came of [`Login::logout`].
#[derive(Debug)]
#[non_exhaustive]
pub enum Logout {
    /// There was no log-in.
    NotLoggedIn,
    /// The log-in is deleted, and the issuer has revoked its tokens.
    Revoked,
    /// The log-in is deleted. For this reason its tokens hold until they expire.
    NotRevoked(Error),
}

impl Login {
    pub(super) fn new(account: Account) -> Self {
        Self {
            current: Current::new(account),
            audience: Arc::default(),
            has_issuer: Arc::default(),
        }
    }

    fn account(&self) -> &Arc<Account> {
        &self.current.account
    }

    /// Begins a log-in with a browser: the authorization-code grant, with PKCE.
    pub async fn with_browser(&self) -> Result<BrowserLogin> {
        BrowserLogin::begin(Arc::clone(&self.current)).await
    }

    /// Begins a log-in in which the person types a code on any device: the device grant.
    pub async fn with_device(&self) -> Result<DeviceLogin> {
        DeviceLogin::begin(Arc::clone(&self.current)).await
    }

    /// The stored log-in, if there is one. Only a request shows whether it still holds.
    pub async fn status(&self) -> Result<Option<LoginStatus>> {
        Ok(self.account().load().await?.as_ref().map(Record::status))
    }

    /// Deletes the log-in, and asks its issuer to revoke the tokens.
    pub async fn logout(&self) -> Result<Logout> {
        let account = self.account();
        // A log-in that this store cannot open may be in good use by those with the right key.
        if account.store.load(&account.key).await?.is_none() {
            return Ok(Logout::NotLoggedIn);
        }
        let deleted = account.change(async |account| {
            let record = account.load_if_whole().await?;
            account.store.delete(&account.key).await.map(|()| record)
        });
        let deleted = deleted.await?;
        self.current.forget();
        let revoked = match &deleted {
            Some(record) => within(STEP_TIMEOUT, "the OAuth2 issuer", account.revoke(record)).await,
            None => Err(Error::new(ErrorKind::Other, "it could not be read")),
        };
        Ok(revoked.map_or_else(Logout::NotRevoked, |()| Logout::Revoked))
    }

    /// Waits, a minute at most, for every refresh in this process. Call it last before the process
    /// ends, since a refresh that is cut short can end its log-in.
    pub async fn flush_all() {
        Turns::flush_all().await;
    }

    /// Fails if a server that refused an unsigned request has a log-in to offer.
    async fn require_login(&self, challenge: &Challenge) -> Result<()> {
        let account = self.account();
        let search = || account.has_issuer(challenge);
        if challenge.metadata_url.is_none()
            && !matches!(self.has_issuer.get_or_try_init(search).await, Ok(true))
        {
            return Ok(());
        }
        let unread = self.current.unread();
        Err(unread.unwrap_or_else(|| account.required("it needs a log-in")))
    }

    /// Notes `scope` for the next log-in to ask for.
    async fn want(&self, scope: Scopes) -> Result<()> {
        let widened = move |mut record: Record| {
            let wanted = record.grant.wanted_scope.clone();
            record.grant.wanted_scope = wanted.clone().with(scope.iter());
            (record.grant.wanted_scope != wanted).then_some(record)
        };
        if self.account().load().await?.and_then(&widened).is_none() {
            return Ok(());
        }
        let noted = self.account().change(async move |account| {
            match account.load().await?.and_then(widened) {
                Some(record) => account.save(&record).await,
                None => Ok(()),
            }
        });
        noted.await
    }
}

#[async_trait]
impl Signer for Login {
    async fn sign(&self, request: &mut OutgoingRequest) -> Result<()> {
        let Some(access) = self.current.get().await? else {
            return Ok(());
        };
        if !self.audience.includes(&access.audience, request) {
            let (ours, other) = (shown(&access.audience), shown(request.url()));
            let message = format!("the log-in is for {ours}, and does not go to {other}");
            return Err(Error::new(ErrorKind::InvalidConfig, message));
        }
        let header = access.header.clone();
        request.headers_mut().insert(AUTHORIZATION, header);
        Ok(())
    }

    async fn refused(&self, request: &OutgoingRequest, response_headers: &HeaderMap) -> Result<()> {
        if let Some(header) = request.headers().get(AUTHORIZATION) {
            self.current.refused(header);
            return Ok(());
        }
        self.current.forget();
        match self.current.get().await? {
            Some(_) => Ok(()),
            None => self.require_login(&Challenge::read(response_headers)).await,
        }
    }

    async fn denied(
        &self,
        request: &OutgoingRequest,
        status: StatusCode,
        response_headers: &HeaderMap,
    ) -> Result<()> {
        let (account, challenge) = (self.account(), Challenge::read(response_headers));
        let lacks_scope = challenge.error.as_deref() == Some("insufficient_scope");
        let Some(header) = request.headers().get(AUTHORIZATION) else {
            return match lacks_scope {
                true => self.require_login(&challenge).await,
                false => Ok(()),
            };
        };
        let refresh_failure = match status {
            StatusCode::UNAUTHORIZED => self.current.refused_again(header),
            _ if lacks_scope => None,
            _ => return Ok(()),
        };
        if !lacks_scope {
            return Err(
                refresh_failure.unwrap_or_else(|| account.required("it refuses its log-in"))
            );
        }
        // A server that echoes the token must not get it into an error, or into a browser's history.
        let token = header.to_str().unwrap_or_default();
        let token = token.trim_start_matches("Bearer ");
        let scope = challenge.scope.filter(|scope| !scope.contains(token));
        let scope = Scopes::parse(&scope.unwrap_or_default());
        let problem = match scope.is_empty() {
            true => "its log-in has too little scope".to_owned(),
            false => format!(
                "it needs a log-in with the scope `{:.300}`",
                scope.to_string()
            ),
        };
        if let Err(error) = self.want(scope).await {
            tracing::warn!("the scope that a log-in lacks was not noted: {error:#}");
        }
        self.current.forget();
        Err(account.required(&problem))
    }

    async fn renewed(&self) {
        self.current.replaced().await;
    }

    async fn flush(&self) {
        self.account().turns.flush().await;
    }
}

impl fmt::Debug for Login {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Login")
            .field("server", &shown(&self.account().server))
            .finish_non_exhaustive()
    }
}
