//! Fresh key pairs.

use aws_lc_rs::encoding::AsDer;
use aws_lc_rs::rsa::KeySize;
use aws_lc_rs::signature::{
    EcdsaKeyPair, EcdsaSigningAlgorithm, Ed25519KeyPair, KeyPair, RsaKeyPair,
};
use jsonwebtoken::DecodingKey;

pub(crate) struct Key {
    pub(crate) pem: String,
    pub(crate) public: DecodingKey,
}

pub(crate) fn armour(tag: &str, der: &[u8]) -> String {
    pem::encode(&pem::Pem::new(tag, der))
}

pub(crate) fn rsa() -> Key {
    let pair = RsaKeyPair::generate(KeySize::Rsa2048).unwrap();
    Key {
        pem: armour("PRIVATE KEY", pair.as_der().unwrap().as_ref()),
        public: DecodingKey::from_rsa_der(pair.public_key().as_ref()),
    }
}

pub(crate) fn ec(curve: &'static EcdsaSigningAlgorithm) -> Key {
    let pair = EcdsaKeyPair::generate(curve).unwrap();
    Key {
        pem: armour("PRIVATE KEY", pair.to_pkcs8v1().unwrap().as_ref()),
        public: DecodingKey::from_ec_der(pair.public_key().as_ref()),
    }
}

/// As `openssl ecparam -genkey` writes it: the curve's name, then the key in SEC 1 form.
pub(crate) fn ec_from_openssl() -> Key {
    const P256: [u8; 10] = [6, 8, 42, 134, 72, 206, 61, 3, 1, 7];
    let pair =
        EcdsaKeyPair::generate(&aws_lc_rs::signature::ECDSA_P256_SHA256_FIXED_SIGNING).unwrap();
    let der = pair.private_key().as_der().unwrap();
    Key {
        pem: armour("EC PARAMETERS", &P256) + &armour("EC PRIVATE KEY", der.as_ref()),
        public: DecodingKey::from_ec_der(pair.public_key().as_ref()),
    }
}

pub(crate) fn ed25519() -> Key {
    let pair = Ed25519KeyPair::generate().unwrap();
    Key {
        pem: armour("PRIVATE KEY", pair.to_pkcs8v1().unwrap().as_ref()),
        public: DecodingKey::from_ed_der(pair.public_key().as_ref()),
    }
}
