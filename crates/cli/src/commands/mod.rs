//! One module for each command, and what they start from.

/// Awaits what needs Unix sockets.
macro_rules! on_unix {
    ($command:expr) => {
        cfg_select! {
            unix => { $command.await }
            _ => { Err(Error::new(ErrorKind::InvalidConfig, "this needs Unix sockets")) }
        }
    };
}

#[cfg(feature = "agentxchain")]
mod agentxchain;
#[cfg(feature = "store")]
mod approvals;
mod audit;
mod call;
mod check;
mod editors;
mod explain;
#[cfg(unix)]
mod gateways;
mod import;
mod init;
mod install;
mod list;
mod lock;
#[cfg(feature = "login")]
mod login;
mod prompts;
mod request;
mod resources;
#[cfg(feature = "models")]
mod route;
#[cfg(feature = "models")]
mod run;
mod search;
mod serve;
#[cfg(feature = "models")]
mod skills;

use std::path::Path;

use serde::Serialize;
use tokio::sync::OnceCell;
use toolrack_config::{Config, DEFAULT_AGENT, Plan, Scope};
use toolrack_core::{Cancellation, Error, ErrorKind, Result, Runtime};
use toolrack_protocol_mcp_client::Server;

use crate::options::{Command, Options};
use crate::signals::unless_stopped;
use crate::terminal::{self, Activity, Screen};
use crate::traces::Traces;
use crate::{logging, loops};

const DEFAULT_FILE: &str = "toolrack.toml";
/// Where other clients keep a project's servers. They are pointed out, and never read unasked.
const CLIENT_FILES: &[&str] = &[
    ".mcp.json",
    ".vscode/mcp.json",
    ".cursor/mcp.json",
    ".gemini/settings.json",
    ".codex/config.toml",
    ".kiro/settings/mcp.json",
    ".zed/settings.json",
    "opencode.json",
];
/// The name of the server that `--url` or `-- COMMAND` gives.
const LONE_SERVER: &str = "server";

/// Awaits a command, or fails if this build leaves it out.
macro_rules! with_feature {
    ($feature:literal, $command:expr) => {
        cfg_select! {
            feature = $feature => { $command.await }
            _ => { Err(crate::exit::missing_feature($feature)) }
        }
    };
}

pub(crate) async fn run(
    options: &Options,
    stop: &Cancellation,
    traces: Option<&Traces>,
) -> Result<()> {
    let invocation = OnceCell::new();
    let configured = || invocation.get_or_try_init(|| Invocation::new(options, stop, traces));
    let bare = || Console::without_servers(options, stop);
    let outcome = match &options.command {
        Command::List(list) => list::run(configured().await?, list).await,
        Command::Search(search) => search::run(configured().await?, search).await,
        Command::Call(call) => call::run(configured().await?, call).await,
        Command::Prompts(command) => prompts::run(configured().await?, command).await,
        Command::Resources(command) => resources::run(configured().await?, command).await,
        Command::Check(check) => check::run(configured().await?, check).await,
        Command::Explain(explain) => explain::run(configured().await?, explain).await,
        Command::Lock(lock) => lock::run(configured().await?, lock).await,
        #[cfg(unix)]
        Command::Serve(serve) if serve.detach => crate::control::shared::detach(),
        #[cfg(unix)]
        Command::Serve(serve) if let Some(socket) = &serve.background => {
            serve::shared::host(socket, configured()).await
        }
        Command::Serve(serve) => {
            loops::refuse(options)?;
            serve::run(configured().await?, serve).await
        }
        Command::Init(init) => init::run(bare()?, init).await,
        Command::Install(install) => install::install(configured().await?, install).await,
        Command::Uninstall(choice) => install::uninstall(bare()?, choice).await,
        Command::Status => on_unix!(gateways::status(bare()?)),
        Command::Reload => on_unix!(gateways::reload(bare()?)),
        Command::Audit(audit) => audit::run(configured().await?, audit).await,
        Command::Import(import) => import::run(bare()?, import).await,
        Command::Completions { shell } => editors::completions(bare()?, *shell).await,
        Command::Schema => editors::schema(bare()?).await,
        Command::Approvals(command) => {
            with_feature!("store", approvals::run(configured().await?, command))
        }
        Command::Login(login) => with_feature!("login", login::login(configured().await?, login)),
        Command::Logout(account) => {
            with_feature!("login", login::logout(configured().await?, account))
        }
        Command::Run(run) => with_feature!("models", run::start(configured().await?, run)),
        Command::Route(route) => with_feature!("models", route::run(configured().await?, route)),
        Command::Resume(run) => with_feature!("models", run::resume(configured().await?, run)),
        Command::Skills(command) => {
            with_feature!("models", skills::run(configured().await?, command))
        }
        Command::Turn(turn) => with_feature!("agentxchain", agentxchain::turn(bare()?, turn)),
        Command::Connector(command) => {
            with_feature!("agentxchain", agentxchain::connector(bare()?, command))
        }
    };
    if let Some(invocation) = invocation.get() {
        invocation.config.close().await;
    }
    outcome
}

fn lone_server(options: &Options) -> Result<Option<Server>> {
    let invalid = |message| Err(Error::new(ErrorKind::InvalidArguments, message));
    let server = match (&options.config, &options.url, options.command.program()) {
        (_, None, []) if options.protocol.is_some() => {
            return invalid(
                "`--protocol` needs `--url` or `-- COMMAND`; in a file, set `protocol`",
            );
        }
        (_, None, []) => return Ok(None),
        (None, Some(url), []) => Server::http(LONE_SERVER, url.as_str()),
        (None, None, [program, args @ ..]) => Server::stdio(LONE_SERVER, program).args(args),
        _ => return invalid("give only one of `-c FILE`, `--url URL` and `-- COMMAND`"),
    };
    Ok(Some(server.protocol(options.protocol.unwrap_or_default())))
}

pub(crate) fn config_path(options: &Options) -> &Path {
    options.config.as_deref().unwrap_or(Path::new(DEFAULT_FILE))
}

async fn load(options: &Options) -> Result<Config> {
    let file = options.config.clone();
    if file.is_none() && matches!(Path::new(DEFAULT_FILE).try_exists(), Ok(false)) {
        let mut message =
            format!("there is no {DEFAULT_FILE} in this folder; name a file with `-c FILE`");
        if !options.command.needs_file() {
            message += ", or one server with `--url URL` or a trailing `-- COMMAND`";
        }
        if let Some(found) = CLIENT_FILES.iter().find(|file| Path::new(file).is_file()) {
            message += &format!(
                ". If you trust the commands in {found}, add `-c {found}`, or run `toolrack init`"
            );
        }
        return Err(Error::new(ErrorKind::InvalidConfig, message));
    }
    let file = file.unwrap_or_else(|| DEFAULT_FILE.into());
    terminal::on_own_thread(|| Ok(Config::load(file))).await?
}

/// What a command needs if it reads no `toolrack.toml`.
#[derive(Clone, Copy)]
struct Console<'a> {
    options: &'a Options,
    /// Fires at the first signal.
    stop: &'a Cancellation,
}

impl<'a> Console<'a> {
    fn without_servers(options: &'a Options, stop: &'a Cancellation) -> Result<Self> {
        if options.url.is_some() || options.protocol.is_some() || options.agent.is_some() {
            let message = "this command takes neither `--url` nor `--agent` nor `--protocol`";
            return Err(Error::new(ErrorKind::InvalidArguments, message));
        }
        Ok(Self { options, stop })
    }

    async fn print(self, text: String) -> Result<()> {
        unless_stopped(self.stop, terminal::print(text)).await
    }

    async fn print_json(self, value: &impl Serialize) -> Result<()> {
        self.print(Screen::stdout().json_line(&serde_json::to_string(value)?))
            .await
    }
}

struct Invocation<'a> {
    options: &'a Options,
    config: Config,
    has_lone_server: bool,
    /// Fires at the first signal.
    stop: &'a Cancellation,
    traces: Option<&'a Traces>,
}

impl<'a> Invocation<'a> {
    async fn new(
        options: &'a Options,
        stop: &'a Cancellation,
        traces: Option<&'a Traces>,
    ) -> Result<Self> {
        let lone_server = lone_server(options)?;
        Ok(Self {
            has_lone_server: lone_server.is_some(),
            config: match lone_server {
                Some(server) => {
                    Config::single(server.skills(matches!(options.command, Command::Skills(_))))?
                }
                None => unless_stopped(stop, load(options)).await?,
            },
            options,
            stop,
            traces,
        })
    }

    fn agent(&self) -> &str {
        self.options.agent.as_deref().unwrap_or(DEFAULT_AGENT)
    }

    fn file(&self) -> Result<&'a Path> {
        let none = || Error::new(ErrorKind::InvalidConfig, "this needs a config file");
        (!self.has_lone_server)
            .then(|| config_path(self.options))
            .ok_or_else(none)
    }

    async fn plan(&self, scope: &Scope) -> Result<Plan> {
        let plan = unless_stopped(self.stop, self.config.plan(scope)).await?;
        Ok(self.adopt(plan))
    }

    /// Ties `plan` to this process's traces and signals.
    fn adopt(&self, plan: Plan) -> Plan {
        let plan = plan.cancellation(self.stop.clone());
        match self.traces {
            Some(traces) => traces.add_to(plan),
            None => plan,
        }
    }

    /// Starts `plan`, does `job`, and stops the runtime whatever came of it.
    async fn with_runtime(
        &self,
        plan: Plan,
        job: impl AsyncFnOnce(&Runtime) -> Result<()>,
    ) -> Result<()> {
        let runtime = Activity::starting().during(plan.start()).await?;
        let is_verbose = self.options.verbose > 0;
        let log = is_verbose.then(|| tokio::spawn(logging::calls(runtime.subscribe())));
        let outcome = job(&runtime).await;
        // The runtime logs a failure to close, which must not make a call that ran look as if it
        // had not. A gap in the audit trail is different: someone has to act on it.
        let audited = match runtime.stop().await {
            Err(error) if error.kind() == ErrorKind::AuditFailed => Err(error),
            _ => Ok(()),
        };
        if let Some(log) = log {
            let _ = log.await;
        }
        outcome.and(audited)
    }

    fn console(&self) -> Console<'a> {
        Console {
            options: self.options,
            stop: self.stop,
        }
    }

    async fn print(&self, text: String) -> Result<()> {
        self.console().print(text).await
    }

    async fn print_json(&self, value: &impl Serialize) -> Result<()> {
        self.console().print_json(value).await
    }
}
