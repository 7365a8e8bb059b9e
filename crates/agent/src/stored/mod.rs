//! What runs keep in the store.

mod suspended;
mod thread;
mod window;

use std::fmt::Display;
use std::time::{Duration, SystemTime};

use serde::Deserialize;
use serde::de::DeserializeOwned;
use sha2::{Digest, Sha256};
use toolrack_core::{Error, ErrorKind, Record, Result};

pub use suspended::SuspendedRun;
pub(crate) use thread::Thread;
pub(crate) use window::Window;

/// Every stored form has this as its `version`. It goes up when an older release would misread one.
const VERSION: u32 = 1;

/// Reads a record, which `what` names in an error.
fn read<T: DeserializeOwned>(what: &str, record: &Record) -> Result<T> {
    #[derive(Deserialize)]
    struct Versioned {
        version: u32,
    }

    let malformed = |error| unreadable(what, error);
    let Versioned { version } = record.value().parse().map_err(malformed)?;
    if version != VERSION {
        let why = format!("it has version {version}, which needs a newer toolrack");
        return Err(unreadable(what, why));
    }
    record.value().parse().map_err(malformed)
}

fn unreadable(what: &str, why: impl Display) -> Error {
    let message = format!("the stored {what} cannot be read, and is left as it is: {why}");
    Error::new(ErrorKind::StoreUnavailable, message)
}

/// A key that only the same `parts` give, and that holds none of their text.
fn key_of(parts: &[Option<&str>]) -> String {
    let digest = Sha256::digest(serde_json::json!(parts).to_string());
    digest.iter().map(|byte| format!("{byte:02x}")).collect()
}

fn expiring(record: Record, lifetime: Duration) -> Record {
    match SystemTime::now().checked_add(lifetime) {
        Some(expiry) => record.with_expiry(expiry),
        None => record,
    }
}
