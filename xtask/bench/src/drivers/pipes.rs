//! A blocking client on a child's stdio.

use std::collections::HashMap;
use std::io::{BufRead, BufReader, Write};
use std::process::{ChildStdin, ChildStdout, Command};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};

use crate::process::Process;
use crate::stats::{Sample, Stopwatch};
use crate::workload::{INITIALIZE, INITIALIZED, Load, Subject, check_response};

pub(crate) struct Pipes {
    // Declared first, so that it is closed before the process is waited for.
    input: ChildStdin,
    output: BufReader<ChildStdout>,
    pub(crate) process: Process,
    line: Vec<u8>,
    pub(crate) calls: u64,
}

impl Pipes {
    /// Starts `command`, and returns once it has answered `initialize`.
    pub(crate) fn open(command: &mut Command) -> Result<Self> {
        let mut process = Process::spawn(command)?;
        let mut pipes = Self {
            input: process.0.stdin.take().context("no stdin")?,
            output: BufReader::with_capacity(
                1 << 17,
                process.0.stdout.take().context("no stdout")?,
            ),
            process,
            line: Vec::new(),
            calls: 0,
        };
        let answer = String::from_utf8_lossy(pipes.ask(INITIALIZE)?);
        ensure!(answer.contains("serverInfo"), "no handshake: {answer}");
        writeln!(pipes.input, "{INITIALIZED}")?;
        Ok(pipes)
    }

    /// Sends one line and reads one.
    pub(crate) fn ask(&mut self, request: &str) -> Result<&[u8]> {
        self.input.write_all(format!("{request}\n").as_bytes())?;
        self.read_line()?;
        Ok(&self.line)
    }

    pub(crate) fn measure(
        &mut self,
        subject: &Subject,
        load: Load,
        in_flight: usize,
        window: Duration,
    ) -> Result<Sample> {
        let mut watch = Stopwatch::start(window);
        self.call(subject, super::rows_in(load), in_flight, |sent| {
            watch.record(sent)
        })?;
        watch.finish()
    }

    /// Keeps `in_flight` calls going for as long as `answered` says so. It is told when each
    /// answered call was sent.
    pub(crate) fn call(
        &mut self,
        subject: &Subject,
        rows: usize,
        in_flight: usize,
        mut answered: impl FnMut(Instant) -> bool,
    ) -> Result<()> {
        let (mut sent, mut batch, mut going) = (HashMap::new(), Vec::new(), true);
        while going || !sent.is_empty() {
            if going && !self.output.buffer().contains(&b'\n') {
                while sent.len() < in_flight {
                    self.calls += 1;
                    subject.write_call(&mut batch, self.calls);
                    batch.push(b'\n');
                    sent.insert(self.calls, Instant::now());
                }
                self.input.write_all(&batch)?;
                batch.clear();
            }
            self.read_line()?;
            let n = check_response(&self.line, rows)?;
            going &= answered(sent.remove(&n).context("an answer came twice")?);
        }
        Ok(())
    }

    fn read_line(&mut self) -> Result<()> {
        self.line.clear();
        ensure!(
            self.output.read_until(b'\n', &mut self.line)? > 0,
            "the peer ended"
        );
        Ok(())
    }
}
