//! How a failure leaves the process: its last words, and its exit status.

use std::process::ExitCode;

use serde_json::json;
use toolrack_core::{Error, ErrorKind};

use crate::advice;
use crate::options::Options;
use crate::signals::Signal;
use crate::terminal::{self, Level};

pub(crate) fn failure(error: &Error, options: &Options, signal: Option<Signal>) -> ExitCode {
    if options.json {
        report_as_json(error);
    } else {
        let advice = advice::after(error, options).unwrap_or_default();
        terminal::report(Level::Error, &format!("{error:#}\n{advice}"));
    }
    match signal {
        Some(signal) if error.kind() == ErrorKind::Cancelled => signal.exit_status(),
        _ => status(error.kind()),
    }
    .into()
}

#[cfg_attr(feature = "default", allow(dead_code))]
pub(crate) fn missing_feature(feature: &str) -> Error {
    let message = format!(
        "this needs the feature `{feature}`, which this build lacks; install toolrack with \
         `--features {feature}`"
    );
    Error::new(ErrorKind::InvalidConfig, message)
}

/// Ends after `--help`, `--version` or a command line that did not parse.
pub(crate) fn usage(error: &clap::Error) -> ExitCode {
    let _ = error.print();
    if !error.use_stderr() {
        return ExitCode::SUCCESS;
    }
    let mut own_words = std::env::args_os().take_while(|word| word != "--");
    if own_words.any(|word| word == "--json") {
        let text = error.to_string();
        let summary = text.split("\n\n").next().unwrap_or_default();
        let words: Vec<_> = summary
            .trim_start_matches("error:")
            .split_whitespace()
            .collect();
        report_as_json(&Error::new(ErrorKind::InvalidArguments, words.join(" ")));
    }
    status(ErrorKind::InvalidArguments).into()
}

fn report_as_json(error: &Error) {
    let line = json!({ "error": error }).to_string();
    terminal::write_stderr(&format!("{}\n", terminal::escape_json(&line)));
}

fn status(kind: ErrorKind) -> u8 {
    use ErrorKind::*;
    match kind {
        InvalidConfig | InvalidName | InvalidPermission | InvalidArguments | AgentNotFound
        | NoAgentFits | ToolNotFound | ToolNameCollision | ApprovalNotFound | SkillNotFound => 2,
        AuthFailed | LoginRequired | CredentialNotFound | CredentialNotDeclared => 3,
        ServerUnavailable => 4,
        ToolError => 5,
        PermissionDenied => 6,
        ApprovalRequired => 7,
        OutcomeUnknown | Timeout => 8,
        DefinitionChanged => 9,
        _ => 1,
    }
}
