//! Requests in flight, in both directions.

use std::cell::RefCell;
use std::future::{pending, ready};
use std::pin::pin;
use std::time::Duration;

use serde_json::{Value, json};
use toolrack_core::Json;
use toolrack_mcp_wire::{Message, Received};

type Peer = toolrack_mcp_wire::Peer<&'static str>;

const SECOND: Duration = Duration::from_secs(1);

fn receive(peer: &Peer, message: impl ToString) -> Option<Received> {
    let text = message.to_string().replacen('{', r#"{"jsonrpc":"2.0","#, 1);
    peer.receive(Message::decode(&text.into(), 8).unwrap())
}

fn answer(id: u64) -> Value {
    json!({"id": id, "result": {"for": id}})
}

fn progress(token: u64, progress: u32) -> Value {
    let params = json!({"progressToken": token, "progress": progress});
    json!({"method": "notifications/progress", "params": params})
}

fn cancellation(id: &str) -> String {
    format!(r#"{{"method":"notifications/cancelled","params":{{"requestId":{id}}}}}"#)
}

fn id(text: &str) -> Json {
    text.parse().unwrap()
}

#[tokio::test]
async fn answers_find_their_requests_in_any_order_and_only_once() {
    let peer = Peer::default();
    let requests = [peer.request().unwrap(), peer.request().unwrap()];
    for request in requests.iter().rev() {
        assert!(receive(&peer, answer(request.id)).is_none());
        let again = receive(&peer, answer(request.id));
        assert!(matches!(again, Some(Received::Stray(_))));
    }
    for request in requests {
        let result = request.answer().await.unwrap().result().unwrap();
        assert_eq!(result.get("for"), Some(json!(request.id).into()));
    }
}

#[tokio::test]
async fn the_two_sides_can_use_the_same_id() {
    let peer = Peer::default();
    let ours = peer.request().unwrap();
    let theirs = receive(&peer, json!({"id": ours.id, "method": "ping"}));
    assert!(matches!(theirs, Some(Received::Request(_))));
    receive(&peer, cancellation(&ours.id.to_string()));
    assert!(peer.is_waiting(ours.id) && ours.take_answer().is_none());
}

#[tokio::test]
async fn closing_fails_what_waits_and_takes_no_more() {
    let peer = Peer::default();
    let request = peer.request().unwrap();
    peer.close(&"gone");
    assert_eq!(request.answer().await.unwrap_err(), "gone");
    assert!(peer.request().is_none());
}

#[tokio::test(start_paused = true)]
async fn progress_renews_the_patience_and_silence_cancels() {
    let peer = Peer::default();
    let request = peer.request().unwrap();
    let (reports, sent) = (RefCell::new(Vec::new()), RefCell::new(Vec::new()));
    let report = |it: toolrack_core::Progress| reports.borrow_mut().push(it.done());
    let cancel = |message| *sent.borrow_mut() = message;
    let following = async {
        let answer = pin!(request.answer());
        request.follow(answer, 3 * SECOND, report, cancel).await
    };
    let reporting = async {
        for step in 1..=3 {
            tokio::time::sleep(2 * SECOND).await;
            receive(&peer, progress(request.id, step));
            receive(&peer, progress(request.id + 1, 99));
        }
    };
    assert!(tokio::join!(following, reporting).0.is_none());
    assert_eq!(reports.take(), [1.0, 2.0, 3.0]);
    let sent: Value = serde_json::from_slice(&sent.take()).unwrap();
    assert_eq!(sent["method"], "notifications/cancelled");
    assert_eq!(sent["params"]["requestId"], request.id);

    let abandoned = request.id;
    drop(request);
    assert!(!peer.is_waiting(abandoned));
}

#[tokio::test]
async fn an_answered_request_is_not_cancelled_and_loses_no_progress() {
    let peer = Peer::default();
    let request = peer.request().unwrap();
    receive(&peer, progress(request.id, 1));
    receive(&peer, answer(request.id));
    let reports = RefCell::new(0);
    let report = |_| *reports.borrow_mut() += 1;
    let answer = pin!(request.answer());
    let following = request.follow(answer, SECOND, report, |_| panic!("cancelled"));
    assert!(following.await.unwrap().is_ok());
    assert_eq!(reports.take(), 1);
}

#[tokio::test]
async fn no_reply_follows_a_cancellation_however_it_spells_the_id() {
    let peer = Peer::default();
    let accepted = peer.accept(&id(r#""a""#)).unwrap();
    assert!(peer.accept(&id(r#""a""#)).is_none());
    let serving = peer.serve(accepted, pending::<()>(), |()| panic!("answered"));
    tokio::join!(serving, async {
        receive(&peer, cancellation(r#""\u0061""#))
    });
    assert_eq!(peer.serving(), 0);

    // The work ends in the same turn as the cancellation comes.
    let work = async { drop(receive(&peer, cancellation("1"))) };
    let accepted = peer.accept(&id("1")).unwrap();
    peer.serve(accepted, work, |()| panic!("answered")).await;
}

#[tokio::test]
async fn an_id_is_free_again_after_its_reply() {
    let (peer, mut replies) = (Peer::default(), Vec::new());
    for round in 0..2 {
        let accepted = peer.accept(&id("1")).unwrap();
        let send = |reply| replies.push(reply);
        peer.serve(accepted, ready(round), send).await;
    }
    assert_eq!(replies, [0, 1]);
}

#[test]
fn a_cancellation_with_an_id_of_its_own_is_given_back() {
    let odd = json!({"id": null, "method": "notifications/cancelled"});
    assert!(receive(&Peer::default(), odd).is_some());
}
