//! Log events as lines on stderr.

use std::fmt::{self, Write};
use std::sync::atomic::{AtomicBool, Ordering};

use toolrack_core::{ErrorKind, EventKind, Events};
use toolrack_otel::Otel;
use tracing::field::{Field, Visit};
use tracing::level_filters::LevelFilter;
use tracing::subscriber::set_global_default;
use tracing::{Event, Subscriber};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::layer::{Context, Layer, SubscriberExt};

use crate::terminal::{self, Level};

const SELECTORS: &str = "toolrack_core::selectors";

static HIDES_RUN_TOOLS: AtomicBool = AtomicBool::new(false);

/// Hides the warnings about selectors for agents and skill tools, which only some runs have.
pub(crate) fn hide_run_tools() {
    HIDES_RUN_TOOLS.store(true, Ordering::Relaxed);
}

fn is_hidden(warning: &str) -> bool {
    let is_for_runs = [": agent:", ": core:"]
        .iter()
        .any(|kind| warning.contains(kind));
    is_for_runs && HIDES_RUN_TOOLS.load(Ordering::Relaxed)
}

/// Only toolrack's own crates are heard. Its dependencies log payloads and whole URLs, some of
/// them at the error level.
///
/// It gives the exporter of spans, if the `OTEL_*` variables ask for one.
pub(crate) fn install(verbosity: u8) -> Option<Otel> {
    let level = match verbosity {
        0 => LevelFilter::WARN,
        1 => LevelFilter::DEBUG,
        _ => LevelFilter::TRACE,
    };
    let ours = Targets::new().with_target("toolrack", level);
    let otel = Otel::builder().default_service_name("toolrack").build();
    // The variables are often set for a whole machine, so they must not stop the command.
    let otel = otel.unwrap_or_else(|error| {
        terminal::report(
            Level::Warning,
            &format!("no traces are exported: {error:#}"),
        );
        None
    });
    let registry = tracing_subscriber::registry();
    let _ = match &otel {
        Some(otel) => {
            set_global_default(registry.with(Stderr.with_filter(ours)).with(otel.layer()))
        }
        None => set_global_default(registry.with(ours).with(Stderr)),
    };
    otel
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
        let hidden = event.metadata().target() == SELECTORS && is_hidden(&line.message);
        let level = match *event.metadata().level() {
            tracing::Level::ERROR => Level::Error,
            tracing::Level::WARN => Level::Warning,
            tracing::Level::INFO => Level::Info,
            _ => Level::Debug,
        };
        if !hidden {
            terminal::report(level, &(line.message + &line.fields));
        }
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
