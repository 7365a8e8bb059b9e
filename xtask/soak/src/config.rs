//! The gateway's `toolrack.toml`, and what reloads change in it.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::fs;

use anyhow::Result;
use serde_json::json;

use crate::folder::Folder;
use crate::upstream::Upstream;

/// The caller that has every server.
pub(crate) const TOOLS_KEY: &str = "soak-key-for-tools-0123456789abcdef";
/// The caller that runs the agent `clerk`.
pub(crate) const CLERK_KEY: &str = "soak-key-for-clerk-0123456789abcdef";

#[derive(Clone, Default)]
pub(crate) struct Config {
    pub(crate) vendor_url: String,
    /// Writes with the argument `policy_N` are denied.
    pub(crate) policy: u64,
    /// A server's tool `edition` is renamed `edition_N`, which only a new connection can do.
    pub(crate) editions: BTreeMap<&'static str, u64>,
    pub(crate) removed: Option<&'static str>,
}

impl Config {
    /// Replaces the file in one step, since the gateway watches it.
    pub(crate) fn save(&self, folder: &Folder, upstreams: &[Upstream]) -> Result<()> {
        let upstreams = upstreams.iter().filter(|it| Some(it.name) != self.removed);
        let names = json!(Vec::from_iter(upstreams.clone().map(|it| it.name)));
        let (audit, policy, vendor_url) = (json!(folder.audit()), self.policy, &self.vendor_url);
        let mut text = format!(
            r#"[serve]
ag_ui = ["clerk"]
a2a = "clerk"
api_keys = [
    {{ key = "{TOOLS_KEY}", name = "tools", agent = "default" }},
    {{ key = "{CLERK_KEY}", name = "clerk", agent = "clerk" }},
]
max_in_flight = 2048

[audit]
file = {audit}
arguments = true

[permissions]
deny = ["*__forbidden"]
rules = [
    {{ tool = "*__write", effect = "deny", when.required = ["against_the_rule"] }},
    {{ tool = "*__write", effect = "deny", when.required = ["policy_{policy}"] }},
]

[models.main]
provider = "openai"
model = "stand-in"
base_url = "{vendor_url}"

[agents.clerk]
model = "main"
permissions.allow = ["*__write"]
plugins.mcp_client.servers = {names}
"#
        );
        for upstream in upstreams {
            let edition = self.editions.get(upstream.name).unwrap_or(&0);
            writeln!(
                text,
                "\n[servers.{}]\n{}",
                upstream.name,
                upstream.settings()?
            )?;
            writeln!(text, "rename.edition = 'edition_{edition}'")?;
        }
        let draft = folder.path().join("draft.toml");
        fs::write(&draft, text)?;
        Ok(fs::rename(draft, folder.path().join("toolrack.toml"))?)
    }
}
