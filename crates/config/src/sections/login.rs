//! `[login]` and `[servers.NAME.login]`

#![cfg_attr(not(feature = "login"), allow(dead_code))]

use schemars::JsonSchema;
use serde::Deserialize;

use crate::text::Text;

/// Keeps log-ins in `[store]`, where replicas share them.
#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "Logins")]
pub(crate) struct LoginsSection {
    /// What encrypts them there: random text of at least 16 bytes.
    pub(crate) key: Text,
}

/// How `toolrack login` goes about it, for a server that needs more than its URL.
#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "Login")]
pub(crate) struct LoginSection {
    /// A registered client's id, or its metadata document's URL. Default: one is registered.
    client_id: Option<Text>,
    /// That client's secret. Default: none.
    pub(crate) client_secret: Option<Text>,
    /// Whom to log in to. Default: the issuer that the server names.
    issuer: Option<Text>,
    /// The scopes to ask for. Default: those that the server names.
    scope: Option<Text>,
    /// The `resource` to ask for, or `""` for none. Default: the server's.
    resource: Option<Text>,
    /// Where the browser comes back to. Default: `"http://127.0.0.1/callback"`, on a free port.
    redirect_uri: Option<Text>,
    /// Its port. Alone, it means `http://localhost:PORT/callback`.
    pub(crate) redirect_port: Option<u16>,
    /// Allow plain `http` beyond loopback. Default: `false`.
    #[serde(default)]
    pub(crate) allow_http: bool,
}

impl LoginSection {
    /// The settings that are read once, with their keys.
    pub(crate) fn strings(&self) -> impl Iterator<Item = (&'static str, &Text)> {
        let strings = [
            ("client_id", &self.client_id),
            ("issuer", &self.issuer),
            ("scope", &self.scope),
            ("resource", &self.resource),
            ("redirect_uri", &self.redirect_uri),
        ];
        strings
            .into_iter()
            .filter_map(|(key, text)| Some((key, text.as_ref()?)))
    }
}
