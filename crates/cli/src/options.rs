//! The command line.

use std::ffi::OsString;
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::time::Duration;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::{ArgAction, Args, Parser, Subcommand, ValueEnum, ValueHint};
use clap_complete::Shell;
use toolrack_formats::Vendor;
use toolrack_protocol_mcp_client::Protocol;

/// List, call and serve the tools of MCP servers, under one policy.
#[derive(Debug, Parser)]
#[command(
    name = "toolrack",
    version,
    max_term_width = 100,
    after_help = "\
Examples:
  toolrack init && toolrack install vscode
  toolrack -c .vscode/mcp.json list
  toolrack list -- npx -y @modelcontextprotocol/server-everything
  toolrack call files__read_text_file path=notes.txt
  toolrack run researcher 'What changed last week?'
  toolrack --agent researcher serve --http 127.0.0.1:8080"
)]
#[command(next_help_heading = "Global options")]
pub(crate) struct Options {
    /// A toolrack.toml, or another client's server list [default: ./toolrack.toml]
    #[arg(short, long, global = true, value_name = "FILE", value_hint = ValueHint::FilePath)]
    pub(crate) config: Option<PathBuf>,

    /// Use the one server at this URL, and no config file
    #[arg(long, global = true)]
    pub(crate) url: Option<String>,

    /// The MCP revision to speak to the server of `--url` or `-- COMMAND`, or `auto` to probe
    #[arg(long, global = true, value_name = "REVISION")]
    pub(crate) protocol: Option<Protocol>,

    /// Act as this agent of the config file [default: default]
    #[arg(long, global = true, value_name = "NAME")]
    pub(crate) agent: Option<String>,

    /// Print JSON, for scripts
    #[arg(long, global = true)]
    pub(crate) json: bool,

    /// Say more on stderr
    #[arg(short, long, global = true, action = ArgAction::Count)]
    pub(crate) verbose: u8,

    #[command(subcommand)]
    pub(crate) command: Command,
}

#[derive(Debug, Subcommand)]
pub(crate) enum Command {
    /// Write a toolrack.toml and its lock file, from the servers that your editors have
    #[command(after_help = "\
Examples:
  toolrack init
  toolrack init .vscode/mcp.json ~/.codex/config.toml")]
    Init(Init),

    /// Put toolrack into an editor's file, in place of the servers that now go through it
    #[command(after_help = "\
Examples:
  toolrack install vscode
  toolrack install codex --user --dry-run")]
    Install(Install),

    /// Take toolrack out of an editor's file, and put its servers back
    #[command(after_help = "\
Examples:
  toolrack uninstall vscode")]
    Uninstall(EditorChoice),

    /// Show the tools that the agent may call
    #[command(after_help = "\
Examples:
  toolrack list
  toolrack list files --json
  toolrack list --cost
  toolrack list --format anthropic
  toolrack list --url http://127.0.0.1:8080/mcp")]
    List(List),

    /// Find the tools for a task, as a model would with `search_tools`
    #[command(after_help = "\
Examples:
  toolrack search create a pull request
  toolrack search read_file --limit 1 --json")]
    Search(Search),

    /// Call one tool and print its result
    #[command(after_help = r#"Examples:
  toolrack call files__read_text_file path=notes.txt head=5
  toolrack call search__query 'tags:=["rust","mcp"]'
  toolrack call charts__draw title=Sales --save pictures
  toolrack call files__write_file --args - --yes < arguments.json"#)]
    Call(Call),

    /// List or get the prompts of the agent's servers
    #[command(
        subcommand,
        after_help = "\
Examples:
  toolrack prompts list
  toolrack prompts get docs__review language=rust"
    )]
    Prompts(PromptsCommand),

    /// List or read the resources of the agent's servers
    #[command(
        subcommand,
        after_help = "\
Examples:
  toolrack resources list
  toolrack resources read file:///srv/docs/index.md"
    )]
    Resources(ResourcesCommand),

    /// Connect to every server and say what is wrong
    #[command(after_help = "\
Examples:
  toolrack check
  toolrack check --agent researcher --json")]
    Check(Check),

    /// Log in to a server with a browser, for all later commands and programs
    #[command(after_help = "\
Examples:
  toolrack login tracker
  toolrack login tracker --no-browser
  toolrack login --url https://mcp.example.com/mcp")]
    Login(Login),

    /// Revoke and delete a server's log-in
    #[command(after_help = "\
Examples:
  toolrack logout tracker")]
    Logout(Account),

    /// Offer the agent's tools as an MCP server
    #[command(after_help = "\
Examples:
  toolrack serve
  toolrack serve --shared
  toolrack serve --agent researcher --http 127.0.0.1:8080")]
    Serve(Serve),

    /// Show the running gateways of the config, and their servers
    #[command(after_help = "\
Examples:
  toolrack status")]
    Status,

    /// Apply the config and its lock file to the gateways that run them
    #[command(after_help = "\
Examples:
  toolrack lock && toolrack reload")]
    Reload,

    /// Show the calls in the audit trail, as a table
    #[command(after_help = "\
Examples:
  toolrack audit --since 1h
  toolrack audit --tool 'files__write_*' --outcome OK
  toolrack audit --follow")]
    Audit(Audit),

    /// Give the verdict for a call, and the rule that decides it, without making the call
    #[command(after_help = "\
Examples:
  toolrack explain files__write_file path=/etc/hosts content=x
  toolrack explain search__query index=hr --agent researcher --json
  toolrack explain prompt:docs__review
  toolrack explain resource:files/file:///etc/hosts")]
    Explain(Explain),

    /// Pin servers' tools, prompts and instructions in toolrack.lock, so that changes are withheld
    #[command(after_help = "\
Examples:
  toolrack lock
  toolrack lock --check")]
    Lock(Lock),

    /// List, watch, approve or deny the calls that wait for approval
    #[command(
        subcommand,
        after_help = "\
Examples:
  toolrack approvals watch
  toolrack approvals approve 5f0c"
    )]
    Approvals(ApprovalsCommand),

    /// Give an agent's model an input and the agent's tools, and print its answer
    #[command(after_help = "\
Examples:
  toolrack run researcher 'What changed last week?'
  toolrack run researcher 'And the week before?' --thread changes
  toolrack run triage - --json < ticket.txt")]
    Run(Run),

    /// Show which agent a router would hand an input to, and run none
    #[command(after_help = "\
Examples:
  toolrack route front 'I paid twice.'
  toolrack route front 'Yes, the second one.' --thread orders --json")]
    Route(Route),

    /// Go on with a run that waits, once its approvals are decided
    #[command(after_help = "\
Examples:
  toolrack approvals approve 5f0c2a9e41d7b3861c44e09a
  toolrack resume 5f0c2a9e41d7b3861c44e09a")]
    Resume(Resume),

    /// List or show the skills that the agent's servers publish
    #[command(
        subcommand,
        after_help = "\
Examples:
  toolrack skills list
  toolrack skills show pdf-forms --agent clerk"
    )]
    Skills(SkillsCommand),

    /// Print another client's server list as a toolrack.toml
    #[command(after_help = "\
Examples:
  toolrack import .vscode/mcp.json > toolrack.toml
  toolrack import ~/.codex/config.toml")]
    Import(Import),

    /// Send one AgentXchain turn to an MCP runtime, and print and stage its result
    #[command(after_help = "\
Without -c, it reads ./agentxchain.json.

Examples:
  toolrack turn dev --request turn.json
  toolrack -c app/agentxchain.json turn local --request - --timeout 5m < turn.json")]
    Turn(Turn),

    /// Probe the runtimes of agentxchain.json
    #[command(
        subcommand,
        after_help = "\
Examples:
  toolrack connector check"
    )]
    Connector(ConnectorCommand),

    /// Print the script that completes toolrack's commands in a shell
    #[command(after_help = "\
Examples:
  toolrack completions bash > ~/.local/share/bash-completion/completions/toolrack
  toolrack completions zsh > ~/.zfunc/_toolrack
  toolrack completions fish > ~/.config/fish/completions/toolrack.fish")]
    Completions {
        /// The shell that is to read it
        shell: Shell,
    },

    /// Print the JSON Schema of toolrack.toml, for editors
    #[command(after_help = "\
Examples:
  toolrack schema > toolrack.schema.json

Then start toolrack.toml with this line:
  #:schema ./toolrack.schema.json")]
    Schema,
}

impl Command {
    /// What follows `--`.
    pub(crate) fn program(&self) -> &[OsString] {
        match self {
            Self::List(List { program, .. })
            | Self::Search(Search { program, .. })
            | Self::Call(Call {
                request: Request { program, .. },
                ..
            })
            | Self::Explain(Explain {
                request: Request { program, .. },
                ..
            })
            | Self::Check(Check { program, .. })
            | Self::Prompts(
                PromptsCommand::List(program)
                | PromptsCommand::Get {
                    fetch: Fetch { program, .. },
                    ..
                },
            )
            | Self::Resources(
                ResourcesCommand::List(program)
                | ResourcesCommand::Read {
                    fetch: Fetch { program, .. },
                    ..
                },
            )
            | Self::Skills(SkillsCommand::List(program) | SkillsCommand::Show { program, .. })
            | Self::Serve(Serve { program, .. }) => &program.words,
            _ => &[],
        }
    }

    /// Whether one server, from `--url` or `-- COMMAND`, is too little for it.
    pub(crate) fn needs_file(&self) -> bool {
        matches!(
            self,
            Self::Lock(_)
                | Self::Approvals(_)
                | Self::Run(_)
                | Self::Route(_)
                | Self::Resume(_)
                | Self::Install(_)
                | Self::Reload
                | Self::Audit(_)
                | Self::Serve(Serve { shared: true, .. })
        )
    }
}

#[derive(Debug, Args)]
pub(crate) struct List {
    /// Start and show only this server
    pub(crate) server: Option<String>,

    /// Print the array of tools for this vendor's request
    #[arg(long, value_name = "VENDOR", value_parser = vendors())]
    pub(crate) format: Option<Vendor>,

    /// Rewrite the schemas that the vendor would refuse, and report each change on stderr
    #[arg(long, requires = "format")]
    pub(crate) portable: bool,

    /// Mark all tools but those of `[serve] pinned` for the vendor's own search
    #[arg(long, requires = "format")]
    pub(crate) deferred: bool,

    /// Show about how many tokens the tools cost a model, and what search would save
    #[arg(long, conflicts_with = "format")]
    pub(crate) cost: bool,

    #[command(flatten)]
    program: Program,
}

#[derive(Debug, Args)]
pub(crate) struct Search {
    /// What a tool should do, or its name
    #[arg(required = true)]
    pub(crate) query: Vec<String>,

    /// The most tools to show
    #[arg(long, value_name = "N", default_value = "5")]
    pub(crate) limit: NonZeroUsize,

    #[command(flatten)]
    program: Program,
}

fn vendors() -> impl TypedValueParser<Value = Vendor> {
    let names = Vendor::ALL.iter().map(|vendor| vendor.as_str());
    PossibleValuesParser::new(names).try_map(|name| name.parse::<Vendor>())
}

#[derive(Debug, Args)]
pub(crate) struct Run {
    /// An agent of the config file that has a model, a router or a task
    #[arg(value_name = "AGENT")]
    pub(crate) name: String,

    /// Text, JSON for an agent with an input schema, or - to read either from stdin
    pub(crate) input: String,

    /// Continue this conversation, or start it
    #[arg(long, value_name = "ID")]
    pub(crate) thread: Option<String>,

    /// Tell the model to use this skill, and offer it no other
    #[arg(long, value_name = "NAME")]
    pub(crate) skill: Option<String>,
}

#[derive(Debug, Args)]
pub(crate) struct Route {
    /// A router of the config file
    pub(crate) router: String,

    /// Text, or - to read it from stdin
    pub(crate) input: String,

    /// Choose as the next turn of this conversation, which stays as it is
    #[arg(long, value_name = "ID")]
    pub(crate) thread: Option<String>,
}

#[derive(Debug, Args)]
pub(crate) struct Resume {
    /// An approval that the run waits for, as `approvals list` names it
    pub(crate) id: String,
}

#[derive(Debug, Subcommand)]
pub(crate) enum SkillsCommand {
    /// Show each skill's name and description, and the entries that cannot be used
    #[command(after_help = "Examples:\n  toolrack skills list --agent clerk")]
    List(Program),

    /// Print a skill's instructions
    #[command(after_help = "Examples:\n  toolrack skills show pdf-forms")]
    Show {
        /// The skill, as `skills list` names it
        name: String,

        #[command(flatten)]
        program: Program,
    },
}

#[derive(Debug, Args)]
pub(crate) struct Call {
    #[command(flatten)]
    pub(crate) request: Request,

    /// Approve this call, if the tool needs approval
    #[arg(short, long)]
    pub(crate) yes: bool,

    /// Save the result's images, audio and other binary content in this folder
    #[arg(long, value_name = "FOLDER", value_hint = ValueHint::DirPath)]
    pub(crate) save: Option<PathBuf>,
}

#[derive(Debug, Args)]
pub(crate) struct Check {
    /// Fetch the package of each sandboxed npx or uvx server that does not start
    #[arg(long)]
    pub(crate) download: bool,

    #[command(flatten)]
    program: Program,
}

#[derive(Debug, Args)]
pub(crate) struct Explain {
    /// Take the budgets and earlier calls of this caller of the HTTP gateway
    #[arg(long, value_name = "NAME")]
    pub(crate) caller: Option<String>,

    #[command(flatten)]
    pub(crate) request: Request,
}

#[derive(Debug, Clone, Args)]
pub(crate) struct Request {
    /// The tool, as `list` names it
    pub(crate) tool: String,

    /// key=value, typed by the tool's schema, or key:=JSON
    #[arg(value_name = "ARGUMENT")]
    pub(crate) pairs: Vec<String>,

    /// The arguments as one JSON object, or - to read it from stdin
    #[arg(long, value_name = "JSON")]
    pub(crate) args: Option<String>,

    #[command(flatten)]
    program: Program,
}

impl Request {
    pub(crate) fn new(name: &str, pairs: &[String]) -> Self {
        Self {
            tool: name.to_owned(),
            pairs: pairs.to_vec(),
            args: None,
            program: Program { words: Vec::new() },
        }
    }
}

#[derive(Debug, Subcommand)]
pub(crate) enum PromptsCommand {
    /// Show the prompts that the agent may get, with their arguments
    #[command(after_help = "Examples:\n  toolrack prompts list --json")]
    List(Program),

    /// Print a prompt's messages
    #[command(after_help = "Examples:\n  toolrack prompts get docs__review language=rust")]
    Get {
        /// The prompt, as `prompts list` names it
        name: String,

        /// key=value
        #[arg(value_name = "ARGUMENT")]
        pairs: Vec<String>,

        #[command(flatten)]
        fetch: Fetch,
    },
}

#[derive(Debug, Subcommand)]
pub(crate) enum ResourcesCommand {
    /// Show the resources that the agent may read, and their templates
    #[command(after_help = "Examples:\n  toolrack resources list --json")]
    List(Program),

    /// Print a resource's contents
    #[command(
        after_help = "Examples:\n  toolrack resources read file:///srv/logo.png --save pictures"
    )]
    Read {
        /// The resource, as `resources list` names it, or a template with its parts filled in
        uri: String,

        /// Save binary contents in this folder
        #[arg(long, value_name = "FOLDER", value_hint = ValueHint::DirPath)]
        save: Option<PathBuf>,

        #[command(flatten)]
        fetch: Fetch,
    },
}

#[derive(Debug, Args)]
pub(crate) struct Fetch {
    /// Approve it, if it needs approval
    #[arg(short, long)]
    pub(crate) yes: bool,

    #[command(flatten)]
    program: Program,
}

#[derive(Debug, Args)]
pub(crate) struct Serve {
    /// Serve Streamable HTTP at /mcp on this HOST:PORT or PORT, in place of stdio
    #[arg(long, value_name = "ADDR")]
    pub(crate) http: Option<String>,

    /// Join the one background process of this config, so that each server runs once
    #[arg(long, conflicts_with = "http")]
    pub(crate) shared: bool,

    /// Be that process, behind this socket
    #[arg(long, hide = true)]
    pub(crate) background: Option<PathBuf>,

    /// Start it as an orphan
    #[arg(long, hide = true, requires = "background")]
    pub(crate) detach: bool,

    #[command(flatten)]
    program: Program,
}

#[derive(Debug, Args)]
pub(crate) struct Login {
    #[command(flatten)]
    pub(crate) account: Account,

    /// Open no browser, and take the address that yours ended on from stdin, as over SSH
    #[arg(long)]
    pub(crate) no_browser: bool,

    /// Show a code to enter on any device, if the server's issuer offers that
    #[arg(long)]
    pub(crate) device: bool,
}

#[derive(Debug, Args)]
pub(crate) struct Account {
    /// A server of the config file, unless `--url` gives one
    pub(crate) server: Option<String>,
}

#[derive(Debug, Args)]
pub(crate) struct Lock {
    /// Write nothing: show how the servers differ from the file, and exit 9 if they do
    #[arg(long)]
    pub(crate) check: bool,
}

#[derive(Debug, Subcommand)]
pub(crate) enum ApprovalsCommand {
    /// Show the approvals that are neither spent nor expired, oldest first
    #[command(after_help = "Examples:\n  toolrack approvals list --json")]
    List,

    /// Show each call as it comes, and take one key for it
    #[command(after_help = "Examples:\n  toolrack approvals watch")]
    Watch,

    /// Let the call run once, when it is made again or its run is resumed
    #[command(after_help = "Examples:\n  toolrack approvals approve 5f0c2a9e41d7b3861c44e09a")]
    Approve {
        /// The approval's id, or a start that only it has
        id: String,
    },

    /// Refuse the call until the approval expires
    #[command(after_help = "Examples:\n  toolrack approvals deny 5f0c2a9e41d7b3861c44e09a")]
    Deny {
        /// The approval's id, or a start that only it has
        id: String,
    },
}

#[derive(Debug, Args)]
pub(crate) struct Init {
    /// Editors' lists of servers [default: those in this project, after a question]
    #[arg(value_name = "FILE", value_hint = ValueHint::FilePath)]
    pub(crate) files: Vec<PathBuf>,

    /// Start the servers of the files that are found, unasked
    #[arg(short, long)]
    pub(crate) yes: bool,
}

#[derive(Debug, Args)]
pub(crate) struct Install {
    #[command(flatten)]
    pub(crate) choice: EditorChoice,

    /// Show the change, and write nothing
    #[arg(long)]
    pub(crate) dry_run: bool,
}

#[derive(Debug, Args)]
pub(crate) struct EditorChoice {
    /// Whose file it is
    pub(crate) editor: Editor,

    /// Change your own file, for every project, in place of this project's
    #[arg(long)]
    pub(crate) user: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, ValueEnum)]
pub(crate) enum Editor {
    Vscode,
    Cursor,
    ClaudeCode,
    ClaudeDesktop,
    Codex,
    Gemini,
    Zed,
}

#[derive(Debug, Args)]
pub(crate) struct Audit {
    /// Only the tools that this selector matches, such as 'files__*'
    #[arg(long, value_name = "SELECTOR")]
    pub(crate) tool: Option<String>,

    /// Only the calls of this caller, or of the client with this name
    #[arg(long, value_name = "NAME")]
    pub(crate) caller: Option<String>,

    /// Only those that ended so, such as OK or PERMISSION_DENIED
    #[arg(long, value_name = "CODE", value_parser = outcome)]
    pub(crate) outcome: Option<String>,

    /// Only those that began this long ago or less, such as 30m or 7d
    #[arg(long, value_name = "DURATION", value_parser = duration)]
    pub(crate) since: Option<Duration>,

    /// Go on showing calls as they come
    #[arg(short, long)]
    pub(crate) follow: bool,
}

#[derive(Debug, Args)]
pub(crate) struct Import {
    /// The file of Claude, Cursor, VS Code, Codex, Gemini CLI, Zed or another client
    #[arg(value_hint = ValueHint::FilePath)]
    pub(crate) file: PathBuf,
}

#[derive(Debug, Args)]
pub(crate) struct Turn {
    /// A runtime of agentxchain.json, or a role
    pub(crate) runtime: String,

    /// A JSON object with run_id, turn_id, role and phase, or - to read it from stdin
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    pub(crate) request: PathBuf,

    /// How long the turn may take, such as 90s or 1h [default: 20m]
    #[arg(long, value_name = "DURATION", value_parser = duration)]
    pub(crate) timeout: Option<Duration>,
}

#[derive(Debug, Subcommand)]
pub(crate) enum ConnectorCommand {
    /// Find each MCP runtime's command or URL, connect, and look for its tool
    #[command(after_help = "\
Without -c, it reads ./agentxchain.json. It exits 1 if a runtime fails.

Examples:
  toolrack connector check
  toolrack connector check dev --json")]
    Check {
        /// Check only this runtime, or this role's
        runtime: Option<String>,

        /// How long a server has to start and list its tools, up to the default [default: 60s]
        #[arg(long, value_name = "DURATION", value_parser = duration)]
        timeout: Option<Duration>,
    },
}

fn duration(text: &str) -> Result<Duration, &'static str> {
    const YEAR: Duration = Duration::from_secs(365 * 24 * 60 * 60);
    // humantime reads `M` as months.
    let parsed = humantime::parse_duration(&text.to_lowercase()).ok();
    let parsed = parsed.filter(|limit| !limit.is_zero() && *limit <= YEAR);
    parsed.ok_or("expected a duration with a unit, such as 90s or 10m, of at most 365 days")
}

#[derive(Debug, Clone, Args)]
pub(crate) struct Program {
    /// Start this command as the one server, and use no config file
    #[arg(last = true, value_name = "COMMAND")]
    words: Vec<OsString>,
}

/// A misspelt code would look like a clean trail.
fn outcome(text: &str) -> Result<String, &'static str> {
    let code = text.to_ascii_uppercase();
    let is_known = ["OK", "STARTED", "APPROVED", "DENIED"].contains(&&*code)
        || toolrack_core::ErrorKind::from_code(&code).is_some();
    is_known
        .then_some(code)
        .ok_or("no call ends so; give OK, or an error's code")
}
