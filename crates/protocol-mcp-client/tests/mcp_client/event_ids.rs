//! Which of an event stream's ids a response is resumed from.

use toolrack_core::ErrorKind;
use toolrack_testkit::mcp::{HttpReply, MockServer, MockTool, Step};

use crate::rig::{Way, fails};

#[tokio::test]
async fn an_id_that_no_header_can_carry_leaves_the_one_before_it() {
    let events = "retry: 1\nid: good\n\nid: a\0b\n\nid: a\u{7f}b\n\n";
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
    assert_eq!(Vec::from_iter(ids), ["good"]);
    fails(
        outcome,
        ErrorKind::OutcomeUnknown,
        &["could not be resumed"],
    );
}
