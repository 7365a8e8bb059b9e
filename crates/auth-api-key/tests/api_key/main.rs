//! API keys, coming in and going out.

mod signer;
mod strategy;
