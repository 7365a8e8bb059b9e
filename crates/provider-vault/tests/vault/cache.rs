//! How often Vault is asked.

use std::time::Duration;

use futures_util::future::join_all;
use serde_json::json;
use tokio::time::Instant;
use toolrack_core::{CredentialProvider, ErrorKind};

use crate::checks::{fails, pass_seconds, read};
use crate::mock::MockVault;

#[tokio::test]
async fn a_secret_is_read_again_when_its_lifetime_has_passed() {
    let mock = MockVault::start().await;
    let vault = mock.builder().build().unwrap();
    assert_eq!(read(&vault, "db").await, "first");
    mock.put("db", json!({"value": "second"}));
    pass_seconds(20).await;
    assert_eq!(read(&vault, "db").await, "first");
    pass_seconds(41).await;
    assert_eq!(read(&vault, "db").await, "second");
    assert_eq!(mock.count("/db"), 2);
}

#[tokio::test]
async fn a_lapsed_value_is_not_served_during_an_outage() {
    let mock = MockVault::start().await;
    let vault = mock.builder().build().unwrap();
    read(&vault, "db").await;
    mock.answer("", 503, json!({"errors": ["Vault is sealed"]}));
    pass_seconds(61).await;
    fails(vault.get("db").await, ErrorKind::ServerUnavailable, &[]);
    mock.intercept(|_| None);
    pass_seconds(1).await;
    assert_eq!(read(&vault, "db").await, "first");
}

#[tokio::test]
async fn many_waiters_and_all_keys_share_one_login_and_one_read() {
    let mock = MockVault::start().await;
    mock.put("pair", json!({"user": "u", "password": "p"}));
    let vault = mock.approle().build().unwrap();
    let names = ["pair#user", "pair#password", "db"].repeat(30);
    let values = join_all(names.iter().map(|name| read(&vault, name))).await;
    assert_eq!(values, ["u", "p", "first"].repeat(30));
    assert_eq!(
        ["/login", "/pair", "/db"].map(|part| mock.count(part)),
        [1; 3]
    );
}

#[tokio::test]
async fn a_waiter_that_gives_up_does_not_take_the_read_along() {
    let mock = MockVault::start().await;
    let vault = mock.approle().build().unwrap();
    let held = mock.gate.write().await;
    tokio::select! {
        _ = vault.get("db") => panic!("the log-in is held"),
        () = mock.wait_for("/login", 1) => drop(held),
    }
    assert_eq!(read(&vault, "db").await, "first");
    assert_eq!(mock.count("/login"), 1);
}

#[tokio::test]
async fn invalidate_also_passes_over_a_read_that_is_under_way() {
    let mock = MockVault::start().await;
    let vault = mock.builder().build().unwrap();
    read(&vault, "db").await;
    vault.invalidate("db").await;
    let held = mock.gate.write().await;
    let after_rotation = async {
        mock.wait_for("/db", 2).await;
        mock.put("db", json!({"value": "second"}));
        vault.invalidate("db").await;
        drop(held);
        read(&vault, "db").await
    };
    let (early, late) = tokio::join!(read(&vault, "db"), after_rotation);
    assert_eq!([early, late], ["first", "second"]);
    assert_eq!(read(&vault, "db").await, "second");
}

#[tokio::test]
async fn a_stream_of_refusals_costs_at_most_two_reads_a_second() {
    let mock = MockVault::start().await;
    let vault = mock.builder().build().unwrap();
    let start = Instant::now();
    let refused_caller = async || {
        for _ in 0..5 {
            read(&vault, "db").await;
            vault.invalidate("db").await;
        }
    };
    join_all((0..20).map(|_| refused_caller())).await;
    // A slow machine only raises the allowance.
    let allowed = 2 + start.elapsed().as_millis() / 500;
    assert!(
        mock.count("/db") as u128 <= allowed,
        "{}",
        mock.count("/db")
    );
}

#[tokio::test]
async fn a_key_or_secret_that_was_missing_is_looked_for_again_soon() {
    let mock = MockVault::start().await;
    let vault = mock.builder().cache(Duration::MAX).build().unwrap();
    for (name, path) in [("db#new", "db"), ("late#new", "late")] {
        fails(vault.get(name).await, ErrorKind::CredentialNotFound, &[]);
        mock.put(path, json!({"new": "here"}));
        pass_seconds(1).await;
        assert_eq!(read(&vault, name).await, "here");
    }
}

#[tokio::test]
async fn a_full_cache_drops_its_oldest_path() {
    let mock = MockVault::start().await;
    let vault = mock.builder().cache_capacity(2).build().unwrap();
    for path in ["one", "two", "three", "two", "three", "one"] {
        mock.put(path, json!({"value": path}));
        assert_eq!(read(&vault, path).await, path);
    }
    assert_eq!(
        ["/one", "/two", "/three"].map(|part| mock.count(part)),
        [2, 1, 1]
    );
}
