//! Our definitions of a server's tools, prompts and resources.

use std::sync::Arc;

use serde_json::json;
use toolrack_core::{Json, JsonObject, Origin, ToolDefinition};

use crate::filter::Filter;
use crate::offer::Roots;
use crate::session::RemoteDefinition;
use crate::settings::Settings;
use crate::{PLUGIN, clean_name};

impl Settings {
    /// `name` is ours for it, without the server's prefix.
    pub(super) fn tool(
        &self,
        name: &str,
        remote: RemoteDefinition,
        further: &[Filter],
    ) -> ToolDefinition {
        let (fields, original) = (&remote.fields, &*remote.name);
        let shown = match self.common.prefix {
            true => name,
            false => self.filter.written_name(original),
        };
        let mut description = String::from(fields.get_string("description").unwrap_or_default());
        // Other tools' descriptions, and the server's errors, use the original. Lock files hold
        // this sentence, so its wording may never change.
        if shown != original {
            let gap = if description.is_empty() { "" } else { "\n\n" };
            description += &format!("{gap}On its server this tool is called {original:?}.");
        }
        let is_detail =
            |key: &str| !matches!(key, "name" | "description" | "inputSchema" | "outputSchema");
        let mut definition = self
            .named(name, shown, original, description)
            .with_input_schema(remote.input_schema)
            .with_details(fields.filter(is_detail))
            .with_origin(Origin::Plugin(PLUGIN.to_owned()))
            .with_retry_safe(self.filter.is_retry_safe(original))
            .with_folders(Arc::clone(&self.folders))
            .with_any_folder(self.roots == Roots::Callers);
        let mut filters = std::iter::once(&self.filter).chain(further);
        if let Some(setting) = filters.find_map(|it| it.asked_by(original)) {
            definition = definition.with_approval(format!("servers.{}.{setting}", self.name));
        }
        let unrenamed = clean_name(original);
        if unrenamed != name {
            definition = definition.with_former_name(format!("{}__{unrenamed}", self.name));
        }
        if let Some(schema) = fields.get_object("outputSchema") {
            definition = definition.with_output_schema(schema);
        }
        definition
    }

    /// Its arguments become a schema, which is what rules, the lock and the command line read.
    pub(super) fn prompt(&self, name: &str, original: &str, fields: &JsonObject) -> ToolDefinition {
        let arguments = fields.get("arguments").and_then(|it| it.as_array());
        let (mut properties, mut required) = (Vec::new(), Vec::new());
        for argument in arguments.iter().flatten().flat_map(Json::as_object) {
            let Some(name) = argument.get_string("name").map(String::from) else {
                continue;
            };
            if argument
                .get("required")
                .is_some_and(|it| it.as_str() == "true")
            {
                required.push(name.clone());
            }
            let is_words = |key: &str| matches!(key, "title" | "description");
            let words = argument.filter(|key| is_words(key) && argument.get_string(key).is_some());
            properties.push((name, words.into()));
        }
        let schema = JsonObject::from_iter([
            ("type", json!("object").into()),
            ("properties", JsonObject::from_iter(properties).into()),
            ("required", json!(required).into()),
        ]);
        let description = fields.get_string("description").unwrap_or_default();
        self.named(name, original, original, description.into())
            .with_input_schema(schema)
            .with_details(fields.without("name"))
            .with_origin(Origin::Prompt)
            .with_read_only(true)
            .with_retry_safe(true)
    }

    pub(super) fn resource(&self, uri: &str) -> ToolDefinition {
        self.of_server(ToolDefinition::new([&self.name, uri].join("/"), ""), uri)
            .with_origin(Origin::Resource)
            .with_read_only(true)
            .with_retry_safe(true)
    }

    /// `shown` is what callers see if there is no prefix.
    fn named(
        &self,
        name: &str,
        shown: &str,
        original: &str,
        description: String,
    ) -> ToolDefinition {
        let definition = ToolDefinition::new(format!("{}__{name}", self.name), description);
        match self.common.prefix {
            true => self.of_server(definition, original),
            false => self.of_server(definition, original).with_alias(shown),
        }
    }

    fn of_server(&self, definition: ToolDefinition, original: &str) -> ToolDefinition {
        let definition = definition
            .with_server(&self.name, original)
            .with_max_duration(self.common.max_duration);
        self.address
            .iter()
            .cloned()
            .fold(definition, ToolDefinition::with_address)
    }
}
