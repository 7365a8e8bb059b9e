//! SIGINT, SIGTERM and SIGHUP. The first asks the command to wind down; the second drops it.

use std::io;
use std::sync::OnceLock;

use toolrack_core::{Cancellation, Error, ErrorKind, Result};

#[derive(Debug, Clone, Copy)]
pub(crate) enum Signal {
    #[cfg_attr(windows, allow(dead_code))]
    Hangup,
    Interrupt,
    Terminate,
}

impl Signal {
    /// What a shell reports for a process that this signal ended.
    pub(crate) fn exit_status(self) -> u8 {
        match self {
            Self::Hangup => 129,
            Self::Interrupt => 130,
            Self::Terminate => 143,
        }
    }
}

#[derive(Debug, Default)]
pub(crate) struct Signals {
    first: OnceLock<Signal>,
    cancellation: Cancellation,
}

impl Signals {
    /// Fires at the first signal.
    pub(crate) fn cancellation(&self) -> &Cancellation {
        &self.cancellation
    }

    pub(crate) fn first(&self) -> Option<Signal> {
        self.first.get().copied()
    }

    /// Runs `command`. The handlers are in place before it can start a child.
    pub(crate) async fn watch(&self, command: impl Future<Output = Result<()>>) -> Result<()> {
        let mut listener = Listener::new()?;
        let two_signals = async {
            let _ = self.first.set(listener.next().await);
            self.cancellation.cancel();
            // A terminal that closes sends this one twice, and nobody is asking to hurry.
            while let Signal::Hangup = listener.next().await {}
        };
        tokio::select! {
            outcome = command => outcome,
            _ = two_signals => Err(Error::new(
                ErrorKind::Cancelled,
                "stopped at once by a second signal; calls in flight may have run",
            )),
        }
    }
}

/// Runs `work`, unless a signal comes first.
pub(crate) async fn unless_stopped<T>(
    stop: &Cancellation,
    work: impl Future<Output = Result<T>>,
) -> Result<T> {
    tokio::select! {
        biased;
        () = stop.cancelled() => Err(Error::new(ErrorKind::Cancelled, "stopped by a signal")),
        outcome = work => outcome,
    }
}

/// A handler would undo `nohup`. Only Linux tells safe code whether the signal is ignored, so
/// elsewhere it is left as it is.
#[cfg(unix)]
fn hangup_would_kill() -> bool {
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    let ignored = status.lines().find_map(|line| line.strip_prefix("SigIgn:"));
    let ignored = ignored.and_then(|mask| u128::from_str_radix(mask.trim(), 16).ok());
    ignored.is_some_and(|mask| mask & 1 == 0)
}

#[cfg(unix)]
struct Listener {
    interrupt: tokio::signal::unix::Signal,
    terminate: tokio::signal::unix::Signal,
    hangup: Option<tokio::signal::unix::Signal>,
}

#[cfg(windows)]
struct Listener {
    interrupt: tokio::signal::windows::CtrlC,
    terminate: tokio::signal::windows::CtrlBreak,
}

impl Listener {
    #[cfg(unix)]
    fn new() -> io::Result<Self> {
        use tokio::signal::unix::{SignalKind, signal};
        Ok(Self {
            interrupt: signal(SignalKind::interrupt())?,
            terminate: signal(SignalKind::terminate())?,
            hangup: (hangup_would_kill().then(|| signal(SignalKind::hangup()))).transpose()?,
        })
    }

    #[cfg(windows)]
    fn new() -> io::Result<Self> {
        Ok(Self {
            interrupt: tokio::signal::windows::ctrl_c()?,
            terminate: tokio::signal::windows::ctrl_break()?,
        })
    }

    async fn next(&mut self) -> Signal {
        #[cfg(unix)]
        let hangup = async { self.hangup.as_mut()?.recv().await };
        #[cfg(windows)]
        let hangup = std::future::ready(None);
        tokio::select! {
            Some(()) = hangup => Signal::Hangup,
            _ = self.interrupt.recv() => Signal::Interrupt,
            _ = self.terminate.recv() => Signal::Terminate,
        }
    }
}
