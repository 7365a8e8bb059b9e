//! Real processes on one file. Each is this test binary, running one of the ignored tests.

use std::env;
use std::process::Stdio;
use std::time::Duration;

use futures_util::future::join_all;
use serde_json::json;
use tokio::process::{Child, Command};
use tokio::time::{sleep, timeout};
use toolrack_core::{Record, Store};
use toolrack_store_sql::SqlStore;

use crate::fixture::{Place, add, record};

const PATH: &str = "TOOLRACK_TEST_STORE";
const DEADLINE: Duration = Duration::from_secs(120);
const PROCESSES: u32 = 8;
const STEPS: u32 = 5;

fn spawn(place: &Place, role: &str) -> Child {
    let mut command = Command::new(env::current_exe().unwrap());
    command.args(["--ignored", "--exact", &format!("processes::{role}")]);
    command.env(PATH, &place.path).kill_on_drop(true);
    command
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap()
}

/// Waits for the parent to close stdin, so that all start together.
fn parents_store() -> Option<SqlStore> {
    let path = env::var_os(PATH)?;
    std::io::read_to_string(std::io::stdin()).unwrap();
    Some(SqlStore::sqlite(path))
}

#[tokio::test]
#[ignore = "the entry point of a child process"]
async fn racer() {
    let Some(store) = parents_store() else { return };
    for step in 0..STEPS {
        let seat = record(&format!("{} {step}", std::process::id()));
        store.insert("seats", &seat, Some(11)).await.unwrap();
        store
            .insert("counters", &Record::new("n", json!(0)), None)
            .await
            .unwrap();
        loop {
            let old = store.get("counters", "n").await.unwrap().unwrap();
            let new = Record::new("n", json!(old.value().parse::<u32>().unwrap() + 1));
            if store
                .replace("counters", &new, old.revision())
                .await
                .unwrap()
            {
                break;
            }
        }
    }
}

#[tokio::test]
#[ignore = "the entry point of a child process"]
async fn writer() {
    let Some(store) = parents_store() else { return };
    add(&store, "unfinished").await;
}

#[tokio::test]
async fn processes_that_race_to_make_and_write_a_store_lose_nothing() {
    let place = Place::at("new/folder/state.db");
    let racers: Vec<_> = (0..PROCESSES).map(|_| spawn(&place, "racer")).collect();
    let outputs = join_all(racers.into_iter().map(Child::wait_with_output));
    for output in timeout(DEADLINE, outputs).await.unwrap() {
        let output = output.unwrap();
        assert!(
            output.status.success(),
            "{}",
            String::from_utf8_lossy(&output.stdout)
        );
    }

    let store = place.store();
    let counter = store.get("counters", "n").await.unwrap().unwrap();
    assert_eq!(counter.value().parse::<u32>().unwrap(), PROCESSES * STEPS);
    assert_eq!(store.list("seats", None, "", 99).await.unwrap().len(), 11);
}

#[tokio::test]
async fn a_writer_that_is_killed_midway_leaves_the_store_as_it_was() {
    let place = Place::new();
    let kept = add(&place.store(), "kept").await;
    // A reader holds the writer at its commit.
    let mut reader = place.connect().await;
    let read = sqlx::raw_sql("BEGIN; SELECT * FROM toolrack_records");
    read.execute(&mut reader).await.unwrap();

    let mut writer = spawn(&place, "writer");
    drop(writer.stdin.take());
    let midway = async {
        while place.names().len() < 2 {
            sleep(Duration::from_millis(5)).await;
        }
    };
    timeout(DEADLINE, midway).await.unwrap();
    writer.kill().await.unwrap();
    drop(reader);

    assert_eq!(
        place.store().list("jobs", None, "", 9).await.unwrap(),
        [kept]
    );
    add(&place.store(), "unfinished").await;
}
