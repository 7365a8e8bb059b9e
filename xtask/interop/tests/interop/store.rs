//! The store on a real PostgreSQL.

use std::fs::{self, File};
use std::time::Duration;

use futures_util::future::join_all;
use serde_json::json;
use tempfile::NamedTempFile;
use toolrack_core::{ErrorKind, Insertion, Record, Store};
use toolrack_store_sql::SqlStore;
use toolrack_testkit::store::{check, check_unavailable};

use crate::postgres::{PASSWORD, Postgres};
use crate::process::DEADLINE;

fn open(url: impl AsRef<str>) -> SqlStore {
    SqlStore::new(url.as_ref()).unwrap()
}

async fn add(store: &SqlStore, key: &str) -> Record {
    let record = Record::new(key, json!("canary-value"));
    let insertion = store.insert("jobs", &record, Some(100)).await.unwrap();
    assert_eq!(insertion, Insertion::Inserted);
    record
}

async fn assert_fails(store: &SqlStore, cause: &str) {
    let error = store.check().await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::StoreUnavailable);
    let error = format!("{error:?}");
    assert!(
        error.contains(cause) && !error.contains("canary"),
        "{error}"
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn postgres_keeps_the_contract_whatever_the_databases_collation_and_defaults() {
    let postgres = Postgres::start().await;
    for sql in [
        "CREATE DATABASE app TEMPLATE template0 LOCALE_PROVIDER icu ICU_LOCALE 'en-US'",
        "ALTER DATABASE app SET default_transaction_isolation = 'repeatable read'",
    ] {
        postgres.sql("postgres", sql).await;
    }
    assert_eq!(postgres.sql("app", "SELECT 'a' < 'B'").await, "t");
    check(|| open(postgres.url_for("toolrack", PASSWORD, "app"))).await;
}

#[tokio::test]
async fn replicas_that_start_together_migrate_once_beside_other_tables() {
    let postgres = Postgres::start().await;
    postgres
        .sql("postgres", "CREATE TABLE records (id int)")
        .await;
    let replicas: Vec<_> = (0..16).map(|_| open(postgres.url())).collect();
    for checked in join_all(replicas.iter().map(SqlStore::check)).await {
        checked.unwrap();
    }
    assert_eq!(postgres.sql("postgres", "TABLE toolrack_schema").await, "1");
    let others = "SELECT relname FROM pg_class \
                  WHERE relnamespace = 'public'::regnamespace AND relname !~ '^toolrack_'";
    assert_eq!(postgres.sql("postgres", others).await, "records");
}

#[tokio::test]
async fn a_migration_that_fails_leaves_nothing_and_is_tried_again() {
    let postgres = Postgres::start().await;
    // In the way of the migration's last statement.
    postgres
        .sql("postgres", "CREATE TABLE toolrack_records_by_expiry ()")
        .await;
    let store = open(postgres.url());
    assert_fails(&store, "cannot migrate it to schema version 1").await;
    let tables = "SELECT tablename FROM pg_tables WHERE schemaname = 'public'";
    assert_eq!(
        postgres.sql("postgres", tables).await,
        "toolrack_records_by_expiry"
    );

    postgres
        .sql("postgres", "DROP TABLE toolrack_records_by_expiry")
        .await;
    add(&store, "a").await;
}

#[tokio::test]
async fn a_newer_schema_stops_running_replicas_and_is_left_untouched() {
    let postgres = Postgres::start().await;
    let running = open(postgres.url());
    add(&running, "a").await;
    postgres
        .sql("postgres", "UPDATE toolrack_schema SET version = 2")
        .await;
    let contents = "SELECT xmin, * FROM toolrack_schema; SELECT xmin, * FROM toolrack_records";
    let before = postgres.sql("postgres", contents).await;

    for store in [running, open(postgres.url())] {
        check_unavailable(&store).await;
        assert_fails(&store, "upgrade toolrack").await;
    }
    assert_eq!(postgres.sql("postgres", contents).await, before);
}

#[tokio::test]
async fn a_role_without_ddl_rights_works_once_the_database_is_migrated() {
    let postgres = Postgres::start().await;
    postgres
        .sql("postgres", "CREATE ROLE app LOGIN PASSWORD 'canary/@ #?%'")
        .await;
    let url = postgres.url_for("app", "canary%2F%40%20%23%3F%25", "postgres");
    let store = open(&url);
    assert_fails(&store, "permission denied for schema public").await;

    open(postgres.url()).check().await.unwrap();
    postgres
        .sql(
            "postgres",
            "GRANT SELECT ON toolrack_schema, toolrack_records TO app",
        )
        .await;
    assert_fails(&store, "permission denied for table toolrack_records").await;

    postgres
        .sql(
            "postgres",
            "GRANT INSERT, UPDATE, DELETE ON toolrack_records TO app",
        )
        .await;
    store.check().await.unwrap();
    check(|| open(&url)).await;
}

#[tokio::test]
async fn each_schema_on_the_search_path_is_its_own_store() {
    let postgres = Postgres::start().await;
    postgres.sql("postgres", "CREATE SCHEMA staging").await;
    let staging = open(postgres.url() + "?options=-c%20search_path%3Dstaging");
    add(&open(postgres.url()), "a").await;
    add(&staging, "a").await;
    assert_eq!(
        postgres
            .sql("postgres", "SELECT key FROM staging.toolrack_records")
            .await,
        "a"
    );
}

#[tokio::test]
async fn a_database_in_another_encoding_is_refused() {
    let postgres = Postgres::start().await;
    postgres
        .sql(
            "postgres",
            "CREATE DATABASE old TEMPLATE template0 ENCODING LATIN1",
        )
        .await;
    assert_fails(
        &open(postgres.url_for("toolrack", PASSWORD, "old")),
        "not UTF8",
    )
    .await;
}

#[tokio::test]
async fn the_store_fails_in_an_outage_and_recovers_by_itself() {
    let mut postgres = Postgres::start().await;
    let (running, late) = (open(postgres.url()), open(postgres.url()));
    let kept = add(&running, "a").await;

    postgres.stop();
    for store in [&running, &late] {
        check_unavailable(store).await;
        assert_fails(store, "refused").await;
    }
    postgres.restart().await;
    for store in [&running, &late] {
        assert_eq!(store.get("jobs", "a").await.unwrap().as_ref(), Some(&kept));
    }

    // A restart between two calls fails neither.
    postgres.restart().await;
    add(&running, "b").await;
}

#[tokio::test]
async fn calls_that_time_out_on_a_lock_use_up_no_connections() {
    let postgres = Postgres::start().await;
    let store = open(postgres.url());
    add(&store, "a").await;
    let hold = "BEGIN; LOCK toolrack_records; \
                DO 'BEGIN PERFORM pg_sleep(120); EXCEPTION WHEN query_canceled THEN END'; COMMIT";
    let holder = "FROM pg_stat_activity WHERE wait_event = 'PgSleep'";
    let meanwhile = async {
        while postgres
            .sql("postgres", &format!("SELECT pid {holder}"))
            .await
            .is_empty()
        {}
        let impatient = store.clone().timeout(Duration::from_millis(300));
        join_all((0..4).map(|_| check_unavailable(&impatient))).await;
        postgres
            .sql(
                "postgres",
                &format!("SELECT pg_cancel_backend(pid) {holder}"),
            )
            .await;
    };
    let both = async { tokio::join!(postgres.sql("postgres", hold), meanwhile) };
    tokio::time::timeout(DEADLINE, both).await.unwrap();
    add(&store, "b").await;
}

#[tokio::test]
async fn each_insertion_deletes_a_hundred_expired_rows_at_most() {
    let postgres = Postgres::start().await;
    let store = open(postgres.url());
    add(&store, "lasting").await;
    let backlog = "INSERT INTO toolrack_records \
                   SELECT 'other', i, '', 0, i, '0' FROM generate_series(1, 150) i";
    postgres.sql("postgres", backlog).await;
    for (key, rows) in [("a", "52"), ("b", "3")] {
        add(&store, key).await;
        assert_eq!(
            postgres
                .sql("postgres", "SELECT count(*) FROM toolrack_records")
                .await,
            rows
        );
    }
}

#[tokio::test]
async fn the_longest_names_fit_in_the_indexes() {
    let postgres = Postgres::start().await;
    // Random, so that PostgreSQL cannot compress it.
    let noise = |bytes: usize| -> String {
        let random = |_| format!("{:016x}", Record::new("any", json!(0)).revision());
        (0..bytes / 16).map(random).collect()
    };
    let (store, collection) = (open(postgres.url()), noise(256));
    let record = Record::new(noise(1024), json!(0)).with_group(noise(1024));
    store.insert(&collection, &record, Some(1)).await.unwrap();
    assert_eq!(
        store.list(&collection, None, "", 9).await.unwrap(),
        [record]
    );
}

#[tokio::test]
async fn no_password_or_value_reaches_an_error_or_the_log() {
    let postgres = Postgres::start().await;
    let log = NamedTempFile::new().unwrap();
    let subscriber = tracing_subscriber::fmt().with_max_level(tracing::Level::TRACE);
    let subscriber = subscriber.with_writer(File::create(&log).unwrap()).finish();
    let _logging = tracing::subscriber::set_default(subscriber);

    let wrong = open(postgres.url_for("toolrack", "canary-wrong", "postgres"));
    assert_fails(&wrong, "password authentication failed").await;
    SqlStore::new(postgres.url() + "?sslpassword=canary").unwrap_err();

    let store = open(postgres.url());
    let record = add(&store, "a").await;
    // PostgreSQL quotes the whole row in the detail of this failure.
    let constraint = "ALTER TABLE toolrack_records ADD CHECK (collection = 'jobs')";
    postgres.sql("postgres", constraint).await;
    let error = store.insert("other", &record, None).await.unwrap_err();
    tracing::error!(?store, ?error, cause = ?std::error::Error::source(&error));

    let log = fs::read_to_string(log).unwrap();
    assert!(
        log.contains("violates check constraint") && !log.contains("canary"),
        "{log}"
    );
}
