//! `[store]`

#![cfg_attr(not(feature = "store"), allow(dead_code))]

use schemars::JsonSchema;
use serde::Deserialize;

use crate::text::Text;

/// Where approvals and suspended runs wait, and threads keep their history.
#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "Store")]
pub(crate) struct StoreSection {
    /// `sqlite://PATH` or a `postgres://` URL. Default: `"sqlite://.toolrack/state.db"`.
    pub(crate) url: Option<Text>,
    /// Keeps this config's records apart from others' in the same store. Default: `"default"`.
    pub(crate) scope: Option<Text>,
}
