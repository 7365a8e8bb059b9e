//! The contract that every [`CredentialProvider`] keeps, as checks to call from a test.
//!
//! Implement [`Backend`] to say how a secret gets into whatever your provider reads, and call
//! [`check`]. Each function here panics with the rule that was broken.
//!
//! ```
//! use toolrack_core::{MemoryCredentials, async_trait};
//! use toolrack_testkit::credentials::{self, Backend};
//!
//! struct Memory(MemoryCredentials);
//!
//! #[async_trait]
//! impl Backend for Memory {
//!     async fn put(&self, name: &str, value: &str) {
//!         self.0.set(name, value);
//!     }
//!
//!     async fn remove(&self, name: &str) {
//!         self.0.remove(name);
//!     }
//! }
//!
//! # #[tokio::main(flavor = "current_thread")] async fn main() {
//! let provider = MemoryCredentials::new();
//! credentials::check(&provider, &Memory(provider.clone())).await;
//! # }
//! ```

use std::fmt::Debug;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::join_all;
use tokio::time::timeout;
use toolrack_core::{CredentialProvider, ErrorKind, Result, Secret, async_trait};

/// Part of every value, and of no name.
const CANARY: &str = "c4n4ry";

const PATIENCE: Duration = Duration::from_secs(60);

const SAMPLES: [(&str, &str); 6] = [
    ("contract_plain", "c4n4ry-plain"),
    ("contract_plain_too", "c4n4ry-other"),
    ("contract_spaces", "  c4n4ry with\tspaces "),
    (
        "contract_lines",
        "-----BEGIN c4n4ry-----\r\nAA==\n\n-----END-----",
    ),
    ("contract_unicode", "c4n4ry pässwörd 鍵 🔑"),
    ("contract_syntax", r#"{"c4n4ry": "${HOME} %2e \n #'"}"#),
];

const MISSING: &str = "contract_missing";

/// Write access to the secrets that the provider under test reads.
///
/// Names hold only lower-case letters and underscores, and start with `contract_`.
#[async_trait]
pub trait Backend: Sync {
    /// Adds or replaces the secret that the provider calls `name`.
    async fn put(&self, name: &str, value: &str);

    /// Deletes that secret.
    async fn remove(&self, name: &str);
}

/// The names and values that [`check_reading`] expects a provider to have.
pub fn samples() -> impl Iterator<Item = (&'static str, &'static str)> {
    SAMPLES.into_iter()
}

/// Checks the whole contract: that of [`check_reading`], and that a secret which is added,
/// rotated or deleted is seen as such after [`invalidate`](CredentialProvider::invalidate).
pub async fn check(provider: &(impl CredentialProvider + Debug), store: &impl Backend) {
    for (name, value) in samples() {
        store.put(name, value).await;
    }
    check_reading(provider).await;

    let name = "contract_changing";
    expect_missing(provider, name, "a missing secret is CREDENTIAL_NOT_FOUND").await;
    for value in ["c4n4ry-first", "c4n4ry-second", "c4n4ry-third"] {
        store.put(name, value).await;
        invalidate(provider, name).await;
        expect(
            provider,
            name,
            value,
            "a new value is seen after `invalidate`",
        )
        .await;
    }
    store.remove(name).await;
    invalidate(provider, name).await;
    expect_missing(
        provider,
        name,
        "a deleted secret is gone after `invalidate`",
    )
    .await;
    expect_samples(provider, "changing one secret leaves the others").await;
}

/// Checks the rules that need no change, for a source that is fixed, as the environment is. The
/// provider must already have the [`samples`].
///
/// - A value comes back as stored, with its spaces, inner line breaks and Unicode.
/// - A missing secret is `CREDENTIAL_NOT_FOUND`, and the error names it.
/// - Concurrent reads get their own values, and a cancelled read blocks no other.
/// - A nonsense or huge name is a short error.
/// - Errors and `Debug` output hold no secret.
pub async fn check_reading(provider: &(impl CredentialProvider + Debug)) {
    for (name, _) in samples() {
        // Polled once and dropped, as when a call is cancelled.
        let _ = provider.get(name).now_or_never();
    }
    expect_samples(provider, "a value comes back as it was stored").await;
    expect_missing(
        provider,
        MISSING,
        "a missing secret is CREDENTIAL_NOT_FOUND",
    )
    .await;
    expect_missing(provider, "contract_pla", "part of a name finds nothing").await;

    for name in samples().map(|(name, _)| name).chain([MISSING]) {
        invalidate(provider, name).await;
    }
    let readers =
        (0..8).map(|_| expect_samples(provider, "concurrent readers get their own value"));
    join_all(readers).await;

    let long = "n".repeat(100_000);
    for name in ["", "\0", "\n", "=", "#", "..", "../contract_plain", &long] {
        invalidate(provider, name).await;
        let Err(error) = get(provider, name).await else {
            panic!("broken rule: a nonsense name is an error; {name:.40?} gave a secret");
        };
        assert!(
            error.to_string().len() < 4096,
            "broken rule: an error stays short, whatever the name"
        );
    }
    assert!(
        !format!("{provider:?} {provider:#?}").contains(CANARY),
        "broken rule: `Debug` shows no secret"
    );
}

async fn expect_samples(provider: &impl CredentialProvider, rule: &str) {
    for (name, value) in samples() {
        expect(provider, name, value, rule).await;
    }
}

async fn expect(provider: &impl CredentialProvider, name: &str, value: &str, rule: &str) {
    match get(provider, name).await {
        Ok(secret) => assert_eq!(secret.expose(), value, "broken rule: {rule} ({name})"),
        Err(error) => panic!("broken rule: {rule}; {name} gave {error:?}"),
    }
}

async fn expect_missing(provider: &impl CredentialProvider, name: &str, rule: &str) {
    let Err(error) = get(provider, name).await else {
        panic!("broken rule: {rule}; {name} gave a secret");
    };
    assert!(
        error.kind() == ErrorKind::CredentialNotFound,
        "broken rule: {rule}; {name} gave {error:?}"
    );
    assert!(
        error.to_string().contains(name),
        "broken rule: the error names the missing secret; {name} gave {error:?}"
    );
}

async fn get(provider: &impl CredentialProvider, name: &str) -> Result<Secret> {
    let answer = timeout(PATIENCE, provider.get(name)).await;
    let answer = answer.expect("broken rule: `get` ends, also after one was cancelled");
    if let Err(error) = &answer {
        assert!(
            !format!("{error:?}").contains(CANARY),
            "broken rule: an error shows no secret"
        );
    }
    answer
}

async fn invalidate(provider: &impl CredentialProvider, name: &str) {
    let ended = timeout(PATIENCE, provider.invalidate(name)).await;
    ended.expect("broken rule: `invalidate` ends");
}
