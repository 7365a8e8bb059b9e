//! Checking callers' keys.

use http::Request;
use toolrack_auth_api_key::{ApiKey, ApiKeys};
use toolrack_core::{ErrorKind, Runtime};
use toolrack_http::{Auth, AuthStrategy, Authentication, Identity};

const KEY: &str = "canary-012345678";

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
    let keys = ApiKeys::new([
        team("\u{feff}the-teams-old-key\r\n"),
        ApiKey::new("another-callers-key").agent("a"),
        team("the-teams-new-key"),
    ])
    .unwrap();
    let expected = Identity::new("team")
        .with_agent("a")
        .with_may_run(["b"])
        .with_actions(["mcp"]);
    for value in ["Bearer the-teams-old-key", "bearer the-teams-new-key"] {
        assert_eq!(
            identify(&keys, "authorization", value).await.as_ref(),
            Some(&expected)
        );
    }
    for value in [
        "Bearer the-teams-old-ke",
        "Bearer the-teams-old-keyy",
        "Bearer THE-TEAMS-OLD-KEY",
        "Bearer ",
        "the-teams-old-key",
        "Basic the-teams-old-key",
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
    let keys = ApiKeys::new([ApiKey::new(KEY)])
        .unwrap()
        .header("X-Api-Key")
        .unwrap();
    assert!(identify(&keys, "x-api-key", KEY).await.is_some());
    assert_eq!(
        identify(&keys, "authorization", &format!("Bearer {KEY}")).await,
        None
    );
    let challenge = keys.challenge(&Request::new(()).into_parts().0).to_string();
    assert_eq!(challenge, r#"ApiKey realm="toolrack", header="x-api-key""#);
}

#[tokio::test]
async fn an_unnamed_key_has_a_stable_id_that_does_not_show_it() {
    let key = ApiKey::new(KEY);
    let keys = ApiKeys::new([key.clone()]).unwrap();
    let identity = identify(&keys, "authorization", &format!("Bearer {KEY}"))
        .await
        .unwrap();
    // printf 'toolrack api key\0canary-012345678' | sha256sum
    assert_eq!(identity.caller(), "key:0b163466ce79c9f23898d6f34d817fab");
    assert!(!format!("{key:?} {keys:?} {identity:?}").contains("canary"));
}

#[test]
fn a_list_that_is_unusable_or_confuses_callers_is_refused() {
    let named = |key, name| ApiKey::new(key).name(name);
    for (keys, cause) in [
        (vec![], "list of API keys is empty"),
        (
            vec![ApiKey::new(KEY), ApiKey::new(" \n")],
            "API key 2: it has fewer than 16 characters",
        ),
        (vec![ApiKey::new("canary\nand-another-line")], "line break"),
        (vec![ApiKey::new(&KEY[..15])], "fewer than 16 characters"),
        (vec![ApiKey::new("é".repeat(8))], "fewer than 16 characters"),
        (vec![named(KEY, " ")], "name is empty"),
        (
            vec![
                ApiKey::new(KEY),
                named("another-callers-key", "b").agent("x"),
            ],
            "API key 1 names no agent",
        ),
        (
            vec![named(KEY, "a"), named("canary-012345678\n", "b")],
            "1 and 2 are the same",
        ),
        (
            vec![
                named(KEY, "a"),
                named("another-callers-key", "a").actions(["mcp"]),
            ],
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
    let auth = Auth::new()
        .strategy(keys(KEY))
        .strategy(keys("another-callers-key"));
    let error = Runtime::builder().plugin(auth).start().await.unwrap_err();
    assert!(
        format!("{error:#}").contains("an API key for `team`"),
        "{error:#}"
    );
}
