//! Values that are written as strings, such as durations.

use std::any::type_name;
use std::borrow::Cow;
use std::marker::PhantomData;
use std::time::Duration;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Deserializer, de};
use serde_json::Value;

use super::Text;

/// A type that a string in the file can stand for.
pub(crate) trait SettingValue: Sized {
    /// The error says what was expected. It must not quote `text`, which may be a secret that a
    /// mistaken reference brought in.
    fn parse(text: &str) -> Result<Self, &'static str>;

    /// What editors are to offer and accept, references included.
    fn schema(generator: &mut SchemaGenerator) -> Schema;
}

/// A [`Text`] that stands for a `T`. One with no references is checked as the file is loaded.
#[derive(Debug, Clone)]
pub(crate) struct Setting<T>(Text, PhantomData<fn() -> T>);

impl<T> Setting<T> {
    pub(crate) fn text(&self) -> &Text {
        &self.0
    }
}

impl<'de, T: SettingValue> Deserialize<'de> for Setting<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let text = Text::deserialize(deserializer)?;
        if let Some(literal) = text.as_literal() {
            T::parse(literal).map_err(de::Error::custom)?;
        }
        Ok(Self(text, PhantomData))
    }
}

impl<T: SettingValue> JsonSchema for Setting<T> {
    fn inline_schema() -> bool {
        true
    }

    fn schema_name() -> Cow<'static, str> {
        format!("Setting<{}>", type_name::<T>()).into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        T::schema(generator)
    }
}

impl SettingValue for Duration {
    fn parse(text: &str) -> Result<Self, &'static str> {
        const YEAR: Duration = Duration::from_secs(365 * 24 * 60 * 60);
        // humantime reads `M` as months, which nobody who writes "10M" here means.
        let duration = humantime::parse_duration(&text.trim().to_lowercase())
            .map_err(|_| r#"expected a duration with a unit, such as "500ms", "30s" or "10m""#)?;
        if duration.is_zero() || duration > YEAR {
            return Err("expected a duration above zero and up to 365 days");
        }
        Ok(duration)
    }

    fn schema(generator: &mut SchemaGenerator) -> Schema {
        generator.subschema_for::<WrittenDuration>()
    }
}

struct WrittenDuration;

impl JsonSchema for WrittenDuration {
    fn schema_name() -> Cow<'static, str> {
        "Duration".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({
            "description": "A duration with a unit, up to 365 days, or a `${…}` reference.",
            "type": "string",
            "pattern": r"^ *([0-9][0-9. ]*[A-Za-zµ]+ *)+$|\$\{",
            "examples": ["500ms", "30s", "10m", "1h"],
        })
    }
}

/// A duration for which none at all makes sense.
#[derive(Debug, Clone, Copy)]
pub(crate) struct MayBeZero(pub(crate) Duration);

impl SettingValue for MayBeZero {
    fn parse(text: &str) -> Result<Self, &'static str> {
        match humantime::parse_duration(text.trim()) {
            Ok(Duration::ZERO) => Ok(Self(Duration::ZERO)),
            _ => Duration::parse(text).map(Self),
        }
    }

    fn schema(generator: &mut SchemaGenerator) -> Schema {
        json_schema!({ "anyOf": [Duration::schema(generator), { "enum": [0, "0"] }] })
    }
}

/// One of `values`, or a reference that may give one.
pub(crate) fn choice(
    generator: &mut SchemaGenerator,
    values: impl IntoIterator<Item: Into<Value>>,
) -> Schema {
    let values = Value::from_iter(values);
    json_schema!({ "anyOf": [{ "enum": values }, generator.subschema_for::<Reference>()] })
}

struct Reference;

impl JsonSchema for Reference {
    fn schema_name() -> Cow<'static, str> {
        "Reference".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({
            "description": "`${NAME}`, `${NAME:-fallback}`, `${file:PATH}` or `${vault:PATH#KEY}`.",
            "type": "string",
            "pattern": r"\$\{",
        })
    }
}
