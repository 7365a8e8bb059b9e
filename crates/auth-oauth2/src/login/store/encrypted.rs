//! Log-ins in a store that replicas share, encrypted with AES-256-GCM.

use std::fmt;
use std::sync::Arc;

use aws_lc_rs::aead::{AES_256_GCM, Aad, Nonce, RandomizedNonceKey};
use aws_lc_rs::{error::Unspecified, hkdf};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use futures_util::future::BoxFuture;
use serde_json::{Value, json};
use tokio::sync::OnceCell;
use toolrack_core::{Error, ErrorKind, Insertion, Record, Result, Secret, Store, async_trait};

use super::{TokenStore, lease};
use crate::SecretSource;
use crate::login::record::check_version;
use crate::settings::invalid;

const COLLECTION: &str = "logins";
const VERSION: u64 = 1;
const MIN_KEY_BYTES: usize = 16;

/// Keeps log-ins in a [`Store`], where only those who have the key can read them. Clones share it.
#[derive(Clone)]
pub struct EncryptedTokens {
    store: Arc<dyn Store>,
    key: SecretSource,
    cipher: Arc<OnceCell<RandomizedNonceKey>>,
}

impl EncryptedTokens {
    /// `key` is random text of at least 16 bytes, such as `openssl rand -hex 32` prints. It is read
    /// at first use, and then kept.
    pub fn new(store: impl Store, key: impl Into<SecretSource>) -> Self {
        Self {
            store: Arc::new(store),
            key: key.into(),
            cipher: Arc::default(),
        }
    }

    async fn cipher(&self) -> Result<&RandomizedNonceKey> {
        let derive = async || {
            let key = self.key.read().await;
            let key = key.map_err(|error| error.context("the key for log-ins"))?;
            if key.expose().len() < MIN_KEY_BYTES {
                return Err(invalid(format!(
                    "the key for log-ins must have at least {MIN_KEY_BYTES} bytes; `openssl rand \
                     -hex 32` makes one"
                )));
            }
            cipher(&key).map_err(|_| invalid("no cipher could be made from the key for log-ins"))
        };
        self.cipher.get_or_try_init(derive).await
    }

    async fn revision(&self, key: &str) -> Result<Option<i64>> {
        let stored = self.store.get(COLLECTION, key).await?;
        Ok(stored.map(|record| record.revision()))
    }
}

#[async_trait]
impl TokenStore for EncryptedTokens {
    async fn load(&self, key: &str) -> Result<Option<Secret>> {
        let Some(record) = self.store.get(COLLECTION, key).await? else {
            return Ok(None);
        };
        let stored = serde_json::from_str(record.value().as_str()).unwrap_or_default();
        check_version(&stored, VERSION)?;
        let value = open(self.cipher().await?, key, &stored).ok_or_else(|| {
            let message = "its stored log-in has another key or is damaged, so check the key first";
            Error::new(ErrorKind::LoginRequired, message)
        })?;
        Ok(Some(value))
    }

    async fn save(&self, key: &str, value: &Secret) -> Result<()> {
        let unsaved = |why| Error::new(ErrorKind::StoreUnavailable, format!("the log-in {why}"));
        let mut sealed = value.expose().as_bytes().to_vec();
        // With the key as associated data, one server's log-in cannot be moved to another.
        let cipher = self.cipher().await?;
        let nonce = cipher.seal_in_place_append_tag(Aad::from(key), &mut sealed);
        let nonce = nonce.map_err(|_| unsaved("could not be encrypted"))?;
        let (nonce, sealed) = (STANDARD.encode(nonce.as_ref()), STANDARD.encode(sealed));
        let stored = json!({"version": VERSION, "nonce": nonce, "sealed": sealed});
        let record = Record::new(key, stored);
        let is_saved = match self.revision(key).await? {
            Some(revision) => self.store.replace(COLLECTION, &record, revision).await?,
            None => self.store.insert(COLLECTION, &record, None).await? == Insertion::Inserted,
        };
        is_saved
            .then_some(())
            .ok_or_else(|| unsaved("was changed by another process meanwhile"))
    }

    async fn delete(&self, key: &str) -> Result<()> {
        while let Some(revision) = self.revision(key).await?
            && !self.store.remove(COLLECTION, key, revision).await?
        {}
        Ok(())
    }

    async fn exclusively(&self, key: &str, work: BoxFuture<'_, ()>) -> Result<()> {
        lease::holding(&*self.store, key, work).await
    }

    async fn check(&self) -> Result<()> {
        self.cipher().await.map(drop)
    }
}

fn cipher(key: &Secret) -> Result<RandomizedNonceKey, Unspecified> {
    let mut bytes = [0; 32];
    hkdf::Salt::new(hkdf::HKDF_SHA256, b"toolrack")
        .extract(key.expose().as_bytes())
        .expand(&[b"logins"], &AES_256_GCM)?
        .fill(&mut bytes)?;
    RandomizedNonceKey::new(&AES_256_GCM, &bytes)
}

fn open(cipher: &RandomizedNonceKey, key: &str, stored: &Value) -> Option<Secret> {
    let bytes = |name| STANDARD.decode(stored[name].as_str()?).ok();
    let nonce = Nonce::try_assume_unique_for_key(&bytes("nonce")?).ok()?;
    let mut sealed = bytes("sealed")?;
    let plain = cipher.open_in_place(nonce, Aad::from(key), &mut sealed);
    Some(str::from_utf8(plain.ok()?).ok()?.into())
}

impl fmt::Debug for EncryptedTokens {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("EncryptedTokens").finish_non_exhaustive()
    }
}
