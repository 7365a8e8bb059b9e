use std::io::{Read, Seek};
use std::sync::Arc;

use toolrack_core::ErrorKind;
use toolrack_http::Host;

use crate::site::{echo, get, loopback, send, start, try_start};

#[tokio::test]
async fn only_known_hosts_and_origins_pass() {
    let host = loopback()
        .allowed_hosts(["tools.test", "pinned.test:8443"])
        .allowed_origins(["https://App.test:443/"]);
    let (_rack, at) = start(host, vec![echo()]).await;
    for (headers, status) in [
        ("host: localhost:1234", 200),
        ("host: [::1]:80", 200),
        ("host: TOOLS.test:9", 200),
        ("host: pinned.test:8443", 200),
        ("host: pinned.test:8444", 403),
        ("host: other.test", 403),
        ("host: localhost.other.test", 403),
        ("host: localhost:1@other.test", 403),
        ("host: localhost\r\nhost: other.test", 403),
        ("accept: */*", 403),
        ("host: localhost:7\r\norigin: http://localhost:7", 200),
        ("host: localhost\r\norigin: https://app.test", 200),
        ("host: localhost:7\r\norigin: http://localhost:8", 403),
        ("host: localhost\r\norigin: http://app.test", 403),
        ("host: localhost\r\norigin: null", 403),
    ] {
        assert_eq!(
            send(at, "GET /echo", headers).await.status,
            status,
            "{headers}"
        );
    }
}

#[tokio::test]
async fn allowing_any_host_still_keeps_out_a_rebound_page() {
    let (_rack, at) = start(loopback().allowed_hosts(["*"]), vec![echo()]).await;
    assert_eq!(send(at, "GET /echo", "host: other.test").await.status, 200);
    let page = "host: other.test\r\norigin: http://other.test";
    assert_eq!(send(at, "GET /echo", page).await.status, 403);
}

#[tokio::test]
async fn a_refusal_is_logged_with_the_setting_that_lifts_it() {
    let log = Arc::new(tempfile::tempfile().unwrap());
    let subscriber = tracing_subscriber::fmt().with_writer(Arc::clone(&log));
    let _logging = tracing::subscriber::set_default(subscriber.finish());
    // With a single subscriber, tracing caches each call site's interest from whichever thread
    // gets there first, and other tests' threads have none.
    let _second = tracing::Dispatch::new(tracing_subscriber::registry());
    let (_rack, at) = start(loopback(), vec![echo()]).await;
    send(at, "GET /echo", "host: tools.test").await;
    send(
        at,
        "GET /echo",
        "host: localhost\r\norigin: http://page.test",
    )
    .await;

    let mut text = String::new();
    (&*log).rewind().unwrap();
    (&*log).read_to_string(&mut text).unwrap();
    for (value, setting) in [
        ("tools.test", "allowed_hosts"),
        ("page.test", "allowed_origins"),
    ] {
        let names_both = |line: &str| line.contains(value) && line.contains(setting);
        assert!(text.lines().any(names_both), "{text}");
    }
}

#[tokio::test]
async fn probes_need_no_known_host() {
    let (_rack, at) = start(loopback(), vec![]).await;
    assert_eq!(send(at, "GET /healthz", "host: pod.test").await.status, 200);
    assert_eq!(send(at, "GET /readyz", "host: pod.test").await.status, 200);
    assert_eq!(get(at, "/").await.status, 404);
}

#[tokio::test]
async fn a_bad_setting_fails_the_start_and_names_the_way_out() {
    let (_rack, taken) = start(loopback(), vec![]).await;
    for (host, advice) in [
        (Host::bind("0.0.0.0:0"), "allow_unauthenticated"),
        (Host::bind("[::]:0"), "allow_unauthenticated"),
        (Host::bind("8080"), "127.0.0.1:8080"),
        (Host::bind(taken), "another address or port"),
        (
            loopback().allowed_hosts(["https://tools.test"]),
            "without a scheme",
        ),
        (loopback().allowed_origins(["app.test"]), "scheme://name"),
        (loopback().max_in_flight(0), "max_in_flight"),
    ] {
        let error = try_start(host, vec![]).await.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::InvalidConfig);
        assert!(error.to_string().contains(advice), "{error}");
    }
}

#[tokio::test]
async fn a_page_of_an_allowed_origin_can_read_answers_and_no_other_can() {
    let host = loopback().allowed_origins(["https://app.test"]);
    let (_rack, address) = start(host, vec![echo()]).await;
    let asks =
        "access-control-request-method: POST\r\naccess-control-request-headers: authorization";
    let from = |origin| format!("host: localhost\r\norigin: {origin}\r\n{asks}");

    let preflight = send(address, "OPTIONS /echo", &from("https://app.test")).await;
    assert_eq!(preflight.status, 204);
    assert!(
        preflight
            .head
            .contains("access-control-allow-headers: authorization"),
        "{preflight:?}"
    );
    let answer = send(address, "GET /echo", &from("https://app.test")).await;
    assert!(
        answer
            .head
            .contains("access-control-allow-origin: https://app.test"),
        "{answer:?}"
    );
    assert!(!answer.head.contains("allow-credentials"), "{answer:?}");

    let other = send(address, "OPTIONS /echo", &from("https://other.test")).await;
    assert_eq!(
        (other.status, other.head.contains("access-control")),
        (403, false)
    );
}
