//! Where the API key comes from, or what takes its place.

use std::fmt;
use std::sync::Arc;

use toolrack_core::{CredentialProvider, Error, ErrorKind, Result, Secret};

use crate::aws::Iam;

#[derive(Clone)]
pub(crate) enum Key {
    None,
    Fixed(Secret),
    Provided(Arc<dyn CredentialProvider>, String),
    /// No key: each request is signed.
    Iam(Arc<Iam>),
}

impl Key {
    pub(crate) async fn get(&self) -> Result<Option<Secret>> {
        match self {
            Self::None | Self::Iam(_) => Ok(None),
            Self::Fixed(key) => checked(key).map(Some),
            Self::Provided(provider, name) => checked(&provider.get(name).await?).map(Some),
        }
    }

    /// Has the provider forget a key that was refused, so that the next request gets a new one.
    pub(crate) async fn invalidate(&self) {
        match self {
            Self::Provided(provider, name) => provider.invalidate(name).await,
            Self::Iam(iam) => iam.invalidate().await,
            Self::None | Self::Fixed(_) => {}
        }
    }
}

/// `key` without the white space that pasting leaves around it, if a header can carry it.
pub(crate) fn checked(key: &Secret) -> Result<Secret> {
    let key = key.expose().trim();
    let fault = if key.is_empty() {
        "the API key is empty; leave it out for a server that needs none"
    } else if !key.bytes().all(|byte| matches!(byte, b' '..=b'~')) {
        "the API key holds a line break or a character outside ASCII; copy it again"
    } else {
        return Ok(key.into());
    };
    Err(Error::new(ErrorKind::InvalidConfig, fault))
}

impl fmt::Debug for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::None => f.write_str("None"),
            Self::Fixed(key) => key.fmt(f),
            Self::Provided(_, name) => f.debug_tuple("Named").field(name).finish(),
            Self::Iam(iam) => iam.fmt(f),
        }
    }
}
