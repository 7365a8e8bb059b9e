//! URLs, and servers that are not there.

use std::time::Duration;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpSocket};
use toolrack_core::ErrorKind;
use toolrack_store_sql::SqlStore;
use toolrack_testkit::store::check_unavailable;

#[test]
fn a_bad_url_is_explained_and_not_quoted() {
    for (url, cause) in [
        ("", "must start with"),
        ("canary.db", "must start with"),
        ("mysql://app:canary@db/app", "must start with"),
        ("sqlite://", "must name a file"),
        ("sqlite://:memory:", "must name a file"),
        ("postgres://app:canary/x@db/app", "percent-encode"),
        ("postgres://app:123/canary@db/app", "percent-encode"),
        ("postgres://app:123#canary@db/app", "percent-encode"),
        ("postgres://app:123?canary@db/app", "a parameter other than"),
        ("postgres://db/app?pasword=canary", "a parameter other than"),
        ("postgres://db/app?sslmod=verify-full", "sslmode"),
        ("postgres://db/app?sslmode=canary", "verify-full"),
        ("postgres://db/app?port=canary", "a port number"),
    ] {
        let error = SqlStore::new(url).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::InvalidConfig);
        let error = format!("{error:?}");
        assert!(
            error.contains(cause) && !error.contains("canary"),
            "{url}: {error}"
        );
    }
}

#[test]
fn a_store_is_made_without_a_runtime_and_shows_no_password() {
    for (url, shown) in [
        (
            "postgres://app:canary@db:5433/app",
            "postgres://db:5433/app",
        ),
        ("postgresql://db/app?password=canary", "postgres://db/app"),
        (
            " POSTGRES://app:can@ry@[::1]/app\r\n",
            "postgres://[::1]/app",
        ),
    ] {
        let store = SqlStore::new(url).unwrap();
        assert_eq!(store.to_string(), shown);
        assert_eq!(format!("{store:?}"), format!("SqlStore({shown:?})"));
    }
}

#[test]
fn a_relative_path_starts_at_the_current_directory() {
    let path = std::env::current_dir().unwrap().join("file:state.db");
    let store = SqlStore::new("sqlite://file:state.db").unwrap();
    assert_eq!(store.to_string(), format!("sqlite://{}", path.display()));
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn a_refused_connection_is_named_as_the_cause() {
    // Bound and not listening, so that the port stays ours.
    let socket = TcpSocket::new_v4().unwrap();
    socket.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let address = socket.local_addr().unwrap();
    let store = SqlStore::new(format!("postgres://app:canary@{address}/app")).unwrap();

    check_unavailable(&store).await;
    let error = format!("{:?}", store.check().await.unwrap_err());
    assert!(
        error.contains(&address.to_string()) && error.contains("refused"),
        "{error}"
    );
    assert!(!error.contains("canary"), "{error}");
}

#[tokio::test]
async fn a_server_that_never_answers_is_given_up_on() {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!(
        "postgres://app:canary@{}/app",
        listener.local_addr().unwrap()
    );
    let store = SqlStore::new(url)
        .unwrap()
        .timeout(Duration::from_millis(20));
    check_unavailable(&store).await;
    let error = store.check().await.unwrap_err().to_string();
    assert!(error.contains("no answer within 20ms"), "{error}");
}

/// The failure of a connection to a server that has no TLS and asks for the password in clear, and
/// whether the server got it.
async fn meet_plain_server(parameters: &str) -> (String, bool) {
    const CLEAR_PASSWORD_PLEASE: &[u8] = b"R\0\0\0\x08\0\0\0\x03";
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap();
    let store = SqlStore::new(format!("postgres://app:canary@{address}/app?{parameters}")).unwrap();
    let server = async {
        let (mut socket, _) = listener.accept().await.unwrap();
        let mut heard = Vec::with_capacity(1024);
        for answer in [b"N", CLEAR_PASSWORD_PLEASE, b""] {
            if socket.read_buf(&mut heard).await.is_ok_and(|read| read > 0) {
                socket.write_all(answer).await.unwrap();
            }
        }
        String::from_utf8_lossy(&heard).contains("canary")
    };
    let both = async { tokio::join!(store.check(), server) };
    let (checked, has_password) = tokio::time::timeout(Duration::from_secs(60), both)
        .await
        .unwrap();
    (checked.unwrap_err().to_string(), has_password)
}

#[tokio::test]
async fn beyond_loopback_the_password_goes_without_tls_only_by_choice() {
    let named = "host=db.test&hostaddr=127.0.0.1";
    let (error, has_password) = meet_plain_server(named).await;
    assert!(
        !has_password && error.contains("`sslmode=disable`"),
        "{error}"
    );
    assert!(
        meet_plain_server(&format!("{named}&sslmode=prefer"))
            .await
            .1
    );
    assert!(meet_plain_server("").await.1);
}

#[tokio::test]
async fn required_channel_binding_keeps_the_password_from_a_server_that_cannot_bind() {
    let (error, has_password) = meet_plain_server("channel_binding=require").await;
    assert!(
        !has_password && error.contains("channel binding"),
        "{error}"
    );
}
