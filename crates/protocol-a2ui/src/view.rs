//! What the model writes. These comments are the descriptions in its schema.
//!
//! Texts have no `maxLength`, which llama.cpp would spell out in its grammar. The screen caps them.

use std::collections::HashSet;

use schemars::JsonSchema;
use serde::Deserialize;
use toolrack_core::{Error, ErrorKind, Result};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct View {
    #[schemars(length(min = 1))]
    pub(crate) title: String,
    #[serde(default)]
    pub(crate) text: String,
    /// The entries of a list.
    #[serde(default)]
    #[schemars(length(max = 100))]
    pub(crate) items: Vec<Item>,
    /// The inputs of a form.
    #[serde(default)]
    #[schemars(length(max = 50))]
    pub(crate) fields: Vec<Field>,
    /// Each sends the form's values. The first is the main one. A form with none gets "Submit".
    #[serde(default)]
    #[schemars(length(max = 10))]
    pub(crate) buttons: Vec<Button>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(inline)]
pub(crate) struct Item {
    #[schemars(length(min = 1))]
    pub(crate) title: String,
    #[serde(default)]
    pub(crate) text: String,
    /// Each sends the entry's title and position.
    #[serde(default)]
    #[schemars(length(max = 3))]
    pub(crate) buttons: Vec<Button>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(inline)]
pub(crate) struct Button {
    #[schemars(length(min = 1))]
    pub(crate) label: String,
    /// The name that you get back when it is pressed.
    #[schemars(length(min = 1))]
    pub(crate) action: String,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(inline)]
pub(crate) struct Field {
    /// The name that you get its value under.
    #[schemars(pattern("^[A-Za-z][A-Za-z0-9_]{0,63}$"))]
    pub(crate) name: String,
    #[schemars(length(min = 1))]
    pub(crate) label: String,
    /// By default `text`, or `choice` if there are `options`.
    #[serde(default)]
    #[schemars(with = "Kind")]
    kind: Option<Kind>,
    /// For `choice` and `multiple_choice`.
    #[serde(default)]
    #[schemars(length(max = 100), inner(length(min = 1)))]
    pub(crate) options: Vec<String>,
    /// What it starts with: text, an option, a date or time in ISO 8601, or "true" for a checkbox.
    #[serde(default)]
    pub(crate) value: String,
    #[serde(default)]
    pub(crate) required: bool,
}

#[derive(Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[schemars(inline)]
pub(crate) enum Kind {
    Text,
    LongText,
    Number,
    Checkbox,
    Choice,
    MultipleChoice,
    Date,
    Time,
    DateTime,
}

impl View {
    /// Finds what the schema cannot.
    pub(crate) fn check(&self) -> Result<()> {
        let mut names = HashSet::new();
        for field in &self.fields {
            let is_repeated = !names.insert(&field.name);
            let repeat = is_repeated.then_some("another field has that name");
            if let Some(problem) = repeat.or_else(|| field.problem()) {
                let message = format!("nothing was shown: the field `{}`: {problem}", field.name);
                return Err(Error::new(ErrorKind::InvalidArguments, message));
            }
        }
        Ok(())
    }
}

impl Field {
    pub(crate) fn kind(&self) -> Kind {
        self.kind.unwrap_or(match self.options.is_empty() {
            true => Kind::Text,
            false => Kind::Choice,
        })
    }

    fn problem(&self) -> Option<&'static str> {
        let (kind, value, options) = (self.kind(), &self.value, &self.options);
        let is_choice = matches!(kind, Kind::Choice | Kind::MultipleChoice);
        // A browser drops a date or time that is written in any other way.
        let has_shape = |shape| value.replace(|it: char| it.is_ascii_digit(), "0") == shape;
        Some(match kind {
            _ if is_choice && options.is_empty() => "a choice needs `options`",
            _ if !is_choice && !options.is_empty() => "only a choice has `options`",
            _ if HashSet::<&String>::from_iter(options).len() < options.len() => {
                "two of its `options` are the same"
            }
            _ if value.is_empty() => return None,
            _ if is_choice && !options.contains(value) => "its `value` is none of its `options`",
            Kind::Checkbox if value.parse::<bool>().is_err() => {
                r#"its `value` is "true" or "false""#
            }
            Kind::Number if !value.parse().is_ok_and(f64::is_finite) => "its `value` is no number",
            Kind::Date if !has_shape("0000-00-00") => "write its `value` as YYYY-MM-DD",
            Kind::Time if !has_shape("00:00") => "write its `value` as HH:MM",
            Kind::DateTime if !has_shape("0000-00-00T00:00") => {
                "write its `value` as YYYY-MM-DDTHH:MM"
            }
            _ => return None,
        })
    }
}
