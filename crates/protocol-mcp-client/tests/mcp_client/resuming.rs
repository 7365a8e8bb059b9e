//! Answers and notices that come on a GET stream, and picking such a stream up again.

use std::time::Duration;

use tokio::time::Instant;
use toolrack_core::ErrorKind;
use toolrack_testkit::mcp::{Event, Fault, HttpReply, MockServer, MockTool, RunningServer, Step};

use crate::rig::{Way, fails, skip, until};

/// The `Last-Event-ID` of each GET.
fn gets(mock: &RunningServer) -> Vec<Option<String>> {
    let seen = mock.record().seen();
    let messages = seen.messages();
    let gets = messages
        .iter()
        .filter(|sent| sent.http_method() == Some("GET"));
    gets.map(|sent| sent.header("last-event-id").map(str::to_owned))
        .collect()
}

fn events_once(events: &str) -> Fault {
    Fault::Get(HttpReply::new(200).body("text/event-stream", events)).times(1)
}

/// Hurries the clock until `condition` holds.
async fn skip_until(condition: impl Fn() -> bool) {
    for _ in 0..2000 {
        if condition() {
            return;
        }
        skip(Duration::from_millis(100)).await;
        tokio::time::sleep(Duration::from_millis(2)).await;
    }
    panic!("it never happened");
}

#[tokio::test]
async fn an_id_that_no_header_can_carry_leaves_the_one_before_it() {
    let events = "retry: 1\nid: göod\n\nid: a\0b\n\nid: a\u{7f}b\n\n";
    let reply = HttpReply::new(200).body("text/event-stream", events);
    let mock = MockServer::new().tools([MockTool::new("t", [Step::Http(reply)])]);
    let (mock, client) = Way::Events.connect(mock).await;

    // The mock never gave that id, and so refuses it.
    let outcome = client.call("t").await;

    let seen = mock.record().seen();
    let messages = seen.messages();
    let ids = messages
        .iter()
        .filter_map(|sent| sent.header("last-event-id"));
    assert_eq!(Vec::from_iter(ids), ["göod"]);
    fails(
        outcome,
        ErrorKind::OutcomeUnknown,
        &["could not be resumed"],
    );
}

#[tokio::test]
async fn answers_that_follow_a_202_on_the_get_stream_are_taken_from_the_handshake_on() {
    for sessions in [true, false] {
        let mock = MockServer::new()
            .sessions(sessions)
            .fault(Fault::AnswerOnGet);
        let (mock, client) = Way::Json.connect(mock).await;
        client.call("write").await.unwrap();
        client.call("progress").await.unwrap();
        assert_eq!(mock.record().seen().writes().len(), 1);
        assert_eq!(gets(&mock).len(), 1);
    }
}

#[tokio::test]
async fn the_handshakes_own_get_is_tried_again() {
    let busy = Fault::Get(HttpReply::new(503)).times(1);
    let mock = MockServer::new().fault(busy).fault(Fault::AnswerOnGet);
    let (mock, client) = Way::Json.connect(mock).await;
    client.call("echo").await.unwrap();
    assert_eq!(gets(&mock).len(), 2);
}

#[tokio::test]
async fn a_call_that_got_a_202_ends_when_its_session_does() {
    let (mock, client) = Way::Json.connect(MockServer::new()).await;
    mock.record()
        .wait_until(|seen| seen.count(&Event::Listening) == 1)
        .await;
    mock.reconfigure(MockServer::new().fault(Fault::AnswerOnGet));
    client.call("echo").await.unwrap();
    let forget = async {
        mock.record()
            .wait_until(|seen| seen.calls().len() == 2)
            .await;
        mock.forget_sessions();
    };
    let (outcome, ()) = tokio::join!(client.call("hang"), forget);
    fails(outcome, ErrorKind::OutcomeUnknown, &["may have run"]);
}

#[tokio::test]
async fn the_standing_stream_is_reopened_no_sooner_than_it_asks() {
    let busy = Fault::Get(HttpReply::new(429).header("retry-after", "10")).times(1);
    for asking in [events_once("retry: 10000\n\n"), busy] {
        let started = Instant::now();
        let (mock, _client) = Way::Json.connect(MockServer::new().fault(asking)).await;
        skip_until(|| gets(&mock).len() == 2).await;
        assert!(started.elapsed() >= Duration::from_secs(10));
    }
}

#[tokio::test]
async fn the_standing_stream_keeps_its_id_through_an_outage_and_drops_one_that_is_refused() {
    for refusal in [400, 404, 500] {
        let mock = MockServer::new()
            .fault(events_once("id: 7\ndata:\n\n"))
            .fault(Fault::Get(HttpReply::new(503)).times(1))
            .fault(Fault::Get(HttpReply::new(refusal)).times(1));
        let (mock, client) = Way::Json.connect(mock).await;
        skip_until(|| gets(&mock).len() == 4).await;
        let seven = Some("7".to_owned());
        assert_eq!(gets(&mock), [None, seven.clone(), seven, None]);
        mock.set_tools([MockTool::new("new", [])]);
        until(|| client.names() == ["s__new"]).await;
        assert_eq!(mock.record().seen().handshakes().len(), 1);
    }
}

#[tokio::test]
async fn an_event_past_the_cap_is_not_asked_for_again() {
    let events = format!("id: 7\n\nid: 8\ndata: {}\n\n", "x".repeat(9000));
    let mock = MockServer::new().fault(events_once(&events));
    let (mock, _client) = Way::Json
        .connect_with(mock, |s| s.max_message_bytes(8000))
        .await;
    until(|| gets(&mock).len() == 2).await;
    assert_eq!(gets(&mock), [None, None]);
}

#[tokio::test]
async fn resuming_a_call_outlasts_failures_that_pass_and_ends_at_its_deadline() {
    let steps = [Step::Write, Step::Suspend(Duration::from_millis(1))];
    let server = MockServer::new().tool(MockTool::new("t", steps));
    let (mock, client) = Way::Events.connect(server.clone()).await;
    until(|| gets(&mock).len() == 1).await;
    let flaky = [503, 429, 409, 500].map(|status| Fault::Get(HttpReply::new(status)).times(1));
    mock.reconfigure(flaky.into_iter().fold(server.clone(), MockServer::fault));
    client.call("t").await.unwrap();
    assert_eq!(gets(&mock).iter().flatten().count(), 5);

    mock.reconfigure(server.fault(Fault::Get(HttpReply::new(503))));
    let wait = async {
        until(|| gets(&mock).len() > 8).await;
        skip(Duration::from_secs(61)).await;
    };
    let (outcome, ()) = tokio::join!(client.call("t"), wait);
    fails(outcome, ErrorKind::Timeout, &["may have run"]);
    assert_eq!(mock.record().seen().writes().len(), 2);
}
