//! Lists of tools that change.

use std::time::Duration;

use futures_util::FutureExt;
use tokio::time::{Instant, sleep, timeout};
use toolrack_core::*;

use crate::fixtures::*;
use crate::logs::Log;

fn set_from(feeds: &[&ToolFeed]) -> ToolSet {
    let builder = feeds.iter().fold(ToolSet::builder(), |builder, &feed| {
        builder.feed(feed.clone())
    });
    builder.build().unwrap()
}

#[tokio::test]
async fn the_next_call_sees_a_new_list_and_an_old_snapshot_does_not() {
    let feed = feed_of(&["old"], "");
    let tools = set_from(&[&feed]);
    let before = tools.list();
    feed.replace(tools_named(&["new"], "fresh"));
    assert_eq!(text_of(&tools, "new").await, "fresh");
    fails(
        tools.call("old", no_arguments()).await,
        ErrorKind::ToolNotFound,
        &[],
    );
    assert!(before.get("old").is_some() && before.get("new").is_none());
}

#[test]
fn a_bad_refresh_keeps_the_last_good_list_warns_once_and_holds_no_other_feed_back() {
    for bad in [["fine", "Not Fine"], ["twin", "twin"], ["fine", "other"]] {
        let log = Log::capture();
        let (feed, other) = (feed_of(&["good"], ""), feed_of(&["other"], ""));
        let tools = set_from(&[&feed, &other]);
        let version = tools.list().version();
        feed.replace(tools_named(&bad, ""));
        assert_eq!(ids(&tools), ["tool:good", "tool:other"]);
        assert_eq!(tools.list().version(), version);

        other.replace(tools_named(&["other", "more"], ""));
        assert_eq!(ids(&tools), ["tool:good", "tool:more", "tool:other"]);
        assert_eq!(log.warnings().len(), 1);
        assert!(log.warnings()[0].contains(bad[1]));

        feed.replace(tools_named(&["better"], ""));
        assert_eq!(ids(&tools), ["tool:better", "tool:more", "tool:other"]);
    }
}

#[test]
fn a_feed_that_is_bad_from_the_start_fails_the_build() {
    let built = ToolSet::builder()
        .feed(feed_of(&["twin", "twin"], ""))
        .build();
    fails(built, ErrorKind::ToolNameCollision, &["`twin`"]);
}

#[tokio::test]
async fn a_live_name_keeps_its_owner_whichever_feed_is_first() {
    for owner_is_first in [true, false] {
        let (owner, rival) = (feed_of(&["t"], "owner"), ToolFeed::new());
        let tools = set_from(&if owner_is_first {
            [&owner, &rival]
        } else {
            [&rival, &owner]
        });
        rival.replace(tools_named(&["t"], "rival"));
        owner.replace(tools_named(&["t", "u"], "owner"));
        assert_eq!(text_of(&tools, "t").await, "owner");
        assert_eq!(text_of(&tools.only(["t"]), "t").await, "owner");

        owner.replace([]);
        assert_eq!(text_of(&tools, "t").await, "rival");
    }
}

#[tokio::test]
async fn the_version_moves_only_on_a_difference_that_a_caller_could_list() {
    let feed = feed_of(&["a", "b"], "same");
    let tools = ToolSet::builder()
        .feed(feed.clone())
        .permissions(Permissions::new().deny("tool:hidden"))
        .build()
        .unwrap();
    let first = tools.list();
    for alike in [&["a", "b"][..], &["b", "a"], &["a", "hidden", "b"]] {
        feed.replace(tools_named(alike, "same"));
        assert_eq!(tools.list().version(), first.version());
        assert!(tools.changed(&first).now_or_never().is_none());
    }
    fails(
        tools.call("hidden", no_arguments()).await,
        ErrorKind::PermissionDenied,
        &[],
    );
    feed.replace(tools_named(&["a", "b"], "described anew"));
    assert_eq!(tools.changed(&first).await.version(), first.version() + 1);
}

#[tokio::test]
async fn a_tool_that_looks_the_same_is_still_the_new_one() {
    let journals = [Journal::default(), Journal::default()];
    let feed = ToolFeed::new();
    let tools = set_from(&[&feed]);
    for journal in &journals {
        feed.replace([std::sync::Arc::new(journal.tool("t")) as _]);
        text_of(&tools, "t").await;
    }
    assert_eq!(journals.map(|journal| journal.take().len()), [1, 1]);
}

#[tokio::test(start_paused = true)]
async fn a_call_in_flight_survives_the_removal_of_its_tool() {
    let feed: ToolFeed = [std::sync::Arc::new(slow(5)) as _].into_iter().collect();
    let tools = set_from(&[&feed]);
    let (text, ()) = tokio::join!(text_of(&tools, "slow"), async {
        settle().await;
        feed.replace([]);
        assert!(tools.list().is_empty());
    });
    assert_eq!(text, "done");
}

#[tokio::test]
async fn a_narrowed_set_follows_its_parent_and_cannot_be_widened() {
    let feed = feed_of(&["a", "b", "denied"], "");
    let tools = ToolSet::builder()
        .feed(feed.clone())
        .permissions(Permissions::new().deny("tool:denied"))
        .build()
        .unwrap();
    let some = tools.only(["a", "later", "denied"]);
    let first = some.list();
    assert_eq!(ids(&some.only(["a", "b"])), ["tool:a"]);
    fails(
        some.call("b", no_arguments()).await,
        ErrorKind::ToolNotFound,
        &[],
    );
    fails(
        some.call("denied", no_arguments()).await,
        ErrorKind::PermissionDenied,
        &[],
    );

    feed.replace(tools_named(&["a", "c"], ""));
    assert_eq!(some.list().version(), first.version());
    feed.replace(tools_named(&["later", "Bad"], ""));
    assert_eq!(ids(&some), ["tool:a"]);
    feed.replace(tools_named(&["a", "later"], ""));
    assert_eq!(some.changed(&first).await.len(), 2);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_watcher_never_loses_the_last_change() {
    let feed = ToolFeed::new();
    let tools = set_from(&[&feed]);
    let writer = std::thread::spawn(move || {
        for round in 0..=500 {
            feed.replace(tools_named(&[&format!("t{round}")], ""));
        }
    });
    let watch = async {
        let mut list = tools.list();
        while list.get("t500").is_none() {
            let next = tools.changed(&list).await;
            assert!(next.version() > list.version());
            list = next;
        }
    };
    tokio::time::timeout(std::time::Duration::from_secs(60), watch)
        .await
        .unwrap();
    writer.join().unwrap();
}

fn starting() -> ToolFeed {
    let feed = ToolFeed::new();
    feed.unsettle(Duration::from_secs(20));
    feed
}

#[tokio::test(start_paused = true)]
async fn a_call_waits_for_its_own_tool_and_a_run_for_every_feed() {
    let (quick, slow) = (starting(), starting());
    let (tools, began) = (set_from(&[&quick, &slow]), Instant::now());
    let servers = async {
        for (feed, name) in [(quick, "quick"), (slow, "slow")] {
            sleep(Duration::from_secs(5)).await;
            feed.replace(tools_named(&[name], name));
            feed.settle();
        }
    };
    let call = async { (text_of(&tools, "quick").await, began.elapsed().as_secs()) };
    let count = |_, _| async { Ok(Output::from_text(tools.list().len().to_string())) };
    let run = tools.run(RunSpec::task("count"), no_arguments(), count);
    let ((), called, counted) = tokio::join!(servers, call, run);
    assert_eq!(called, ("quick".to_owned(), 5));
    assert_eq!(counted.unwrap().text(), "2");
    assert!(tools.is_settled());
}

#[tokio::test(start_paused = true)]
async fn the_deadline_for_a_first_list_runs_once_from_the_first_wait() {
    let tools = set_from(&[&starting(), &starting()]);
    sleep(Duration::from_secs(60)).await;
    let began = Instant::now();
    assert!(
        timeout(Duration::from_secs(5), tools.settled())
            .await
            .is_err()
    );
    for _ in 0..2 {
        let absent = tools.call("absent", no_arguments()).await;
        fails(absent, ErrorKind::ToolNotFound, &[]);
        assert_eq!(began.elapsed().as_secs(), 20);
    }
}
