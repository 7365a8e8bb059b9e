//! Logging in and out.

use aws_lc_rs::digest::{SHA256, digest};
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use serde_json::{Value, json};
use tokio::net::TcpStream;
use toolrack_auth_oauth2::{ClientCredentials, Login, Logout};
use toolrack_core::ErrorKind;

use super::site::*;
use crate::mock::*;

#[tokio::test]
async fn the_url_is_enough() {
    let site = Site::start().await;
    site.publish(json!({"scopes_supported": ["read", "write", "offline_access"]}));
    let login = site.login();
    assert_eq!(site.token(&login).await.unwrap(), None);
    let asked = log_in(&login).await;

    let registration: Value = site.requests_to("/register")[0].body.parse().unwrap();
    let expected = json!({
        "client_name": "toolrack",
        "application_type": "native",
        "grant_types": ["authorization_code", "refresh_token"],
        "response_types": ["code"],
        "redirect_uris": [asked["redirect_uri"]],
        "token_endpoint_auth_method": "none",
        "scope": "read offline_access",
    });
    assert_eq!(registration, expected);
    assert!(asked["redirect_uri"].starts_with("http://127.0.0.1:"));
    assert_eq!(asked["scope"], "read offline_access");
    assert_eq!(asked["prompt"], "consent");

    let exchange = &site.mock.token_requests()[0];
    let proof = digest(&SHA256, exchange.field("code_verifier").unwrap().as_bytes());
    assert_eq!(asked["code_challenge"], URL_SAFE_NO_PAD.encode(proof));
    assert_eq!(asked["resource"], site.url());
    for key in ["resource", "redirect_uri", "client_id"] {
        assert_eq!(exchange.field(key).as_ref(), Some(&asked[key]));
    }
    assert_eq!(site.token(&login).await.unwrap().unwrap(), "access-1");
    let status = site.login().status().await.unwrap().unwrap();
    assert_eq!(status.scope(), "read offline_access");
}

#[tokio::test]
async fn an_answer_that_is_not_for_this_log_in_stores_nothing() {
    let site = Site::start().await;
    let issuer = site.mock.url("");
    for (sends_iss, query, cause) in [
        (false, "code=c&state=other", "wrong `state`"),
        (false, "code=c", "wrong `state`"),
        (false, "code=c&state=STATE&state=other", "wrong `state`"),
        (false, "code=c&state=STATE&iss=https://evil.test", "`iss`"),
        (true, "code=c&state=STATE&iss=ISSUER/", "wrong `iss`"),
        (true, "code=c&state=STATE&iss=ISSUER&iss=x", "wrong `iss`"),
        (true, "code=c&state=STATE", "lacks the `iss`"),
        (true, "error=canary&state=STATE&iss=x", "wrong `iss`"),
        (true, "error=no%3Cb%3E&state=STATE&iss=ISSUER", "no&lt;b>"),
    ] {
        site.publish(json!({"authorization_response_iss_parameter_supported": sends_iss}));
        let (outcome, page, _) = come_back(&site.login(), &query.replace("ISSUER", &issuer)).await;
        assert_eq!(outcome.unwrap_err().kind(), ErrorKind::AuthFailed);
        assert!(page.contains("You are not logged in"), "{page}");
        assert!(page.contains(cause) && !page.contains("canary"), "{page}");
    }
    assert_eq!(site.mock.fetches(), 0);
    assert!(!site.store().path().exists());
}

#[tokio::test]
async fn a_failed_log_in_leaves_the_earlier_one_and_shows_no_code() {
    let site = Site::logged_in().await;
    site.mock.on("/token", |seen| {
        let refusal = json!({"error": "invalid_grant", "error_description": seen.field("code")});
        reply(400, refusal)
    });
    let (outcome, page, _) = come_back(&site.login(), "code=canary-code&state=STATE").await;
    let shown = format!("{:?}{page}", outcome.unwrap_err());
    assert!(shown.contains("invalid_grant") && !shown.contains("canary"));
    assert_eq!(
        site.token(&site.login()).await.unwrap().unwrap(),
        "access-1"
    );
}

#[tokio::test]
async fn other_requests_do_not_hold_up_or_end_the_wait() {
    let site = Site::start().await;
    let pending = site.login().with_browser().await.unwrap();
    let asked = fields(pending.url());
    let back = url::Url::parse(&asked["redirect_uri"]).unwrap();
    let browser = async {
        let _idle = TcpStream::connect(("127.0.0.1", back.port().unwrap())).await;
        for stray in ["/favicon.ico", "/callback", "/other?code=c"] {
            let page = visit(back.join(stray).unwrap().as_str()).await;
            assert!(page.contains(" 404 "), "{page}");
        }
        visit(&format!("{back}?code=c&state={}", asked["state"])).await
    };
    tokio::join!(pending.finish(), browser).0.unwrap();
}

#[tokio::test]
async fn an_address_can_be_pasted_as_people_copy_it() {
    let site = Site::start().await;
    for shape in ["URL", "  URL\r\n", "\"URL\"", "<URL>", "URL#_=_"] {
        let pending = site.login().with_browser().await.unwrap();
        let state = &fields(pending.url())["state"];
        let pasted = shape.replace(
            "URL",
            &format!("127.0.0.1:1/callback?code=a%2Fb&state={state}"),
        );
        pending.finish_or(async { pasted }).await.unwrap();
        let exchange = site.mock.token_requests().pop().unwrap();
        assert_eq!(exchange.field("code").unwrap(), "a/b");
    }
}

#[tokio::test]
async fn log_ins_share_a_port_only_if_it_is_fixed_and_then_say_so() {
    let site = Site::start().await;
    let first = site.login().with_browser().await.unwrap();
    let back = url::Url::parse(&fields(first.url())["redirect_uri"]).unwrap();
    log_in(&site.login()).await;

    let port = back.port().unwrap();
    let fixed = site.builder().redirect_port(port).build().unwrap();
    let error = fixed.with_browser().await.unwrap_err();
    assert!(error.to_string().contains("another log-in"), "{error}");
    drop(first);
    let asked = log_in(&fixed).await;
    assert_eq!(
        asked["redirect_uri"],
        format!("http://localhost:{port}/callback")
    );
}

#[tokio::test]
async fn an_issuer_that_is_unsafe_or_closed_is_refused_with_the_cause() {
    let site = Site::start().await;
    for (key, value, cause) in [
        ("code_challenge_methods_supported", json!(null), "PKCE"),
        ("code_challenge_methods_supported", json!(["plain"]), "PKCE"),
        ("authorization_endpoint", json!("file:///bin/sh"), "https"),
        ("authorization_endpoint", json!("http://id.test/"), "plain"),
        ("token_endpoint", json!("http://id.test/"), "plain http"),
        ("registration_endpoint", json!(null), "client_id"),
    ] {
        site.publish(json!({key: value}));
        let error = site.login().with_browser().await.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::InvalidConfig, "{error}");
        assert!(error.to_string().contains(cause), "{error}");
    }
    let remote = site.builder().redirect_uri("https://app.test/callback");
    let error = remote.build().unwrap().with_browser().await.unwrap_err();
    assert!(error.to_string().contains("on this machine"), "{error}");
}

#[tokio::test]
async fn a_server_with_no_metadata_of_its_own_may_be_the_issuer() {
    let site = Site::start().await;
    let about = "/.well-known/oauth-protected-resource/mcp";
    site.mock.on(about, |_| reply(404, json!({})));
    let asked = log_in(&site.login()).await;
    assert_eq!(
        (&*asked["scope"], &asked["resource"]),
        ("read", &site.url())
    );

    let astray = Login::builder(site.mock.url("/other")).store(site.store());
    let error = astray.build().unwrap().with_browser().await.unwrap_err();
    assert!(error.to_string().contains("answers 404"), "{error}");
}

#[tokio::test]
async fn a_server_that_names_the_metadata_of_another_gets_no_log_in() {
    let site = Site::start().await;
    let about = "/.well-known/oauth-protected-resource/mcp";
    let other = json!({"resource": SERVER, "authorization_servers": [site.mock.url("")]});
    site.mock.serve(about, other);
    let challenge = format!(r#"Bearer resource_metadata="{}""#, site.mock.url(about));
    site.mock.on("/mcp", move |_| {
        let mut response = reply(401, json!({}));
        let headers = response.headers_mut();
        headers.insert("www-authenticate", challenge.parse().unwrap());
        response
    });
    let error = site.login().with_browser().await.unwrap_err();
    assert!(error.to_string().contains("another resource"), "{error}");
}

#[tokio::test]
async fn a_registered_client_has_its_settings_and_its_secret_stays_with_one_issuer() {
    let site = Site::start().await;
    let client = site.builder().client_id("own").client_secret("old");
    let client = client.scope("mine").resource("");
    let asked = log_in(&client.clone().build().unwrap()).await;
    assert_eq!((&*asked["client_id"], &*asked["scope"]), ("own", "mine"));
    assert!(!asked.contains_key("resource") && site.requests_to("/register").is_empty());

    let rotated = client.clone().client_secret("new").build().unwrap();
    let foreign = client.clone().client_secret("new");
    let foreign = foreign.issuer("https://id.test").build().unwrap();
    let (old, new) = ("b3duOm9sZA==", "b3duOm5ldw==");
    for (login, basic) in [(site.login(), old), (foreign, old), (rotated, new)] {
        site.age(3600);
        site.token(&login).await.unwrap();
        let refresh = site.mock.token_requests().pop().unwrap();
        assert_eq!(refresh.authorization, Some(format!("Basic {basic}")));
        assert_eq!(refresh.field("resource"), None);
    }

    let other = Site::start().await;
    site.name_issuer(&other.mock.url(""));
    let moved = client.clone().build().unwrap();
    let error = moved.with_browser().await.unwrap_err();
    assert!(error.to_string().contains("set `issuer`"), "{error}");
    log_in(&client.issuer(other.mock.url("")).build().unwrap()).await;
    assert_eq!(other.mock.fetches(), 1);
}

#[tokio::test]
async fn the_device_grant_polls_through_an_outage_until_the_person_decides() {
    let site = Site::start().await;
    let error = site.login().with_device().await.unwrap_err();
    assert!(error.to_string().contains("device grant"), "{error}");

    site.publish(json!({"device_authorization_endpoint": site.mock.url("/device")}));
    let details = json!({
        "device_code": "canary-device",
        "user_code": "AB\u{1b}CD",
        "verification_uri": site.mock.url("/enter"),
        "expires_in": 600,
        "interval": 0,
    });
    site.mock.serve("/device", details);
    let issue = site.issuing();
    site.mock.on("/token", move |seen| match seen.number {
        1 => reply(400, json!({"error": "access_denied"})),
        2 => reply(200, json!({"error": "authorization_pending"})),
        3 => reply(503, json!({})),
        _ => issue(seen),
    });
    let denied = site.login().with_device().await.unwrap().finish().await;
    assert!(denied.unwrap_err().to_string().contains("access_denied"));
    assert!(!site.store().path().exists());

    let pending = site.login().with_device().await.unwrap();
    assert_eq!((pending.url().path(), pending.code()), ("/enter", "AB CD"));
    assert_eq!(pending.finish().await.unwrap().scope(), "read");
    assert_eq!(
        site.token(&site.login()).await.unwrap().unwrap(),
        "access-1"
    );
}

#[tokio::test]
async fn logging_out_deletes_whether_or_not_the_issuer_revokes() {
    let site = Site::logged_in().await;
    let login = site.login();
    site.token(&login).await.unwrap().unwrap();
    assert!(matches!(login.logout().await, Ok(Logout::Revoked)));
    let revoked = site.requests_to("/revoke").into_iter();
    let revoked = Vec::from_iter(revoked.flat_map(|it| it.field("token")));
    assert_eq!(revoked, ["canary-refresh-1", "canary-access-1"]);
    assert_eq!(site.token(&login).await.unwrap(), None);
    assert!(matches!(login.logout().await, Ok(Logout::NotLoggedIn)));

    log_in(&login).await;
    site.mock.on("/revoke", |_| reply(503, json!({})));
    assert!(matches!(login.logout().await, Ok(Logout::NotRevoked(_))));
    assert!(!site.file().exists());
}

#[tokio::test]
async fn a_log_in_revokes_the_one_that_it_replaces_unless_they_share_a_client() {
    let site = Site::logged_in().await;
    log_in(&site.login()).await;
    assert!(site.requests_to("/revoke").is_empty());

    site.mock.serve("/register", json!({"client_id": "newer"}));
    log_in(&site.login()).await;
    let revoked = &site.requests_to("/revoke")[0];
    assert_eq!(revoked.field("token").unwrap(), "canary-refresh-2");
    assert_eq!(revoked.field("client_id").unwrap(), "new");
}

#[tokio::test]
async fn metadata_of_an_odd_type_is_understood_and_spoils_no_other_grant() {
    let site = Site::start().await;
    site.publish(json!({
        "scopes_supported": "read offline_access",
        "authorization_response_iss_parameter_supported": "true",
        "revocation_endpoint": false,
    }));
    let (outcome, _, asked) = come_back(&site.login(), "code=c&state=STATE").await;
    assert!(outcome.unwrap_err().to_string().contains("lacks the `iss`"));
    assert_eq!(asked["scope"], "read offline_access");

    let answer = json!({"access_token": "own", "refresh_token": false});
    site.mock.serve("/token", answer);
    let service = ClientCredentials::with_secret("agent", "its-secret");
    let service = service.issuer(site.mock.url(""));
    assert_eq!(current(&service.build().unwrap()).await, "own");
}

#[tokio::test]
async fn a_scope_that_cannot_be_sent_is_refused() {
    let builder = Site::start().await.builder().scope("read “write”");
    let error = builder.build().unwrap_err();
    assert!(error.to_string().contains("“write”"), "{error}");
}
