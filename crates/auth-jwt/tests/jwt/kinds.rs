//! Access tokens, and the other tokens that issuers sign with the same keys.

use serde_json::{Value, json};
use toolrack_auth_jwt::Jwt;

use crate::issuer::{claims, expected, hmac, token, verdict};

const SECRET: &str = "a shared secret of at least 32 bytes";
const CALLER: &str = "https://id.example.com#ann";

fn jwt() -> Jwt {
    Jwt::shared_secret(SECRET, expected()).unwrap()
}

/// `typ` is the header's.
async fn judge(jwt: &Jwt, typ: &str, more: &Value) -> String {
    let header = json!({"alg": "HS256", "typ": typ});
    verdict(jwt, &token(&header, &claims(more.clone()), hmac(SECRET))).await
}

fn id_tokens() -> Vec<(&'static str, Value)> {
    vec![
        ("JWT", json!({"nonce": "n"})),
        (
            "JWT",
            json!({"at_hash": "h", "azp": "tools", "scope": "openid"}),
        ),
        ("JWT", json!({"c_hash": "h"})),
        ("id_token+jwt", json!({})),
        // Keycloak, Cognito, Okta and Entra, each as after a refresh, which sends no nonce.
        ("JWT", json!({"typ": "ID", "azp": "tools"})),
        ("JWT", json!({"token_use": "id"})),
        ("JWT", json!({"jti": "ID.x", "ver": 1})),
        ("JWT", json!({"tid": "t", "uti": "u", "roles": ["admin"]})),
    ]
}

fn other_tokens() -> Vec<(&'static str, Value)> {
    let logout = json!({"http://schemas.openid.net/event/backchannel-logout": {}});
    vec![
        ("logout+jwt", json!({})),
        ("application/SecEvent+JWT", json!({})),
        ("dpop+jwt", json!({})),
        ("oauth-id-jag+jwt", json!({"scope": "tools"})),
        ("JWT", json!({"events": logout})),
        ("JWT", json!({"typ": "Logout"})),
        ("JWT", json!({"typ": "Refresh", "scope": "tools"})),
        ("JWT", json!({"typ": "Offline", "scope": "tools"})),
        ("JWT", json!({"token_type": "refresh"})),
        ("at+jwt", json!({"token_use": "refresh_token"})),
    ]
}

#[tokio::test]
async fn tokens_of_other_kinds_are_refused() {
    for (typ, more) in id_tokens().into_iter().chain(other_tokens()) {
        let verdict = judge(&jwt(), typ, &more).await;
        assert!(
            verdict.starts_with("Refused") && verdict.contains("access token"),
            "{typ} {more}: {verdict}"
        );
    }
}

#[tokio::test]
async fn real_access_tokens_and_workloads_tokens_are_accepted() {
    for (typ, more) in [
        (
            "application/AT+JWT",
            json!({"client_id": "c", "nonce": "n"}),
        ),
        // Entra: a user's, an application's in both versions, and B2C's.
        (
            "JWT",
            json!({"tid": "t", "uti": "u", "azp": "c", "scp": "tools"}),
        ),
        (
            "JWT",
            json!({"tid": "t", "uti": "u", "azp": "c", "roles": ["tools"]}),
        ),
        (
            "JWT",
            json!({"tid": "t", "uti": "u", "appid": "c", "idtyp": "app"}),
        ),
        ("JWT", json!({"azp": "c", "scp": "tools", "nonce": "n"})),
        // Okta, Auth0, Keycloak before version 25, and Cognito.
        (
            "application/okta-internal-at+jwt",
            json!({"jti": "AT.x", "scp": ["tools"]}),
        ),
        ("JWT", json!({"azp": "c", "gty": "client-credentials"})),
        ("JWT", json!({"typ": "Bearer", "nonce": "n"})),
        (
            "JWT",
            json!({"token_use": "access", "auth_time": 1, "event_id": "e"}),
        ),
        // Google's service accounts, Kubernetes, SPIFFE and Cloudflare Access.
        (
            "JWT",
            json!({"azp": "1", "email": "job@example.com", "email_verified": true}),
        ),
        ("JWT", json!({"kubernetes.io": {"namespace": "jobs"}})),
        ("JOSE", json!({})),
        ("JWT", json!({"type": "app", "identity_nonce": "n"})),
    ] {
        assert_eq!(judge(&jwt(), typ, &more).await, CALLER, "{typ} {more}");
    }
}

#[tokio::test]
async fn allowing_id_tokens_lets_in_no_other_kind() {
    let jwt = jwt().allow_id_tokens(true);
    for (typ, more) in id_tokens() {
        assert_eq!(judge(&jwt, typ, &more).await, CALLER, "{typ} {more}");
    }
    for (typ, more) in other_tokens() {
        assert!(
            judge(&jwt, typ, &more).await.starts_with("Refused"),
            "{typ} {more}"
        );
    }
}
