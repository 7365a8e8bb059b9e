//! The peers that `cargo xtask interop` installed, as command lines.

use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::process::{CommandLine, Listening};

pub(crate) const OLD: &str = "2025-11-25";
pub(crate) const NEW: &str = "2026-07-28";

pub(crate) fn target_dir() -> &'static Path {
    Path::new(env!("CARGO_TARGET_TMPDIR")).parent().unwrap()
}

fn installed(path: &str) -> PathBuf {
    let path = target_dir().join("installed").join(path);
    assert!(
        path.exists(),
        "{} is missing: run `cargo xtask interop`",
        path.display()
    );
    path
}

/// A program of `package`, which is installed only where `PATH` has none that is new enough.
pub(crate) fn program(package: &str, name: &str) -> PathBuf {
    let own = target_dir().join(format!("installed/{package}/bin/{name}"));
    if own.exists() { own } else { name.into() }
}

fn node() -> CommandLine {
    CommandLine::new(program("node", "node"))
}

/// Node, for a peer that would listen on every interface.
fn node_on_loopback() -> CommandLine {
    node().arg("--import").arg(installed("npm/loopback.ts"))
}

fn official(package: &str) -> PathBuf {
    installed(&format!(
        "npm/node_modules/@modelcontextprotocol/{package}/dist/index.js"
    ))
}

pub(crate) fn filesystem(root: &Path) -> CommandLine {
    node().arg(official("server-filesystem")).arg(root)
}

/// `transport` is `stdio`, `sse` or `streamableHttp`.
pub(crate) fn everything(transport: &str) -> CommandLine {
    node_on_loopback()
        .arg(official("server-everything"))
        .arg(transport)
}

pub(crate) fn memory() -> CommandLine {
    node().arg(official("server-memory"))
}

/// `npx` finds it among the packages of its working folder.
pub(crate) fn memory_by_npx() -> CommandLine {
    let npx = CommandLine::new(program("node", "npx")).cwd(&installed("npm"));
    npx.arg("mcp-server-memory")
}

pub(crate) fn git() -> CommandLine {
    CommandLine::new(installed("python/bin/mcp-server-git"))
}

pub(crate) fn uvx() -> CommandLine {
    CommandLine::new(installed("python/bin/uvx"))
}

/// Our server that tries what it is told to.
pub(crate) fn escape_server() -> CommandLine {
    CommandLine::new(installed("python/bin/python")).arg(installed("python/escape_server.py"))
}

/// Has the same as the Python package `escape-server`.
pub(crate) fn package_index() -> CommandLine {
    CommandLine::new(installed("python/bin/python")).arg(installed("python/package_index.py"))
}

pub(crate) fn sequential_thinking() -> CommandLine {
    node().arg(official("server-sequential-thinking"))
}

pub(crate) fn time() -> CommandLine {
    CommandLine::new(installed("python/bin/mcp-server-time")).arg("--local-timezone=UTC")
}

pub(crate) fn conformance() -> CommandLine {
    node_on_loopback().arg(official("conformance"))
}

/// Our server with all that the conformance suite asks for, on stdio.
pub(crate) fn conformance_server() -> CommandLine {
    node()
        .arg(installed("npm/conformance-server.ts"))
        .arg("stdio")
}

/// Our server whose tool `deploy` asks first, and then adds a line to `journal`.
pub(crate) fn deploy_server(transport: &str, journal: &Path) -> CommandLine {
    let server = node().arg(installed("npm/deploy-server.ts"));
    server.arg(transport).arg(journal)
}

/// The official TypeScript client, which follows `plan` and prints what it sees.
pub(crate) fn sdk_client(plan: &Value) -> CommandLine {
    let client = node().arg(installed("npm/sdk-client.ts"));
    client.arg(plan.to_string())
}

pub(crate) fn ai_sdk_client() -> CommandLine {
    node().arg(installed("npm/ai-sdk-client.ts"))
}

pub(crate) fn ag_ui_client() -> CommandLine {
    node().arg(installed("npm/ag-ui-client.ts"))
}

pub(crate) fn a2a_client() -> CommandLine {
    node().arg(installed("npm/a2a-client.ts"))
}

/// The AG-UI client, which takes a URL and what to say.
pub(crate) fn ag_ui_chat() -> CommandLine {
    node().arg(installed("npm/ag-ui-chat.ts"))
}

/// The A2A client, with A2UI's message processor.
pub(crate) fn a2ui_client() -> CommandLine {
    node().arg(installed("npm/a2ui-client.ts"))
}

/// Serves `examples/page`.
pub(crate) fn page_server() -> CommandLine {
    node().arg(installed("npm/page-server.ts"))
}

/// The config of `examples/page`.
pub(crate) fn page_config() -> PathBuf {
    installed("npm/page/toolrack.toml")
}

/// A person at that page, who takes its address and a file for a screenshot.
pub(crate) fn page_user() -> CommandLine {
    node().arg(installed("npm/page-user.ts"))
}

/// Our server on the TypeScript SDK. It takes `stdio` or `http`.
pub(crate) fn sdk_server() -> CommandLine {
    node().arg(installed("npm/sdk-server.ts"))
}

/// Our server on FastMCP. It takes `stdio`, `http` or `oauth`.
pub(crate) fn fastmcp_server() -> CommandLine {
    CommandLine::new(installed("python/bin/python")).arg(installed("python/fastmcp_server.py"))
}

/// Checks a file of definitions and messages against the model vendors' SDK types.
pub(crate) fn vendor_types() -> CommandLine {
    CommandLine::new(installed("python/bin/python")).arg(installed("python/vendor_types.py"))
}

/// Signs a request as botocore would.
pub(crate) fn aws_signature() -> CommandLine {
    CommandLine::new(installed("python/bin/python")).arg(installed("python/aws_signature.py"))
}

/// SmolLM2 on llama.cpp's server, which `cargo xtask real-model` installs.
pub(crate) fn llama_server() -> CommandLine {
    CommandLine::new(program("llama-server", "llama-server"))
        .args(["--host", "127.0.0.1", "--port", "0", "--offline"])
        .args(["--parallel", "1", "--threads", "1", "--model"])
        .arg(installed("smollm2/model.gguf"))
        .args(["--jinja", "--chat-template-file"])
        .arg(installed("python/tools_template.jinja"))
}

/// all-MiniLM-L6-v2, behind OpenAI's API for embeddings.
pub(crate) fn embeddings_server() -> CommandLine {
    CommandLine::new(installed("python/bin/python")).arg(installed("python/embeddings_server.py"))
}

/// `oidc-provider`. It takes the lifetime of its tokens in seconds.
pub(crate) fn issuer() -> CommandLine {
    node().arg(installed("npm/issuer.ts"))
}

/// A person in Chromium, who takes an address, chooses to `agree` or `cancel`, and writes `report`.
pub(crate) fn browser(choice: &str, report: &Path) -> CommandLine {
    let browser = node().arg(installed("npm/browser.ts"));
    browser.arg(choice).arg(report)
}

/// Starts a peer that prints `listening on PORT`, and returns it with the URL of `path`.
pub(crate) async fn listen(peer: &CommandLine, path: &str) -> Listening {
    Listening::start(peer, |line| {
        let port = line.strip_prefix("listening on ")?;
        Some(format!("http://127.0.0.1:{port}{path}"))
    })
    .await
}
