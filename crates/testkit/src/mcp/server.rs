use std::{fmt, io};

use serde::{Deserialize, Serialize};

use super::{Fault, Launcher, MockProgram, MockTool, RunningServer, json::quote};

/// A revision of the MCP specification.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Revision {
    /// 2024-11-05.
    #[serde(rename = "2024-11-05")]
    V2024_11_05,
    /// 2025-03-26.
    #[serde(rename = "2025-03-26")]
    V2025_03_26,
    /// 2025-06-18.
    #[serde(rename = "2025-06-18")]
    V2025_06_18,
    /// 2025-11-25, the last one that starts with `initialize`.
    #[serde(rename = "2025-11-25")]
    V2025_11_25,
    /// 2026-07-28: no handshake and no sessions.
    #[serde(rename = "2026-07-28")]
    V2026_07_28,
}

impl Revision {
    /// The revision as it is written on the wire.
    pub const fn as_str(self) -> &'static str {
        match self {
            Self::V2024_11_05 => "2024-11-05",
            Self::V2025_03_26 => "2025-03-26",
            Self::V2025_06_18 => "2025-06-18",
            Self::V2025_11_25 => "2025-11-25",
            Self::V2026_07_28 => "2026-07-28",
        }
    }
}

impl fmt::Display for Revision {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.as_str())
    }
}

/// How the server speaks HTTP.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum HttpMode {
    /// Streamable HTTP with JSON replies. A request that has more to send than its reply, such as
    /// progress, gets an event stream.
    #[default]
    Json,
    /// Streamable HTTP with an event stream for each request.
    Sse,
    /// The HTTP+SSE transport of 2024-11-05.
    LegacySse,
}

/// The description of a mock MCP server.
///
/// ```
/// use toolrack_testkit::mcp::{Fault, MockServer, MockTool, Revision, Step};
///
/// let server = MockServer::new()
///     .revisions([Revision::V2025_11_25, Revision::V2026_07_28])
///     .tool(MockTool::new("transfer", [Step::Write, Step::Disconnect]))
///     .fault(Fault::Greeting("ready v1".into()));
///
/// // This is the file that `toolrack-mock-server --spec` reads.
/// let json = serde_json::to_string(&server)?;
/// assert_eq!(serde_json::from_str::<MockServer>(&json)?, server);
/// # Ok::<(), serde_json::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[must_use]
pub struct MockServer {
    pub(super) name: String,
    pub(super) revisions: Vec<Revision>,
    pub(super) capabilities: Option<String>,
    pub(super) tools: Vec<MockTool>,
    pub(super) page_size: Option<usize>,
    pub(super) resources: Vec<Resource>,
    pub(super) http: HttpMode,
    pub(super) sessions: bool,
    pub(super) path: Option<String>,
    pub(super) faults: Vec<Fault>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Resource {
    pub(super) uri: String,
    pub(super) contents: String,
}

impl Default for MockServer {
    fn default() -> Self {
        Self::new()
    }
}

impl MockServer {
    /// A well-behaved 2025-11-25 server with the tools of [`MockTool::defaults`].
    pub fn new() -> Self {
        Self {
            name: "mock".into(),
            revisions: vec![Revision::V2025_11_25],
            capabilities: None,
            tools: MockTool::defaults(),
            page_size: None,
            resources: Vec::new(),
            http: HttpMode::default(),
            sessions: true,
            path: None,
            faults: Vec::new(),
        }
    }

    /// Sets the name in the server's `serverInfo`. The default is `mock`.
    pub fn name(mut self, name: impl Into<String>) -> Self {
        self.name = name.into();
        self
    }

    /// Sets the revisions that the server speaks.
    ///
    /// `initialize` is answered with the revision that it asks for if that is listed, and otherwise
    /// with the newest one before 2026-07-28. If there is none, it is refused with -32022.
    pub fn revisions(mut self, revisions: impl IntoIterator<Item = Revision>) -> Self {
        self.revisions = revisions.into_iter().collect();
        self
    }

    /// Replaces the capabilities that the server declares with this JSON text.
    pub fn capabilities(mut self, json: impl fmt::Display) -> Self {
        self.capabilities = Some(json.to_string());
        self
    }

    /// Adds a tool. If two have one name, both are listed and the later one runs.
    pub fn tool(mut self, tool: MockTool) -> Self {
        self.tools.push(tool);
        self
    }

    /// Replaces all tools, the default ones included.
    pub fn tools(mut self, tools: impl IntoIterator<Item = MockTool>) -> Self {
        self.tools = tools.into_iter().collect();
        self
    }

    /// Lists this many tools a page, and at least one. By default there is one page.
    pub fn page_size(mut self, tools: usize) -> Self {
        self.page_size = Some(tools);
        self
    }

    /// Adds a plain-text resource.
    pub fn resource(self, uri: impl Into<String>, text: impl AsRef<str>) -> Self {
        let uri = uri.into();
        let contents = format!(
            r#"[{{"uri":{},"mimeType":"text/plain","text":{}}}]"#,
            quote(&uri),
            quote(text.as_ref())
        );
        self.raw_resource(uri, contents)
    }

    /// Adds a resource whose `contents` array is this JSON text.
    pub fn raw_resource(mut self, uri: impl Into<String>, contents: impl fmt::Display) -> Self {
        self.resources.push(Resource {
            uri: uri.into(),
            contents: contents.to_string(),
        });
        self
    }

    /// Sets how the server speaks HTTP. The default is [`HttpMode::Json`].
    pub fn http(mut self, mode: HttpMode) -> Self {
        self.http = mode;
        self
    }

    /// Sets whether Streamable HTTP issues and demands an `Mcp-Session-Id` on the revisions that
    /// have one. It does by default.
    pub fn sessions(mut self, sessions: bool) -> Self {
        self.sessions = sessions;
        self
    }

    /// Sets the HTTP path, which is matched exactly. The default is `/mcp`, or `/sse` for
    /// [`HttpMode::LegacySse`].
    pub fn path(mut self, path: impl Into<String>) -> Self {
        self.path = Some(path.into());
        self
    }

    /// Adds a fault. Where two apply to one request, the earlier one wins.
    pub fn fault(mut self, fault: Fault) -> Self {
        self.faults.push(fault);
        self
    }

    /// Starts the server in this process.
    pub fn start(self) -> RunningServer {
        RunningServer::new(self)
    }

    /// Prepares the server as a program, for the code under test to spawn or for
    /// [`MockProgram::spawn_http`].
    ///
    /// # Errors
    ///
    /// If its temporary files cannot be written, or `launcher` does not work on this platform.
    pub fn program(self, launcher: &Launcher) -> io::Result<MockProgram> {
        MockProgram::new(self, launcher)
    }

    pub(super) fn http_path(&self) -> &str {
        match (&self.path, self.http) {
            (Some(path), _) => path,
            (None, HttpMode::LegacySse) => "/sse",
            (None, _) => "/mcp",
        }
    }

    pub(super) fn is_modern(&self) -> bool {
        self.revisions.contains(&Revision::V2026_07_28)
    }

    pub(super) fn legacy_revisions(&self) -> impl Iterator<Item = Revision> {
        self.revisions
            .iter()
            .copied()
            .filter(|revision| *revision < Revision::V2026_07_28)
    }

    pub(super) fn is_legacy(&self) -> bool {
        self.legacy_revisions().next().is_some()
    }

    pub(super) fn find_tool(&self, name: &str) -> Option<&MockTool> {
        self.tools.iter().rfind(|tool| tool.is_named(name))
    }
}
