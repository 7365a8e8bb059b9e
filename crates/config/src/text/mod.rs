//! Strings that may hold `${…}` references.
//!
//! Their syntax is checked as the file is loaded. They are expanded only when their section is
//! needed, so that one server's missing secret does not stop the others.

mod expander;
mod rotating;
mod setting;
mod template;
mod tree;

pub(crate) use expander::{Expander, Variables, VaultOnDemand, VaultProvider};
pub(crate) use rotating::{Rotating, RotatingHeader};
pub(crate) use setting::{MayBeZero, Setting, SettingValue, choice};
pub(crate) use template::Text;
pub(crate) use tree::Tree;
