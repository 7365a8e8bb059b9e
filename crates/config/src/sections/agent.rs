//! `[agents.NAME]`

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fmt;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::de::{self, MapAccess, Visitor};
use serde::{Deserialize, Deserializer};
use toolrack_core::{Agent, Result};
use toolrack_protocol_mcp_client::{External, Server};

use super::permissions::PermissionsSection;
use super::router::RouterSection;
use super::run_limits::RunLimitsSection;
use super::search::Tools;
use crate::MCP_CLIENT;
use crate::file::Located;
use crate::text::{Expander, Setting, Text, Tree};

/// A named set of tools. With a `model`, it can run.
#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(rename = "Agent")]
#[cfg_attr(not(feature = "models"), allow(dead_code))]
pub(crate) struct AgentSection {
    /// The agent's own permissions, which can only tighten those of the top level.
    pub(crate) permissions: PermissionsSection,
    /// The agent's settings for each plugin. Its servers go under `mcp_client`.
    plugins: Plugins,

    /// The name of a `[models.NAME]`. Default: none, so the agent cannot run.
    pub(crate) model: Option<Text>,
    /// Agents that its model may call, as the tools `agent:NAME`. Default: `[]`.
    pub(crate) agents: Vec<Text>,
    /// Tasks that its model may call, as the tools `task:NAME`. Default: `[]`.
    pub(crate) tasks: Vec<Text>,
    /// Give its model `show_ui`, for cards, lists and forms. Default: `false`.
    pub(crate) a2ui: bool,
    /// `"search"` gives its model `search_tools` and `call_tool` in place of all. Default: `"all"`.
    pub(crate) tools: Option<Setting<Tools>>,
    /// Selectors of the tools that its model gets beside those two. Default: `[]`.
    pub(crate) pinned: Vec<Text>,
    /// The system prompt. Default: none.
    prompt: Option<Text>,
    /// What the agent is for, shown to those who have it as a tool. Default: none.
    description: Option<Text>,
    /// A JSON Schema for a run's input: a table, or JSON in a string. Default: text.
    input_schema: Option<Located<Tree>>,
    /// A JSON Schema for a run's answer: a table, or JSON in a string. Default: text.
    output_schema: Option<Located<Tree>>,
    /// The deadlines and caps of its runs, such as `max_steps`.
    limits: Option<RunLimitsSection>,
    /// Rewrite the tool schemas that a vendor would refuse. Default: `false`.
    portable_schemas: Option<bool>,
    #[serde(skip)]
    pub(super) router: Option<RouterSection>,
}

impl AgentSection {
    /// A router is an agent with no servers.
    pub(super) fn of_router(router: &RouterSection) -> Self {
        Self {
            model: Some(router.model.clone()),
            prompt: router.prompt.clone(),
            description: router.description.clone(),
            limits: router.limits.clone(),
            router: Some(router.clone()),
            ..Self::default()
        }
    }

    /// The agents that it may call or route to.
    pub(super) fn leads_to(&self) -> impl Iterator<Item = &Text> {
        self.agents
            .iter()
            .chain(self.router.iter().flat_map(RouterSection::members))
    }

    /// The config-level servers that the agent names.
    pub(crate) fn servers(&self) -> &[Text] {
        &self.plugins.mcp_client.servers
    }

    pub(crate) fn external(&self) -> &[ExternalSection] {
        &self.plugins.mcp_client.external
    }

    /// The agent without its servers, which depend on what is being started.
    pub(crate) async fn build(&self, name: &str, expand: &Expander) -> Result<Agent> {
        let permissions = self.permissions.build(Some(name), expand).await?;
        let mut agent = Agent::new(name).permissions(permissions);
        for (plugin, settings) in &self.plugins.others {
            agent = agent.plugin_config(plugin, settings.to_json(expand).await?);
        }
        Ok(agent)
    }
}

#[cfg(feature = "models")]
impl AgentSection {
    /// Adds what only a run needs, short of the model and the other agents.
    pub(crate) async fn describe(&self, mut agent: Agent, expand: &Expander) -> Result<Agent> {
        use toolrack_agent::AgentExt;

        if let Some(prompt) = expand.optional(&self.prompt).await? {
            agent = agent.prompt(prompt);
        }
        if let Some(description) = expand.optional(&self.description).await? {
            agent = agent.description(description);
        }
        if let Some(tree) = &self.input_schema {
            agent = agent.input_schema(schema(tree, expand).await?);
        }
        if let Some(tree) = &self.output_schema {
            agent = agent.output_schema(schema(tree, expand).await?);
        }
        if let Some(router) = &self.router {
            agent = agent.router(router.build(expand).await?);
        }
        // Otherwise the agent keeps the limits that a program has set on the runtime.
        if self.limits.is_some() || self.portable_schemas.is_some() {
            let limits = self
                .limits
                .clone()
                .unwrap_or_default()
                .build(expand)
                .await?;
            agent = agent.run_limits(limits.portable_schemas(self.portable_schemas == Some(true)));
        }
        Ok(agent)
    }
}

/// A schema written as a table, or as JSON in a string, such as a file's text.
#[cfg(feature = "models")]
pub(super) async fn schema(tree: &Located<Tree>, expand: &Expander) -> Result<toolrack_core::Json> {
    let schema = match tree.value.to_json(expand).await? {
        serde_json::Value::String(text) => text.parse().map_err(|_| {
            let problem = r#"expected a table, or JSON in a string, as in "${file:schema.json}""#;
            expand.source.error_at(tree.offset, problem)
        })?,
        value => toolrack_core::Json::from(value),
    };
    let compiled = toolrack_core::Schema::compile(&schema);
    compiled.map_err(|error| expand.source.error_at(tree.offset, format!("{error:#}")))?;
    Ok(schema)
}

/// The MCP client's settings are read here, since they say which servers to start. Those of any
/// other plugin are passed on as JSON.
#[derive(Debug, Clone, Default)]
struct Plugins {
    mcp_client: McpClientSection,
    others: Vec<(String, Tree)>,
}

impl<'de> Deserialize<'de> for Plugins {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Self::default())
    }
}

impl JsonSchema for Plugins {
    fn schema_name() -> Cow<'static, str> {
        "AgentPlugins".into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        let mut servers = generator.subschema_for::<McpClientSection>();
        servers.insert("description".into(), "The agent's MCP servers.".into());
        json_schema!({
            "description": "An agent's settings, by plugin. Each plugin gets its own as JSON.",
            "type": "object",
            "properties": { MCP_CLIENT: servers },
            "propertyNames": { "not": { "const": "agents" } },
            "additionalProperties": generator.subschema_for::<Tree>(),
        })
    }
}

impl<'de> Visitor<'de> for Plugins {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a table")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some(plugin) = map.next_key::<String>()? {
            if plugin == MCP_CLIENT {
                self.mcp_client = map.next_value()?;
            } else if plugin == "agents" {
                let problem = "list the agents that this one may call in its own key `agents`";
                return Err(de::Error::custom(problem));
            } else {
                self.others.push((plugin, map.next_value()?));
            }
        }
        Ok(self)
    }
}

/// The MCP servers that an agent has.
#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(rename = "AgentServers")]
struct McpClientSection {
    /// The names of the servers that the agent has. It has no others. Default: `[]`.
    servers: Vec<Text>,
    /// HTTP servers of the agent's own, which connect on first use. Default: `[]`.
    external: Vec<ExternalSection>,
}

/// An HTTP server that only one agent has.
#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "ExternalServer")]
pub(crate) struct ExternalSection {
    /// The server's name, which starts the name of each of its tools.
    pub(crate) name: Text,
    /// The server's address.
    url: Text,
    /// Sent with every request. Default: `{}`.
    #[serde(default)]
    headers: BTreeMap<String, Text>,
    #[serde(default, rename = "command", deserialize_with = "refuse_command")]
    #[schemars(skip)]
    _command: (),
}

fn refuse_command<'de, D: Deserializer<'de>>(_: D) -> Result<(), D::Error> {
    Err(de::Error::custom(
        "an `external` server is HTTP only; put one with a `command` under `[servers]`",
    ))
}

impl ExternalSection {
    /// The entry for its agent, and the same server for connecting to on its own.
    pub(crate) async fn build(&self, name: &str, expand: &Expander) -> Result<(External, Server)> {
        let expand = expand.recording();
        let url = expand.text(&self.url).await?;
        let mut external = External::new(name, url.as_str());
        let mut server = Server::http(name, url);
        for (key, value) in &self.headers {
            let value = expand.text(value).await?;
            external = external.header(key, value.as_str());
            server = server.header(key, value);
        }
        for secret in expand.into_recorded() {
            external = external.redact(secret.clone());
            server = server.redact(secret);
        }
        Ok((external, server))
    }
}
