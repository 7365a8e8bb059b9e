//! The token that requests go with: when it is read again, refreshed and given up.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use http::HeaderValue;
use parking_lot::Mutex;
use tokio::time::{Instant, sleep, timeout, timeout_at};
use toolrack_core::{Error, ErrorKind, Result};
use url::Url;

use super::account::Account;
use super::client::{STEP_TIMEOUT, within};
use super::record::{Grant, LoginStatus, Record, Tokens};
use super::refresh::ENDED;
use crate::answer::{Answer, bearer};
use crate::cache::pause;

/// How soon a log-in or log-out in another process takes effect here.
const REREAD_INTERVAL: Duration = Duration::from_secs(1);

/// How long requests that could go with the token in hand wait for the store or the issuer.
const PATIENCE: Duration = Duration::from_millis(250);

/// How long a person waits for the log-in that theirs replaces to be revoked.
const TIDYING_TIMEOUT: Duration = Duration::from_secs(3);

/// Setbacks further apart than this are no series.
const CALM: Duration = Duration::from_secs(60);

pub(super) struct Access {
    pub(super) header: HeaderValue,
    pub(super) audience: Url,
    tokens: Tokens,
}

/// `None` is no log-in.
type Held = Option<Arc<Access>>;

pub(super) struct Current {
    pub(super) account: Arc<Account>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// What the store last had, if it has been asked.
    held: Option<Held>,
    read_at: Option<SystemTime>,
    /// Why the store gave no answer, the last time.
    unread: Option<Error>,
    updating_since: Option<Instant>,
    /// A token that got a 401, until a refresh has been tried for it.
    refused: Option<HeaderValue>,
    setback: Option<Setback>,
}

/// A token that could not be refreshed, or that was refused though it was new.
struct Setback {
    header: HeaderValue,
    /// Why the refresh failed.
    error: Option<Error>,
    in_a_row: u32,
    paused_until: Instant,
}

impl Current {
    pub(super) fn new(account: Account) -> Arc<Self> {
        Arc::new(Self {
            account: Arc::new(account),
            state: Mutex::default(),
        })
    }

    pub(super) async fn get(self: &Arc<Self>) -> Result<Held> {
        let fresh = self.state.lock().fresh();
        match fresh {
            Some(held) => Ok(held),
            None => Box::pin(self.wait_for_update()).await,
        }
    }

    async fn wait_for_update(self: &Arc<Self>) -> Result<Held> {
        let since = self.state.lock().updating_since;
        let current = Arc::clone(self);
        let update = self
            .account
            .turns
            .run(async move { current.update().await });
        let whom = "the token store, the issuer or another process that refreshes this log-in";
        let mut update = std::pin::pin!(within(STEP_TIMEOUT, whom, update));
        let deadline = since.unwrap_or_else(Instant::now) + PATIENCE;
        if let Ok(outcome) = timeout_at(deadline, &mut update).await {
            return outcome;
        }
        let usable = self.state.lock().usable(SystemTime::now());
        match usable {
            Some(held) => Ok(held),
            None => update.await,
        }
    }

    async fn update(&self) -> Result<Held> {
        let refused = {
            let mut state = self.state.lock();
            if let Some(held) = state.fresh() {
                return Ok(held);
            }
            state.updating_since = Some(Instant::now());
            state.refused.clone()
        };
        let outcome = self.read_and_refresh(refused.as_ref()).await;
        let mut state = self.state.lock();
        state.updating_since = None;
        state.refused.take_if(|it| Some(&*it) == refused.as_ref());
        outcome
    }

    async fn read_and_refresh(&self, refused: Option<&HeaderValue>) -> Result<Held> {
        let Some(access) = self.read().await? else {
            return Ok(None);
        };
        let (tokens, now) = (&access.tokens, SystemTime::now());
        let is_due = tokens.are_due(now) || tokens.have_expired(now);
        if !is_due && refused != Some(&access.header) {
            return Ok(Some(access));
        }
        let paused = self.state.lock().paused(&access.header);
        let error = match paused {
            Some(Some(error)) => error,
            Some(None) if !is_due => return Ok(Some(access)),
            _ if tokens.refresh_token.is_none() => self.account.required(ENDED),
            _ => match self.account.refresh(tokens).await {
                Ok(record) => return Ok(self.hold(record)),
                Err(error) => {
                    if error.kind() != ErrorKind::LoginRequired {
                        tracing::warn!("a log-in was not refreshed: {error:#}");
                    }
                    let mut state = self.state.lock();
                    state.set_back(&access.header, Some(error.clone()));
                    error
                }
            },
        };
        match tokens.have_expired(SystemTime::now()) {
            true => Err(error),
            false => Ok(Some(access)),
        }
    }

    /// While the store is away, what it last had stands. Most servers need no log-in at all.
    async fn read(&self) -> Result<Held> {
        let loaded = self.account.load().await;
        let error = match loaded {
            Ok(record) => return Ok(self.hold(record)),
            Err(error) if error.kind() == ErrorKind::StoreUnavailable => error,
            Err(error) => {
                self.hold(None);
                self.forget();
                return Err(error);
            }
        };
        let mut state = self.state.lock();
        if state.unread.is_none() {
            tracing::warn!("log-ins cannot be read: {error:#}");
        }
        (state.unread, state.read_at) = (Some(error), Some(SystemTime::now()));
        Ok(state.held.get_or_insert_default().clone())
    }

    fn hold(&self, record: Option<Record>) -> Held {
        let held = record.and_then(|record| {
            Some(Arc::new(Access {
                header: bearer(&record.tokens.access_token)?,
                audience: record.grant.audience,
                tokens: record.tokens,
            }))
        });
        let mut state = self.state.lock();
        (state.unread, state.read_at) = (None, Some(SystemTime::now()));
        state.held.insert(held).clone()
    }

    /// Stores a log-in that a person has just made.
    pub(super) async fn log_in(
        &self,
        grant: &Grant,
        answer: &Answer,
        requested_at: SystemTime,
    ) -> Result<LoginStatus> {
        let tokens = Tokens::new(answer, requested_at, &grant.asked_scope);
        let record = Record::new(grant.clone(), tokens);
        let status = record.status();
        record.warn_of_shortfalls();
        let replace = async move |account: Arc<Account>| {
            let earlier = account.load_if_whole().await?;
            account.save(&record).await.map(|()| earlier)
        };
        let earlier = self.account.change(replace).await?;
        self.forget();
        // With one client, revoking the earlier tokens could end the new ones too.
        if let Some(earlier) = earlier.filter(|it| it.grant.client.id != grant.client.id) {
            let _ = timeout(TIDYING_TIMEOUT, self.account.revoke(&earlier)).await;
        }
        Ok(status)
    }

    /// Has the next request ask the store.
    pub(super) fn forget(&self) {
        self.state.lock().read_at = None;
    }

    /// Why it is not known whether there is a log-in.
    pub(super) fn unread(&self) -> Option<Error> {
        self.state.lock().unread.clone()
    }

    /// Has the next request refresh the token in `header`, unless it has been replaced.
    pub(super) fn refused(&self, header: &HeaderValue) {
        let mut state = self.state.lock();
        if state.header() == Some(header) {
            state.refused = Some(header.clone());
        }
    }

    /// Spares the issuer further refreshes for a while, and says why the last failed, if it did.
    pub(super) fn refused_again(&self, header: &HeaderValue) -> Option<Error> {
        let mut state = self.state.lock();
        state.paused(header).unwrap_or_else(|| {
            state.set_back(header, None);
            None
        })
    }

    /// Returns when the store has a log-in other than the one that was last read.
    pub(super) async fn replaced(&self) {
        let known = self.state.lock().header().cloned();
        loop {
            sleep(REREAD_INTERVAL).await;
            if let Ok(Some(record)) = self.account.load().await
                && bearer(&record.tokens.access_token) != known
            {
                return self.forget();
            }
        }
    }
}

impl State {
    fn header(&self) -> Option<&HeaderValue> {
        Some(&self.held.as_ref()?.as_ref()?.header)
    }

    /// What a request can go with, without a look at the store.
    fn fresh(&self) -> Option<Held> {
        let now = SystemTime::now();
        let age = now.duration_since(self.read_at?).ok()?;
        let held = self.usable(now).filter(|_| age < REREAD_INTERVAL)?;
        let is_due = |it: &Access| it.tokens.are_due(now) && self.paused(&it.header).is_none();
        (!held.as_deref().is_some_and(is_due)).then_some(held)
    }

    /// What a request can go with, if nothing newer is to be had.
    fn usable(&self, now: SystemTime) -> Option<Held> {
        let is_spent =
            |it: &Access| it.tokens.have_expired(now) || self.refused.as_ref() == Some(&it.header);
        self.held.clone().filter(|held| match held {
            Some(access) => !is_spent(access),
            None => self.read_at.is_some(),
        })
    }

    /// The error of the setback, during its pause.
    fn paused(&self, header: &HeaderValue) -> Option<Option<Error>> {
        let setback = self.setback.as_ref()?;
        let holds = setback.header == header && Instant::now() < setback.paused_until;
        holds.then(|| setback.error.clone())
    }

    fn set_back(&mut self, header: &HeaderValue, error: Option<Error>) {
        let last = self.setback.take();
        let last = last.filter(|last| last.paused_until.elapsed() < CALM);
        let in_a_row = last.map_or(1, |last| last.in_a_row.saturating_add(1));
        self.setback = Some(Setback {
            header: header.clone(),
            error,
            in_a_row,
            paused_until: Instant::now() + pause(in_a_row),
        });
    }
}
