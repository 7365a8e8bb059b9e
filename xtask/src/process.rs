//! Running other programs.

use std::env;
use std::io::{self, BufRead, BufReader};
use std::process::{Child, Command, Stdio};
use std::sync::mpsc;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};

/// Ways to run a command in which a bad exit status is an error.
pub(crate) trait Run {
    /// Runs it to its end.
    fn run(&mut self) -> Result<()>;

    /// Runs it, and kills it if it takes longer than `limit`.
    fn run_within(&mut self, limit: Duration) -> Result<()>;

    /// Runs it and returns what it printed.
    fn read(&mut self) -> Result<String>;
}

impl Run for Command {
    fn run(&mut self) -> Result<()> {
        self.run_within(Duration::MAX)
    }

    fn run_within(&mut self, limit: Duration) -> Result<()> {
        let mut process = Process::spawn(self)?;
        let started = Instant::now();
        while started.elapsed() < limit {
            if let Some(status) = process.0.try_wait()? {
                ensure!(status.success(), "`{}` failed ({status})", line(self));
                return Ok(());
            }
            thread::sleep(Duration::from_millis(20));
        }
        bail!("`{}` did not end within {limit:?}", line(self))
    }

    fn read(&mut self) -> Result<String> {
        let mut process = Process::spawn(self.stdout(Stdio::piped()))?;
        let text = io::read_to_string(process.0.stdout.take().context("no stdout")?)?;
        let status = process.0.wait()?;
        ensure!(status.success(), "`{}` failed ({status})", line(self));
        Ok(text)
    }
}

/// A child that is killed when this is dropped.
pub(crate) struct Process(Child);

impl Process {
    fn spawn(command: &mut Command) -> Result<Self> {
        // Keeps whatever a task starts away from the user's own log-ins.
        command.env(
            "XDG_STATE_HOME",
            env::current_exe()?.with_file_name("state"),
        );
        let child = command.stdin(Stdio::null()).spawn();
        let program = command.get_program().display();
        Ok(Self(
            child.with_context(|| format!("cannot start {program}"))?,
        ))
    }

    /// Starts a server, and waits for the first line that it prints.
    pub(crate) fn serve(command: &mut Command, limit: Duration) -> Result<(Self, String)> {
        let mut process = Self::spawn(command.stdout(Stdio::piped()))?;
        let stdout = process.0.stdout.take().context("no stdout")?;
        let (sender, lines) = mpsc::channel();
        thread::spawn(move || {
            // Reads on after the first line, so that the server never blocks on a full pipe.
            for line in BufReader::new(stdout).lines().map_while(Result::ok) {
                let _ = sender.send(line);
            }
        });
        let first = lines
            .recv_timeout(limit)
            .with_context(|| format!("`{}` did not say where it listens", line(command)))?;
        Ok((process, first))
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

fn line(command: &Command) -> String {
    let words = [command.get_program()]
        .into_iter()
        .chain(command.get_args());
    let words: Vec<_> = words.map(|word| word.to_string_lossy()).collect();
    words.join(" ")
}
