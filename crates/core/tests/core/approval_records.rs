//! The stored form of an approval, which later releases must read.

use serde_json::{Value, json};
use toolrack_core::*;

use crate::fixtures::*;
use crate::logs::Log;
use crate::stored_approvals::{Desk, by, pending, send};

// Stores hold these. A change here strands every approval that is waiting during an upgrade.
const BINDING_WITH_PLACE: &str = "11f25a2b55a5b2f1a8183ddb869af08baa2201be202fd9612aa2795d7992e298";
const BINDING: &str = "37c554f1d163cc1180bc694fb3faf3dbac3a0e04ab493d2ea3e118c7a433f5be";
const GROUP_OF_OPS: &str = "145d8954cadc6d17ed7740b202c153100ffe268b566c4d49dc99e1e20521beee";

async fn fixed_call(desk: &Desk) -> Result<Output> {
    let arguments = raw(r#"{"to":"é","n":1.50}"#);
    desk.tools().call_with("send", arguments, by("ops")).await
}

fn fixed_record(binding: &str, state: &str) -> Record {
    let key = &BINDING[..16];
    let text = format!(
        r#"{{"id":"{key}0000002a","binding":"{binding}","agent":"default","caller":"ops",
        "tool":"send","arguments":{{"to":"é","n":1.50}},"rule":"permissions.ask: tool:send",
        "state":"{state}","requested_at_ms":1700000000000,"expires_at_ms":32503680000000,
        "lifetime_ms":86400000,"from_a_later_release":true}}"#
    );
    Record::new(key, raw(&text))
}

#[tokio::test]
async fn the_record_that_is_written_keeps_its_form() {
    let desk = Desk::new();
    let id = pending(fixed_call(&desk).await);
    let record = desk.records().await.remove(0);
    let now = record.value().parse::<Value>().unwrap()["requested_at_ms"]
        .as_u64()
        .unwrap();
    assert_eq!(
        (record.key(), record.group()),
        (&BINDING_WITH_PLACE[..16], GROUP_OF_OPS)
    );
    assert_eq!((&id[..16], id.len()), (record.key(), 24));
    let expected = format!(
        r#"{{"id":"{id}","binding":"{BINDING_WITH_PLACE}","agent":"default","caller":"ops","tool":"send","arguments":{{"to":"é","n":1.50}},"rule":"permissions.ask: tool:send","state":"pending","requested_at_ms":{now},"expires_at_ms":{},"lifetime_ms":86400000}}"#,
        now + 86_400_000
    );
    assert_eq!(record.value().as_str(), expected);
}

#[tokio::test]
async fn a_record_of_the_first_release_is_listed_and_spent() {
    let desk = Desk::new();
    let record = fixed_record(BINDING, "approved");
    desk.store.insert("approvals", &record, None).await.unwrap();
    // Parsed, since with `arbitrary_precision` a literal 1.5 is not 1.50.
    let arguments: serde_json::Value = r#"{"n":1.50,"to":"é"}"#.parse().unwrap();
    assert_eq!(
        json!(desk.approvals.list().await.unwrap()),
        json!([{
            "id": format!("{}0000002a", record.key()), "agent": "default", "caller": "ops",
            "tool": "send", "arguments": arguments,
            "rule": "permissions.ask: tool:send", "state": "approved",
            "requested_at": "2023-11-14T22:13:20Z", "expires_at": "3000-01-01T00:00:00Z",
        }])
    );
    fixed_call(&desk).await.unwrap();
}

#[tokio::test]
async fn a_record_that_is_unreadable_or_for_another_call_approves_nothing_and_hides_no_other() {
    let alike = format!("{}{}", &BINDING[..16], "0".repeat(48));
    for (record, warnings) in [
        (fixed_record(&alike, "approved"), 0),
        (fixed_record(BINDING, "escalated"), 1),
    ] {
        let (desk, log) = (Desk::new(), Log::capture());
        desk.store.insert("approvals", &record, None).await.unwrap();
        fails(
            fixed_call(&desk).await,
            ErrorKind::StoreUnavailable,
            &[record.key()],
        );
        pending(send(&desk.tools()).await);
        assert_eq!(desk.approvals.list().await.unwrap().len(), 2 - warnings);
        assert_eq!(log.warnings().len(), warnings);
    }
}
