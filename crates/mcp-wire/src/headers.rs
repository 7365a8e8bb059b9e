//! The HTTP headers that repeat parts of a message.

use std::borrow::Cow;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use http::{HeaderName, HeaderValue};
use serde_json::Value;
use toolrack_core::Json;

/// `MCP-Protocol-Version`.
pub const PROTOCOL_VERSION: HeaderName = HeaderName::from_static("mcp-protocol-version");
/// `Mcp-Session-Id`.
pub const SESSION_ID: HeaderName = HeaderName::from_static("mcp-session-id");
/// `Mcp-Method`.
pub const METHOD: HeaderName = HeaderName::from_static("mcp-method");
/// `Mcp-Name`.
pub const NAME: HeaderName = HeaderName::from_static("mcp-name");

const MARK: &str = "x-mcp-header";

/// Each mark costs a pass over a call's arguments, and servers commonly take 100 headers in all.
const MAX_MARKS: usize = 100;

/// `text` as a header value: itself if that is safe, else `=?base64?...?=`.
pub fn encode_value(text: &str) -> HeaderValue {
    let printable = text.bytes().all(|byte| matches!(byte, b' '..=b'~'));
    let looks_wrapped = text.starts_with("=?base64?") && text.ends_with("?=");
    let plain = printable && text.trim() == text && !looks_wrapped;
    let text = if plain {
        Cow::Borrowed(text)
    } else {
        Cow::Owned(format!("=?base64?{}?=", STANDARD.encode(text)))
    };
    // Both forms are printable ASCII.
    HeaderValue::from_str(&text).unwrap_or(HeaderValue::from_static(""))
}

/// The text that a header value stands for, unless it is malformed.
pub fn decode_value(value: &HeaderValue) -> Option<Cow<'_, str>> {
    let text = value.to_str().ok()?;
    let Some(encoded) = wrapped(text) else {
        return Some(Cow::Borrowed(text));
    };
    let bytes = STANDARD.decode(encoded).ok()?;
    String::from_utf8(bytes).ok().map(Cow::Owned)
}

fn wrapped(text: &str) -> Option<&str> {
    text.strip_prefix("=?base64?")?.strip_suffix("?=")
}

/// The arguments that a tool's schema marks with `x-mcp-header`.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct ParamHeaders(Vec<(HeaderName, Vec<String>)>);

impl ParamHeaders {
    /// Finds the marks in an input schema, or says which rule of the specification one breaks.
    pub fn from_schema(schema: &Json) -> Result<Self, String> {
        let mut found = Self::default();
        if schema.as_str().contains(MARK) {
            let schema: Value = schema.parse().map_err(|error| error.to_string())?;
            found.visit(&schema, Some(&[]))?;
        }
        Ok(found)
    }

    /// Whether no argument is marked.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Each `Mcp-Param-*` header, with the argument that it repeats, if that is there.
    pub fn arguments<'a>(
        &'a self,
        arguments: &'a Json,
    ) -> impl Iterator<Item = (&'a HeaderName, Option<Json>)> {
        self.0.iter().map(|(header, path)| {
            let step = |at: Json, key: &String| at.as_object()?.get(key);
            (header, path.iter().try_fold(arguments.clone(), step))
        })
    }

    /// `path` is the chain of `properties` that leads here, or `None` if anything else does.
    fn visit(&mut self, schema: &Value, path: Option<&[&str]>) -> Result<(), String> {
        let fields = match schema {
            Value::Object(fields) => fields,
            Value::Array(each) => return each.iter().try_for_each(|one| self.visit(one, None)),
            _ => return Ok(()),
        };
        for (keyword, value) in fields {
            match (keyword.as_str(), value) {
                (MARK, _) => self.add(value, &schema["type"], path)?,
                ("properties", Value::Object(properties)) => {
                    for (name, property) in properties {
                        let path = path.map(|path| [path, &[name.as_str()]].concat());
                        self.visit(property, path.as_deref())?;
                    }
                }
                // The keys of these are names, not keywords.
                (
                    "$defs" | "definitions" | "patternProperties" | "dependentSchemas"
                    | "dependencies",
                    Value::Object(named),
                ) => named.values().try_for_each(|one| self.visit(one, None))?,
                // These hold data, in which the mark means nothing.
                ("default" | "const" | "enum" | "examples" | "dependentRequired", _) => {}
                _ => self.visit(value, None)?,
            }
        }
        Ok(())
    }

    fn add(&mut self, mark: &Value, kind: &Value, path: Option<&[&str]>) -> Result<(), String> {
        let broken = |rule: &str| format!("its `{MARK}` of {mark} {rule}");
        let header = mark
            .as_str()
            .filter(|name| !name.is_empty())
            .and_then(|name| HeaderName::try_from(format!("mcp-param-{name}")).ok())
            .ok_or_else(|| broken("is not a header name"))?;
        let path = path
            .filter(|path| !path.is_empty())
            .ok_or_else(|| broken("is not on a property that `properties` alone leads to"))?;
        let kinds = kind
            .as_array()
            .map_or(std::slice::from_ref(kind), Vec::as_slice);
        let mut kinds = kinds
            .iter()
            .filter(|kind| *kind != "null" || kinds.len() == 1);
        if !kinds.all(|kind| matches!(kind.as_str(), Some("string" | "integer" | "boolean"))) {
            return Err(broken("is not on a string, integer or boolean"));
        }
        if self.0.iter().any(|(known, _)| *known == header) {
            return Err(broken("is used twice"));
        }
        if self.0.len() == MAX_MARKS {
            return Err(broken(&format!("is one more than the {MAX_MARKS} allowed")));
        }
        let path = path.iter().map(|&key| key.to_owned());
        self.0.push((header, path.collect()));
        Ok(())
    }
}

/// The text that a header repeats `value` as, if it can.
pub fn header_text(value: &Json) -> Option<String> {
    if let Some(text) = value.as_string() {
        return Some(text.into_owned());
    }
    let text = value.as_str();
    match text.parse::<f64>() {
        Ok(0.0) => Some("0".to_owned()),
        // An integer may be written `42.0` or `4.2e1`; its header is `42`.
        Ok(number) if text.contains(['.', 'e', 'E']) => Some(number.to_string()),
        Ok(_) => Some(text.to_owned()),
        Err(_) => matches!(text, "true" | "false").then(|| text.to_owned()),
    }
}
