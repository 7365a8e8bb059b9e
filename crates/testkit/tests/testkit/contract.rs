//! The contract suite fails a provider that breaks a rule.

use toolrack_core::{
    CredentialProvider, Error, ErrorKind, MemoryCredentials, Result, Secret, async_trait,
};
use toolrack_testkit::credentials::{self, Backend};

#[derive(Debug, Clone, Copy, PartialEq)]
enum Flaw {
    Trims,
    WrongKind,
    IgnoresInvalidate,
    LeaksInErrors,
    LeaksInDebug,
    Hangs,
}

#[derive(Debug)]
struct Flawed {
    flaw: Flaw,
    secrets: MemoryCredentials,
    last_value: parking_lot::Mutex<String>,
}

#[async_trait]
impl CredentialProvider for Flawed {
    async fn get(&self, name: &str) -> Result<Secret> {
        match (self.flaw, self.secrets.get(name).await) {
            (Flaw::Hangs, _) => std::future::pending().await,
            (Flaw::Trims, Ok(secret)) => Ok(secret.expose().trim().into()),
            (Flaw::WrongKind, Err(_)) => Err(Error::new(ErrorKind::Other, name)),
            (Flaw::LeaksInErrors, Err(error)) => Err(error.context(self.last_value.lock())),
            (_, answer) => answer,
        }
    }
}

#[async_trait]
impl Backend for Flawed {
    async fn put(&self, name: &str, value: &str) {
        if matches!(self.flaw, Flaw::LeaksInErrors | Flaw::LeaksInDebug) {
            *self.last_value.lock() = value.to_owned();
        }
        if self.flaw != Flaw::IgnoresInvalidate || self.secrets.get(name).await.is_err() {
            self.secrets.set(name, value);
        }
    }

    async fn remove(&self, name: &str) {
        self.secrets.remove(name);
    }
}

#[tokio::test(start_paused = true)]
async fn each_flaw_is_reported_as_the_rule_that_it_breaks() {
    for (flaw, rule) in [
        (Flaw::Trims, "comes back as it was stored"),
        (Flaw::WrongKind, "is CREDENTIAL_NOT_FOUND"),
        (Flaw::IgnoresInvalidate, "is seen after `invalidate`"),
        (Flaw::LeaksInErrors, "an error shows no secret"),
        (Flaw::LeaksInDebug, "`Debug` shows no secret"),
        (Flaw::Hangs, "`get` ends"),
    ] {
        let provider = Flawed {
            flaw,
            secrets: MemoryCredentials::new(),
            last_value: Default::default(),
        };
        let checked = tokio::spawn(async move { credentials::check(&provider, &provider).await });
        let panic = checked.await.unwrap_err().to_string();
        assert!(panic.contains(rule), "{flaw:?}: {panic}");
    }
}
