//! A log-in outlasts its tokens, whatever goes wrong.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use futures_util::future::{BoxFuture, join_all};
use serde_json::json;
use toolrack_auth_oauth2::{Login, TokenFolder, TokenStore};
use toolrack_core::{Error, ErrorKind, Result, Secret, async_trait};
use toolrack_http::Signer;

use super::site::*;
use crate::mock::*;

/// Past the time to refresh, and before the end.
const DUE: u64 = 3400;
const EXPIRED: u64 = 3600;

async fn token(site: &Site, login: &Login) -> String {
    site.token(login).await.unwrap().unwrap()
}

#[tokio::test]
async fn many_tasks_in_many_processes_refresh_once() {
    let site = Site::logged_in().await;
    for round in 2..5 {
        site.age(EXPIRED);
        let logins = Vec::from_iter((0..8).map(|_| site.login()));
        let tasks = logins.iter().cycle().take(40).map(|it| token(&site, it));
        for token in join_all(tasks).await {
            assert_eq!(token, format!("access-{round}"));
        }
        assert_eq!(site.mock.fetches(), round);
    }
    let refresh = site.mock.token_requests().pop().unwrap();
    assert_eq!(refresh.field("resource"), Some(site.url()));
}

#[tokio::test]
async fn a_refresh_token_that_is_not_replaced_is_kept() {
    let site = Site::logged_in().await;
    site.mock.on("/token", crate::mock::token);
    for number in 2..4 {
        site.age(EXPIRED);
        assert_eq!(token(&site, &site.login()).await, format!("token-{number}"));
        let sent = site.mock.token_requests()[number - 1].field("refresh_token");
        assert_eq!(sent.unwrap(), "canary-refresh-1");
    }
}

#[tokio::test]
async fn no_answer_of_an_issuer_deletes_the_log_in() {
    use ErrorKind::{LoginRequired, ServerUnavailable};
    let echo = json!({"error": "invalid_grant", "error_description": "canary-refresh-1"});
    for (status, body, kind) in [
        (503, json!({}), ServerUnavailable),
        (404, json!("moved"), ServerUnavailable),
        (403, json!("a firewall"), ServerUnavailable),
        (200, json!("maintenance"), ServerUnavailable),
        (400, echo, LoginRequired),
    ] {
        let site = Site::logged_in().await;
        site.mock.on("/token", move |_| reply(status, body.clone()));
        site.age(DUE);
        let login = site.login();
        assert_eq!(token(&site, &login).await, "access-1");
        login.flush().await;

        site.age(EXPIRED);
        let error = site.token(&site.login()).await.unwrap_err();
        assert_eq!(error.kind(), kind, "{error:?}");
        assert!(!format!("{error:?}").contains("canary"), "{error:?}");
        assert_eq!(site.mock.fetches(), 3);

        site.issue_tokens();
        assert_eq!(token(&site, &site.login()).await, "access-2");
    }
}

#[tokio::test]
async fn an_issuer_that_asks_for_a_pause_gets_it() {
    let site = Site::logged_in().await;
    site.mock.on("/token", |_| {
        let mut response = reply(429, json!({}));
        response.headers_mut().insert("retry-after", 600.into());
        response
    });
    site.age(EXPIRED);
    let login = site.login();
    for _ in 0..3 {
        site.token(&login).await.unwrap_err();
        skip(31).await;
    }
    assert_eq!(site.mock.fetches(), 2);
}

#[tokio::test]
async fn a_slow_issuer_holds_up_no_request_that_has_a_token_and_loses_none() {
    let site = Site::logged_in().await;
    site.age(DUE);
    let (login, gate) = (site.login(), site.mock.hold().await);
    assert_eq!(token(&site, &login).await, "access-1");
    until(async || site.mock.fetches() == 2).await;
    drop(gate);
    login.flush().await;
    assert_eq!(site.stored()["tokens"]["refresh_token"], "canary-refresh-2");
}

#[tokio::test]
async fn a_request_that_is_cancelled_does_not_cut_its_refresh_short() {
    let site = Site::logged_in().await;
    site.age(EXPIRED);
    let (login, gate) = (site.login(), site.mock.hold().await);
    tokio::select! {
        _ = site.token(&login) => unreachable!("the issuer has not answered"),
        () = until(async || site.mock.fetches() == 2) => drop(gate),
    }
    assert_eq!(token(&site, &site.login()).await, "access-2");
    assert_eq!(site.mock.fetches(), 2);
}

/// A folder whose steps can be made to fail.
struct Failing {
    folder: TokenFolder,
    load: AtomicBool,
    reserve: AtomicBool,
    save: AtomicBool,
    has_failed: AtomicBool,
}

impl Failing {
    fn of(site: &Site) -> (Arc<Self>, Login) {
        let store = Arc::new(Self {
            folder: site.store(),
            load: false.into(),
            reserve: false.into(),
            save: false.into(),
            has_failed: false.into(),
        });
        let login = site.builder().store(Arc::clone(&store)).build();
        (store, login.unwrap())
    }

    fn check(&self, fails: &AtomicBool) -> Result<()> {
        if !fails.load(Relaxed) {
            return Ok(());
        }
        self.has_failed.store(true, Relaxed);
        Err(Error::new(ErrorKind::StoreUnavailable, "the disk is full"))
    }
}

#[async_trait]
impl TokenStore for Failing {
    async fn load(&self, key: &str) -> Result<Option<Secret>> {
        self.check(&self.load)?;
        self.folder.load(key).await
    }

    async fn save(&self, key: &str, value: &Secret) -> Result<()> {
        self.check(&self.save)?;
        self.folder.save(key, value).await
    }

    async fn delete(&self, key: &str) -> Result<()> {
        self.folder.delete(key).await
    }

    async fn exclusively(&self, key: &str, work: BoxFuture<'_, ()>) -> Result<()> {
        self.folder.exclusively(key, work).await
    }

    async fn reserve(&self, key: &str) -> Result<()> {
        self.check(&self.reserve)?;
        self.folder.reserve(key).await
    }
}

#[tokio::test]
async fn no_refresh_token_is_spent_without_room_for_the_next() {
    let site = Site::logged_in().await;
    site.age(EXPIRED);
    let (store, login) = Failing::of(&site);
    store.reserve.store(true, Relaxed);
    let error = site.token(&login).await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::StoreUnavailable);
    assert_eq!(site.mock.fetches(), 1);
    assert_eq!(token(&site, &site.login()).await, "access-2");
}

#[tokio::test]
async fn nobody_goes_on_until_new_tokens_are_saved() {
    let site = Site::logged_in().await;
    site.age(EXPIRED);
    let (store, login) = Failing::of(&site);
    store.save.store(true, Relaxed);
    let first = async {
        let token = token(&site, &login).await;
        assert!(!store.save.load(Relaxed), "an unsaved token was used");
        token
    };
    let second = async {
        until(async || store.has_failed.swap(false, Relaxed)).await;
        let mend = async {
            until(async || store.has_failed.load(Relaxed)).await;
            store.save.store(false, Relaxed);
        };
        let other = site.login();
        tokio::join!(token(&site, &other), mend).0
    };
    assert_eq!(<[_; 2]>::from(tokio::join!(first, second)), ["access-2"; 2]);
    assert_eq!(site.mock.fetches(), 2);
}

#[tokio::test]
async fn a_store_that_is_away_stops_no_request_and_is_not_taken_for_empty() {
    let site = Site::logged_in().await;
    let (store, login) = Failing::of(&site);
    token(&site, &login).await;
    store.load.store(true, Relaxed);
    until(async || {
        assert_eq!(token(&site, &login).await, "access-1");
        store.has_failed.load(Relaxed)
    })
    .await;

    let (store, login) = Failing::of(&site);
    store.load.store(true, Relaxed);
    let unsigned = sign(&login, &site.url()).await.unwrap();
    let refused = login.refused(&unsigned, &Default::default()).await;
    assert_eq!(refused.unwrap_err().kind(), ErrorKind::StoreUnavailable);
}

#[tokio::test]
async fn tokens_that_a_crash_left_beside_the_file_are_taken_up() {
    let site = Site::logged_in().await;
    site.age(EXPIRED);
    let before = site.stored().to_string();
    token(&site, &site.login()).await;
    site.age(EXPIRED);
    let next = site.file().with_extension("next");
    std::fs::write(&next, format!("{}    ", site.stored())).unwrap();
    std::fs::write(site.file(), before).unwrap();
    assert_eq!(token(&site, &site.login()).await, "access-3");

    site.age(EXPIRED);
    std::fs::write(&next, &site.stored().to_string()[..99]).unwrap();
    assert_eq!(token(&site, &site.login()).await, "access-4");
}

#[tokio::test]
async fn a_new_refresh_token_is_kept_even_if_it_comes_with_nothing_usable() {
    let site = Site::logged_in().await;
    let answer = json!({"access_token": "a", "token_type": "mac", "refresh_token": "next"});
    site.mock.serve("/token", answer);
    site.age(EXPIRED);
    for sent in ["canary-refresh-1", "next"] {
        let error = site.token(&site.login()).await.unwrap_err();
        assert!(error.to_string().contains("`token_type`"), "{error}");
        let refresh = site.mock.token_requests().pop().unwrap();
        assert_eq!(refresh.field("refresh_token").unwrap(), sent);
    }
}

#[tokio::test]
async fn new_tokens_replace_a_file_that_was_damaged_meanwhile_but_not_a_newer_format() {
    for (text, is_replaced) in [("{", true), (r#"{"version": 2}"#, false)] {
        let site = Site::logged_in().await;
        site.age(EXPIRED);
        let (issue, file) = (site.issuing(), site.file());
        site.mock.on("/token", move |seen| {
            std::fs::write(&file, text).unwrap();
            issue(seen)
        });
        assert_eq!(site.token(&site.login()).await.is_ok(), is_replaced);
        let kept = &site.stored()["tokens"]["refresh_token"];
        assert_eq!(kept == "canary-refresh-2", is_replaced);
    }
}
