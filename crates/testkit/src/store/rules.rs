//! What one caller sees.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use toolrack_core::Insertion::{GroupFull, Inserted, KeyTaken};
use toolrack_core::{Json, Record};

use super::collection::{CANARY, Collection, expect, record};

/// Names that a collation, a pattern, a numeric column or careless quoting would confuse.
const NAMES: [&str; 20] = [
    "a", "A", "a ", "a b", "ab", "a_", "a%", "B", "z", "10", "9", "09", "é", "e\u{301}",
    "\u{ff5e}", "🔑", "it's", "\"; --", "a\\b", "a/\n",
];

pub(super) async fn exact_text(records: Collection) {
    let large = format!("\"{}\"", CANARY.repeat(200_000));
    let values = [
        "{ \"z\" : 1.10,\r\n\t\"a\":1e400, \"a\":12345678901234567890123 }",
        r#""\u0000 \ud800 \u00e9 é 🔑 ' \\ $1 ?""#,
        "null",
        "1.0",
        &large,
    ];
    let revisions = [i64::MIN, i64::MAX, 0, -1, (1 << 53) + 1];
    // The last millisecond of the year 9999.
    let expiry = UNIX_EPOCH + Duration::from_millis(253_402_300_799_999);

    let rule = "a record comes back as it was stored";
    let mut stored = Vec::new();
    for (n, (text, revision)) in values.into_iter().zip(revisions).enumerate() {
        let value: Json = text.parse().expect("the sample is JSON");
        let record = Record::new(n.to_string(), value).with_revision(revision);
        let record = record.with_group("group").with_expiry(expiry);
        records.add(&record).await;
        let found = records.get(record.key()).await;
        expect(
            rule,
            found.as_ref().map(|found| found.value().as_str()),
            Some(text),
        );
        expect(rule, found.as_ref(), Some(&record));
        stored.push(record);
    }
    expect(rule, records.all().await, stored);
}

pub(super) async fn exact_names(records: Collection) {
    let stored = NAMES.map(|name| record(name).with_group(name));
    for record in &stored {
        let rule = "keys and groups are told apart by their bytes";
        expect(rule, records.insert(record, Some(1)).await, Inserted);
    }
    for record in stored {
        let rule = "a key or a group finds only its own records";
        expect(
            rule,
            records.get(record.key()).await.as_ref(),
            Some(&record),
        );
        expect(
            rule,
            records.list(Some(record.group()), "", 9).await,
            vec![record],
        );
    }

    let rule = "collections are kept apart";
    let ours = records.get("a").await.expect("it was just found");
    for other in [
        records.renamed(|name| format!("{name} ")),
        records.renamed(|name| format!("{name}é'%")),
        records.renamed(|name| name[..name.len() - 1].to_owned()),
    ] {
        expect(rule, other.get("a").await, None);
        expect(rule, other.all().await, vec![]);
        expect(
            rule,
            other.replace(&record("a"), ours.revision()).await,
            false,
        );
        expect(rule, other.remove("a", ours.revision()).await, false);
        expect(rule, other.insert(&ours, Some(1)).await, Inserted);
    }
}

pub(super) async fn revisions(records: Collection) {
    let tomorrow = SystemTime::now() + Duration::from_secs(24 * 60 * 60);
    let first = record("key").with_group("old").with_expiry(tomorrow);
    let second = Record::new("key", Json::NULL).with_group("new");

    let rule = "a missing record cannot be replaced or removed";
    expect(rule, records.replace(&first, first.revision()).await, false);
    expect(rule, records.remove("key", first.revision()).await, false);
    expect(rule, records.get("key").await, None);

    records.add(&first).await;
    let rule = "an insertion leaves a taken key alone";
    expect(rule, records.insert(&second, None).await, KeyTaken);
    let rule = "a change needs the current revision";
    expect(
        rule,
        records.replace(&second, second.revision()).await,
        false,
    );
    expect(rule, records.remove("key", second.revision()).await, false);
    let kept = records.get("key").await.map(|kept| kept.revision());
    expect("a refusal changes nothing", kept, Some(first.revision()));

    let rule = "a replacement sets the value, group, revision and expiry";
    expect(rule, records.replace(&second, first.revision()).await, true);
    expect(rule, records.get("key").await.as_ref(), Some(&second));
    expect(rule, records.list(Some("old"), "", 9).await, vec![]);

    let rule = "a removed record is gone";
    expect(rule, records.remove("key", second.revision()).await, true);
    expect(rule, records.get("key").await, None);
    expect(rule, records.all().await, vec![]);
    records.add(&first).await;
}

pub(super) async fn listing(records: Collection) {
    let mut stored = Vec::new();
    for (name, group) in NAMES.into_iter().zip(["", "odd"].into_iter().cycle()) {
        let record = record(name).with_group(group);
        records.add(&record).await;
        stored.push(record);
    }
    stored.sort_by(|a, b| a.key().cmp(b.key()));
    let rule = "a list is in the order of the keys' bytes";
    expect(rule, &records.all().await, &stored);

    let rule = "a page holds the first records of its group after the given key";
    for group in [None, Some(""), Some("odd"), Some("none")] {
        for (after, limit) in [("", 0), ("", 3), ("B", 4), ("aa", 1), ("é", 9), ("🔑", 9)] {
            let page = (stored.iter())
                .filter(|record| group.is_none_or(|group| record.group() == group))
                .filter(|record| record.key() > after);
            let page = page.take(limit as usize).cloned().collect();
            expect(rule, records.list(group, after, limit).await, page);
        }
    }
}

pub(super) async fn group_limits(records: Collection) {
    let [a, b, c, d] = ["a", "b", "c", "d"].map(|key| record(key).with_group("group"));
    let rule = "a group takes records up to its limit";
    expect(rule, records.insert(&a, Some(0)).await, GroupFull);
    expect(rule, records.insert(&a, Some(2)).await, Inserted);
    expect(rule, records.insert(&b, Some(2)).await, Inserted);
    expect(rule, records.insert(&c, Some(2)).await, GroupFull);
    expect(rule, records.get("c").await, None);
    expect(
        rule,
        records.insert(&record("other"), Some(1)).await,
        Inserted,
    );

    let rule = "a taken key is told in preference to a full group";
    expect(rule, records.insert(&a, Some(2)).await, KeyTaken);

    let rule = "a record that leaves a group makes room in it";
    expect(rule, records.remove("a", a.revision()).await, true);
    expect(rule, records.insert(&c, Some(2)).await, Inserted);
    expect(
        rule,
        records.replace(&record("b"), b.revision()).await,
        true,
    );
    expect(rule, records.insert(&d, Some(2)).await, Inserted);
    expect(rule, records.insert(&a, Some(u32::MAX)).await, Inserted);
}

pub(super) async fn expiry(records: Collection) {
    let lasting = record("z");
    records.add(&lasting).await;
    let end = SystemTime::now() + Duration::from_millis(200);
    let brief = ["a", "b"].map(|key| record(key).with_group("brief").with_expiry(end));
    for record in &brief {
        records.add(record).await;
    }
    while let Ok(rest) = end.duration_since(SystemTime::now()) {
        tokio::time::sleep(rest + Duration::from_millis(20)).await;
    }

    let rule = "an expired record is absent";
    let revision = brief[0].revision();
    expect(rule, records.get("a").await, None);
    expect(rule, records.list(None, "", 1).await, vec![lasting]);
    expect(rule, records.list(Some("brief"), "", 9).await, vec![]);
    expect(rule, records.replace(&record("a"), revision).await, false);
    expect(rule, records.remove("a", revision).await, false);

    let rule = "an expired record gives up its key and its place in its group";
    let again = record("a").with_group("brief");
    expect(rule, records.insert(&again, Some(0)).await, GroupFull);
    expect(rule, records.insert(&again, Some(1)).await, Inserted);
    expect(rule, records.get("a").await, Some(again));
}
