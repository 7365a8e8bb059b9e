//! A person's log-in: making it, keeping it, and signing with it.

mod account;
mod browser;
mod builder;
mod callback;
mod client;
mod current;
mod device;
mod provider;
mod record;
mod refresh;
mod registration;
mod revocation;
mod scope;
mod signer;
mod store;
mod turn;

pub use browser::BrowserLogin;
pub use builder::LoginBuilder;
pub use device::DeviceLogin;
pub use record::LoginStatus;
pub use signer::{Login, Logout};
pub use store::{EncryptedTokens, TokenFolder, TokenStore};
