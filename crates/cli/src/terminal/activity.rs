//! One line on a terminal's stderr that shows a wait: a spinner, or a bar once there is progress.

use std::io::{self, Write};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::{Instant, sleep};
use toolrack_core::Progress;

use super::{FAINT, Prompt, Screen, escape_line, fit};

/// A shorter wait shows nothing, so that a quick command does not flicker.
const QUIET_START: Duration = Duration::from_millis(400);
const FRAME: Duration = Duration::from_millis(100);
const SPINNER: [char; 10] = ['⠋', '⠙', '⠹', '⠸', '⠼', '⠴', '⠦', '⠧', '⠇', '⠏'];
const BAR_CELLS: usize = 20;
const ERASE_LINE: &str = "\r\x1b[2K";

static IS_DRAWN: AtomicBool = AtomicBool::new(false);

/// What to write to take the line off the screen. The caller holds stderr's lock.
pub(super) fn take_eraser() -> &'static str {
    match IS_DRAWN.swap(false, Ordering::Relaxed) {
        true => ERASE_LINE,
        false => "",
    }
}

pub(crate) struct Activity {
    label: String,
    progress: Arc<Mutex<Option<Progress>>>,
}

impl Activity {
    pub(crate) fn new(label: impl Into<String>) -> Self {
        Self {
            label: label.into(),
            progress: Arc::default(),
        }
    }

    pub(crate) fn starting() -> Self {
        Self::new("waiting for servers to start")
    }

    pub(crate) fn progress_sink(&self) -> impl Fn(Progress) + Send + Sync + 'static {
        let latest = Arc::clone(&self.progress);
        move |progress| *latest.lock() = Some(progress)
    }

    /// Shows the line for as long as `work` takes.
    pub(crate) async fn during<T>(&self, work: impl Future<Output = T>) -> T {
        let screen = Screen::stderr();
        if !screen.is_terminal() || std::env::var_os("TERM").is_some_and(|term| term == "dumb") {
            return work.await;
        }
        let _erased_at_the_end = Eraser;
        tokio::select! {
            biased;
            outcome = work => outcome,
            never = self.animate(screen) => match never {},
        }
    }

    async fn animate(&self, screen: Screen) -> std::convert::Infallible {
        let (mut started, mut frame) = (Instant::now(), 0);
        sleep(QUIET_START).await;
        loop {
            if Prompt::is_open() {
                started = Instant::now();
            } else {
                let line = self.line(SPINNER[frame], started.elapsed());
                // A line that wraps could not be erased.
                let line = fit(
                    &escape_line(&line),
                    screen.width().unwrap_or(80).saturating_sub(1),
                );
                let mut stderr = io::stderr().lock();
                IS_DRAWN.store(true, Ordering::Relaxed);
                let _ = stderr.write_all(
                    [ERASE_LINE, &screen.paint(FAINT, &line)]
                        .concat()
                        .as_bytes(),
                );
            }
            frame = (frame + 1) % SPINNER.len();
            sleep(FRAME).await;
        }
    }

    fn line(&self, spinner: char, waited: Duration) -> String {
        let Some(progress) = self.progress.lock().clone() else {
            return format!("{spinner} {} ({} s)", self.label, waited.as_secs());
        };
        let message = progress.message().unwrap_or(&self.label);
        let message = &message[..message.floor_char_boundary(1024)];
        let Some(total) = progress.total().filter(|total| *total > 0.0) else {
            return format!("{spinner} {} done: {message}", progress.done());
        };
        let share = (progress.done() / total).clamp(0.0, 1.0);
        let filled = (share * BAR_CELLS as f64) as usize;
        let bar = "█".repeat(filled) + &"░".repeat(BAR_CELLS - filled);
        format!("{spinner} {bar} {:3.0}% {message}", (share * 100.0).floor())
    }
}

struct Eraser;

impl Drop for Eraser {
    fn drop(&mut self) {
        let mut stderr = io::stderr().lock();
        let _ = stderr.write_all(take_eraser().as_bytes());
    }
}
