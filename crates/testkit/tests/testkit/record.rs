use std::{fs::File, io::Write, time::Duration};

use toolrack_testkit::mcp::{MockServer, Record};

#[test]
fn a_log_is_followed_past_unfinished_and_torn_lines() {
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("log");
    let record = Record::from_log(&path);
    assert!(record.seen().events().is_empty());

    let mut log = File::create(&path).unwrap();
    log.write_all(b"\n{\"started\":1}\n\n{\"start").unwrap();
    assert_eq!(record.seen().starts(), [1]);
    log.write_all(b"ed\":2}\n\n{\"started\":9").unwrap();
    log.write_all(b"\n{\"started\":3}\n").unwrap();
    assert_eq!(record.seen().starts(), [1, 2, 3]);
}

#[tokio::test]
#[should_panic(expected = "latest events:\n  Started(")]
async fn waiting_in_vain_panics_with_what_was_seen() {
    let server = MockServer::new().start();
    let _stream = server.connect();
    server
        .record()
        .patience(Duration::ZERO)
        .wait_until(|seen| !seen.calls().is_empty())
        .await;
}

#[tokio::test(start_paused = true)]
async fn a_paused_clock_does_not_use_up_the_patience() {
    let server = MockServer::new().start();
    let record = server.record();
    tokio::spawn(async move {
        tokio::time::sleep(Duration::from_secs(40)).await;
        drop(server.connect());
    });
    let seen = record.wait_until(|seen| !seen.starts().is_empty()).await;
    assert_eq!(seen.starts(), [std::process::id()]);
}
