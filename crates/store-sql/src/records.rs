//! The store's operations, in SQL that both databases understand.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use toolrack_core::{Insertion, Json, Record, Result};

use crate::database::Parameter::{self, MaybeNumber, Number, Text};
use crate::database::{Row, Transaction, unavailable};

/// How many expired rows an insertion deletes. Any number above one outruns their making.
const SWEEP: i64 = 100;

// The three names share an index entry, which PostgreSQL caps at about 2700 bytes.
const MAX_COLLECTION_BYTES: usize = 256;
const MAX_NAME_BYTES: usize = 1024;
const MAX_VALUE_BYTES: usize = 64 << 20;

/// A statement about the records of collection `$1` that have not expired at `$2`.
macro_rules! live {
    ($start:literal, $end:literal) => {
        concat!(
            $start,
            " WHERE collection = $1 AND (expires_at_ms IS NULL OR expires_at_ms > $2) ",
            $end
        )
    };
}

macro_rules! select {
    ($end:literal) => {
        live!(
            "SELECT key, group_name, revision, expires_at_ms, value FROM toolrack_records",
            $end
        )
    };
}

/// Refuses what PostgreSQL could not hold. SQLite could, but a program should not come to rely on
/// that and then fail when it gets replicas.
pub(crate) fn check_fits(collection: &str, record: &Record) -> Result<()> {
    for (part, text, limit) in [
        ("collection", collection, MAX_COLLECTION_BYTES),
        ("key", record.key(), MAX_NAME_BYTES),
        ("group", record.group(), MAX_NAME_BYTES),
        ("value", record.value().as_str(), MAX_VALUE_BYTES),
    ] {
        let length = text.len();
        if length > limit {
            return Err(unavailable(format!(
                "a record's {part} has {length} bytes, and the limit is {limit}"
            )));
        }
        if text.contains('\0') {
            return Err(unavailable(format!("a record's {part} has a NUL in it")));
        }
    }
    match record.key() {
        "" => Err(unavailable("a record's key is empty")),
        _ => Ok(()),
    }
}

pub(crate) async fn get(
    transaction: &mut dyn Transaction,
    collection: &str,
    key: &str,
) -> Result<Option<Record>> {
    let parameters = [Text(collection), Number(now()), Text(key)];
    let mut rows = (transaction.rows(select!("AND key = $3"), &parameters)).await?;
    rows.pop().map(record).transpose()
}

pub(crate) async fn insert(
    transaction: &mut dyn Transaction,
    collection: &str,
    record: &Record,
    group_limit: Option<u32>,
) -> Result<Insertion> {
    let group = record.group();
    (transaction.lock_group(collection, group, group_limit.is_some())).await?;
    let now = now();

    if let Some(limit) = group_limit {
        let sql = live!(
            "SELECT count(*) FROM toolrack_records",
            "AND group_name = $3"
        );
        let parameters = [Text(collection), Number(now), Text(group)];
        if transaction.number(sql, &parameters).await? >= limit.into() {
            let sql = live!("SELECT count(*) FROM toolrack_records", "AND key = $3");
            let parameters = [Text(collection), Number(now), Text(record.key())];
            return Ok(match transaction.number(sql, &parameters).await? {
                0 => Insertion::GroupFull,
                _ => Insertion::KeyTaken,
            });
        }
    }

    let sql = "INSERT INTO toolrack_records \
                   (collection, key, group_name, revision, expires_at_ms, value) \
               VALUES ($1, $3, $4, $5, $6, $7) \
               ON CONFLICT (collection, key) DO UPDATE \
               SET group_name = $4, revision = $5, expires_at_ms = $6, value = $7 \
               WHERE toolrack_records.expires_at_ms <= $2";
    let parameters = columns(collection, now, record);
    if transaction.execute(sql, &parameters).await? == 0 {
        return Ok(Insertion::KeyTaken);
    }
    // Last, so that nobody waits for a row while holding swept ones, which could deadlock.
    transaction.sweep(now, SWEEP).await?;
    Ok(Insertion::Inserted)
}

pub(crate) async fn replace(
    transaction: &mut dyn Transaction,
    collection: &str,
    record: &Record,
    revision: i64,
) -> Result<bool> {
    // The record may be moving into this group.
    (transaction.lock_group(collection, record.group(), false)).await?;
    let sql = live!(
        "UPDATE toolrack_records \
         SET group_name = $4, revision = $5, expires_at_ms = $6, value = $7",
        "AND key = $3 AND revision = $8"
    );
    let parameters = [&columns(collection, now(), record)[..], &[Number(revision)]].concat();
    Ok(transaction.execute(sql, &parameters).await? > 0)
}

pub(crate) async fn remove(
    transaction: &mut dyn Transaction,
    collection: &str,
    key: &str,
    revision: i64,
) -> Result<bool> {
    let sql = live!(
        "DELETE FROM toolrack_records",
        "AND key = $3 AND revision = $4"
    );
    let parameters = [Text(collection), Number(now()), Text(key), Number(revision)];
    Ok(transaction.execute(sql, &parameters).await? > 0)
}

pub(crate) async fn list(
    transaction: &mut dyn Transaction,
    collection: &str,
    group: Option<&str>,
    after: &str,
    limit: u32,
) -> Result<Vec<Record>> {
    let sql = match group {
        Some(_) => select!("AND key > $3 AND group_name = $5 ORDER BY key LIMIT $4"),
        None => select!("AND key > $3 ORDER BY key LIMIT $4"),
    };
    let mut parameters = vec![
        Text(collection),
        Number(now()),
        Text(after),
        Number(limit.into()),
    ];
    parameters.extend(group.map(Text));
    let rows = transaction.rows(sql, &parameters).await?;
    rows.into_iter().map(record).collect()
}

fn columns<'a>(collection: &'a str, now: i64, record: &'a Record) -> [Parameter<'a>; 7] {
    [
        Text(collection),
        Number(now),
        Text(record.key()),
        Text(record.group()),
        Number(record.revision()),
        MaybeNumber(record.expires_at().map(milliseconds)),
        Text(record.value().as_str()),
    ]
}

fn record((key, group, revision, expires_at, value): Row) -> Result<Record> {
    // The parser's own message could quote the value.
    let damaged = || unavailable(format!("the record {key:?} is damaged; delete its row"));
    let value = Json::from_bytes(value).map_err(|_| damaged())?;
    let time = |ms: i64| UNIX_EPOCH.checked_add(Duration::from_millis(ms.try_into().ok()?));
    let expires_at = expires_at
        .map(|ms| time(ms).ok_or_else(damaged))
        .transpose()?;

    let record = Record::new(key, value)
        .with_group(group)
        .with_revision(revision);
    Ok(expires_at.into_iter().fold(record, Record::with_expiry))
}

fn now() -> i64 {
    milliseconds(SystemTime::now())
}

fn milliseconds(time: SystemTime) -> i64 {
    let since = time.duration_since(UNIX_EPOCH).unwrap_or_default();
    since.as_millis().try_into().unwrap_or(i64::MAX)
}
