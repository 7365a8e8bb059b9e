//! Credentials and the gateway as they run in production: from a config file, with a real Vault and
//! a real issuer.

mod canaries;
mod discovery;
mod planted;
mod recording;
mod replicas;
mod rotation;
