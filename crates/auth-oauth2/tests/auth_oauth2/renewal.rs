//! When tokens are fetched.

use futures_util::future::join_all;
use serde_json::{Value, json};
use toolrack_core::ErrorKind;

use crate::mock::*;

#[tokio::test]
async fn many_waiters_share_one_fetch_that_outlives_the_first() {
    let issuer = Mock::start().await;
    let signer = issuer.client().build().unwrap();
    let held = issuer.hold().await;
    let waiter = || {
        let signer = signer.clone();
        tokio::spawn(async move { current(&signer).await })
    };
    let first = waiter();
    until(async || issuer.fetches() == 1).await;
    let others: Vec<_> = (0..50).map(|_| waiter()).collect();
    first.abort();
    assert!(first.await.unwrap_err().is_cancelled());
    drop(held);

    for token in join_all(others).await {
        assert_eq!(token.unwrap(), "token-1");
    }
    assert_eq!(issuer.fetches(), 1);
}

#[tokio::test]
async fn a_token_in_use_is_renewed_early_while_calls_go_on() {
    let issuer = Mock::start().await;
    let signer = issuer.client().build().unwrap();
    assert_eq!(current(&signer).await, "token-1");
    skip(40).await;
    assert_eq!(current(&signer).await, "token-1");
    settle().await;
    assert_eq!(issuer.fetches(), 1);

    let held = issuer.hold().await;
    skip(36).await;
    until(async || issuer.fetches() == 2).await;
    for _ in 0..10 {
        assert_eq!(current(&signer).await, "token-1");
    }
    drop(held);
    until(async || current(&signer).await == "token-2").await;
    assert_eq!(issuer.fetches(), 2);
}

#[tokio::test]
async fn a_failed_renewal_leaves_the_token_in_use_until_it_expires() {
    let issuer = Mock::start().await;
    let signer = issuer.client().build().unwrap();
    current(&signer).await;
    issuer.on("/token", |_| reply(503, json!({})));
    skip(76).await;
    // A third request shows that the second has failed.
    until(async || {
        assert_eq!(current(&signer).await, "token-1");
        issuer.fetches() >= 3
    })
    .await;

    settle().await;
    skip(25).await;
    let error = sign(&signer, SERVER).await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::ServerUnavailable);
    issuer.on("/token", token);
    skip(30).await;
    assert_ne!(current(&signer).await, "token-1");
}

#[tokio::test]
async fn renewal_stops_when_the_token_is_not_used_or_the_signer_is_gone() {
    let (idle, gone) = (Mock::start().await, Mock::start().await);
    let signer = idle.client().build().unwrap();
    current(&signer).await;
    current(&gone.client().build().unwrap()).await;
    for _ in 0..6 {
        skip(80).await;
        settle().await;
    }
    assert_eq!((idle.fetches(), gone.fetches()), (2, 1));
    assert_eq!(current(&signer).await, "token-3");
}

#[tokio::test]
async fn a_failure_is_shared_and_the_pause_after_it_grows() {
    let issuer = Mock::start().await;
    issuer.on("/token", |_| invalid_client());
    let signer = issuer.client().build().unwrap();
    for outcome in join_all((0..50).map(|_| sign(&signer, SERVER))).await {
        assert_eq!(outcome.unwrap_err().kind(), ErrorKind::AuthFailed);
    }
    assert_eq!(issuer.fetches(), 1);

    for _ in 0..60 {
        skip(1).await;
        sign(&signer, SERVER).await.unwrap_err();
    }
    assert!((5..=10).contains(&issuer.fetches()), "{}", issuer.fetches());
}

#[tokio::test]
async fn a_late_refusal_does_not_cost_the_fresh_token() {
    let issuer = Mock::start().await;
    let signer = issuer.client().build().unwrap();
    let old = sign(&signer, SERVER).await.unwrap();
    for _ in 0..5 {
        refuse(&signer, &old, "Bearer").await;
        assert_eq!(current(&signer).await, "token-2");
        skip(5).await;
    }
}

#[tokio::test]
async fn a_server_that_refuses_every_token_causes_ever_fewer_fetches() {
    let issuer = Mock::start().await;
    let signer = issuer.client().build().unwrap();
    for _ in 0..60 {
        for _ in 0..2 {
            refuse(&signer, &sign(&signer, SERVER).await.unwrap(), "Bearer").await;
        }
        skip(1).await;
    }
    assert!((5..=12).contains(&issuer.fetches()), "{}", issuer.fetches());
}

#[tokio::test]
async fn tokens_that_are_revoked_after_working_are_replaced_at_once() {
    let issuer = Mock::start().await;
    let signer = issuer.client().build().unwrap();
    for number in 1..10 {
        let request = sign(&signer, SERVER).await.unwrap();
        assert_eq!(token_of(&request).unwrap(), format!("token-{number}"));
        skip(2).await;
        refuse(&signer, &request, "Bearer").await;
    }
}

async fn giving(expires_in: Value) -> Mock {
    let issuer = Mock::start().await;
    issuer.on("/token", move |request| {
        let mut answer =
            json!({"access_token": format!("token-{}", request.number), "scope": ["a"]});
        if !expires_in.is_null() {
            answer["expires_in"] = expires_in.clone();
        }
        reply(200, answer)
    });
    issuer
}

#[tokio::test]
async fn a_lifetime_is_read_however_it_is_written() {
    for (written, seconds) in [
        (json!("90"), 90),
        (json!(20), 20),
        (json!(59.9), 60),
        (Value::Null, 1000),
        (json!("soon"), 1000),
        (json!(u64::MAX / 2), 30 * 24 * 3600),
    ] {
        let issuer = giving(written.clone()).await;
        let client = issuer
            .client()
            .default_lifetime(std::time::Duration::from_secs(1000));
        let signer = client.build().unwrap();
        current(&signer).await;
        skip(seconds / 2).await;
        assert_eq!(current(&signer).await, "token-1", "{written}");
        skip(seconds / 2).await;
        assert_eq!(current(&signer).await, "token-2", "{written}");
    }
}

#[tokio::test]
async fn a_token_with_no_lifetime_is_used_once() {
    for written in [json!(0), json!("0"), json!(-1)] {
        let issuer = giving(written).await;
        let signer = issuer.client().build().unwrap();
        assert_eq!(current(&signer).await, "token-1");
        assert_eq!(current(&signer).await, "token-2");
        settle().await;
        assert_eq!(issuer.fetches(), 2);
    }
}

#[tokio::test]
async fn a_short_lived_token_is_renewed_neither_at_once_nor_too_late() {
    let issuer = giving(json!(20)).await;
    let signer = issuer.client().build().unwrap();
    current(&signer).await;
    skip(5).await;
    current(&signer).await;
    settle().await;
    assert_eq!(issuer.fetches(), 1);

    // Nothing asks for a token here, so only an early renewal makes a request.
    skip(11).await;
    settle().await;
    assert_eq!(issuer.fetches(), 2);
}

#[tokio::test]
async fn a_token_of_unknown_lifetime_is_replaced_when_it_is_refused() {
    let issuer = giving(Value::Null).await;
    let signer = issuer.client().build().unwrap();
    let request = sign(&signer, SERVER).await.unwrap();
    assert_eq!(current(&signer).await, "token-1");
    refuse(&signer, &request, "Bearer").await;
    assert_eq!(current(&signer).await, "token-2");
}
