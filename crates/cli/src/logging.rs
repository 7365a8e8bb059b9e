//! Log events as lines on stderr.

use std::fmt::{self, Write};

use toolrack_core::{ErrorKind, EventKind, Events};
use tracing::field::{Field, Visit};
use tracing::level_filters::LevelFilter;
use tracing::subscriber::set_global_default;
use tracing::{Event, Subscriber};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::layer::{Context, Layer, SubscriberExt};

use crate::options::{Command, Options};
use crate::terminal::{self, Level};
use crate::traces::Traces;

/// The target of warnings about selectors for agents and skill tools, which only some runs have.
const RUN_SELECTORS: &str = "toolrack_core::selectors::runs";

/// Only toolrack's own crates are heard. Its dependencies log payloads and whole URLs, some of
/// them at the error level.
pub(crate) fn install(options: &Options, traces: Option<&Traces>) {
    let level = match options.verbose {
        0 => LevelFilter::WARN,
        1 => LevelFilter::DEBUG,
        _ => LevelFilter::TRACE,
    };
    let mut ours = Targets::new().with_target("toolrack", level);
    if !matches!(options.command, Command::Check(_)) {
        ours = ours.with_target(RUN_SELECTORS, LevelFilter::OFF);
    }
    let registry = tracing_subscriber::registry();
    let _ = match traces {
        Some(traces) => {
            set_global_default(registry.with(Stderr.with_filter(ours)).with(traces.layer()))
        }
        None => set_global_default(registry.with(ours).with(Stderr)),
    };
}

/// Logs how each call ends, without its arguments or its result, until the runtime has stopped.
pub(crate) async fn calls(mut events: Events) {
    while let Some(event) = events.recv().await {
        let outcome = match event.kind() {
            EventKind::ToolResult(output) if output.is_error() => ErrorKind::ToolError.code(),
            EventKind::ToolResult(_) => "ok",
            EventKind::ToolError(error) => error.code(),
            EventKind::Missed(events) => {
                tracing::info!(events, "the log of calls fell behind");
                continue;
            }
            _ => continue,
        };
        let tool = event.tool().unwrap_or_default().escape_debug();
        tracing::info!(agent = event.agent(), "call to `{tool}`: {outcome}");
    }
}

struct Stderr;

impl<S: Subscriber> Layer<S> for Stderr {
    fn on_event(&self, event: &Event<'_>, _: Context<'_, S>) {
        let mut line = Line::default();
        event.record(&mut line);
        let level = match *event.metadata().level() {
            tracing::Level::ERROR => Level::Error,
            tracing::Level::WARN => Level::Warning,
            tracing::Level::INFO => Level::Info,
            _ => Level::Debug,
        };
        terminal::report(level, &(line.message + &line.fields));
    }
}

#[derive(Default)]
struct Line {
    message: String,
    fields: String,
}

impl Visit for Line {
    fn record_debug(&mut self, field: &Field, value: &dyn fmt::Debug) {
        let _ = match field.name() {
            "message" => write!(self.message, "{value:?}"),
            name => write!(self.fields, " {name}={value:?}"),
        };
    }
}
