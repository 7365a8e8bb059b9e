//! The words that a server's keys take.

use schemars::{Schema, SchemaGenerator};
use toolrack_protocol_mcp_client::{Offer, Protocol, Start, Transport};

use crate::text::{SettingValue, choice};

impl SettingValue for Transport {
    fn parse(text: &str) -> Result<Self, &'static str> {
        match text.trim().to_lowercase().as_str() {
            "stdio" => Ok(Self::Stdio),
            "http" => Ok(Self::Http),
            "sse" => Ok(Self::Sse),
            _ => Err(r#"expected "stdio", "http" or "sse""#),
        }
    }

    fn schema(generator: &mut SchemaGenerator) -> Schema {
        choice(generator, ["stdio", "http", "sse"])
    }
}

impl SettingValue for Start {
    fn parse(text: &str) -> Result<Self, &'static str> {
        match text.trim().to_lowercase().as_str() {
            "eager" => Ok(Self::Eager),
            "lazy" => Ok(Self::Lazy),
            _ => Err(r#"expected "eager" or "lazy""#),
        }
    }

    fn schema(generator: &mut SchemaGenerator) -> Schema {
        choice(generator, ["eager", "lazy"])
    }
}

impl SettingValue for Offer {
    fn parse(text: &str) -> Result<Self, &'static str> {
        let offer = text.trim().to_lowercase().parse();
        offer.or(Err(r#"expected "tools", "prompts" or "resources""#))
    }

    fn schema(generator: &mut SchemaGenerator) -> Schema {
        choice(generator, ["tools", "prompts", "resources"])
    }
}

impl SettingValue for Protocol {
    fn parse(text: &str) -> Result<Self, &'static str> {
        let protocol = text.trim().to_lowercase().parse();
        protocol.or(Err(concat!(
            r#"expected "2026-07-28", "2025-11-25", "2025-06-18", "2025-03-26", "2024-11-05" "#,
            r#"or "auto""#,
        )))
    }

    fn schema(generator: &mut SchemaGenerator) -> Schema {
        choice(generator, Self::ALL.iter().map(|it| it.as_str()))
    }
}
