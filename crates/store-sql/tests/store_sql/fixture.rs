//! A place for a store, and a way into its file that goes round the store.

use std::fs;
use std::path::PathBuf;

use serde_json::json;
use sqlx::sqlite::{SqliteConnectOptions, SqliteConnection};
use sqlx::{ConnectOptions, Connection, Executor};
use tempfile::TempDir;
use toolrack_core::{Insertion, Record, Store};
use toolrack_store_sql::SqlStore;

pub(crate) struct Place {
    pub(crate) folder: TempDir,
    pub(crate) path: PathBuf,
}

impl Place {
    pub(crate) fn new() -> Self {
        Self::at("state.db")
    }

    pub(crate) fn at(path: &str) -> Self {
        let folder = TempDir::new().unwrap();
        let path = folder.path().join(path);
        Self { folder, path }
    }

    pub(crate) fn store(&self) -> SqlStore {
        SqlStore::sqlite(&self.path)
    }

    pub(crate) async fn connect(&self) -> SqliteConnection {
        let options = SqliteConnectOptions::new().filename(&self.path);
        options.create_if_missing(true).connect().await.unwrap()
    }

    pub(crate) async fn sql(&self, sql: &'static str) {
        let mut connection = self.connect().await;
        connection.execute(sql).await.unwrap();
        connection.close().await.unwrap();
    }

    /// The names of what is in the folder.
    pub(crate) fn names(&self) -> Vec<String> {
        let entries = fs::read_dir(&self.folder).unwrap();
        let names = entries.map(|entry| entry.unwrap().file_name().into_string().unwrap());
        let mut names: Vec<_> = names.collect();
        names.sort();
        names
    }
}

pub(crate) fn record(key: &str) -> Record {
    Record::new(key, json!("canary-value"))
}

pub(crate) async fn add(store: &SqlStore, key: &str) -> Record {
    let record = record(key);
    assert_eq!(
        store.insert("jobs", &record, None).await.unwrap(),
        Insertion::Inserted
    );
    record
}
