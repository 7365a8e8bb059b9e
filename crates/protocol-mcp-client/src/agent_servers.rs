//! Which servers one agent gets.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use serde::de::{self, MapAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use toolrack_core::{AgentView, Json, PluginConfig, Secret};

use crate::{PLUGIN, Server, clean_name};

/// Gives an agent the tools of these servers of the [`McpClient`](crate::McpClient). A name that
/// no server has fails the start.
///
/// ```
/// use toolrack_core::Agent;
/// use toolrack_protocol_mcp_client::{self as mcp, External};
///
/// let wiki = External::new("wiki", "https://wiki.example.com/mcp").header("x-api-key", "some-key");
/// let agent = Agent::new("researcher").with(mcp::servers(["search"]).external(wiki));
/// ```
pub fn servers(names: impl IntoIterator<Item = impl Into<String>>) -> AgentServers {
    AgentServers {
        servers: names.into_iter().map(Into::into).collect(),
        external: Vec::new(),
    }
}

/// An agent's settings for the MCP client: `{"servers": [...], "external": [...]}`. Start with
/// [`servers`], or with `default` for an agent that has only inline servers.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[must_use]
pub struct AgentServers {
    pub(crate) servers: Vec<String>,
    pub(crate) external: Vec<External>,
}

impl AgentServers {
    /// Adds an inline server.
    pub fn external(mut self, server: External) -> Self {
        self.external.push(server);
        self
    }

    pub(crate) fn of(agent: &AgentView) -> toolrack_core::Result<Self> {
        Ok(agent.plugin_config(PLUGIN)?.unwrap_or_default())
    }

    /// The clean names of the configured servers, each once.
    pub(crate) fn named(&self) -> BTreeSet<String> {
        self.servers.iter().map(|name| clean_name(name)).collect()
    }

    pub(crate) fn inline_names(&self) -> Vec<String> {
        self.external
            .iter()
            .map(|it| clean_name(&it.name))
            .collect()
    }
}

impl PluginConfig for AgentServers {
    fn plugin(&self) -> &str {
        PLUGIN
    }

    fn to_json(&self) -> Json {
        let external: Vec<_> = self.external.iter().map(External::exposed).collect();
        json!({"servers": self.servers, "external": external}).into()
    }
}

/// A server that one agent's settings name by URL.
///
/// It cannot have a command, so an agent's definition can never start a program. It connects on
/// the agent's first use, and agents that give the same name, URL and headers share the connection.
#[derive(Debug, Clone)]
#[must_use]
pub struct External {
    name: String,
    url: Secret,
    headers: BTreeMap<String, Secret>,
    other_secrets: Vec<Secret>,
}

impl External {
    /// The Streamable HTTP or legacy SSE server at `url`.
    pub fn new(name: impl Into<String>, url: impl Into<Secret>) -> Self {
        Self {
            name: name.into(),
            url: url.into(),
            headers: BTreeMap::new(),
            other_secrets: Vec::new(),
        }
    }

    /// Sends a header with every request.
    pub fn header(mut self, name: impl Into<String>, value: impl Into<Secret>) -> Self {
        self.headers
            .insert(name.into().to_ascii_lowercase(), value.into());
        self
    }

    /// Cuts `secret`, such as one that is only a part of a header, out of the server's error
    /// messages. See [`Server::redact`].
    pub fn redact(mut self, secret: impl Into<Secret>) -> Self {
        self.other_secrets.push(secret.into());
        self
    }

    pub(crate) fn server(&self) -> Server {
        let server = Server::http(&self.name, self.url.clone());
        let server = self
            .other_secrets
            .iter()
            .cloned()
            .fold(server, Server::redact);
        self.headers.iter().fold(server, |server, (name, value)| {
            server.header(name, value.clone())
        })
    }

    /// Equal for those who may share a connection. A digest, so that no map keeps a secret.
    pub(crate) fn identity(&self) -> [u8; 32] {
        let headers: Vec<_> = self.exposed_headers().collect();
        let parts = json!([clean_name(&self.name), self.url.expose(), headers]);
        Sha256::digest(parts.to_string()).into()
    }

    fn exposed(&self) -> Value {
        let headers: BTreeMap<_, _> = self.exposed_headers().collect();
        let redact: Vec<_> = self.other_secrets.iter().map(Secret::expose).collect();
        json!({"name": self.name, "url": self.url.expose(), "headers": headers, "redact": redact})
    }

    fn exposed_headers(&self) -> impl Iterator<Item = (&str, &str)> {
        self.headers
            .iter()
            .map(|(name, value)| (name.as_str(), value.expose()))
    }
}

/// Written out so that a `command` gets its own refusal, and no error quotes a value.
impl<'de> Deserialize<'de> for External {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(ExternalVisitor)
    }
}

struct ExternalVisitor;

impl<'de> Visitor<'de> for ExternalVisitor {
    type Value = External;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a table with `name`, `url` and optionally `headers`")
    }

    fn visit_str<E: de::Error>(self, _: &str) -> Result<External, E> {
        Err(E::invalid_type(de::Unexpected::Other("a string"), &self))
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<External, A::Error> {
        let (mut name, mut url) = (None::<String>, None::<Secret>);
        let mut headers = BTreeMap::<String, Secret>::new();
        let mut other_secrets = Vec::new();
        while let Some(key) = map.next_key::<String>()? {
            match key.as_str() {
                "name" => name = Some(map.next_value()?),
                "url" => url = Some(map.next_value()?),
                "headers" => {
                    let not_text = |_| de::Error::custom("`headers` must be a table of strings");
                    headers = map.next_value().map_err(not_text)?;
                }
                "redact" => {
                    let not_text = |_| de::Error::custom("`redact` must be a list of strings");
                    other_secrets = map.next_value().map_err(not_text)?;
                }
                "command" | "args" | "env" | "cwd" => {
                    return Err(de::Error::custom(format_args!(
                        "an `external` server is HTTP only and cannot have `{key}`; define it \
                         under `servers` instead"
                    )));
                }
                _ => return Err(de::Error::unknown_field(&key, &["name", "url", "headers"])),
            }
        }
        let mut server = External::new(
            name.ok_or_else(|| de::Error::missing_field("name"))?,
            url.ok_or_else(|| de::Error::missing_field("url"))?,
        );
        server.other_secrets = other_secrets;
        Ok(headers
            .into_iter()
            .fold(server, |server, (name, value)| server.header(name, value)))
    }
}
