//! The variables that a config reads.

use std::collections::BTreeSet;

use toml::Value;
use toolrack_core::Result;

use crate::Config;
use crate::text::Text;

const VAULT_VARIABLES: [&str; 3] = ["VAULT_ADDR", "VAULT_NAMESPACE", "VAULT_TOKEN"];

impl Config {
    /// The names of the variables that the file and its imports refer to or hand on.
    pub async fn referenced_variables(&self) -> Result<BTreeSet<String>> {
        let mut names = BTreeSet::new();
        if let Some(root) = self.written(&[]) {
            gather("", root, &mut names);
        }
        let entries = self.imported().await?.entries.values();
        names.extend(entries.flat_map(|entry| entry.variables()));
        Ok(names)
    }
}

fn gather(key: &str, value: &Value, names: &mut BTreeSet<String>) {
    match value {
        Value::Table(table) => table.iter().for_each(|(key, it)| gather(key, it, names)),
        Value::Array(items) => items.iter().for_each(|item| gather(key, item, names)),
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
