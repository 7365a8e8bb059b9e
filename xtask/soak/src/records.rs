//! What the upstreams' logs and the audit trail say, read a line at a time.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::path::Path;

use anyhow::{Context, Result};
use serde_json::Value;
use toolrack_testkit::mcp::Event;

use crate::upstream::Upstream;

/// An audit file of this size is moved away, read and deleted.
const ROTATION_BYTES: u64 = 4 << 20;

/// The outcome on a line of the audit trail.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Line {
    Started,
    Ok,
    Cancelled,
    /// A reload overtook the call before it was sent, so it is judged again.
    Outdated,
    Failed,
}

#[derive(Debug, Default)]
pub(crate) struct Records {
    /// How often each write ran, by its number.
    pub(crate) runs: BTreeMap<u64, u32>,
    /// By the call's number.
    pub(crate) audited: BTreeMap<u64, Vec<Line>>,
}

impl Records {
    /// Keeps the audit trail small on disk. The file that was moved away before is complete, since
    /// the gateway has begun another.
    pub(crate) fn rotate(&mut self, audit: &Path) -> Result<()> {
        if audit.metadata().is_ok_and(|it| it.len() > ROTATION_BYTES) {
            let older = audit.with_extension("old");
            self.read_audit(&older)?;
            fs::rename(audit, older)?;
        }
        Ok(())
    }

    /// Reads the rest, after the run.
    pub(crate) fn finish(mut self, upstreams: &[Upstream], audit: &Path) -> Result<Self> {
        for upstream in upstreams {
            for line in BufReader::new(File::open(&upstream.log)?).lines() {
                // A line that a kill cut short stands for a write that did not happen.
                if let Ok(Event::Write(call)) = serde_json::from_str(&line?) {
                    let arguments = serde_json::from_str(call.arguments().unwrap_or_default())?;
                    *self.runs.entry(number(&arguments)?).or_default() += 1;
                }
            }
        }
        self.read_audit(&audit.with_extension("old"))?;
        self.read_audit(audit)?;
        Ok(self)
    }

    fn read_audit(&mut self, file: &Path) -> Result<()> {
        if !file.exists() {
            return Ok(());
        }
        for line in BufReader::new(File::open(file)?).lines() {
            let line: Value = serde_json::from_str(&line?)?;
            let outcome = match line["outcome"].as_str().context("no outcome")? {
                "STARTED" => Line::Started,
                "OK" => Line::Ok,
                "CANCELLED" => Line::Cancelled,
                "DEFINITION_CHANGED" => Line::Outdated,
                _ => Line::Failed,
            };
            let outcomes = self.audited.entry(number(&line["arguments"])?);
            outcomes.or_default().push(outcome);
        }
        Ok(())
    }

    /// The calls that the gateway had begun when their client left.
    pub(crate) fn cancelled(&self) -> usize {
        let outcomes = self.audited.values().flatten();
        outcomes
            .filter(|outcome| **outcome == Line::Cancelled)
            .count()
    }
}

fn number(arguments: &Value) -> Result<u64> {
    (arguments["n"].as_u64()).with_context(|| format!("a call without a number: {arguments}"))
}
