//! Finds out whether runtimes would take a turn, without sending one.

use std::time::Duration;

use futures_util::future::join_all;
use serde::Serialize;
use tokio::net::TcpStream;
use toolrack_core::{Error, ErrorKind, Result};
use url::Url;

use crate::Project;
use crate::connect::TurnTool;
use crate::runtime::{McpRuntime, Runtime, Target};

const REACH: Duration = Duration::from_secs(5);

/// How many servers are started side by side.
const AT_ONCE: usize = 16;

/// What a check found. It serialises as `{ok, runtimes}`.
#[derive(Debug, Clone, Serialize)]
pub struct CheckReport {
    ok: bool,
    runtimes: Vec<RuntimeCheck>,
}

/// What a check found of one runtime. It serialises with its methods' names as keys, except that
/// `runtime_type` is `type`.
#[derive(Debug, Clone, Serialize)]
pub struct RuntimeCheck {
    runtime: String,
    #[serde(rename = "type")]
    runtime_type: Option<String>,
    status: CheckStatus,
    transport: Option<&'static str>,
    tool: Option<String>,
    protocol: Option<String>,
    failed_step: Option<CheckStep>,
    error: Option<Error>,
    warnings: Vec<String>,
}

/// How the check of one runtime ended.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum CheckStatus {
    /// The server answered, and lists the tool.
    Pass,
    /// A step failed.
    Fail,
    /// It is no MCP runtime.
    Skipped,
}

/// A step of a check.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum CheckStep {
    /// Reading the runtime's entry.
    Config,
    /// Finding the command, on `PATH` or from `cwd`.
    Command,
    /// Reaching the URL's host and port.
    Url,
    /// The MCP handshake, and listing the tools.
    Handshake,
    /// Finding the tool in the list.
    Tool,
}

impl Project {
    /// Checks every runtime. It calls no tool, and leaves no server running.
    pub async fn check(&self) -> CheckReport {
        let mut checks = Vec::new();
        for batch in self.runtimes.chunks(AT_ONCE) {
            checks.extend(join_all(batch.iter().map(|entry| self.check_entry(entry))).await);
        }
        CheckReport::new(checks)
    }

    /// Checks the runtime called `name`, or else that of the role called so. It is an `Err` only
    /// if there is no such runtime.
    pub async fn check_runtime(&self, name: &str) -> Result<CheckReport> {
        let check = self.check_entry(self.find(name)?).await;
        Ok(CheckReport::new(vec![check]))
    }

    async fn check_entry(&self, (name, runtime): &(String, Result<Runtime>)) -> RuntimeCheck {
        let mut check = RuntimeCheck {
            runtime: name.clone(),
            runtime_type: None,
            status: CheckStatus::Skipped,
            transport: None,
            tool: None,
            protocol: None,
            failed_step: None,
            error: None,
            warnings: Vec::new(),
        };
        let probed = match runtime {
            Ok(Runtime::Other(kind)) => {
                check.runtime_type = Some(kind.clone());
                return check;
            }
            Ok(Runtime::Mcp(runtime)) => {
                check.runtime_type = Some("mcp".to_owned());
                check.transport = Some(runtime.target.transport());
                check.tool = Some(runtime.tool.clone());
                check.warnings.clone_from(&runtime.warnings);
                probe(name, runtime, self.timeout.unwrap_or(Self::DEFAULT_TIMEOUT)).await
            }
            Err(error) => Err((CheckStep::Config, error.clone())),
        };
        match probed {
            Ok(protocol) => (check.status, check.protocol) = (CheckStatus::Pass, protocol),
            Err((step, error)) => {
                check.status = CheckStatus::Fail;
                (check.failed_step, check.error) = (Some(step), Some(error));
            }
        }
        check
    }
}

/// Gives the revision that was agreed on.
async fn probe(
    name: &str,
    runtime: &McpRuntime,
    deadline: Duration,
) -> Result<Option<String>, (CheckStep, Error)> {
    let server = runtime
        .target
        .server(name)
        .map_err(|error| (CheckStep::Command, error))?;
    let error = match TurnTool::connect(server, &runtime.tool, deadline).await {
        Ok(tool) => {
            let protocol = tool.protocol();
            tool.close().await;
            return Ok(protocol);
        }
        Err(error) => error,
    };
    let step = match (error.kind(), &runtime.target) {
        (ErrorKind::InvalidConfig, _) => CheckStep::Config,
        (ErrorKind::ToolNotFound, _) => CheckStep::Tool,
        // Asked only now, so that a server behind a proxy can pass.
        (ErrorKind::ServerUnavailable | ErrorKind::Timeout, Target::Http { url, .. })
            if reach(url.expose()).await.is_none() =>
        {
            CheckStep::Url
        }
        _ => CheckStep::Handshake,
    };
    Err((step, error))
}

async fn reach(url: &str) -> Option<TcpStream> {
    let url = Url::parse(url).ok()?;
    let address = format!("{}:{}", url.host_str()?, url.port_or_known_default()?);
    let connected = tokio::time::timeout(REACH, TcpStream::connect(address)).await;
    connected.ok()?.ok()
}

impl CheckReport {
    fn new(runtimes: Vec<RuntimeCheck>) -> Self {
        let ok = runtimes.iter().all(|one| one.status != CheckStatus::Fail);
        Self { ok, runtimes }
    }

    /// Whether no runtime failed.
    pub fn is_ok(&self) -> bool {
        self.ok
    }

    /// Each runtime, in the file's order.
    pub fn runtimes(&self) -> &[RuntimeCheck] {
        &self.runtimes
    }
}

impl RuntimeCheck {
    /// The runtime's name.
    pub fn runtime(&self) -> &str {
        &self.runtime
    }

    /// Its `type`, unless its entry could not be read.
    pub fn runtime_type(&self) -> Option<&str> {
        self.runtime_type.as_deref()
    }

    /// How the check ended.
    pub fn status(&self) -> CheckStatus {
        self.status
    }

    /// `stdio` or `streamable_http`, for an MCP runtime.
    pub fn transport(&self) -> Option<&str> {
        self.transport
    }

    /// The tool that was looked for.
    pub fn tool(&self) -> Option<&str> {
        self.tool.as_deref()
    }

    /// The revision of MCP that was agreed on, if it passed.
    pub fn protocol(&self) -> Option<&str> {
        self.protocol.as_deref()
    }

    /// Where it failed.
    pub fn failed_step(&self) -> Option<CheckStep> {
        self.failed_step
    }

    /// Why it failed.
    pub fn error(&self) -> Option<&Error> {
        self.error.as_ref()
    }

    /// Settings that have no effect.
    pub fn warnings(&self) -> &[String] {
        &self.warnings
    }
}
