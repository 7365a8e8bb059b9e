//! What a log-in does with requests and their refusals.

use http::header::WWW_AUTHENTICATE;
use http::{HeaderMap, StatusCode};
use serde_json::json;
use toolrack_auth_oauth2::Login;
use toolrack_core::{ErrorKind, Result};
use toolrack_http::Signer;
use toolrack_protocol_mcp_client::Server;
use toolrack_testkit::mcp::{Fault, HttpMode, MockServer};

use super::site::*;
use crate::mock::*;

async fn deny(site: &Site, login: &Login, status: StatusCode, challenge: &str) -> Result<()> {
    let request = sign(login, &site.url()).await.unwrap();
    let headers = HeaderMap::from_iter([(WWW_AUTHENTICATE, challenge.parse().unwrap())]);
    login.denied(&request, status, &headers).await
}

#[tokio::test]
async fn a_token_goes_only_to_its_resource() {
    let site = Site::logged_in().await;
    let login = site.login();
    for path in ["/mcp/", "/mcp/below", "/mcp?page=2"] {
        let request = sign(&login, &site.mock.url(path)).await.unwrap();
        assert!(token_of(&request).is_some());
    }
    for url in [&site.mock.url("/mcp2"), &site.mock.url("/"), SERVER] {
        let error = sign(&login, url).await.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::InvalidConfig);
    }
    for (path, is_same) in [("/mcp/", true), ("/mcp/b", false), ("/mcp?to=b", false)] {
        let other = Login::builder(site.mock.url(path)).store(site.store());
        let status = other.build().unwrap().status().await.unwrap();
        assert_eq!(status.is_some(), is_same, "{path}");
    }
}

#[tokio::test]
async fn a_refusal_asks_for_a_log_in_only_where_there_is_one_to_make() {
    let site = Site::start().await;
    let login = site.login();
    let unsigned = sign(&login, &site.url()).await.unwrap();
    let refused = async |login: &Login| login.refused(&unsigned, &HeaderMap::new()).await;
    let error = refused(&login).await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::LoginRequired);
    assert!(error.to_string().ends_with("run `toolrack login s`"));

    log_in(&site.login()).await;
    refused(&login).await.unwrap();
    assert_eq!(site.token(&login).await.unwrap().unwrap(), "access-1");

    let plain = Mock::start().await;
    let login = Login::builder(plain.url("/mcp")).store(site.store());
    let login = login.build().unwrap();
    refused(&login).await.unwrap();
    let searches = plain.seen().len();
    refused(&login).await.unwrap();
    assert_eq!(plain.seen().len(), searches);
}

#[tokio::test]
async fn only_the_refusal_of_the_newest_token_costs_a_refresh() {
    let site = Site::logged_in().await;
    let (first, second) = (site.login(), site.login());
    let old = sign(&first, &site.url()).await.unwrap();
    site.token(&second).await.unwrap();
    for login in [&first, &first, &second] {
        refuse(login, &old, "Bearer").await;
        assert_eq!(site.token(login).await.unwrap().unwrap(), "access-2");
    }
    assert_eq!(site.mock.fetches(), 2);
}

#[tokio::test]
async fn the_next_log_in_asks_for_the_scope_that_was_lacking_too() {
    let site = Site::logged_in().await;
    let (login, forbidden) = (site.login(), StatusCode::FORBIDDEN);
    deny(&site, &login, forbidden, "Bearer").await.unwrap();
    for (scope, said) in [
        ("write", "with the scope `write`; run `toolrack login s`"),
        ("admin write", "`admin write`"),
        ("canary-access-1", "too little scope"),
    ] {
        let challenge = format!(r#"Bearer error="insufficient_scope", scope="{scope}""#);
        let error = deny(&site, &login, forbidden, &challenge)
            .await
            .unwrap_err();
        assert_eq!(error.kind(), ErrorKind::LoginRequired);
        assert!(error.to_string().contains(said), "{error}");
    }
    assert_eq!(site.token(&login).await.unwrap().unwrap(), "access-1");

    assert_eq!(log_in(&site.login()).await["scope"], "read write admin");
    let own = site.builder().scope("mine").build().unwrap();
    assert_eq!(log_in(&own).await["scope"], "mine write admin");
    assert_eq!(log_in(&site.login()).await["scope"], "read write admin");
    own.logout().await.unwrap();
    assert_eq!(log_in(&site.login()).await["scope"], "read");
}

#[tokio::test]
async fn a_log_out_elsewhere_takes_effect_though_the_token_still_works() {
    let site = Site::logged_in().await;
    let login = site.login();
    site.token(&login).await.unwrap().unwrap();
    site.login().logout().await.unwrap();
    until(async || site.token(&login).await.unwrap().is_none()).await;
}

#[tokio::test]
async fn a_connection_outlasts_a_revoked_token_and_names_what_it_cannot() {
    for mode in [HttpMode::Json, HttpMode::LegacySse] {
        let wanting = |number: usize| {
            MockServer::new().http(mode).fault(Fault::RequireHeader {
                name: "authorization".into(),
                value: format!("Bearer canary-access-{number}"),
            })
        };
        let (site, server) = (Site::start().await, wanting(1).start());
        let url = server.listen().await.unwrap();
        let login = Login::builder(&url).issuer(site.mock.url(""));
        let login = login.store(site.store()).build().unwrap();
        log_in(&login).await;
        let connecting = Server::http("s", url).signer(login.clone()).connect();
        let connection = connecting.await.unwrap();
        let write = async || connection.call("write", json!({})).await;

        server.reconfigure(wanting(2));
        write().await.unwrap();

        server.reconfigure(wanting(3));
        site.mock.on("/token", |_| reply(503, json!({})));
        let error = write().await.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::ServerUnavailable, "{error}");

        site.issue_tokens();
        log_in(&login).await;
        write().await.unwrap();

        server.reconfigure(wanting(0));
        let error = write().await.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::LoginRequired, "{error}");
        let remote = error.for_remote_caller().to_string();
        assert!(remote.contains("log in") && !remote.contains("127.0.0.1"));
        assert_eq!(server.record().seen().writes().len(), 2);
        connection.close().await;
    }
}

#[tokio::test]
async fn a_refused_request_is_not_sent_again_for_a_log_in_that_there_is_not() {
    let (site, plain) = (Site::start().await, Mock::start().await);
    plain.on("/mcp", |_| reply(401, json!({})));
    let mut requests = Vec::new();
    let login = Login::builder(plain.url("/mcp")).store(site.store());
    let bare = Server::http("s", plain.url("/mcp"));
    for server in [bare.clone(), bare.signer(login.build().unwrap())] {
        let error = server.connect().await.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::AuthFailed, "{error}");
        requests.push(plain.seen().iter().filter(|it| it.uri == "/mcp").count());
    }
    assert_eq!(requests[1], 2 * requests[0]);
}
