//! Tokens, checked against a secret and against an issuer on loopback.

mod claims;
mod issuer;
mod keys;
mod kinds;
