//! The `Auth` plugin.

use std::collections::HashSet;
use std::net::SocketAddr;

use http::request::Parts;
use http::{HeaderName, Request, Response};
use toolrack_core::{Agent, Error, ErrorKind, Result, Runtime, async_trait};
use toolrack_http::{
    Auth, AuthStrategy, Authentication, Body, Challenge, Host, Identity, Middleware, Route,
    StrategyProfile, bearer_token,
};

use crate::site::{Adds, Answer, get, loopback, send};

/// Does what the token in its header says.
struct Scripted(&'static str, StrategyProfile);

fn scripted(header: &'static str) -> Scripted {
    Scripted(
        header,
        StrategyProfile::new().credential_header(HeaderName::from_static(header)),
    )
}

#[async_trait]
impl AuthStrategy for Scripted {
    async fn authenticate(&self, head: &Parts) -> Result<Authentication> {
        Ok(
            match bearer_token(&head.headers, &HeaderName::from_static(self.0)) {
                None | Some("unknown") => Authentication::NotMine,
                Some("down") => return Err(Error::new(ErrorKind::Other, "inner detail")),
                Some("bad") => Authentication::Refused("it is \"bad\"\r\nx: y".into()),
                Some("barred") => Authentication::Forbidden("no access".into()),
                Some("limited") => Identity::new("limited").with_actions(["read"]).into(),
                Some(name) => Identity::new(name).into(),
            },
        )
    }

    fn challenge(&self, _: &Parts) -> Challenge {
        Challenge::bearer().param(self.0, "yes")
    }

    fn profile(&self) -> Result<StrategyProfile> {
        Ok(self.1.clone())
    }
}

/// The caller, and the names of the headers.
fn describe(request: &Request<Body>) -> String {
    let mut names: Vec<_> = request.headers().keys().map(HeaderName::as_str).collect();
    names.sort_unstable();
    let caller = request
        .extensions()
        .get()
        .map_or("nobody", Identity::caller);
    format!("{caller}: {}", names.join(" "))
}

/// `Auth` comes last, after the middleware that it must still precede.
async fn guarded(host: Host) -> (Runtime, SocketAddr) {
    let route = |path| {
        Route::from_fn(path, |request| async move {
            Response::new(describe(&request).into())
        })
    };
    let routes = vec![
        route("/read").action("read"),
        route("/write").action("write"),
        route("/unnamed"),
    ];
    let spy = Middleware::from_fn(|request, next| async move {
        let saw = describe(&request).parse().unwrap();
        let mut response = next.run(request).await;
        response.headers_mut().insert("x-saw", saw);
        response
    });
    let mut second = scripted("x-key");
    second.1 = second.1.route(route("/metadata").public());
    let auth = Auth::new()
        .strategy(scripted("authorization"))
        .strategy(second)
        .authorize(|identity, action| action != "write" || identity.caller() != "guest");
    let handle = host.handle();
    let rack = Runtime::builder()
        .plugin(host)
        .plugin(Adds("site", routes, vec![spy]))
        .plugin(auth);
    (rack.start().await.unwrap(), handle.address().unwrap())
}

async fn ask(address: SocketAddr, path: &str, headers: &str) -> Answer {
    send(
        address,
        &format!("GET {path}"),
        &format!("host: localhost\r\n{headers}"),
    )
    .await
}

#[tokio::test]
async fn no_identity_gets_one_challenge_for_each_scheme_and_reaches_no_middleware() {
    let (_rack, address) = guarded(loopback()).await;
    for path in ["/read", "/unnamed", "/nowhere"] {
        let answer = get(address, path).await;
        assert_eq!(answer.status, 401);
        let challenges: Vec<_> = answer
            .head
            .lines()
            .filter_map(|line| line.strip_prefix("www-authenticate: "))
            .collect();
        assert_eq!(
            challenges,
            [r#"Bearer realm="toolrack", authorization="yes", x-key="yes""#]
        );
        assert!(!answer.head.contains("x-saw"));
    }
}

#[tokio::test]
async fn each_outcome_has_its_status() {
    let (_rack, address) = guarded(loopback()).await;
    for (path, headers, status, shows) in [
        ("/write", "authorization: bEaReR  ann", 200, "x-saw: ann"),
        ("/write", "authorization: Basic ann", 401, "invalid_token"),
        ("/write", "x-key: ann\r\nx-key: bo", 401, "invalid_token"),
        ("/write", "x-key: unknown", 401, "invalid_token"),
        (
            "/write",
            "x-key: bad",
            401,
            r#"error_description="it is \"bad\"??x: y""#,
        ),
        ("/write", "x-key: barred", 403, "insufficient_scope"),
        ("/write", "x-key: down", 503, "retry-after: 1"),
        (
            "/write",
            "authorization: Bearer bad\r\nx-key: down",
            503,
            "retry-after: 1",
        ),
        (
            "/write",
            "authorization: Bearer down\r\nx-key: ann",
            200,
            "x-saw: ann",
        ),
        (
            "/write",
            "authorization: Bearer bad\r\nx-key: ann",
            200,
            "x-saw: ann",
        ),
        ("/read", "x-key: limited", 200, "x-saw: limited"),
        ("/write", "x-key: limited", 403, "`write`"),
        ("/read", "x-key: guest", 200, "x-saw: guest"),
        ("/write", "x-key: guest", 403, "`write`"),
        ("/unnamed", "x-key: ann", 403, "names no action"),
        ("/nowhere", "x-key: ann", 404, "Not Found"),
    ] {
        let answer = ask(address, path, headers).await;
        assert_eq!(answer.status, status, "{headers}");
        assert!(answer.head.contains(shows), "{answer:?}");
        assert_eq!(answer.head.contains("x-saw"), status == 200);
        assert!(!answer.body.contains("inner detail"));
    }
}

#[tokio::test]
async fn credentials_reach_no_middleware_or_route() {
    let (_rack, address) = guarded(loopback()).await;
    let headers = "authorization: Bearer ann\r\nx-key: bo\r\nproxy-authorization: Basic eA==";
    for (path, caller) in [("/read", "ann"), ("/metadata", "nobody")] {
        let answer = ask(address, path, headers).await;
        assert_eq!(answer.body, format!("{caller}: connection host"));
        assert!(
            answer
                .head
                .lines()
                .any(|line| line == format!("x-saw: {}", answer.body))
        );
    }
}

#[tokio::test]
async fn probes_and_public_routes_need_no_identity() {
    let (_rack, address) = guarded(loopback()).await;
    for path in ["/healthz", "/readyz", "/metadata"] {
        assert_eq!(get(address, path).await.status, 200);
    }
}

#[tokio::test]
async fn a_refusal_does_not_ask_for_the_body() {
    let (_rack, address) = guarded(loopback()).await;
    let headers = "host: localhost\r\ncontent-length: 100\r\nexpect: 100-continue";
    assert_eq!(send(address, "POST /write", headers).await.status, 401);
}

#[tokio::test]
async fn with_auth_on_the_host_may_listen_beyond_loopback() {
    let (rack, address) = guarded(Host::bind("0.0.0.0:0")).await;
    let local = ([127, 0, 0, 1], address.port()).into();
    assert_eq!(get(local, "/read").await.status, 401);
    rack.stop().await.unwrap();
}

#[tokio::test]
async fn a_setup_that_cannot_work_fails_the_start() {
    let with = |profile| Scripted("x-key", profile);
    let clashing = || with(StrategyProfile::new().namespace("any name"));
    for (auth, cause) in [
        (Auth::new(), "no strategy"),
        (
            Auth::new().strategy(clashing()).strategy(clashing()),
            "two strategies accept any name",
        ),
        (
            Auth::new().strategy(with(StrategyProfile::new().agents(["opss"]))),
            "did you mean `ops`",
        ),
    ] {
        let error = Runtime::builder()
            .agent(Agent::new("ops"))
            .plugin(auth)
            .start()
            .await
            .unwrap_err();
        assert!(format!("{error:#}").contains(cause), "{error:#}");
    }
}

#[test]
fn different_parts_never_give_one_caller_id() {
    let parts = [
        "", "a", "#", "a#", "#a", "a#a", "%23", "%2523", "%", "\n", "%0A",
    ];
    let mut ids = HashSet::new();
    let mut add =
        |identity: Identity| assert!(ids.insert(identity.caller().to_owned()), "{identity:?}");
    for name in parts {
        add(Identity::new(name));
        for first in parts {
            add(Identity::qualified([first], name));
            for second in parts {
                add(Identity::qualified([first, second], name));
            }
        }
    }
}
