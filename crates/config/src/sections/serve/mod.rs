//! `[serve]`

// One file serves programs with and without the feature, so the keys are always checked.
#![cfg_attr(not(feature = "serve"), allow(dead_code))]

mod access;
mod api_keys;
mod jwt;
mod limits;
#[cfg(feature = "api-key")]
mod live_keys;
mod resource;

use std::num::NonZeroUsize;
use std::time::Duration;

use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::Deserialize;
use toolrack_core::Result;
use toolrack_search::Paging;

use self::access::Access;
use self::api_keys::ApiKeySection;
use self::jwt::JwtSection;
use self::limits::{A2aLimitsSection, McpLimitsSection};
#[cfg(feature = "api-key")]
pub(crate) use self::live_keys::LiveKeys;
use self::resource::ResourceSection;
use super::search::Tools;
use crate::file::{Located, Source, require_feature};
use crate::text::{Expander, MayBeZero, Setting, SettingValue, Text, choice};

/// Who may call the gateway, what it offers, and its limits.
#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(rename = "Serve")]
pub(crate) struct ServeSection {
    /// Keys that callers may send. Default: none.
    api_keys: Option<Located<Vec<ApiKeySection>>>,
    /// Another header to read keys from, such as `"x-api-key"`. Default: `Authorization: Bearer`.
    api_key_header: Option<Text>,
    /// Accept JSON Web Tokens from callers.
    jwt: Option<Located<JwtSection>>,
    /// Be an OAuth2 protected resource. It needs `jwt`.
    oauth2: Option<Located<ResourceSection>>,
    /// `"caller"` asks the person at the client about a call that needs approval. Default: `"operator"`.
    ask: Option<Setting<Asked>>,
    /// How long a call is held open while an operator decides it. Default: `0`.
    approval_wait: Option<Setting<MayBeZero>>,
    /// `"search"` lists `search_tools` and `call_tool` in place of all. Default: `"all"`.
    pub(crate) tools: Option<Setting<Tools>>,
    /// Selectors of the tools that are listed beside those two. Default: `[]`.
    pub(crate) pinned: Vec<Text>,
    /// A longer result comes in pages, through `read_result`. Default: no paging.
    max_result_bytes: Option<NonZeroUsize>,
    /// The most bytes in all results that are kept for paging. Default: `134217728`.
    max_kept_bytes: Option<NonZeroUsize>,
    /// How long a paged result can be read. Default: `"1h"`.
    result_lifetime: Option<Setting<Duration>>,
    /// Agents to offer as tools. Each needs a `model`. Default: `[]`.
    pub(crate) agents: Vec<Text>,
    /// Agents to offer over AG-UI, each at `POST /ag-ui/NAME`. Each needs a `model`. Default: `[]`.
    pub(crate) ag_ui: Vec<Text>,
    /// The agent to offer over A2A, at `/a2a`. It needs a `model`. Default: none.
    pub(crate) a2a: Option<Text>,
    /// The URL of `/a2a` that the agent card gives. Default: from each request's `Host`.
    pub(crate) a2a_url: Option<Text>,
    /// Let anyone read the agent card, even with auth on. Default: `true`.
    pub(crate) a2a_public_card: Option<bool>,
    /// The deadlines and caps of A2A tasks.
    #[cfg_attr(not(feature = "a2a"), allow(dead_code))]
    pub(crate) a2a_limits: A2aLimitsSection,
    /// The caps on what MCP clients send, over HTTP and on stdio.
    #[cfg_attr(not(feature = "mcp-server"), allow(dead_code))]
    pub(crate) mcp_limits: McpLimitsSection,
    /// Let AG-UI and A2A callers approve the `ask` calls of their own runs. Default: `false`.
    pub(crate) allow_self_approval: bool,
    /// How long the first listing waits for servers that are not `required`. Default: `"20s"`.
    pub(crate) optional_wait: Option<Setting<MayBeZero>>,
    /// `Host` headers to accept, beside loopback and the bound address. Default: `[]`.
    allowed_hosts: Vec<Text>,
    /// `Origin` headers to accept, beside the host's own. Default: `[]`.
    allowed_origins: Vec<Text>,
    /// Listen beyond loopback without auth, so anyone can call every tool. Default: `false`.
    allow_unauthenticated: Option<bool>,
    /// The largest request. Default: `16777216`.
    max_body_bytes: Option<NonZeroUsize>,
    /// The most bytes in requests in progress, and in unread responses. Default: `268435456`.
    max_buffered_bytes: Option<NonZeroUsize>,
    /// The most requests in progress. Default: `1024`.
    max_in_flight: Option<NonZeroUsize>,
    /// The most connections with a request in progress. Default: `4096`.
    max_connections: Option<NonZeroUsize>,
    /// The time for a connection's next request headers. Default: `"75s"`.
    header_timeout: Option<Setting<Duration>>,
    /// The time for sending a request body, or reading a response. Default: `"30s"`.
    body_timeout: Option<Setting<Duration>>,
    /// The time for responses to finish, once the calls have drained. Default: `"5s"`.
    drain_timeout: Option<Setting<Duration>>,
}

#[derive(Debug, Clone, Copy, PartialEq)]
enum Asked {
    Operator,
    Caller,
}

impl SettingValue for Asked {
    fn parse(text: &str) -> Result<Self, &'static str> {
        match text.trim().to_lowercase().as_str() {
            "operator" => Ok(Self::Operator),
            "caller" => Ok(Self::Caller),
            _ => Err(r#"expected "operator" or "caller""#),
        }
    }

    fn schema(generator: &mut SchemaGenerator) -> Schema {
        choice(generator, ["operator", "caller"])
    }
}

impl ServeSection {
    pub(crate) async fn paging(&self, expand: &Expander) -> Result<Option<Paging>> {
        let Some(limit) = self.max_result_bytes else {
            return Ok(None);
        };
        let paging = apply!(self => Paging::new(limit.get()), counts: [max_kept_bytes]);
        Ok(Some(
            apply!(self => paging, expand, durations: [result_lifetime]),
        ))
    }

    /// Whether the caller is asked, and the `approval_wait`.
    pub(crate) async fn approving(&self, expand: &Expander) -> Result<(bool, Duration)> {
        let wait = expand.setting(&self.approval_wait).await?;
        let asks_caller = expand.setting(&self.ask).await? == Some(Asked::Caller);
        Ok((asks_caller, wait.map_or(Duration::ZERO, |it| it.0)))
    }

    #[cfg(feature = "mcp-server")]
    pub(crate) fn surely_asks_caller(&self) -> bool {
        let written = self.ask.as_ref().and_then(|it| it.text().as_literal());
        written.map(Asked::parse) == Some(Ok(Asked::Caller))
    }

    pub(super) fn validate(&self, source: &Source) -> Result<()> {
        let check = |offset, key: &str, outcome: Result<(), String>| {
            outcome.map_err(|problem| source.error_at(offset, format!("serve.{key}: {problem}")))
        };
        if let Some(keys) = &self.api_keys {
            let is_built = cfg!(feature = "api-key");
            check(
                keys.offset,
                "api_keys",
                require_feature("api-key", is_built),
            )?;
        } else if let Some(header) = &self.api_key_header {
            let problem = Err("there are no `api_keys` to read from it".into());
            check(header.offset, "api_key_header", problem)?;
        }
        if let Some(agent) = self.ag_ui.first() {
            check(
                agent.offset,
                "ag_ui",
                require_feature("ag-ui", cfg!(feature = "ag-ui")),
            )?;
        }
        if let Some(agent) = &self.a2a {
            check(
                agent.offset,
                "a2a",
                require_feature("a2a", cfg!(feature = "a2a")),
            )?;
        } else if let Some(url) = &self.a2a_url {
            check(
                url.offset,
                "a2a_url",
                Err("there is no `a2a` agent to find there".into()),
            )?;
        }
        if let Some(jwt) = &self.jwt {
            check(jwt.offset, "jwt", jwt.value.validate())?;
        }
        if let Some(oauth2) = &self.oauth2 {
            check(oauth2.offset, "oauth2", oauth2.value.validate())?;
            if self.jwt.is_none() {
                check(
                    oauth2.offset,
                    "oauth2",
                    Err("add a `jwt` to check the tokens with".into()),
                )?;
            }
        }
        Ok(())
    }

    pub(crate) fn has_auth(&self) -> bool {
        self.api_keys.is_some() || self.jwt.is_some()
    }

    fn access(&self) -> impl Iterator<Item = Access<'_>> {
        let keys = self.api_keys.iter().flat_map(|keys| &keys.value);
        keys.map(ApiKeySection::access)
            .chain(self.jwt.iter().map(|jwt| jwt.value.access()))
    }

    /// For each key and for `jwt`, the agents that it gives its caller by name.
    pub(crate) fn grants(&self) -> impl Iterator<Item = Vec<&Text>> {
        self.access()
            .map(|to| to.agent.into_iter().chain(to.may_run).collect())
    }

    /// The agents that have routes of their own.
    pub(crate) fn routed_agents(&self) -> Vec<Text> {
        self.ag_ui.iter().chain(&self.a2a).cloned().collect()
    }

    /// The offset of the first API key or `jwt` that names no agent.
    pub(super) fn credential_without_agent(&self) -> Option<usize> {
        let keys = self.api_keys.iter().flat_map(|keys| &keys.value);
        let keys = keys.map(|key| (key.key.offset, key.access()));
        let jwt = self.jwt.iter().map(|jwt| (jwt.offset, jwt.value.access()));
        let (offset, _) = keys.chain(jwt).find(|(_, access)| access.agent.is_none())?;
        Some(offset)
    }

    pub(crate) fn has_caller_without_agent(&self) -> bool {
        !self.has_auth() || self.credential_without_agent().is_some()
    }
}

#[cfg(feature = "serve")]
impl ServeSection {
    /// `fallback` is the agent of a key that names none.
    #[cfg(feature = "api-key")]
    pub(crate) async fn api_keys(
        &self,
        fallback: &str,
        expand: &Expander,
    ) -> Result<Option<LiveKeys>> {
        let Some(Located { offset, value }) = &self.api_keys else {
            return Ok(None);
        };
        let placed = |error: toolrack_core::Error| error.context(expand.source.place(*offset));
        let mut keys = Vec::new();
        for key in value {
            keys.push(key.build(fallback, expand).await?);
        }
        let mut keys = toolrack_auth_api_key::ApiKeys::new(keys).map_err(placed)?;
        if let Some(name) = expand.optional(&self.api_key_header).await? {
            keys = keys.header(&name).map_err(placed)?;
        }
        Ok(Some(LiveKeys::new(keys)))
    }

    /// Adds the strategy for tokens to `auth`, which has that for keys.
    #[cfg_attr(not(feature = "jwt"), allow(unused_mut, unused_variables))]
    pub(crate) async fn auth(
        &self,
        mut auth: toolrack_http::Auth,
        expand: &Expander,
    ) -> Result<Option<toolrack_http::Auth>> {
        #[cfg(feature = "jwt")]
        if let Some(jwt) = &self.jwt {
            let jwt = jwt.value.build(jwt.offset, expand).await?;
            auth = match &self.oauth2 {
                #[cfg(feature = "resource-server")]
                Some(oauth2) => auth.strategy(oauth2.value.build(jwt, expand).await?),
                _ => auth.strategy(jwt),
            };
        }
        Ok(self.has_auth().then_some(auth))
    }

    pub(crate) async fn apply(
        &self,
        host: toolrack_http::Host,
        expand: &Expander,
    ) -> Result<toolrack_http::Host> {
        let mut host = host
            .allowed_hosts(expand.list(&self.allowed_hosts).await?)
            .allowed_origins(expand.list(&self.allowed_origins).await?);
        if let Some(allow) = self.allow_unauthenticated {
            host = host.allow_unauthenticated(allow);
        }
        let host = apply!(self => host, counts: [
            max_body_bytes, max_buffered_bytes, max_in_flight, max_connections,
        ]);
        Ok(apply!(self => host, expand, durations: [header_timeout, body_timeout, drain_timeout]))
    }
}
