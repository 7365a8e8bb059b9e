//! The server span of a call, by OpenTelemetry's MCP conventions.
//!
//! `toolrack-otel` knows these spans by this module's path.

use toolrack_mcp_wire::RequestSpan;
use tracing::Instrument;
use tracing::field::{Empty, display};

use crate::handler::Handler;
use crate::reply::Reply;
use crate::request::{Kind, Request, excerpt};

/// Codes that the conventions do not count as the server's error: a request that cannot be parsed
/// or is invalid, an unknown method, invalid parameters, an unknown resource.
const CALLERS_FAULTS: [i64; 5] = [-32700, -32600, -32601, -32602, -32002];

/// Gives `None`, at no cost, unless somebody subscribes.
pub(crate) fn start(handler: &Handler, request: &Request) -> Option<RequestSpan> {
    let (tools, is_http) = (&handler.view.tools, !handler.sink.is_stream());
    let span = tracing::info_span!(
        "tools/call",
        otel.name = Empty,
        otel.kind = "server",
        otel.status_code = Empty,
        mcp.method.name = &*request.method(),
        mcp.protocol.version = Empty,
        gen_ai.operation.name = (request.kind == Kind::Call).then_some("execute_tool"),
        gen_ai.tool.name = Empty,
        gen_ai.prompt.name = Empty,
        jsonrpc.request.id = Empty,
        network.transport = if is_http { "tcp" } else { "pipe" },
        network.protocol.name = is_http.then_some("http"),
        rpc.response.status_code = Empty,
        "error.type" = Empty,
    );
    if span.is_disabled() {
        return None;
    }
    let id = request.id.as_string().unwrap_or(request.id.as_str().into());
    span.record("jsonrpc.request.id", excerpt(&id));
    span.record("mcp.protocol.version", handler.revision_of(request));
    // A name that the caller made up must not become a span's name or a metric's label.
    let (set, field) = match request.kind {
        Kind::Get => (&handler.view.prompts, "gen_ai.prompt.name"),
        _ => (tools, "gen_ai.tool.name"),
    };
    let is_listed = |name: &str| match request.kind {
        Kind::Read => false,
        Kind::Call if handler.view.menu_with(name).is_some() => true,
        _ => set.list().get(name).is_some(),
    };
    match request.subject().filter(|name| is_listed(name)) {
        Some(name) => span
            .record("otel.name", format!("{} {name}", request.method()))
            .record(field, &*name),
        None => span.record("otel.name", &*request.method()),
    };
    if let Some((propagator, meta)) = tools.propagator().zip(request.meta.as_ref()) {
        propagator.extract(meta, &span);
    }
    Some(RequestSpan(span))
}

pub(crate) async fn around(mut span: RequestSpan, work: impl Future<Output = Reply>) -> Reply {
    let reply = work.instrument(span.0.clone()).await;
    match reply.error_code() {
        Some(code) => {
            span.0.record("rpc.response.status_code", display(code));
            span.end(Some(code).filter(|code| !CALLERS_FAULTS.contains(code)));
        }
        None => span.end(reply.is_tool_error().then_some("tool_error")),
    }
    reply
}
