//! The tools that the official MCP conformance suite calls.
//!
//! `conformance_server ADDRESS` serves HTTP until Ctrl-C, and prints its URL as one line on stdout.
//! With no address it serves stdio.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use serde_json::json;
use toolrack_core::{
    Content, Error, FnTool, Output, Progress, Result, Runtime, Tool, ToolDefinition, ToolFeed,
    ToolSet,
};
use toolrack_http::Host;
use toolrack_protocol_mcp_server::McpServer;

/// A PNG of one transparent pixel.
const PIXEL: &[u8] =
    b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR\0\0\0\x01\0\0\0\x01\x08\x06\0\0\0\x1f\x15\xc4\x89\
    \0\0\0\nIDATx\x9cc\0\x01\0\0\x05\0\x01\r\n-\xb4\0\0\0\0IEND\xaeB`\x82";

/// A WAV of two silent samples.
const SILENCE: &[u8] = b"RIFF\x26\0\0\0WAVEfmt \x10\0\0\0\x01\0\x01\0\x40\x1f\0\0\x40\x1f\0\0\
    \x01\0\x08\0data\x02\0\0\0\x80\x80";

#[tokio::main]
async fn main() -> Result<()> {
    let server = McpServer::tools(tools()?);
    let Some(address) = std::env::args().nth(1) else {
        return server.serve_stdio().await;
    };
    let host = Host::bind(address);
    let listening = host.handle();
    let rack = Runtime::builder()
        .plugin(server)
        .plugin(host)
        .start()
        .await?;
    if let Some(address) = listening.address() {
        println!("http://{address}/mcp");
    }
    tokio::signal::ctrl_c().await?;
    rack.stop().await
}

fn tools() -> Result<ToolSet> {
    let text = || Content::from_text("This is a simple text response for testing.");
    let image = || Content::from_image(PIXEL, "image/png");
    let resource = || {
        let resource = json!({"uri": "test://note", "mimeType": "text/plain", "text": "A note."});
        Content::from_json(json!({"type": "resource", "resource": resource}))
    };
    let changing = ToolFeed::new();
    ToolSet::builder()
        .tool(fixed("test_simple_text", [text()]))
        .tool(fixed("test_image_content", [image()]))
        .tool(fixed(
            "test_audio_content",
            [Content::from_audio(SILENCE, "audio/wav")],
        ))
        .tool(fixed("test_embedded_resource", [resource()]))
        .tool(fixed(
            "test_multiple_content_types",
            [text(), image(), resource()],
        ))
        .tool(FnTool::new(
            "test_error_handling",
            "Always fails.",
            |(), _call| async { Err::<(), _>(Error::tool("this tool fails on purpose")) },
        ))
        .tool(with_progress())
        .tool(echo("test_custom_headers", header_schema()))
        .tool(echo("json_schema_2020_12_tool", contact_schema()))
        .tool(change_trigger(changing.clone()))
        .feed(changing)
        .build()
}

fn fixed(name: &str, blocks: impl IntoIterator<Item = Content>) -> FnTool {
    let output = Output::from_content(blocks);
    let definition = ToolDefinition::new(name, "Returns the same content every time.");
    FnTool::from_definition(definition, move |_call| {
        std::future::ready(Ok(output.clone()))
    })
}

fn echo(name: &str, schema: serde_json::Value) -> FnTool {
    let definition = ToolDefinition::new(name, "Returns its arguments.").with_input_schema(schema);
    FnTool::from_definition(definition, |call| async move {
        Ok(Output::from_text(call.arguments().as_str()))
    })
}

fn with_progress() -> FnTool {
    FnTool::new(
        "test_tool_with_progress",
        "Reports three steps.",
        |(), call| async move {
            for done in [0.0, 50.0, 100.0] {
                call.report(Progress::new(done).with_total(100.0));
                tokio::time::sleep(Duration::from_millis(50)).await;
            }
            Ok("done")
        },
    )
}

fn change_trigger(feed: ToolFeed) -> FnTool {
    let changes = AtomicU64::new(0);
    FnTool::new(
        "test_trigger_tool_change",
        "Changes the list.",
        move |(), _call| {
            let name = format!("unique_{}", changes.fetch_add(1, Ordering::Relaxed));
            feed.replace([Arc::new(fixed(&name, [])) as Arc<dyn Tool>]);
            async { Ok(name) }
        },
    )
}

fn header_schema() -> serde_json::Value {
    json!({
        "type": "object",
        "properties": {"region": {"type": "string", "x-mcp-header": "Region"}},
    })
}

/// The suite looks for these keywords under these names.
fn contact_schema() -> serde_json::Value {
    let string = json!({"type": "string"});
    let needs = |field: &str| json!({"required": [field]});
    json!({
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "type": "object",
        "$defs": {
            "address": {
                "$anchor": "addressDef",
                "type": "object",
                "properties": {"street": string, "city": string},
            },
        },
        "properties": {
            "name": string,
            "address": {"$ref": "#/$defs/address"},
            "contactMethod": {"type": "string", "enum": ["phone", "email"]},
            "phone": string,
            "email": string,
        },
        "allOf": [{"anyOf": [needs("phone"), needs("email")]}],
        "if": {"properties": {"contactMethod": {"const": "phone"}}, "required": ["contactMethod"]},
        "then": needs("phone"),
        "else": needs("email"),
        "additionalProperties": false,
    })
}
