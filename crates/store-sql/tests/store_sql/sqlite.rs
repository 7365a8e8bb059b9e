//! A SQLite store in good order.

use std::fs;
use std::time::{Duration, UNIX_EPOCH};

use serde_json::json;
use sqlx::{Connection, Executor};
use toolrack_core::{Record, Store};
use toolrack_store_sql::SqlStore;

use crate::fixture::{Place, add, record};

#[tokio::test(flavor = "multi_thread")]
async fn sqlite_keeps_the_contract() {
    let place = Place::at("new/state.db");
    toolrack_testkit::store::check(|| place.store()).await;
}

#[tokio::test]
async fn only_an_insertion_makes_the_file_and_its_folders() {
    let place = Place::at("a/b/state.db");
    let store = place.store();
    store.check().await.unwrap();
    assert_eq!(store.get("jobs", "a").await.unwrap(), None);
    assert_eq!(store.list("jobs", None, "", 9).await.unwrap(), []);
    assert!(!store.replace("jobs", &record("a"), 1).await.unwrap());
    assert!(!store.remove("jobs", "a", 1).await.unwrap());
    assert!(place.names().is_empty());

    let added = add(&place.store(), "a").await;
    assert_eq!(store.get("jobs", "a").await.unwrap(), Some(added));
    store.check().await.unwrap();
}

#[tokio::test]
async fn a_hidden_folder_that_the_store_makes_stays_out_of_git() {
    for (folder, is_there, ignored) in [
        (".toolrack", false, Some("*\n")),
        (".config", true, None),
        ("data", false, None),
    ] {
        let place = Place::at(&format!("{folder}/state.db"));
        let folder = place.folder.path().join(folder);
        if is_there {
            fs::create_dir(&folder).unwrap();
        }
        add(&place.store(), "a").await;
        let written = fs::read_to_string(folder.join(".gitignore")).ok();
        assert_eq!(written.as_deref(), ignored);
    }
}

#[cfg(unix)]
#[tokio::test]
async fn the_folders_the_file_and_its_journal_are_the_owners_alone() {
    use std::os::unix::fs::PermissionsExt;

    let place = Place::at("a/b/state.db");
    let store = place.store();
    add(&store, "a").await;
    let mode = |path| {
        Some(
            fs::metadata(place.folder.path().join(path))
                .ok()?
                .permissions()
                .mode()
                & 0o777,
        )
    };
    assert_eq!(
        ["a", "a/b", "a/b/state.db"].map(mode),
        [0o700, 0o700, 0o600].map(Some)
    );

    // A reader holds the next write at its commit, with its journal on disk.
    let mut reader = place.connect().await;
    reader
        .execute("BEGIN; SELECT * FROM toolrack_records")
        .await
        .unwrap();
    let watch = async {
        while mode("a/b/state.db-journal").is_none() {
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
        assert_eq!(mode("a/b/state.db-journal"), Some(0o600));
        reader.close().await.unwrap();
    };
    let both = async { tokio::join!(add(&store, "b"), watch) };
    tokio::time::timeout(Duration::from_secs(60), both)
        .await
        .unwrap();
}

#[cfg(unix)]
#[tokio::test]
async fn a_path_is_taken_as_it_is_written() {
    for name in [
        "my state.db",
        "état 鍵.db",
        "a?mode=ro",
        "100%25 %.db",
        "a#b",
        "file:a",
    ] {
        let place = Place::at(name);
        let store = SqlStore::new(format!("sqlite://{}", place.path.display())).unwrap();
        let added = add(&store, "a").await;
        assert_eq!(place.names(), [name]);
        assert_eq!(place.store().get("jobs", "a").await.unwrap(), Some(added));
    }
}

#[tokio::test]
async fn an_empty_file_is_a_new_store() {
    let place = Place::new();
    fs::write(&place.path, "").unwrap();
    assert_eq!(place.store().get("jobs", "a").await.unwrap(), None);
    assert_eq!(fs::read(&place.path).unwrap(), b"");
    add(&place.store(), "a").await;
}

#[tokio::test]
async fn a_running_store_follows_a_file_that_is_deleted_or_restored() {
    let place = Place::new();
    let (store, backup) = (place.store(), place.folder.path().join("backup"));
    let first = add(&store, "a").await;
    fs::copy(&place.path, &backup).unwrap();

    fs::remove_file(&place.path).unwrap();
    assert_eq!(store.get("jobs", "a").await.unwrap(), None);
    add(&store, "b").await;

    fs::rename(&backup, &place.path).unwrap();
    assert_eq!(store.list("jobs", None, "", 9).await.unwrap(), [first]);
}

#[tokio::test]
async fn a_locked_file_fails_in_time_and_works_once_it_is_free() {
    let place = Place::new();
    let store = place.store();
    add(&store, "a").await;
    let mut holder = place.connect().await;
    holder.execute("BEGIN EXCLUSIVE").await.unwrap();

    let impatient = store.clone().timeout(Duration::from_millis(50));
    toolrack_testkit::store::check_unavailable(&impatient).await;
    let error = impatient.check().await.unwrap_err();
    assert!(error.to_string().contains("locked by another"), "{error}");

    holder.close().await.unwrap();
    add(&store, "b").await;
}

#[tokio::test]
async fn each_insertion_deletes_a_hundred_expired_rows_at_most() {
    let place = Place::new();
    let store = place.store();
    add(&store, "lasting").await;
    let backlog = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 150) \
                   INSERT INTO toolrack_records SELECT 'other', i, '', 0, i, '0' FROM n";
    place.sql(backlog).await;

    let mut connection = place.connect().await;
    for (key, rows) in [("a", 52), ("b", 3)] {
        add(&store, key).await;
        let count = sqlx::query_scalar::<_, i64>("SELECT count(*) FROM toolrack_records");
        assert_eq!(count.fetch_one(&mut connection).await.unwrap(), rows);
    }
}

#[tokio::test]
async fn a_removed_value_is_gone_from_the_file() {
    let place = Place::new();
    let holds_it = || String::from_utf8_lossy(&fs::read(&place.path).unwrap()).contains("canary");
    let added = add(&place.store(), "a").await;
    assert!(holds_it());
    assert!(
        place
            .store()
            .remove("jobs", "a", added.revision())
            .await
            .unwrap()
    );
    assert!(!holds_it());
}

#[cfg(unix)]
#[tokio::test]
async fn an_expiry_of_any_date_is_accepted() {
    let place = Place::new();
    let ages = Duration::from_secs(1 << 62);
    for (key, expiry, lives) in [
        ("a", UNIX_EPOCH - ages, false),
        ("b", UNIX_EPOCH + ages, true),
    ] {
        let record = Record::new(key, json!(0)).with_expiry(expiry);
        place.store().insert("jobs", &record, None).await.unwrap();
        assert_eq!(
            place.store().get("jobs", key).await.unwrap().is_some(),
            lives
        );
    }
}
