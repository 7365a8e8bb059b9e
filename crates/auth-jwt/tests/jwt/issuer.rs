//! Makes tokens, and publishes their keys.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{SystemTime, UNIX_EPOCH};

use aws_lc_rs::rand::SystemRandom;
use aws_lc_rs::rsa::KeySize;
use aws_lc_rs::signature::{self, EcdsaKeyPair, Ed25519KeyPair, KeyPair, RsaKeyPair};
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpListener;
use toolrack_auth_jwt::{Expected, Jwt};
use toolrack_core::Result;
use toolrack_http::{AuthStrategy, Authentication};

pub(crate) const ISSUER: &str = "https://id.example.com";

pub(crate) fn expected() -> Expected {
    Expected::issuer(ISSUER).and_audience("tools")
}

pub(crate) fn now() -> u64 {
    SystemTime::now()
        .duration_since(UNIX_EPOCH)
        .unwrap()
        .as_secs()
}

/// Good claims, but for `changes`. A null removes one.
pub(crate) fn claims(changes: Value) -> Value {
    let mut claims = json!({"iss": ISSUER, "aud": "tools", "sub": "ann", "exp": now() + 3600});
    let members = claims.as_object_mut().unwrap();
    members.extend(changes.as_object().unwrap().clone());
    members.retain(|_, value| !value.is_null());
    claims
}

pub(crate) fn base64(bytes: impl AsRef<[u8]>) -> String {
    URL_SAFE_NO_PAD.encode(bytes)
}

pub(crate) fn token(header: &Value, claims: &Value, sign: impl Fn(&[u8]) -> Vec<u8>) -> String {
    let message = format!(
        "{}.{}",
        base64(header.to_string()),
        base64(claims.to_string())
    );
    format!("{message}.{}", base64(sign(message.as_bytes())))
}

pub(crate) fn hmac(secret: &str) -> impl Fn(&[u8]) -> Vec<u8> {
    let key = aws_lc_rs::hmac::Key::new(aws_lc_rs::hmac::HMAC_SHA256, secret.as_bytes());
    move |message| aws_lc_rs::hmac::sign(&key, message).as_ref().to_vec()
}

pub(crate) async fn check_in(jwt: &Jwt, header: &str, value: &str) -> Result<Authentication> {
    let request = http::Request::builder().header(header, value).body(());
    jwt.authenticate(&request.unwrap().into_parts().0).await
}

pub(crate) async fn check(jwt: &Jwt, token: &str) -> Result<Authentication> {
    check_in(jwt, "authorization", &format!("Bearer {token}")).await
}

/// The caller's id, or what kept it out.
pub(crate) async fn verdict(jwt: &Jwt, token: &str) -> String {
    match check(jwt, token).await {
        Ok(Authentication::Identified(identity)) => identity.caller().to_owned(),
        Ok(other) => format!("{other:?}"),
        Err(error) => format!("unavailable: {error:#}"),
    }
}

/// A public key, and a good token that it verifies.
pub(crate) struct Key {
    pub(crate) jwk: Value,
    pub(crate) token: String,
}

impl Key {
    fn new(kid: &str, alg: &str, mut jwk: Value, sign: impl Fn(&[u8]) -> Vec<u8>) -> Self {
        jwk["kid"] = kid.into();
        let token = token(&json!({"alg": alg, "kid": kid}), &claims(json!({})), sign);
        Self { jwk, token }
    }

    pub(crate) fn ed25519(kid: &str) -> Self {
        let pair = Ed25519KeyPair::generate().unwrap();
        let jwk = json!({"kty": "OKP", "crv": "Ed25519", "x": base64(pair.public_key())});
        Self::new(kid, "EdDSA", jwk, |message| {
            pair.sign(message).as_ref().to_vec()
        })
    }

    pub(crate) fn p256(kid: &str) -> Self {
        let pair = EcdsaKeyPair::generate(&signature::ECDSA_P256_SHA256_FIXED_SIGNING).unwrap();
        let (x, y) = pair.public_key().as_ref()[1..].split_at(32);
        let jwk = json!({"kty": "EC", "crv": "P-256", "x": base64(x), "y": base64(y)});
        Self::new(kid, "ES256", jwk, |message| {
            pair.sign(&SystemRandom::new(), message)
                .unwrap()
                .as_ref()
                .to_vec()
        })
    }

    /// Its modulus has a sign byte and padding, as some issuers write it.
    pub(crate) fn rsa(kid: &str) -> Self {
        let pair = RsaKeyPair::generate(KeySize::Rsa2048).unwrap();
        let modulus = pair.public_key().modulus();
        let modulus = [&[0], modulus.big_endian_without_leading_zero()].concat();
        let jwk = json!({"kty": "RSA", "n": base64(modulus) + "=", "e": "AQAB"});
        Self::new(kid, "RS256", jwk, |message| {
            let mut signed = vec![0; 256];
            pair.sign(
                &signature::RSA_PKCS1_SHA256,
                &SystemRandom::new(),
                message,
                &mut signed,
            )
            .unwrap();
            signed
        })
    }
}

/// Serves a key set until the test's runtime ends.
pub(crate) struct Issuer {
    pub(crate) url: String,
    /// All that follows `HTTP/1.1`. With nothing, requests are never answered.
    response: Mutex<Option<String>>,
    fetches: AtomicUsize,
}

impl Issuer {
    pub(crate) async fn start() -> Arc<Self> {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let issuer = Arc::new(Self {
            url: format!("http://{}/jwks?key=canary", listener.local_addr().unwrap()),
            response: Mutex::default(),
            fetches: AtomicUsize::new(0),
        });
        let serving = Arc::clone(&issuer);
        tokio::spawn(async move {
            let mut unanswered = Vec::new();
            loop {
                let mut lines = BufReader::new(listener.accept().await.unwrap().0).lines();
                while lines
                    .next_line()
                    .await
                    .is_ok_and(|line| line.is_some_and(|line| !line.is_empty()))
                {}
                serving.fetches.fetch_add(1, Ordering::Relaxed);
                let response = serving.response.lock().clone();
                match response {
                    Some(rest) => drop(
                        lines
                            .get_mut()
                            .write_all(format!("HTTP/1.1 {rest}").as_bytes())
                            .await,
                    ),
                    None => unanswered.push(lines),
                }
            }
        });
        issuer
    }

    pub(crate) fn answer(&self, status: &str, body: &str) {
        *self.response.lock() = Some(format!("{status}\r\nconnection: close\r\n\r\n{body}"));
    }

    pub(crate) fn publish(&self, keys: &[&Value]) {
        self.answer("200 OK", &json!({"keys": keys}).to_string());
    }

    pub(crate) fn fetches(&self) -> usize {
        self.fetches.load(Ordering::Relaxed)
    }
}
