//! The variables that a config reads.

use std::collections::BTreeSet;

use toml::Value;
use toolrack_core::Result;

use crate::Config;
use crate::text::Text;

const VAULT_VARIABLES: [&str; 3] = ["VAULT_ADDR", "VAULT_NAMESPACE", "VAULT_TOKEN"];

/// The variables that a config and its imports read, from [`Config::used_variables`].
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct UsedVariables {
    /// Those that are referred to or handed on by name.
    pub names: BTreeSet<String>,
    /// Whether a server gets all the others too.
    pub has_others: bool,
}

impl UsedVariables {
    /// Whether the value of `name` can make a difference.
    pub fn includes(&self, name: &str) -> bool {
        self.has_others || self.names.contains(name)
    }
}

impl Config {
    /// The variables that the file and its imports refer to or hand on.
    pub async fn used_variables(&self) -> Result<UsedVariables> {
        let mut used = UsedVariables::default();
        if let Some(root) = self.written(&[]) {
            gather("", root, &mut used);
        }
        for entry in self.imported().await?.entries.values() {
            used.names.extend(entry.variables());
            used.has_others |= entry.inherits_env();
        }
        Ok(used)
    }
}

fn gather(key: &str, value: &Value, used: &mut UsedVariables) {
    let names = &mut used.names;
    match value {
        Value::Table(table) => table.iter().for_each(|(key, it)| gather(key, it, used)),
        Value::Array(items) => items.iter().for_each(|item| gather(key, item, used)),
        Value::Boolean(true) if key == "inherit_env" => used.has_others = true,
        Value::String(text) => {
            let Ok(mut text) = Text::parse(0, text) else {
                return;
            };
            match key {
                "command" => text = text.with_leading_variable(),
                "pass_env" => names.extend(text.as_literal().map(String::from)),
                _ => {}
            }
            names.extend(text.variables());
            if text.reads_vault() {
                names.extend(VAULT_VARIABLES.map(String::from));
            }
        }
        _ => {}
    }
}
