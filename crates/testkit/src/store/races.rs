//! What callers on several handles see when they act at once.

use std::future::poll_fn;
use std::panic::resume_unwind;
use std::pin::pin;
use std::task::Poll;

use toolrack_core::Insertion::{self, GroupFull, Inserted, KeyTaken};
use toolrack_core::Record;

use super::collection::{Collection, expect, record};

const RACERS: usize = 12;
const ROUNDS: usize = 4;

pub(super) async fn one_key(records: Collection) {
    let rule = "of those who race to insert a key, exactly one succeeds";
    for round in 0..ROUNDS {
        let key = round.to_string();
        // In different groups, so that a lock on the group does not settle it.
        let rivals = (0..RACERS).map(|n| record(&key).with_group(format!("{round} {n}")));
        let outcomes = insert_all(&records, rivals, (round % 2 == 1).then_some(1)).await;
        expect(rule, those(&outcomes, KeyTaken).len(), RACERS - 1);
        let kept = records.get(&key).await;
        expect(rule, those(&outcomes, Inserted), Vec::from_iter(kept));
    }
}

pub(super) async fn one_revision(records: Collection) {
    let rule = "of those who race to change a revision, exactly one succeeds";
    for round in 0..ROUNDS {
        let original = record(&round.to_string());
        records.add(&original).await;
        let outcomes = race((0..RACERS).map(|n| {
            let (records, revision) = (records.clone(), original.revision());
            let new = record(original.key());
            async move {
                // Rounds of removals, of replacements, and of both.
                if [true, false, n % 2 == 0, n % 2 == 1][round] {
                    records.remove(new.key(), revision).await.then_some(None)
                } else {
                    records.replace(&new, revision).await.then_some(Some(new))
                }
            }
        }));
        let winners: Vec<_> = outcomes.await.into_iter().flatten().collect();
        expect(rule, winners, vec![records.get(original.key()).await]);
    }
}

pub(super) async fn one_group(records: Collection) {
    let rule = "a group's limit holds in a race";
    for limit in 1..=ROUNDS {
        let group = limit.to_string();
        let rivals = (0..RACERS).map(|n| record(&format!("{group} {n:02}")).with_group(&group));
        let outcomes = insert_all(&records, rivals, Some(limit as u32)).await;
        expect(rule, those(&outcomes, GroupFull).len(), RACERS - limit);
        let kept = records.list(Some(&group), "", u32::MAX).await;
        expect(rule, kept, those(&outcomes, Inserted));
    }
}

/// Drops an insertion at each point where it waits, as a call's deadline would.
pub(super) async fn cancellation(records: Collection) {
    for polls in 1..=32 {
        let record = record(&polls.to_string());
        let limit = Some(u32::MAX);
        {
            let (mut insertion, mut left) = (pin!(records.insert(&record, limit)), polls);
            poll_fn(|context| {
                left -= 1;
                match insertion.as_mut().poll(context) {
                    Poll::Pending if left > 0 => Poll::Pending,
                    _ => Poll::Ready(()),
                }
            })
            .await;
        }
        let rule = "a cancelled insertion can be repeated";
        expect(
            rule,
            records.insert(&record, limit).await == GroupFull,
            false,
        );
        expect(rule, records.get(record.key()).await, Some(record));
    }
}

async fn insert_all(
    records: &Collection,
    rivals: impl Iterator<Item = Record>,
    limit: Option<u32>,
) -> Vec<(Insertion, Record)> {
    let insertions = rivals.map(|record| {
        let records = records.clone();
        async move { (records.insert(&record, limit).await, record) }
    });
    race(insertions).await
}

fn those(outcomes: &[(Insertion, Record)], wanted: Insertion) -> Vec<Record> {
    let chosen = outcomes.iter().filter(|(outcome, _)| *outcome == wanted);
    chosen.map(|(_, record)| record.clone()).collect()
}

/// Gives each racer a task, so that a runtime with threads runs them in parallel.
async fn race<F>(racers: impl Iterator<Item = F>) -> Vec<F::Output>
where
    F: Future<Output: Send> + Send + 'static,
{
    let tasks: Vec<_> = racers.map(tokio::spawn).collect();
    let mut outcomes = Vec::new();
    for task in tasks {
        outcomes.push(
            task.await
                .unwrap_or_else(|error| resume_unwind(error.into_panic())),
        );
    }
    outcomes
}
