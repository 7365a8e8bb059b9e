//! Strings whose files and Vault secrets are read again, so that rotating one needs no restart.

use std::time::Duration;

use http::HeaderMap;
use tokio::sync::Mutex;
use tokio::time::Instant;
use toolrack_core::{CredentialProvider, Result, Secret, async_trait};
use toolrack_http::{OutgoingRequest, Signer};

use super::template::Part;
use super::{Expander, Text};

/// How long a file's text is used before the file is read again. Vault has a cache of its own.
const FILE_LIFETIME: Duration = Duration::from_secs(1);

/// A [`Text`] with its variables filled in, and its other references still to be read.
pub(crate) struct Rotating {
    expand: Expander,
    offset: usize,
    pieces: Vec<Piece>,
}

enum Piece {
    Fixed(Secret),
    File(Part, Mutex<Option<(Instant, Secret)>>),
    Vault(String),
}

impl Rotating {
    pub(crate) async fn new(text: &Text, expand: &Expander) -> Result<Self> {
        let mut pieces = Vec::new();
        for part in &text.parts {
            pieces.push(match part {
                Part::File(_) => Piece::File(part.clone(), Mutex::default()),
                Part::Vault(name) => Piece::Vault(name.clone()),
                _ => Piece::Fixed(expand.part(part, text.offset).await?.into()),
            });
        }
        Ok(Self {
            expand: expand.unrecorded(),
            offset: text.offset,
            pieces,
        })
    }

    pub(crate) async fn current(&self) -> Result<Secret> {
        let mut value = String::new();
        for piece in &self.pieces {
            value += self.read(piece).await?.expose();
        }
        Ok(value.into())
    }

    async fn read(&self, piece: &Piece) -> Result<Secret> {
        match piece {
            Piece::Fixed(text) => Ok(text.clone()),
            Piece::Vault(name) => self.expand(&Part::Vault(name.clone())).await,
            Piece::File(part, cache) => {
                // Held through the read, so that concurrent requests share it.
                let mut cache = cache.lock().await;
                if let Some((read_at, text)) = &*cache
                    && read_at.elapsed() < FILE_LIFETIME
                {
                    return Ok(text.clone());
                }
                let text = self.expand(part).await?;
                *cache = Some((Instant::now(), text.clone()));
                Ok(text)
            }
        }
    }

    async fn expand(&self, part: &Part) -> Result<Secret> {
        self.expand.part(part, self.offset).await.map(Secret::from)
    }

    pub(crate) async fn forget(&self) {
        for piece in &self.pieces {
            match piece {
                Piece::Fixed(_) => {}
                Piece::File(_, cache) => *cache.lock().await = None,
                Piece::Vault(name) => {
                    if let Ok(vault) = self.expand.vault().await {
                        vault.invalidate(name).await;
                    }
                }
            }
        }
    }
}

/// A provider of one secret, under any name.
#[async_trait]
impl CredentialProvider for Rotating {
    async fn get(&self, _: &str) -> Result<Secret> {
        self.current().await
    }

    async fn invalidate(&self, _: &str) {
        self.forget().await;
    }
}

/// Sets one header on each request.
pub(crate) struct RotatingHeader {
    pub(crate) name: String,
    pub(crate) value: Rotating,
}

#[async_trait]
impl Signer for RotatingHeader {
    async fn sign(&self, request: &mut OutgoingRequest) -> Result<()> {
        request.set_header(&self.name, &self.value.current().await?)
    }

    async fn refused(&self, request: &OutgoingRequest, _: &HeaderMap) -> Result<()> {
        // A late refusal of the old value must not cost the new one.
        let current = self.value.current().await?;
        let sent = request.headers().get(self.name.trim());
        if sent.is_some_and(|sent| sent == current.expose().trim()) {
            self.value.forget().await;
        }
        Ok(())
    }
}
