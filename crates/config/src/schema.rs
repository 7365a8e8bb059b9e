//! The JSON Schema of `toolrack.toml`, made from the types that read it.

use schemars::Schema;
use schemars::generate::SchemaSettings;
use schemars::transform::RecursiveTransform;
use serde_json::Value;
use toolrack_core::Json;

use crate::Config;
use crate::sections::Document;

impl Config {
    /// The JSON Schema (draft-07) of `toolrack.toml`, for editors. It is the same in every build.
    ///
    /// It checks each key on its own. Only loading a file checks how its keys fit together.
    pub fn json_schema() -> Json {
        let mut settings = SchemaSettings::draft07();
        // First, since it uncovers `$ref`s that draft-07's own transforms must then see.
        settings
            .transforms
            .insert(0, Box::new(RecursiveTransform(fit_to_toml)));
        let schema = settings.into_generator().into_root_schema_for::<Document>();
        let mut schema = schema.to_value();
        // Any crate in the build may turn on serde_json's `preserve_order`.
        schema.sort_all_objects();
        schema.into()
    }
}

/// TOML has no null, so an optional key is just left out.
fn fit_to_toml(schema: &mut Schema) {
    let Some(keywords) = schema.as_object_mut() else {
        return;
    };
    // Formats such as `uint` are schemars' own, and some validators warn of them.
    keywords.retain(|keyword, value| keyword != "format" && !value.is_null());
    if let Some(Value::Array(types)) = keywords.get_mut("type") {
        types.retain(|name| name != "null");
        if let [only] = types.as_slice() {
            let only = only.clone();
            keywords.insert("type".into(), only);
        }
    }
    if let Some(Value::Array(branches)) = keywords.get("anyOf")
        && let [Value::Object(present), absent] = branches.as_slice()
        && absent["type"] == "null"
    {
        let present = present.clone();
        keywords.remove("anyOf");
        keywords.extend(present);
    }
}
