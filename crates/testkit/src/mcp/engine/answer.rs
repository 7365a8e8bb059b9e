//! The answers of a server that follows the specification, and its faulty ways of paging.

use std::sync::Arc;

use serde_json::json;

use super::{Frame, Refusal, forward_notices, modern, rpc::notification, script::Exchange};
use crate::mcp::{Event, Fault, MockServer, MockTool, Revision, json::quote};

pub(super) async fn normally(exchange: &mut Exchange) {
    if let Err(refusal) = try_normally(exchange).await {
        exchange.refuse(&refusal).await;
    }
}

async fn try_normally(exchange: &mut Exchange) -> Result<(), Refusal> {
    let server = exchange.state.server();
    if exchange.is_modern {
        modern::check(
            &server,
            &exchange.request,
            exchange.link.is_streamable_http(),
        )?;
    } else {
        check_legacy(&server, exchange)?;
    }
    let members = match (exchange.request.method.as_str(), exchange.is_modern) {
        ("tools/call", _) => return call_tool(&server, exchange).await,
        ("initialize", false) => return initialize(&server, exchange).await,
        ("subscriptions/listen", true) => {
            listen(exchange).await;
            return Ok(());
        }
        ("ping", false) => String::new(),
        ("server/discover", true) => discover(&server, exchange),
        ("tools/list", _) => list_tools(&server, exchange)?,
        ("resources/list", _) => list_resources(&server),
        ("resources/read", _) => read_resource(&server, exchange)?,
        (method, is_modern) => {
            let status = if is_modern { 404 } else { 200 };
            return Err(Refusal::new(
                status,
                -32601,
                format!("Method not found: {method}"),
            ));
        }
    };
    let has_hints = exchange.is_modern && !exchange.state.has_fault(&Fault::NoCacheHints);
    let hints = if has_hints {
        r#","ttlMs":0,"cacheScope":"public""#
    } else {
        ""
    };
    exchange.complete(&format!("{members}{hints}")).await;
    Ok(())
}

fn check_legacy(server: &MockServer, exchange: &Exchange) -> Result<(), Refusal> {
    let method = exchange.request.method.as_str();
    let is_http = exchange.link.is_streamable_http();
    if method == "initialize" || (!is_http && matches!(method, "ping" | "server/discover")) {
        return Ok(());
    }
    if !exchange.was_initialized && !exchange.link.peer.stateless {
        return Err(Refusal::new(
            400,
            -32000,
            "Bad Request: no session; send initialize first",
        ));
    }
    match exchange.request.message.header("mcp-protocol-version") {
        Some(sent) if is_http && !server.legacy_revisions().any(|own| own.as_str() == sent) => {
            Err(Refusal::new(
                400,
                -32000,
                format!("Bad Request: unsupported version {sent}"),
            ))
        }
        _ => Ok(()),
    }
}

async fn initialize(server: &MockServer, exchange: &mut Exchange) -> Result<(), Refusal> {
    let invalid = || Refusal::new(200, -32602, "Invalid params: no protocolVersion");
    let requested = exchange
        .request
        .params()
        .string("protocolVersion")
        .ok_or_else(invalid)?;
    let revision = server
        .legacy_revisions()
        .max_by_key(|revision| (revision.as_str() == requested, *revision))
        .ok_or_else(invalid)?;
    let (state, peer) = (Arc::clone(&exchange.state), Arc::clone(&exchange.link.peer));
    state.record(Event::Handshake(revision));
    let pipe = peer.pipe.clone().filter(|_| !exchange.was_initialized);
    let listener = pipe.map(|pipe| (state.listen_for_notices(), pipe));

    let members = format!(
        r#""protocolVersion":"{revision}","capabilities":{},"serverInfo":{}"#,
        capabilities(server),
        server_info(server)
    );
    exchange.complete(&members).await;
    if let Some((notices, pipe)) = listener {
        state.spawn(
            &exchange.link.process.ended,
            forward_notices(notices, peer, pipe, "{}"),
        );
    }
    Ok(())
}

fn discover(server: &MockServer, exchange: &Exchange) -> String {
    exchange
        .state
        .record(Event::Handshake(Revision::V2026_07_28));
    format!(
        r#""supportedVersions":{},"capabilities":{},"_meta":{{"io.modelcontextprotocol/serverInfo":{}}}"#,
        json!(modern::supported_versions(server)),
        capabilities(server),
        server_info(server)
    )
}

fn capabilities(server: &MockServer) -> &str {
    match &server.capabilities {
        Some(capabilities) => capabilities,
        None if server.resources.is_empty() => r#"{"tools":{"listChanged":true}}"#,
        None => r#"{"tools":{"listChanged":true},"resources":{}}"#,
    }
}

fn server_info(server: &MockServer) -> serde_json::Value {
    json!({"name": server.name, "version": env!("CARGO_PKG_VERSION")})
}

async fn listen(exchange: &mut Exchange) {
    let Exchange {
        state,
        request,
        link,
        ..
    } = &*exchange;
    let ended = state.subscriptions_ended();
    let filter = request.params().object("notifications");
    let wants_tools = filter.raw("toolsListChanged") == Some("true");
    let notices = wants_tools.then(|| state.listen_for_notices());
    let meta = format!(
        r#""_meta":{{"io.modelcontextprotocol/subscriptionId":{}}}"#,
        request.id
    );
    let granted = if wants_tools {
        r#"{"toolsListChanged":true}"#
    } else {
        "{}"
    };
    let params = format!(r#"{{{meta},"notifications":{granted}}}"#);
    let acknowledged = notification("notifications/subscriptions/acknowledged", &params);
    link.send(Frame::Message(acknowledged)).await;

    let until_client_is_gone = async {
        match notices {
            Some(notices) => {
                let params = format!("{{{meta}}}");
                forward_notices(notices, Arc::clone(&link.peer), link.out.clone(), &params).await;
            }
            None => link.peer.gone.cancelled().await,
        }
    };
    if ended
        .run_until_cancelled(until_client_is_gone)
        .await
        .is_none()
    {
        exchange.complete(&meta).await;
    }
}

async fn call_tool(server: &MockServer, exchange: &mut Exchange) -> Result<(), Refusal> {
    let call = exchange.call();
    let tool = server
        .find_tool(call.tool())
        .ok_or_else(|| Refusal::new(200, -32602, format!("Unknown tool: {}", call.tool())))?;
    exchange.state.record(Event::Call(call));
    exchange.run_tool(&tool.steps).await;
    Ok(())
}

fn list_tools(server: &MockServer, exchange: &Exchange) -> Result<String, Refusal> {
    let all = server.tools.as_slice();
    let cursor = exchange.request.params().string("cursor");
    let cursor = cursor.as_deref();
    let (first_half, second_half) = all.split_at(all.len().div_ceil(2));
    let faulty = exchange.state.fault(|fault| match fault {
        Fault::CursorCycle => Some((
            all,
            Some(if cursor == Some("a") { "b" } else { "a" }.into()),
        )),
        Fault::EndlessCursor => Some((all, Some(exchange.state.fresh_id()))),
        Fault::EmptyCursorForever => Some((all, Some(String::new()))),
        Fault::EmptyCursorSecondPage if cursor == Some("") => Some((second_half, None)),
        Fault::EmptyCursorSecondPage => Some((first_half, Some(String::new()))),
        _ => None,
    });
    let (tools, next) = faulty.map_or_else(|| page(server, cursor), Ok)?;
    let tools: Vec<_> = tools.iter().map(MockTool::definition).collect();
    let next = next
        .map(|next| format!(r#","nextCursor":{}"#, quote(&next)))
        .unwrap_or_default();
    Ok(format!(r#""tools":[{}]{next}"#, tools.join(",")))
}

fn page<'a>(
    server: &'a MockServer,
    cursor: Option<&str>,
) -> Result<(&'a [MockTool], Option<String>), Refusal> {
    let start: usize = cursor
        .map_or(Ok(0), str::parse)
        .map_err(|_| Refusal::new(200, -32602, "Invalid params: unknown cursor"))?;
    let rest = server.tools.get(start..).unwrap_or_default();
    let size = server
        .page_size
        .unwrap_or(usize::MAX)
        .max(1)
        .min(rest.len());
    Ok((
        &rest[..size],
        (size < rest.len()).then(|| (start + size).to_string()),
    ))
}

fn list_resources(server: &MockServer) -> String {
    let entries = server
        .resources
        .iter()
        .map(|entry| json!({"uri": entry.uri, "name": entry.uri}));
    format!(r#""resources":{}"#, entries.collect::<serde_json::Value>())
}

fn read_resource(server: &MockServer, exchange: &Exchange) -> Result<String, Refusal> {
    let uri = exchange.request.params().string("uri").unwrap_or_default();
    match server
        .resources
        .iter()
        .rfind(|resource| resource.uri == uri)
    {
        Some(resource) => Ok(format!(r#""contents":{}"#, resource.contents)),
        None => {
            let code = if exchange.is_modern { -32602 } else { -32002 };
            Err(Refusal::new(200, code, "Resource not found").data(json!({"uri": uri}).to_string()))
        }
    }
}
