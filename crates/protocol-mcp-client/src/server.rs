//! Describes one server: where it is, and how to treat it.

use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;
use std::{fmt, io};

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use tokio::io::{AsyncRead, AsyncWrite, DuplexStream};
use toolrack_core::{Error, ErrorKind, Result, Secret};
use toolrack_http::Signer;

use crate::filter::{Effect, FilterOptions, Restriction};
use crate::offer::Roots;
use crate::{Offer, Protocol, Sandbox, Start, Transport, clean_name};

/// An MCP server: one source, and the settings for it.
///
/// Mistakes, such as a header on a stdio server, are reported when it connects.
///
/// ```
/// use std::time::Duration;
/// use toolrack_protocol_mcp_client::Server;
///
/// let files = Server::stdio("files", "npx")
///     .args(["-y", "@modelcontextprotocol/server-filesystem", "."])
///     .exclude(["move_file"]);
///
/// let search = Server::http("search", "https://mcp.example.com/mcp")
///     .header("x-api-key", "some-key")
///     .timeout(Duration::from_secs(20))
///     .retry_safe(["get_*"]);
/// ```
#[derive(Clone)]
#[must_use]
pub struct Server {
    pub(crate) name: String,
    pub(crate) written_name: String,
    pub(crate) source: Source,
    pub(crate) process: ProcessOptions,
    pub(crate) http: HttpOptions,
    pub(crate) filter: FilterOptions,
    pub(crate) common: CommonOptions,
    pub(crate) other_secrets: Vec<Secret>,
    pub(crate) roots: Roots<Vec<PathBuf>>,
    pub(crate) definitions_folder: Option<PathBuf>,
}

#[derive(Clone)]
pub(crate) enum Source {
    Command(OsString),
    Url { url: Secret, legacy_sse: bool },
    Streams { open: OpenStreams, reopens: bool },
}

pub(crate) type Reader = Box<dyn AsyncRead + Send + Unpin>;
pub(crate) type Writer = Box<dyn AsyncWrite + Send + Unpin>;
pub(crate) type OpenStreams =
    Arc<dyn Fn() -> BoxFuture<'static, io::Result<(Reader, Writer)>> + Send + Sync>;

#[derive(Clone, Default)]
pub(crate) struct ProcessOptions {
    pub(crate) args: Vec<OsString>,
    pub(crate) env: Vec<(String, Secret)>,
    pub(crate) pass_env: Vec<String>,
    pub(crate) inherit_env: bool,
    pub(crate) cwd: Option<PathBuf>,
    pub(crate) sandbox: Option<Sandbox>,
}

#[derive(Clone, Default)]
pub(crate) struct HttpOptions {
    pub(crate) headers: Vec<(String, Secret)>,
    pub(crate) signers: Vec<Arc<dyn Signer>>,
    pub(crate) signers_tag: Option<Secret>,
    pub(crate) ca_certificate: Vec<u8>,
    pub(crate) sse_endpoint: Option<Secret>,
    pub(crate) is_http1_only: bool,
}

/// The settings that apply to every source.
#[derive(Debug, Clone)]
pub(crate) struct CommonOptions {
    pub(crate) protocol: Protocol,
    pub(crate) required: bool,
    pub(crate) waits_for_login: bool,
    pub(crate) reconnect: bool,
    pub(crate) start: Start,
    /// Whether a lazy server's first list may be its last known one.
    pub(crate) recalls: bool,
    pub(crate) idle_timeout: Duration,
    pub(crate) skills: bool,
    pub(crate) offer: Option<Vec<Offer>>,
    pub(crate) prefix: bool,
    pub(crate) sampling: bool,
    pub(crate) startup_timeout: Duration,
    pub(crate) probe_timeout: Duration,
    pub(crate) timeout: Duration,
    pub(crate) max_duration: Duration,
    pub(crate) max_message_bytes: usize,
    pub(crate) max_depth: usize,
    pub(crate) max_tools: usize,
}

impl CommonOptions {
    /// Whether a first attempt that ends in `error` fails the start.
    pub(crate) fn cannot_start_after(&self, error: &Error) -> bool {
        self.required && !(self.waits_for_login && error.kind() == ErrorKind::LoginRequired)
    }

    pub(crate) fn may_offer(&self, what: Offer) -> bool {
        self.offer.as_ref().is_none_or(|it| it.contains(&what))
    }
}

impl Server {
    /// A program that speaks MCP on its standard input and output. It is looked up on the child's
    /// `PATH`, and no shell is involved.
    pub fn stdio(name: impl Into<String>, command: impl Into<OsString>) -> Self {
        Self::new(name.into(), Source::Command(command.into()))
    }

    /// A Streamable HTTP server. If it turns out to speak only legacy SSE, that is used.
    pub fn http(name: impl Into<String>, url: impl Into<Secret>) -> Self {
        let (url, legacy_sse) = (url.into(), false);
        Self::new(name.into(), Source::Url { url, legacy_sse })
    }

    /// A legacy HTTP+SSE server, without trying Streamable HTTP first.
    pub fn sse(name: impl Into<String>, url: impl Into<Secret>) -> Self {
        let (url, legacy_sse) = (url.into(), true);
        Self::new(name.into(), Source::Url { url, legacy_sse })
    }

    /// A server behind byte streams that carry one message a line. `open` makes a new one for
    /// each connection, so the server can be reconnected.
    pub fn streams<F, S>(
        name: impl Into<String>,
        open: impl Fn() -> F + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = io::Result<S>> + Send + 'static,
        S: AsyncRead + AsyncWrite + Send + 'static,
    {
        let open: OpenStreams = Arc::new(move || open().map(|stream| stream.map(halves)).boxed());
        let reopens = true;
        Self::new(name.into(), Source::Streams { open, reopens })
    }

    /// A server in this process, such as an rmcp `ServerHandler`. For each connection, `serve` gets
    /// the server's end of a stream, and runs as a task until that is closed.
    ///
    /// ```
    /// use rmcp::{ServerHandler, ServiceExt};
    /// use toolrack_protocol_mcp_client::Server;
    ///
    /// struct Shop;
    /// impl ServerHandler for Shop {}
    ///
    /// let shop = Server::in_process("shop", |stream| async {
    ///     Ok(Shop.serve(stream).await?.waiting().await?)
    /// });
    /// ```
    pub fn in_process<F, T>(
        name: impl Into<String>,
        serve: impl Fn(DuplexStream) -> F + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = Result<T, Box<dyn std::error::Error + Send + Sync>>> + Send + 'static,
    {
        Self::streams(name, move || {
            let (ours, theirs) = tokio::io::duplex(64 << 10);
            tokio::spawn(serve(theirs).map(|served| {
                if let Err(error) = served {
                    tracing::warn!(?error, "a server in this process failed");
                }
            }));
            std::future::ready(Ok(ours))
        })
    }

    /// A server behind one open byte stream. Once that ends, the server stays down.
    pub fn stream(
        name: impl Into<String>,
        stream: impl AsyncRead + AsyncWrite + Send + 'static,
    ) -> Self {
        let once = Mutex::new(Some(halves(stream)));
        let open: OpenStreams = Arc::new(move || {
            let spent = || io::Error::other("its one stream has been used");
            std::future::ready(once.lock().take().ok_or_else(spent)).boxed()
        });
        let reopens = false;
        Self::new(name.into(), Source::Streams { open, reopens })
    }

    fn new(written_name: String, source: Source) -> Self {
        Self {
            name: clean_name(&written_name),
            written_name,
            source,
            process: ProcessOptions::default(),
            http: HttpOptions::default(),
            filter: FilterOptions::default(),
            other_secrets: Vec::new(),
            roots: Roots::None,
            definitions_folder: None,
            common: CommonOptions {
                protocol: Protocol::default(),
                required: true,
                waits_for_login: true,
                reconnect: true,
                start: Start::Eager,
                recalls: true,
                idle_timeout: Duration::from_secs(10 * 60),
                skills: false,
                offer: None,
                prefix: true,
                sampling: false,
                startup_timeout: Duration::from_secs(60),
                probe_timeout: Duration::from_secs(10),
                timeout: Duration::from_secs(60),
                max_duration: Duration::from_secs(30 * 60),
                max_message_bytes: toolrack_mcp_wire::MAX_MESSAGE_BYTES,
                max_depth: toolrack_mcp_wire::MAX_DEPTH,
                max_tools: 10_000,
            },
        }
    }

    /// Adds an argument to the command.
    pub fn arg(self, arg: impl Into<OsString>) -> Self {
        self.args([arg])
    }

    /// Adds arguments to the command.
    pub fn args(mut self, args: impl IntoIterator<Item = impl Into<OsString>>) -> Self {
        self.process.args.extend(args.into_iter().map(Into::into));
        self
    }

    /// Sets a variable for the command. Beside these, it gets only a few that every program
    /// needs, such as `PATH` and `HOME`.
    pub fn env(mut self, name: impl Into<String>, value: impl Into<Secret>) -> Self {
        self.process.env.push((name.into(), value.into()));
        self
    }

    /// Passes one of our own variables on to the command, if it is set.
    pub fn pass_env(mut self, name: impl Into<String>) -> Self {
        self.process.pass_env.push(name.into());
        self
    }

    /// Gives the command our whole environment, secrets included. It is off by default.
    pub fn inherit_env(mut self, inherit: bool) -> Self {
        self.process.inherit_env = inherit;
        self
    }

    /// Sets the folder that the command runs in, and that a relative command starts from.
    pub fn cwd(mut self, folder: impl Into<PathBuf>) -> Self {
        self.process.cwd = Some(folder.into());
        self
    }

    /// Sends a header with every request.
    pub fn header(mut self, name: impl Into<String>, value: impl Into<Secret>) -> Self {
        self.http.headers.push((name.into(), value.into()));
        self
    }

    /// Runs `signer` on every request, after the fixed headers and any earlier signers.
    pub fn signer(mut self, signer: impl Signer) -> Self {
        self.http.signers.push(Arc::new(signer));
        self
    }

    /// Sets a text that stands for the settings of its signers, which cannot be compared. Without
    /// one, a [reload](crate::Connections::reload) takes a server with signers to have changed.
    pub fn signers_tag(mut self, tag: impl Into<Secret>) -> Self {
        self.http.signers_tag = Some(tag.into());
        self
    }

    /// Trusts the certificate authorities in `pem`, beside the system's.
    pub fn ca_certificate(mut self, pem: impl Into<Vec<u8>>) -> Self {
        self.http.ca_certificate = pem.into();
        self
    }

    /// Whether to use HTTP/2 where TLS offers it, which is the default.
    pub fn http2(mut self, enabled: bool) -> Self {
        self.http.is_http1_only = !enabled;
        self
    }

    /// Posts legacy SSE messages here, for a server behind a proxy that announces the wrong
    /// place. It may be relative to the server's URL. The announced query is added to it.
    pub fn sse_endpoint(mut self, url: impl Into<Secret>) -> Self {
        self.http.sse_endpoint = Some(url.into());
        self
    }

    /// Cuts `secret` out of the server's stderr and error messages. The values of `env` and of
    /// headers, and the private parts of the URL, are cut without this; one in `args` is not.
    pub fn redact(mut self, secret: impl Into<Secret>) -> Self {
        self.other_secrets.push(secret.into());
        self
    }

    /// Takes only the tools that match, by the server's own names, in which `*` is any text.
    pub fn include(mut self, patterns: impl IntoIterator<Item = impl Into<String>>) -> Self {
        let patterns = patterns.into_iter().map(Into::into);
        self.filter
            .own()
            .include
            .get_or_insert_default()
            .extend(patterns);
        self
    }

    /// Leaves out the tools that match, by the server's own names, in which `*` is any text.
    /// A pattern that matches no tool fails the server, unless it ends in `?`.
    pub fn exclude(self, patterns: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.restrict(patterns, Effect::Exclude)
    }

    /// Makes the tools that match need approval, whatever the permissions allow. Patterns are as
    /// for [`exclude`](Self::exclude).
    pub fn ask(self, patterns: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.restrict(patterns, Effect::Ask)
    }

    /// Makes every tool need approval but those that match, by the server's own names.
    pub fn ask_except(mut self, patterns: impl IntoIterator<Item = impl Into<String>>) -> Self {
        let patterns = patterns.into_iter().map(Into::into);
        self.filter
            .own()
            .ask_except
            .get_or_insert_default()
            .extend(patterns);
        self
    }

    fn restrict(
        mut self,
        patterns: impl IntoIterator<Item = impl Into<String>>,
        effect: Effect,
    ) -> Self {
        let patterns = patterns.into_iter();
        let restrictions = patterns.map(|pattern| Restriction::new(&pattern.into(), effect));
        self.filter.restrictions.extend(restrictions);
        self
    }

    /// Calls the server's tool `original` by `name`. The server's prefix still goes in front.
    pub fn rename(mut self, original: impl Into<String>, name: impl Into<String>) -> Self {
        self.filter.rename.push((original.into(), name.into()));
        self
    }

    /// Marks the tools that match as harmless to run twice, so that a call whose outcome is
    /// unknown is sent again. Patterns are over the server's own names.
    pub fn retry_safe(mut self, patterns: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.filter
            .retry_safe
            .extend(patterns.into_iter().map(Into::into));
        self
    }

    /// Gives the server's skills to the agents that name it. It is off by default, since a skill
    /// is a server's text in the agent's prompt.
    pub fn skills(mut self, skills: bool) -> Self {
        self.common.skills = skills;
        self
    }

    /// Says which of its tools, prompts and resources agents get. By default they get its tools,
    /// and the rest only where all of the tools are open to them.
    pub fn offer(mut self, offer: impl IntoIterator<Item = Offer>) -> Self {
        self.common.offer = Some(offer.into_iter().collect());
        self
    }

    /// With `false`, callers see the server's own names for its tools and prompts. Selectors, the
    /// lock and the audit trail keep the prefix.
    pub fn prefix(mut self, prefix: bool) -> Self {
        self.common.prefix = prefix;
        self
    }

    /// Passes the server's sampling requests on to the caller, whose model then runs the server's
    /// text. It is off by default.
    pub fn sampling(mut self, sampling: bool) -> Self {
        self.common.sampling = sampling;
        self
    }

    /// Names the folders that the server may work in. A file server takes these in place of those
    /// in its arguments. By default it is told of none.
    pub fn roots(mut self, folders: impl IntoIterator<Item = impl Into<PathBuf>>) -> Self {
        let folders = Vec::from_iter(folders.into_iter().map(Into::into));
        self.roots = match folders.is_empty() {
            true => Roots::None,
            false => Roots::Fixed(folders),
        };
        self
    }

    /// Passes on the caller's [`roots`](Self::roots). A server that has kept some is started
    /// afresh for others.
    pub fn roots_of_caller(mut self) -> Self {
        self.roots = Roots::Callers;
        self
    }

    /// Sets the revision to ask for. Legacy SSE has no 2026-07-28, and takes the default instead.
    pub fn protocol(mut self, protocol: Protocol) -> Self {
        self.common.protocol = protocol;
        self
    }

    /// Says whether the runtime's start waits for this server and fails without it, which is the
    /// default. Otherwise it is connected in the background, and its tools appear when it is up.
    pub fn required(mut self, required: bool) -> Self {
        self.common.required = required;
        self
    }

    /// Says whether a runtime starts without a required server that fails with `LOGIN_REQUIRED`, and
    /// connects it once someone has logged in. That is the default.
    pub fn wait_for_login(mut self, wait: bool) -> Self {
        self.common.waits_for_login = wait;
        self
    }

    /// Says whether a lost server is connected again, which is the default.
    pub fn reconnect(mut self, reconnect: bool) -> Self {
        self.common.reconnect = reconnect;
        self
    }

    /// Says when it is started. The default is with the runtime.
    pub fn start(mut self, start: Start) -> Self {
        self.common.start = start;
        self
    }

    /// How long a lazy server keeps running after its last call. The default is 10 minutes.
    pub fn idle_timeout(mut self, timeout: Duration) -> Self {
        self.common.idle_timeout = timeout;
        self
    }

    /// Keeps a lazy server's last known definitions in `folder`. Without one, or while it has none
    /// for these settings, the server is started at once to be listed.
    pub fn definitions_in(mut self, folder: impl Into<PathBuf>) -> Self {
        self.definitions_folder = Some(folder.into());
        self
    }

    /// How long connecting and listing the tools may take. The default is 60 seconds.
    pub fn startup_timeout(mut self, timeout: Duration) -> Self {
        self.common.startup_timeout = timeout;
        self
    }

    /// How long a guess at the revision or transport may go unanswered. The default is 10
    /// seconds. It counts as at most half of the start-up timeout.
    pub fn probe_timeout(mut self, timeout: Duration) -> Self {
        self.common.probe_timeout = timeout;
        self
    }

    /// How long a call may go without an answer or a progress report. The default is 60 seconds.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.common.timeout = timeout;
        self
    }

    /// How long a call may take, whatever progress it reports. The default is 30 minutes.
    pub fn max_duration(mut self, duration: Duration) -> Self {
        self.common.max_duration = duration;
        self
    }

    /// The largest message taken from the server. The default is 16 MiB.
    pub fn max_message_bytes(mut self, bytes: usize) -> Self {
        self.common.max_message_bytes = bytes;
        self
    }

    /// The deepest nesting taken from the server. The default is 128.
    pub fn max_depth(mut self, levels: usize) -> Self {
        self.common.max_depth = levels;
        self
    }

    /// The most tools taken from the server, and the most prompts. The default is 10,000.
    pub fn max_tools(mut self, tools: usize) -> Self {
        self.common.max_tools = tools;
        self
    }

    /// The [cleaned](clean_name) name, which goes in front of its tools' names.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Where it is, if it is reached over HTTP.
    pub fn url(&self) -> Option<&Secret> {
        match &self.source {
            Source::Url { url, .. } => Some(url),
            _ => None,
        }
    }

    /// The same, if no part of it could be a secret.
    pub fn public_url(&self) -> Option<String> {
        let url = url::Url::parse(self.url()?.expose()).ok()?;
        Some(toolrack_net::shown(&url)).filter(|shown| shown == url.as_str())
    }

    /// Whether it has an `Authorization` header, or a signer that may set one.
    pub fn has_authorization(&self) -> bool {
        !self.http.signers.is_empty() || self.has_header("authorization")
    }

    /// Whether it has the fixed header `name`.
    pub fn has_header(&self, name: &str) -> bool {
        let mut names = self.http.headers.iter().map(|(name, _)| name.trim());
        names.any(|it| it.eq_ignore_ascii_case(name))
    }

    /// The transport that is tried first.
    pub fn transport(&self) -> Transport {
        match self.source {
            Source::Command(_) => Transport::Stdio,
            Source::Url { legacy_sse, .. } if legacy_sse => Transport::Sse,
            Source::Url { .. } => Transport::Http,
            Source::Streams { .. } => Transport::Stream,
        }
    }
}

fn halves(stream: impl AsyncRead + AsyncWrite + Send + 'static) -> (Reader, Writer) {
    let (reader, writer) = tokio::io::split(stream);
    (Box::new(reader), Box::new(writer))
}

/// Leaves out the URL, the arguments, the environment and the headers.
impl fmt::Debug for Server {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Server")
            .field("name", &self.name)
            .field("transport", &self.transport())
            .finish_non_exhaustive()
    }
}
