//! What the upstreams' logs and the audit trail say, read a line at a time after the run.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{BufRead, BufReader};
use std::path::Path;

use anyhow::{Context, Result};
use serde_json::Value;
use toolrack_testkit::mcp::Event;

use crate::upstream::Upstream;

#[derive(Debug, Default)]
pub(crate) struct Records {
    /// How often each write ran, by its number.
    pub(crate) runs: BTreeMap<u64, u32>,
    /// The outcome on each audit line, by the call's number.
    pub(crate) audited: BTreeMap<u64, Vec<String>>,
}

impl Records {
    pub(crate) fn read(upstreams: &[Upstream], audit: &Path) -> Result<Self> {
        let mut records = Self::default();
        for upstream in upstreams {
            for line in BufReader::new(File::open(&upstream.log)?).lines() {
                // A line that a kill cut short stands for a write that did not happen.
                if let Ok(Event::Write(call)) = serde_json::from_str(&line?) {
                    let arguments = serde_json::from_str(call.arguments().unwrap_or_default())?;
                    *records.runs.entry(number(&arguments)?).or_default() += 1;
                }
            }
        }
        for line in BufReader::new(File::open(audit)?).lines() {
            let line: Value = serde_json::from_str(&line?)?;
            let outcome = line["outcome"].as_str().context("no outcome")?;
            let outcomes = records.audited.entry(number(&line["arguments"])?);
            outcomes.or_default().push(outcome.into());
        }
        Ok(records)
    }

    /// The calls that the gateway had begun when their client left.
    pub(crate) fn cancelled(&self) -> usize {
        let outcomes = self.audited.values().flatten();
        outcomes.filter(|outcome| *outcome == "CANCELLED").count()
    }
}

fn number(arguments: &Value) -> Result<u64> {
    (arguments["n"].as_u64()).with_context(|| format!("a call without a number: {arguments}"))
}
