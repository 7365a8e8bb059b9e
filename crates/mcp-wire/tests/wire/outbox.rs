//! Queueing and writing lines.

use std::pin::pin;
use std::sync::Arc;

use futures_util::{FutureExt, poll};
use tokio::io::{AsyncReadExt, duplex};
use toolrack_mcp_wire::Outbox;

fn push(outbox: &Outbox, text: &str) -> Option<u64> {
    outbox.push(|out| out.extend(text.bytes()))
}

fn full() -> Outbox {
    let outbox = Outbox::default();
    push(&outbox, &"x".repeat((1 << 20) - 2));
    assert!(outbox.room().now_or_never().is_some());
    push(&outbox, "x");
    assert!(outbox.is_full());
    outbox
}

#[tokio::test]
async fn each_message_is_one_line_and_closing_still_writes_what_was_queued() {
    let outbox = Outbox::default();
    assert_eq!(
        [push(&outbox, "{\r\n}"), push(&outbox, "[]")],
        [Some(4), Some(7)]
    );
    outbox.close();
    assert_eq!(push(&outbox, "late"), None);
    let mut written = Vec::new();
    outbox.write_to(&mut written, || false).await.unwrap();
    assert_eq!(written, b"{  }\n[]\n");
    assert_eq!(outbox.written(), 8);
}

#[tokio::test]
async fn after_a_failure_positions_tell_which_messages_left() {
    for room in 0..9 {
        let outbox = Outbox::default();
        let ends = ["11", "22", "33"].map(|text| push(&outbox, text).unwrap());
        let mut space = vec![0; room];
        outbox
            .write_to(&mut std::io::Cursor::new(&mut space[..]), || false)
            .await
            .unwrap_err();
        let arrived = ["11", "22", "33"].map(|text| String::from_utf8_lossy(&space).contains(text));
        assert_eq!(ends.map(|end| outbox.written() >= end), arrived, "{room}");
    }
}

#[tokio::test]
async fn senders_wait_while_the_peer_does_not_read() {
    let outbox = full();
    let (mut ours, mut theirs) = duplex(1 << 16);
    let mut writing = pin!(outbox.write_to(&mut ours, || false));
    assert!(poll!(&mut writing).is_pending());
    push(&outbox, &"y".repeat(1 << 20));
    let mut room = pin!(outbox.room());
    assert!(poll!(&mut writing).is_pending() && poll!(&mut room).is_pending());
    assert_eq!(outbox.written(), 1 << 16);

    let mut sink = tokio::io::sink();
    tokio::select! {
        () = room => assert!(outbox.written() >= 1 << 20),
        _ = async { tokio::join!(writing, tokio::io::copy(&mut theirs, &mut sink)) } => unreachable!(),
    }
}

#[tokio::test]
async fn closing_or_a_failed_write_frees_those_who_wait() {
    let closed = full();
    let mut room = pin!(closed.room());
    assert!(poll!(&mut room).is_pending());
    closed.close();
    assert!(poll!(room).is_ready());

    let broken = full();
    let (mut ours, _) = duplex(1);
    broken.write_to(&mut ours, || false).await.unwrap_err();
    assert_eq!(push(&broken, &"x".repeat(1 << 20)), None);
    assert!(broken.room().now_or_never().is_some());
}

#[tokio::test]
async fn messages_from_many_threads_arrive_whole_at_their_positions() {
    let outbox = Arc::new(Outbox::default());
    let senders = (0..4).map(|sender| {
        let outbox = Arc::clone(&outbox);
        tokio::task::spawn_blocking(move || {
            let texts = (0..500).map(|index| format!("\"{sender} {index}\""));
            texts
                .map(|text| (push(&outbox, &text).unwrap() as usize, text))
                .collect::<Vec<_>>()
        })
    });
    let (mut ours, mut theirs) = duplex(100);
    let mut stream = String::new();
    let (sent, (), _) = tokio::join!(
        futures_util::future::try_join_all(senders).inspect(|_| outbox.close()),
        async {
            outbox.write_to(&mut ours, || false).await.unwrap();
            drop(ours);
        },
        theirs.read_to_string(&mut stream),
    );
    assert_eq!(stream.lines().count(), 2_000);
    for (end, text) in sent.unwrap().concat() {
        assert_eq!(stream[end - text.len()..=end], text + "\n");
    }
}
