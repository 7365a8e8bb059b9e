//! The three standard streams. Results go to stdout, and everything else to stderr.

mod activity;
mod escape;
mod form;
mod keys;
pub(crate) mod log_queue;
mod prompt;

use std::io::{self, IsTerminal, Write};

use anstream::{AutoStream, ColorChoice};
use anstyle::{AnsiColor, Style};
use toolrack_core::{Error, ErrorKind, Result};
use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

pub(crate) use activity::Activity;
pub(crate) use escape::{escape_json, escape_line, escape_text};
pub(crate) use keys::{InputMode, Keys};
pub(crate) use prompt::{Prompt, Turn, Yes, user};

pub(crate) const STRONG: Style = Style::new().bold();
pub(crate) const FAINT: Style = Style::new().dimmed();
pub(crate) const GOOD: Style = AnsiColor::Green.on_default();
pub(crate) const CAUTION: Style = AnsiColor::Yellow.on_default().bold();
pub(crate) const BAD: Style = AnsiColor::Red.on_default().bold();

/// What one output stream can show.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Screen {
    is_terminal: bool,
    colour: bool,
}

impl Screen {
    pub(crate) fn stdout() -> Self {
        Self::new(
            io::stdout().is_terminal(),
            AutoStream::choice(&io::stdout()),
        )
    }

    pub(crate) fn stderr() -> Self {
        Self::new(
            io::stderr().is_terminal(),
            AutoStream::choice(&io::stderr()),
        )
    }

    fn new(is_terminal: bool, choice: ColorChoice) -> Self {
        let colour = is_terminal && choice != ColorChoice::Never;
        Self {
            is_terminal,
            colour,
        }
    }

    pub(crate) fn is_terminal(self) -> bool {
        self.is_terminal
    }

    /// The columns to fit lines to. A pipe has no limit.
    pub(crate) fn width(self) -> Option<usize> {
        let size = terminal_size::terminal_size().filter(|_| self.is_terminal);
        size.map(|(width, _)| width.0.into())
    }

    pub(crate) fn paint(self, style: Style, text: &str) -> String {
        if self.colour && !text.is_empty() {
            format!("{style}{text}{style:#}")
        } else {
            text.to_owned()
        }
    }

    /// A line of JSON: exact in a pipe, and the same value in harmless characters on a terminal.
    pub(crate) fn json_line(self, json: &str) -> String {
        if self.is_terminal {
            escape_json(json) + "\n"
        } else {
            format!("{json}\n")
        }
    }
}

/// Cuts a line to `columns`, and marks the cut.
pub(crate) fn fit(text: &str, columns: usize) -> String {
    if text.width() <= columns {
        return text.to_owned();
    }
    let mut used = 0;
    let kept = text.chars().take_while(|letter| {
        used += letter.width().unwrap_or(0);
        used < columns
    });
    kept.collect::<String>().trim_end().to_owned() + "…"
}

/// Writes to stdout. A reader that has gone away, such as `head`, is no failure.
pub(crate) async fn print(text: String) -> Result<()> {
    print_part(text).await.map(drop)
}

/// Like [`print`], and says whether the reader is still there for more.
pub(crate) async fn print_part(text: String) -> Result<bool> {
    let written = on_own_thread(move || {
        let mut stdout = io::stdout().lock();
        stdout.write_all(text.as_bytes())?;
        stdout.flush()
    });
    match written.await {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            Err(Error::new(ErrorKind::Other, "cannot write to stdout").with_source(error))
        }
        written => Ok(written.is_ok()),
    }
}

/// Runs I/O that may block for ever. Unlike tokio's own threads, this one never delays the exit.
pub(crate) async fn on_own_thread<T: Send + 'static>(
    work: impl FnOnce() -> io::Result<T> + Send + 'static,
) -> io::Result<T> {
    let (sender, receiver) = tokio::sync::oneshot::channel();
    std::thread::Builder::new().spawn(move || sender.send(work()))?;
    receiver.await.map_err(io::Error::other)?
}

#[derive(Debug, Clone, Copy)]
pub(crate) enum Level {
    Error,
    Warning,
    Info,
    Debug,
}

/// Writes a message to stderr, escaped even in a pipe, since logs end up on terminals. Later
/// lines are indented, so that a server's text cannot pass for a message of its own.
pub(crate) fn report(level: Level, message: &str) {
    let (style, label) = match level {
        Level::Error => (BAD, "error:"),
        Level::Warning => (CAUTION, "warning:"),
        Level::Info => (GOOD, "info:"),
        Level::Debug => (FAINT, "debug:"),
    };
    let label = Screen::stderr().paint(style, label);
    let message = escape_text(message.trim_end()).replace('\n', "\n  ");
    write_stderr(&format!("{label} {message}\n"));
}

/// There is nowhere to report a failure to write here, and `eprint!` would panic.
pub(crate) fn write_stderr(text: &str) {
    if !text.is_empty() && !log_queue::push(text) {
        let mut stderr = io::stderr().lock();
        let text = [activity::take_eraser(), text].concat();
        let _ = stderr.write_all(text.as_bytes());
    }
}
