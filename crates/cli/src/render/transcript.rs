//! A run as it happens: the model's words on stdout, and all else on stderr.

use toolrack_agent::{Profile, Route, RunEventKind};
use toolrack_core::{ErrorKind, Output, Result};

use crate::terminal::{BAD, CAUTION, FAINT, GOOD, Screen, escape_json, escape_line, escape_text};

/// How much of a call's arguments, or of its failure, is shown.
const EXCERPT_CHARS: usize = 200;

pub(crate) struct Transcript {
    stdout: Screen,
    stderr: Screen,
    /// An answer with a schema is printed once it has passed the check.
    is_structured: bool,
    is_mid_line: bool,
}

impl Transcript {
    pub(crate) fn new(answering: &Profile) -> Self {
        Self {
            stdout: Screen::stdout(),
            stderr: Screen::stderr(),
            is_structured: answering.output_schema().is_some(),
            is_mid_line: false,
        }
    }

    /// What `event` adds to stdout.
    pub(crate) fn answer(&mut self, event: &RunEventKind) -> String {
        match event {
            RunEventKind::TextDelta { text, .. } if !self.is_structured && !text.is_empty() => {
                self.is_mid_line = !text.ends_with('\n');
                if self.stdout.is_terminal() {
                    escape_text(text)
                } else {
                    text.clone()
                }
            }
            RunEventKind::TextDelta { .. } | RunEventKind::Usage(_) => String::new(),
            RunEventKind::RunEnd {
                result: Ok(output), ..
            } if self.is_structured => match output.structured() {
                Some(json) => self.stdout.json_line(json.as_str()),
                None => super::output(output, self.stdout),
            },
            _ if std::mem::take(&mut self.is_mid_line) => "\n".to_owned(),
            _ => String::new(),
        }
    }

    /// What `event` adds to stderr.
    pub(crate) fn note(&self, event: &RunEventKind) -> String {
        let (style, label, text) = match event {
            RunEventKind::Routed(chosen) => (FAINT, "route", route(chosen)),
            RunEventKind::ToolCall {
                tool, arguments, ..
            } => (
                FAINT,
                "call",
                format!("{tool} {}", escape_json(arguments.as_str())),
            ),
            RunEventKind::ToolResult { tool, result, .. } => match failure(result) {
                Some(why) => (BAD, "failed", format!("{tool}: {why}")),
                None => (GOOD, "done", tool.clone()),
            },
            RunEventKind::Retry { reason, delay, .. } => {
                let seconds = delay.as_secs_f32();
                (
                    CAUTION,
                    "retry",
                    format!("starting the answer again in {seconds:.1} s: {reason}"),
                )
            }
            RunEventKind::TurnsLeftOut {
                turns, shortened, ..
            } => (
                CAUTION,
                "thread",
                format!(
                    "to fit `max_history_bytes` and the model, not every turn is sent: {turns} left \
                     out, {shortened} shortened"
                ),
            ),
            RunEventKind::ApprovalRequired(approval) => (
                CAUTION,
                "waits",
                format!("{} for approval {}", approval.tool(), approval.id()),
            ),
            _ => return String::new(),
        };
        let label = self.stderr.paint(style, &format!("{label:6}"));
        format!("{label} {}\n", escape_line(&excerpt(&text)))
    }
}

pub(crate) fn route(route: &Route) -> String {
    match (route.agent(), route.default_agent()) {
        (Some(agent), _) => format!("{agent} (confidence {:.2})", route.confidence()),
        (None, Some(default)) => format!("{default} (the default, since none fits)"),
        (None, None) => "none fits".to_owned(),
    }
}

fn failure(result: &Result<Output>) -> Option<String> {
    match result {
        Ok(output) if output.is_error() => Some(format!(
            "{}: {}",
            ErrorKind::ToolError.code(),
            output.text()
        )),
        Ok(_) => None,
        Err(error) => Some(format!("{}: {error}", error.code())),
    }
}

fn excerpt(text: &str) -> String {
    match text.char_indices().nth(EXCERPT_CHARS) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text.to_owned(),
    }
}
