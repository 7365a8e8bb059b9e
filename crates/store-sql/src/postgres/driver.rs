//! Our parameters, rows and errors, to and from tokio-postgres.

use std::error::Error as StdError;
use std::{fmt, iter};

use bytes::BytesMut;
use tokio_postgres::types::{IsNull, ToSql, Type, to_sql_checked};
use toolrack_core::Error;

use crate::database::{Parameter, Row, unavailable};

pub(super) fn bind<'a>(parameters: &'a [Parameter<'_>]) -> Vec<(&'a (dyn ToSql + Sync), Type)> {
    let typed = parameters.iter().map(|parameter| match parameter {
        Parameter::Text(_) => (parameter as _, Type::TEXT),
        Parameter::Number(_) | Parameter::MaybeNumber(_) => (parameter as _, Type::INT8),
    });
    typed.collect()
}

pub(super) fn row(row: &tokio_postgres::Row) -> Result<Row, tokio_postgres::Error> {
    Ok((
        row.try_get(0)?,
        row.try_get(1)?,
        row.try_get(2)?,
        row.try_get(3)?,
        row.try_get(4)?,
    ))
}

/// Keeps only the message of a database's error, because its details may quote a row.
pub(super) fn failed(error: tokio_postgres::Error) -> Error {
    if let Some(error) = error.as_db_error() {
        return unavailable(error.message());
    }
    let causes = iter::successors(Some(&error as &dyn StdError), |&error| error.source());
    unavailable(Vec::from_iter(causes.map(ToString::to_string)).join(": "))
}

impl ToSql for Parameter<'_> {
    fn to_sql(
        &self,
        kind: &Type,
        out: &mut BytesMut,
    ) -> Result<IsNull, Box<dyn StdError + Sync + Send>> {
        match self {
            Self::Text(text) => text.to_sql_checked(kind, out),
            Self::Number(number) => number.to_sql_checked(kind, out),
            Self::MaybeNumber(number) => number.to_sql_checked(kind, out),
        }
    }

    fn accepts(_: &Type) -> bool {
        true
    }

    to_sql_checked!();
}

/// tokio-postgres logs each statement's parameters, and these hold records' values.
impl fmt::Debug for Parameter<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("[redacted]")
    }
}
