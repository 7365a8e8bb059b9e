//! The `toolrack-mock-server` program.

use std::{
    env,
    ffi::OsString,
    fs::{self, File},
    io,
    path::{Path, PathBuf},
    process,
    sync::Arc,
    time::{Duration, SystemTime},
};

use clap::Parser;
use tokio::io::{AsyncWrite, AsyncWriteExt};

use crate::mcp::{Event, Fault, MockServer, engine::State, record::Recorder, transport};

const WATCH_INTERVAL: Duration = Duration::from_millis(25);

pub(super) type Output = Box<dyn AsyncWrite + Send + Unpin>;

/// A scriptable MCP server that misbehaves on request. It speaks stdio unless --http is given.
#[derive(Parser)]
#[command(name = "toolrack-mock-server", version)]
struct Options {
    /// The server's description, as JSON. Changes take effect, and removing it ends the server
    #[arg(long, value_name = "FILE")]
    spec: Option<PathBuf>,
    /// Append what the server sees to this file, as JSON lines
    #[arg(long, value_name = "FILE")]
    log: Option<PathBuf>,
    /// Log nothing but writes, which keeps the log of a long run small
    #[arg(long, requires = "log")]
    only_writes: bool,
    /// Serve HTTP on this loopback port, or on a free one, and print the URL
    #[arg(long, value_name = "PORT", num_args = 0..=1, default_missing_value = "0")]
    http: Option<u16>,
    /// This process is the child of the wrapper
    #[arg(long, hide = true)]
    wrapped: bool,
}

/// The `main` of `toolrack-mock-server`, for an example or binary of your own. On stdio it exits
/// when stdin closes, after giving calls in flight half a second.
///
/// ```no_run
/// toolrack_testkit::mcp::mock_server_main()
/// ```
pub fn mock_server_main() -> ! {
    run(env::args_os(), || Ok(Box::new(tokio::io::stdout())))
}

pub(super) fn run(args: impl Iterator<Item = OsString>, output: fn() -> io::Result<Output>) -> ! {
    let options = Options::parse_from(args);
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build();
    // Exits with the runtime alive: dropping it would wait for the thread that reads stdin.
    let outcome = match &runtime {
        Ok(runtime) => runtime.block_on(serve(options, output)),
        Err(error) => Err(io::Error::other(format!("cannot start a runtime: {error}"))),
    };
    process::exit(outcome.unwrap_or_else(|error| {
        eprintln!("toolrack-mock-server: {error}");
        2
    }))
}

async fn serve(options: Options, output: fn() -> io::Result<Output>) -> io::Result<i32> {
    let version = options.spec.as_deref().and_then(|path| version(path).ok());
    let server = options
        .spec
        .as_deref()
        .map(read_spec)
        .transpose()?
        .unwrap_or_default();
    let recorder = match &options.log {
        Some(path) => {
            let log = File::options().create(true).append(true).open(path);
            let log = log.map_err(|error| about(path, &error))?;
            match options.only_writes {
                true => Recorder::WritesLog(log),
                false => Recorder::Log(log),
            }
        }
        None => Recorder::Nowhere,
    };
    let state = State::new(server, recorder);

    if !options.wrapped && state.has_fault(&Fault::Wrapper) {
        state.record(Event::WrapperStarted(process::id()));
        let mut child = process::Command::new(env::current_exe()?);
        let status = child
            .args(env::args_os().skip(1))
            .arg("--wrapped")
            .status()?;
        return Ok(status.code().unwrap_or(1));
    }
    #[cfg(unix)]
    if state
        .server()
        .faults
        .iter()
        .any(|fault| *fault.unlimited() == Fault::Stubborn)
    {
        ignore_sigterm(Arc::clone(&state))?;
    }

    let mut output = output()?;
    let process = match options.http {
        Some(port) => {
            let (url, process) = transport::serve_http(&state, port).await?;
            output.write_all(format!("{url}\n").as_bytes()).await?;
            output.flush().await?;
            process
        }
        None => transport::serve_stream(&state, tokio::io::stdin(), output),
    };
    Ok(match &options.spec {
        Some(path) => tokio::select! {
            status = process.wait() => status,
            () = follow_spec(&state, path, version) => 0,
        },
        None => process.wait().await,
    })
}

#[cfg(unix)]
fn ignore_sigterm(state: Arc<State>) -> io::Result<()> {
    use tokio::signal::unix::{SignalKind, signal};
    let mut signals = signal(SignalKind::terminate())?;
    tokio::spawn(async move {
        while signals.recv().await.is_some() {
            state.record(Event::SigtermIgnored);
        }
    });
    Ok(())
}

/// Applies each change, and returns once the file is gone, so that no server outlives its test.
async fn follow_spec(state: &Arc<State>, path: &Path, mut known: Option<(SystemTime, u64)>) {
    // Some editors remove a file for a moment while they save it.
    const MISSES_TO_END: u32 = 4;
    let mut misses = 0;
    while misses < MISSES_TO_END {
        tokio::time::sleep(WATCH_INTERVAL).await;
        let Ok(current) = version(path) else {
            misses += 1;
            continue;
        };
        misses = 0;
        if known.replace(current) != Some(current) {
            match read_spec(path) {
                Ok(server) => state.reconfigure(server),
                Err(error) => {
                    eprintln!("toolrack-mock-server: {error}; keeping the last description")
                }
            }
        }
    }
}

fn version(path: &Path) -> io::Result<(SystemTime, u64)> {
    let metadata = fs::metadata(path)?;
    Ok((metadata.modified()?, metadata.len()))
}

fn read_spec(path: &Path) -> io::Result<MockServer> {
    let text = fs::File::open(path).and_then(toolrack_core::text::read);
    let text = text.map_err(|error| about(path, &error))?;
    serde_json::from_str(&text).map_err(|error| about(path, &error))
}

fn about(path: &Path, error: &dyn std::error::Error) -> io::Error {
    io::Error::other(format!("{}: {error}", path.display()))
}
