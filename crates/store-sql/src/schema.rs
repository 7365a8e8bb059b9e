//! The tables, and the way from each version of them to the next.

use toolrack_core::Result;

use crate::database::{Parameter, Transaction, unavailable};

pub(crate) struct Migration {
    pub(crate) sqlite: &'static str,
    pub(crate) postgres: &'static str,
}

/// A store's version is how many of these it has had. Add to the end, and never edit one that was
/// released. `toolrack_schema` must keep its shape, since it is how older programs know to stop.
pub(crate) const MIGRATIONS: &[Migration] = &[Migration {
    sqlite: include_str!("sqlite/v1.sql"),
    postgres: include_str!("postgres/v1.sql"),
}];

const CURRENT: i64 = MIGRATIONS.len() as i64;

/// What a database that has a `toolrack_schema` table lacks.
pub(crate) async fn pending(transaction: &mut dyn Transaction) -> Result<&'static [Migration]> {
    let sql = "SELECT coalesce(max(version), 0) FROM toolrack_schema";
    match transaction.number(sql, &[]).await? {
        version @ 1..=CURRENT => Ok(&MIGRATIONS[version as usize..]),
        ..=0 => Err(unavailable(
            "its table `toolrack_schema` holds no version, so it was left untouched; \
             restore it from a backup",
        )),
        version => Err(unavailable(format!(
            "its schema is version {version} and this program knows only up to {CURRENT}, \
             so it was left untouched; upgrade toolrack"
        ))),
    }
}

/// The transaction must have kept all others out since it learnt what is `pending`.
pub(crate) async fn migrate(
    transaction: &mut dyn Transaction,
    pending: &[Migration],
    dialect: fn(&Migration) -> &'static str,
) -> Result<()> {
    if pending.is_empty() {
        return Ok(());
    }
    let steps = async {
        for migration in pending {
            transaction.script(dialect(migration)).await?;
        }
        let sql = "UPDATE toolrack_schema SET version = $1";
        transaction
            .execute(sql, &[Parameter::Number(CURRENT)])
            .await
    };
    let context = format!("cannot migrate it to schema version {CURRENT}");
    steps
        .await
        .map(drop)
        .map_err(|error| error.context(context))
}
