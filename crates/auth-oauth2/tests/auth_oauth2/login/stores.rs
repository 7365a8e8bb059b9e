//! The folder, and the encrypted store.

use std::fs;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use futures_util::future::join_all;
use serde_json::json;
use tokio::time::{sleep, timeout};
use toolrack_auth_oauth2::{EncryptedTokens, TokenStore};
use toolrack_core::{ErrorKind, MemoryStore, Record, Store};

use super::site::*;
use crate::mock::*;

const KEY: &str = "sixteen-bytes-or-more";

#[cfg(unix)]
#[tokio::test]
async fn only_the_owner_can_read_the_folder() {
    use std::os::unix::fs::PermissionsExt;
    let site = Site::logged_in().await;
    let mode = |path: &std::path::Path| path.metadata().unwrap().permissions().mode() & 0o777;
    assert_eq!(mode(site.store().path()), 0o700);
    let files = fs::read_dir(site.store().path()).unwrap();
    let modes = Vec::from_iter(files.map(|file| mode(&file.unwrap().path())));
    assert_eq!(modes, [0o600; 2]);
}

#[cfg(unix)]
#[tokio::test]
async fn a_folder_that_cannot_be_read_is_not_taken_for_an_empty_one() {
    let site = Site::start().await;
    assert!(site.store().load("k").await.unwrap().is_none());
    std::os::unix::fs::symlink("logins", site.store().path()).unwrap();
    let error = site.store().load("k").await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::StoreUnavailable);
}

#[tokio::test]
async fn a_newer_format_is_refused_and_left_as_it_is() {
    let site = Site::logged_in().await;
    let newer = r#"{"version": 2, "secret": "canary"}"#;
    fs::write(site.file(), newer).unwrap();
    let login = site.login();
    for error in [
        site.token(&login).await.unwrap_err(),
        login.with_browser().await.unwrap_err(),
        login.logout().await.unwrap_err(),
    ] {
        assert!(error.to_string().contains("format 2"), "{error}");
    }
    assert_eq!(fs::read_to_string(site.file()).unwrap(), newer);
}

#[tokio::test]
async fn a_damaged_log_in_is_not_quoted_and_can_be_replaced_or_deleted() {
    let site = Site::logged_in().await;
    let mut mistyped = site.stored();
    mistyped["tokens"] = json!("canary-refresh-1");
    for damaged in [String::new(), "{\"canary".into(), mistyped.to_string()] {
        fs::write(site.file(), &damaged).unwrap();
        let error = site.token(&site.login()).await.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::LoginRequired);
        assert!(!format!("{error:?}").contains("canary"), "{error:?}");
        log_in(&site.login()).await;
    }
    fs::write(site.file(), "").unwrap();
    site.login().logout().await.unwrap();
    assert!(!site.file().exists());
}

#[tokio::test]
async fn a_store_shows_nothing_without_the_key_and_replicas_refresh_once() {
    let (site, store) = (Site::start().await, MemoryStore::new());
    let replica = |key: &str| {
        let tokens = EncryptedTokens::new(store.clone(), key);
        site.builder().store(tokens).build().unwrap()
    };
    log_in(&replica(KEY)).await;
    let records = store.list("logins", None, "", 9).await.unwrap();
    let stored = format!("{records:?}");
    assert!(stored.contains("sealed") && !stored.contains("canary"));

    let replicas = Vec::from_iter((0..4).map(|_| replica(KEY)));
    for login in &replicas {
        refuse(login, &sign(login, &site.url()).await.unwrap(), "Bearer").await;
    }
    for token in join_all(replicas.iter().map(|it| site.token(it))).await {
        assert_eq!(token.unwrap().unwrap(), "access-2");
    }
    assert_eq!(site.mock.fetches(), 2);

    for (key, cause) in [
        ("another-key-of-that-length", "another key"),
        ("short", "16 bytes"),
    ] {
        let error = site.token(&replica(key)).await.unwrap_err();
        assert!(error.to_string().contains(cause), "{error}");
    }
    let moved = Record::new("other", records[0].value().clone());
    store.insert("logins", &moved, None).await.unwrap();
    let tokens = EncryptedTokens::new(store.clone(), KEY);
    tokens.load("other").await.unwrap_err();
}

#[tokio::test(start_paused = true)]
async fn a_replica_keeps_the_lock_while_it_lives_and_no_longer() {
    let tokens = EncryptedTokens::new(MemoryStore::new(), KEY);
    let is_held = AtomicBool::new(false);
    let hold = |seconds| {
        let is_held = &is_held;
        let work = async move {
            assert!(!is_held.swap(true, Relaxed));
            sleep(Duration::from_secs(seconds)).await;
            is_held.store(false, Relaxed);
        };
        tokens.exclusively("k", Box::pin(work))
    };
    tokio::try_join!(hold(60), hold(60)).unwrap();

    let crash = tokens.exclusively("k", Box::pin(std::future::pending()));
    timeout(Duration::from_secs(1), crash).await.unwrap_err();
    timeout(Duration::from_secs(14), hold(0)).await.unwrap_err();
    timeout(Duration::from_secs(16), hold(0))
        .await
        .unwrap()
        .unwrap();
}
