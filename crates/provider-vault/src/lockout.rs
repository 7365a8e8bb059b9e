//! Keeping a dead secret ID from getting its role locked out.
//!
//! By default Vault locks a role for 15 minutes after five failed log-ins, and then refuses good
//! secret IDs too, from every process that has the role.

use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;
use toolrack_core::{Error, Result, Secret};

/// A new secret ID may not have reached every node yet.
const FIRST_PAUSE: Duration = Duration::from_secs(10);

/// Longer than the 15 minutes after which Vault forgets failed log-ins.
const LATER_PAUSE: Duration = Duration::from_secs(16 * 60);

/// The secret ID that Vault last called invalid.
#[derive(Default)]
pub(crate) struct LockoutGuard(Mutex<Option<Rejection>>);

struct Rejection {
    secret_id: Secret,
    error: Error,
    until: Instant,
}

impl LockoutGuard {
    /// Repeats Vault's answer, if it is too soon to send `secret_id` again.
    pub(crate) fn check(&self, secret_id: &Secret) -> Result<()> {
        match &*self.0.lock() {
            Some(last) if last.is_of(secret_id) && Instant::now() < last.until => {
                Err(last.error.clone())
            }
            _ => Ok(()),
        }
    }

    /// Takes note of a rejection, and adds to its `error` what happens next.
    pub(crate) fn rejected(&self, secret_id: &Secret, error: &Error) -> Error {
        let mut last = self.0.lock();
        let again = last.as_ref().is_some_and(|last| last.is_of(secret_id));
        let pause = if again { LATER_PAUSE } else { FIRST_PAUSE };
        let message = format!(
            "{error}; a new secret ID is tried at once, and this one after {}, so that Vault does \
             not lock the role out",
            humantime::format_duration(pause)
        );
        let error = Error::new(error.kind(), message);
        *last = Some(Rejection {
            secret_id: secret_id.clone(),
            error: error.clone(),
            until: Instant::now() + pause,
        });
        error
    }

    pub(crate) fn accepted(&self) {
        *self.0.lock() = None;
    }
}

impl Rejection {
    fn is_of(&self, secret_id: &Secret) -> bool {
        self.secret_id.expose() == secret_id.expose()
    }
}
