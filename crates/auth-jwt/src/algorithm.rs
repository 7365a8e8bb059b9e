//! The signature algorithms.

use std::fmt;
use std::str::FromStr;

use toolrack_core::{Error, Result};

use crate::invalid;

macro_rules! algorithms {
    ($($name:ident: $doc:literal,)+) => {
        /// A signature algorithm. It parses from, and prints as, its name in a token's `alg`.
        #[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        pub enum Algorithm {
            $(#[doc = $doc] $name,)+
        }

        impl Algorithm {
            pub(crate) const ALL: &[Self] = &[$(Self::$name),+];

            pub(crate) fn to_library(self) -> jsonwebtoken::Algorithm {
                match self {
                    $(Self::$name => jsonwebtoken::Algorithm::$name,)+
                }
            }

            pub(crate) fn name(self) -> &'static str {
                match self {
                    $(Self::$name => stringify!($name),)+
                }
            }
        }
    };
}

algorithms! {
    HS256: "HMAC with SHA-256, for a shared secret.",
    HS384: "HMAC with SHA-384, for a shared secret.",
    HS512: "HMAC with SHA-512, for a shared secret.",
    RS256: "RSA PKCS #1 v1.5 with SHA-256.",
    RS384: "RSA PKCS #1 v1.5 with SHA-384.",
    RS512: "RSA PKCS #1 v1.5 with SHA-512.",
    PS256: "RSA-PSS with SHA-256.",
    PS384: "RSA-PSS with SHA-384.",
    PS512: "RSA-PSS with SHA-512.",
    ES256: "ECDSA on P-256.",
    ES384: "ECDSA on P-384.",
    EdDSA: "Ed25519.",
}

impl Algorithm {
    pub(crate) fn is_symmetric(self) -> bool {
        matches!(self, Self::HS256 | Self::HS384 | Self::HS512)
    }

    pub(crate) fn list(algorithms: &[Self]) -> String {
        let names: Vec<_> = algorithms.iter().map(|known| known.name()).collect();
        names.join(", ")
    }
}

impl fmt::Display for Algorithm {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl FromStr for Algorithm {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        let found = (Self::ALL.iter()).find(|known| known.name().eq_ignore_ascii_case(name.trim()));
        found.copied().ok_or_else(|| {
            let known = Self::list(Self::ALL);
            invalid(format!("{name:?} is no JWT algorithm; use one of {known}"))
        })
    }
}
