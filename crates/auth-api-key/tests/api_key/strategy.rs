//! Checking callers' keys.

use http::Request;
use toolrack_auth_api_key::{ApiKey, ApiKeys};
use toolrack_core::{ErrorKind, Runtime};
use toolrack_http::{Auth, AuthStrategy, Authentication, Identity};

async fn identify(keys: &ApiKeys, header: &str, value: &str) -> Option<Identity> {
    let (head, ()) = Request::builder()
        .header(header, value)
        .body(())
        .unwrap()
        .into_parts();
    match keys.authenticate(&head).await.unwrap() {
        Authentication::Identified(identity) => Some(identity),
        Authentication::NotMine => None,
        other => panic!("{other:?}"),
    }
}

#[tokio::test]
async fn a_key_gives_its_callers_access_and_a_near_miss_gives_none() {
    let team = |key| {
        ApiKey::new(key)
            .name("team")
            .agent("a")
            .may_run(["b"])
            .actions(["mcp"])
    };
    let keys = ApiKeys::new([team("\u{feff}old\r\n"), ApiKey::new("other"), team("new")]).unwrap();
    let expected = Identity::new("team")
        .with_agent("a")
        .with_may_run(["b"])
        .with_actions(["mcp"]);
    for value in ["Bearer old", "bearer new"] {
        assert_eq!(
            identify(&keys, "authorization", value).await.as_ref(),
            Some(&expected)
        );
    }
    for value in [
        "Bearer ol",
        "Bearer oldd",
        "Bearer OLD",
        "Bearer ",
        "old",
        "Basic old",
    ] {
        assert_eq!(
            identify(&keys, "authorization", value).await,
            None,
            "{value}"
        );
    }
}

#[tokio::test]
async fn another_header_takes_the_place_of_authorization() {
    let keys = ApiKeys::new([ApiKey::new("k")])
        .unwrap()
        .header("X-Api-Key")
        .unwrap();
    assert!(identify(&keys, "x-api-key", "k").await.is_some());
    assert_eq!(identify(&keys, "authorization", "Bearer k").await, None);
    let challenge = keys.challenge(&Request::new(()).into_parts().0).to_string();
    assert_eq!(challenge, r#"ApiKey realm="toolrack", header="x-api-key""#);
}

#[tokio::test]
async fn an_unnamed_key_has_a_stable_id_that_does_not_show_it() {
    let key = ApiKey::new("canary");
    let keys = ApiKeys::new([key.clone()]).unwrap();
    let identity = identify(&keys, "authorization", "Bearer canary")
        .await
        .unwrap();
    // printf 'toolrack api key\0canary' | sha256sum
    assert_eq!(identity.caller(), "key:90962f1d325366d627370b7ee6746db7");
    assert!(!format!("{key:?} {keys:?} {identity:?}").contains("canary"));
}

#[test]
fn a_list_that_is_unusable_or_confuses_callers_is_refused() {
    let named = |key, name| ApiKey::new(key).name(name);
    for (keys, cause) in [
        (vec![], "list of API keys is empty"),
        (
            vec![ApiKey::new("canary"), ApiKey::new(" \n")],
            "API key 2: it is empty",
        ),
        (vec![ApiKey::new("canary\nmore")], "line break"),
        (vec![named("canary", "key:1")], "starts with `key:`"),
        (
            vec![named("canary", "a"), named("canary\n", "b")],
            "1 and 2 are the same",
        ),
        (
            vec![named("canary", "a"), named("k", "a").agent("x")],
            "both named `a`",
        ),
    ] {
        let error = ApiKeys::new(keys).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::InvalidConfig);
        let text = format!("{error:#}");
        assert!(text.contains(cause) && !text.contains("canary"), "{text}");
    }
}

#[tokio::test]
async fn two_lists_cannot_share_a_name() {
    let keys = |key| ApiKeys::new([ApiKey::new(key).name("team")]).unwrap();
    let auth = Auth::new().strategy(keys("one")).strategy(keys("two"));
    let error = Runtime::builder().plugin(auth).start().await.unwrap_err();
    assert!(
        format!("{error:#}").contains("an API key for `team`"),
        "{error:#}"
    );
}
