//! The side that receives tokens.

mod issuer;
mod strategy;

pub use issuer::JwtIssuer;
pub use strategy::BearerTokens;
