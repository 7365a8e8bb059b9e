//! The checks that 2026-07-28 makes on each request.

use base64::{Engine, engine::general_purpose::STANDARD};
use serde_json::json;

use super::{Refusal, rpc::Request};
use crate::mcp::{Message, MockServer, Revision, json::Object};

const REVISION: &str = Revision::V2026_07_28.as_str();
const VERSION_KEY: &str = "io.modelcontextprotocol/protocolVersion";
const CAPABILITIES_KEY: &str = "io.modelcontextprotocol/clientCapabilities";

/// Whether this server treats this message by the rules of 2026-07-28.
pub(in crate::mcp) fn is_modern(server: &MockServer, message: &Message) -> bool {
    if !server.is_modern() || !server.is_legacy() {
        return !server.is_legacy();
    }
    let meta = Object::new(message.params().unwrap_or_default()).object("_meta");
    match message.method() {
        Some("initialize") => false,
        Some("server/discover") => true,
        _ => {
            meta.raw(VERSION_KEY).is_some()
                || message.header("mcp-protocol-version") == Some(REVISION)
        }
    }
}

pub(super) fn check(server: &MockServer, request: &Request, headers: bool) -> Result<(), Refusal> {
    let params = request.params();
    if request.method == "initialize" {
        return Err(unsupported(
            server,
            &params.string("protocolVersion").unwrap_or_default(),
        ));
    }
    let meta = params.object("_meta");
    let missing = |key| Refusal::new(400, -32602, format!("Invalid params: _meta lacks {key}"));
    let version = meta
        .string(VERSION_KEY)
        .ok_or_else(|| missing(VERSION_KEY))?;
    if headers {
        expect_header(&request.message, "MCP-Protocol-Version", Some(&version))?;
    }
    if version != REVISION || !server.is_modern() {
        return Err(unsupported(server, &version));
    }
    if !meta
        .raw(CAPABILITIES_KEY)
        .is_some_and(|raw| raw.starts_with('{'))
    {
        return Err(missing(CAPABILITIES_KEY));
    }
    if headers {
        check_headers(server, request)
    } else {
        Ok(())
    }
}

pub(super) fn supported_versions(server: &MockServer) -> Vec<&'static str> {
    let mut versions: Vec<_> = server
        .revisions
        .iter()
        .map(|revision| revision.as_str())
        .collect();
    versions.sort_unstable_by(|a, b| b.cmp(a));
    versions
}

fn unsupported(server: &MockServer, requested: &str) -> Refusal {
    let supported = supported_versions(server);
    let message = format!(
        "Unsupported protocol version; supported: {}",
        supported.join(", ")
    );
    Refusal::new(400, -32022, message)
        .data(json!({"supported": supported, "requested": requested}).to_string())
}

fn check_headers(server: &MockServer, request: &Request) -> Result<(), Refusal> {
    let (message, params) = (&request.message, request.params());
    expect_header(message, "Mcp-Method", Some(&request.method))?;
    let name = match request.method.as_str() {
        "tools/call" | "prompts/get" => params.string("name"),
        "resources/read" => params.string("uri"),
        _ => return Ok(()),
    };
    expect_header(message, "Mcp-Name", name.as_deref())?;
    match name.and_then(|name| server.find_tool(&name)) {
        Some(tool) if request.method == "tools/call" => {
            let schema = Object::new(tool.definition()).object("inputSchema");
            check_params(message, &schema, &params.object("arguments"), 0)
        }
        _ => Ok(()),
    }
}

fn check_params(
    message: &Message,
    schema: &Object<'_>,
    arguments: &Object<'_>,
    depth: usize,
) -> Result<(), Refusal> {
    const MAX_DEPTH: usize = 64;
    let properties = schema.object("properties");
    for key in properties.keys() {
        let property = properties.object(key);
        if let Some(suffix) = property.string("x-mcp-header") {
            let header = format!("Mcp-Param-{suffix}");
            let raw = arguments.raw(key).filter(|raw| *raw != "null");
            let number = |text: Option<&str>| text?.parse::<f64>().ok();
            if number(raw).is_none() || number(raw) != number(message.header(&header)) {
                expect_header(message, &header, arguments.string(key).as_deref().or(raw))?;
            }
        }
        if depth < MAX_DEPTH {
            check_params(message, &property, &arguments.object(key), depth + 1)?;
        }
    }
    Ok(())
}

fn expect_header(message: &Message, name: &str, expected: Option<&str>) -> Result<(), Refusal> {
    let sent = message.header(name);
    if sent.map(decode) == expected.map(|value| Some(value.to_owned())) {
        return Ok(());
    }
    let show = |value: Option<&str>| value.map_or("nothing".into(), |value| format!("{value:?}"));
    let text = format!(
        "Header mismatch: {name} has {}, the body {}",
        show(sent),
        show(expected)
    );
    Err(Refusal::new(400, -32020, text))
}

fn decode(value: &str) -> Option<String> {
    match value
        .strip_prefix("=?base64?")
        .and_then(|rest| rest.strip_suffix("?="))
    {
        Some(encoded) => String::from_utf8(STANDARD.decode(encoded).ok()?).ok(),
        None => value.is_ascii().then(|| value.to_owned()),
    }
}
