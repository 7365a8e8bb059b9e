//! Files and records that the store will not take.

use std::fs;

use serde_json::json;
use sqlx::Executor;
use toolrack_core::{ErrorKind, Record, Store};
use toolrack_store_sql::SqlStore;
use toolrack_testkit::store::check_unavailable;

use crate::fixture::{Place, add, record};

async fn assert_refused_untouched(place: &Place, store: &SqlStore, cause: &str) {
    let before = fs::read(&place.path).unwrap();
    check_unavailable(store).await;
    let error = store.check().await.unwrap_err().to_string();
    assert!(
        error.contains(cause) && error.contains("state.db"),
        "{error}"
    );
    assert!(fs::read(&place.path).unwrap() == before, "the file changed");
}

#[tokio::test]
async fn a_newer_store_is_refused_untouched_even_by_a_handle_that_has_used_it() {
    for upgrade in [
        "UPDATE toolrack_schema SET version = 2",
        "UPDATE toolrack_schema SET version = 2; DROP TABLE toolrack_records; \
         PRAGMA journal_mode = WAL",
    ] {
        let place = Place::new();
        let store = place.store();
        add(&store, "a").await;
        place.sql(upgrade).await;
        let cause =
            "version 2 and this program knows only up to 1, so it was left untouched; upgrade";
        assert_refused_untouched(&place, &store, cause).await;
    }
}

#[tokio::test]
async fn the_log_of_a_refused_database_is_not_folded_into_it() {
    let (running, crashed) = (Place::new(), Place::new());
    let mut connection = running.connect().await;
    let sql = "PRAGMA journal_mode = WAL; CREATE TABLE notes (text)";
    connection.execute(sql).await.unwrap();
    for name in ["state.db", "state.db-wal"] {
        fs::copy(
            running.folder.path().join(name),
            crashed.folder.path().join(name),
        )
        .unwrap();
    }

    let log = || fs::read(crashed.folder.path().join("state.db-wal")).unwrap();
    let before = log();
    assert_refused_untouched(&crashed, &crashed.store(), "not a toolrack store").await;
    assert!(log() == before, "the log changed");
}

#[tokio::test]
async fn another_programs_database_is_refused_untouched() {
    for sql in [
        "CREATE TABLE notes (text)",
        "PRAGMA application_id = 7",
        "PRAGMA user_version = 1",
    ] {
        let place = Place::new();
        place.sql(sql).await;
        assert_refused_untouched(&place, &place.store(), "not a toolrack store").await;
        assert_eq!(place.names(), ["state.db"]);
    }
}

#[tokio::test]
async fn a_file_that_is_no_database_is_refused_untouched_until_it_is_moved() {
    for text in ["\n", "{}", &"some notes\n".repeat(1000)] {
        let place = Place::new();
        let store = place.store();
        fs::write(&place.path, text).unwrap();
        assert_refused_untouched(&place, &store, "not a toolrack store").await;
        fs::remove_file(&place.path).unwrap();
        add(&store, "a").await;
    }
}

#[tokio::test]
async fn a_damaged_store_is_not_taken_for_an_empty_one() {
    let place = Place::new();
    add(&place.store(), "a").await;
    let whole = fs::read(&place.path).unwrap();
    fs::write(&place.path, &whole[..whole.len() / 2]).unwrap();
    assert_refused_untouched(&place, &place.store(), "malformed").await;

    fs::write(&place.path, whole).unwrap();
    place.sql("DELETE FROM toolrack_schema").await;
    assert_refused_untouched(&place, &place.store(), "holds no version").await;
}

#[tokio::test]
async fn a_damaged_record_is_named_and_not_quoted() {
    let place = Place::new();
    add(&place.store(), "a").await;
    place
        .sql("UPDATE toolrack_records SET value = 'canary'")
        .await;
    let error = format!("{:?}", place.store().get("jobs", "a").await.unwrap_err());
    assert!(
        error.contains("\"a\" is damaged") && !error.contains("canary"),
        "{error}"
    );
}

#[cfg(unix)]
#[tokio::test]
async fn a_path_that_cannot_be_a_file_is_unavailable_and_not_empty() {
    let place = Place::new();
    fs::write(&place.path, "a file").unwrap();
    check_unavailable(&SqlStore::sqlite(place.folder.path())).await;
    check_unavailable(&SqlStore::sqlite(place.path.join("state.db"))).await;
}

#[tokio::test]
async fn a_record_that_postgres_could_not_hold_is_refused_before_anything_is_made() {
    let place = Place::new();
    let long = "n".repeat(1025);
    for (collection, record, cause) in [
        (&long[..257], record("a"), "collection has 257 bytes"),
        (
            "jobs",
            record(&long),
            "key has 1025 bytes, and the limit is 1024",
        ),
        (
            "jobs",
            record("a").with_group(&long),
            "group has 1025 bytes",
        ),
        ("jobs", record("a\0"), "key has a NUL"),
        ("jobs", Record::new("", json!(0)), "key is empty"),
    ] {
        let error = place
            .store()
            .insert(collection, &record, None)
            .await
            .unwrap_err();
        assert_eq!(error.kind(), ErrorKind::StoreUnavailable);
        assert!(error.to_string().contains(cause), "{error}");
    }
    assert!(place.names().is_empty());
}
