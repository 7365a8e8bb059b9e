//! `toolrack audit`

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use toolrack_core::{Error, ErrorKind, Result, Selector};

use super::Invocation;
use crate::options::Audit;
use crate::render::{self, AuditLine, AuditTable};
use crate::signals::unless_stopped;
use crate::terminal::{self, Level, Screen};

const POLL: Duration = Duration::from_millis(200);
/// Several times the largest arguments. A longer line counts as damaged.
const MAX_LINE_BYTES: u64 = 128 << 20;

pub(super) async fn run(invocation: &Invocation<'_>, options: &Audit) -> Result<()> {
    let path = unless_stopped(invocation.stop, invocation.config.audit_file()).await?;
    let path = path.ok_or_else(|| {
        let message =
            "the config keeps no audit trail; add `[audit]`, with `file = \"audit.jsonl\"`";
        Error::new(ErrorKind::InvalidConfig, message)
    })?;
    let filter = Filter {
        tool: options.tool.as_deref().map(Selector::parse).transpose()?,
        agent: invocation.options.agent.clone(),
        caller: options.caller.clone(),
        outcome: options.outcome.clone(),
        since: options
            .since
            .and_then(|ago| SystemTime::now().checked_sub(ago)),
        keeps_starts: invocation.options.json,
    };
    let trail = Trail {
        path,
        filter,
        file: None,
        line: Vec::new(),
    };
    tokio::select! {
        shown = show(trail, invocation.options.json, options.follow) => shown,
        () = invocation.stop.cancelled(), if options.follow => Ok(()),
        stopped = unless_stopped(invocation.stop, std::future::pending()), if !options.follow => stopped,
    }
}

async fn show(mut trail: Trail, is_json: bool, follows: bool) -> Result<()> {
    let mut table = AuditTable::default();
    loop {
        let unreadable = format!("cannot read {}", trail.path.display());
        let read = terminal::on_own_thread(move || Ok((trail.read()?, trail))).await;
        let lines;
        (lines, trail) =
            read.map_err(|it| Error::new(ErrorKind::Other, unreadable).with_source(it))?;
        let text = match is_json {
            true => lines
                .iter()
                .map(|it| Screen::stdout().json_line(&it.written))
                .collect(),
            false => table.rows(&lines, Screen::stdout()),
        };
        if lines.is_empty() && !follows {
            terminal::report(Level::Info, "there are no such calls in the audit trail");
        }
        if !terminal::print_part(text).await? || !follows {
            return Ok(());
        }
        tokio::time::sleep(POLL).await;
    }
}

struct Filter {
    tool: Option<Selector>,
    agent: Option<String>,
    caller: Option<String>,
    outcome: Option<String>,
    since: Option<SystemTime>,
    /// Whether a `STARTED` line stays even if its call has ended.
    keeps_starts: bool,
}

impl Filter {
    fn takes(&self, line: &AuditLine) -> bool {
        let is_selected = |selector: &Selector| match &line.id {
            Some(id) => selector.matches(id),
            // A decision, or a call to no tool, has only a name.
            None => ["tool:", "plugin:mcp_client/"]
                .iter()
                .any(|scope| selector.matches(&format!("{scope}{}", line.tool))),
        };
        let is_by = |name: &String| {
            [&line.caller, &line.client]
                .iter()
                .any(|it| it.as_ref() == Some(name))
        };
        let is_after = |since| humantime::parse_rfc3339(&line.time).is_ok_and(|it| it >= since);
        self.tool.as_ref().is_none_or(is_selected)
            && self.agent.as_ref().is_none_or(|it| *it == line.agent)
            && self.caller.as_ref().is_none_or(is_by)
            && self.outcome.as_ref().is_none_or(|it| *it == line.outcome)
            && self.since.is_none_or(is_after)
    }
}

struct Trail {
    path: PathBuf,
    filter: Filter,
    file: Option<BufReader<File>>,
    /// What has been read of a line that is still being written.
    line: Vec<u8>,
}

impl Trail {
    /// The wanted lines that have come since the last time. A call's end takes its start's place.
    fn read(&mut self) -> io::Result<Vec<AuditLine>> {
        let (mut lines, mut started, mut damaged) = (Vec::new(), HashMap::new(), 0);
        while self.next_line()? {
            let written = std::mem::take(&mut self.line);
            let Some(line) = AuditLine::parse(&written) else {
                damaged += usize::from(!written.trim_ascii().is_empty());
                continue;
            };
            let (start, is_wanted) = (started.remove(&line.call), self.filter.takes(&line));
            if is_wanted && line.outcome == "STARTED" && !self.filter.keeps_starts {
                started.insert(line.call.clone(), start.unwrap_or(lines.len()));
            }
            match start {
                Some(place) => lines[place] = is_wanted.then_some(line),
                None if is_wanted => lines.push(Some(line)),
                None => {}
            }
        }
        if damaged > 0 {
            let (count, path) = (render::count(damaged, "line"), self.path.display());
            terminal::report(Level::Warning, &format!("{count} of {path} cannot be read"));
        }
        Ok(lines.into_iter().flatten().collect())
    }

    /// Whether `line` is now whole. At the end of a file that has been rotated, the new one follows.
    fn next_line(&mut self) -> io::Result<bool> {
        loop {
            if let Some(file) = &mut self.file {
                let room = MAX_LINE_BYTES - self.line.len() as u64;
                let read = file.take(room).read_until(b'\n', &mut self.line)?;
                let lacks_only_its_end = || read > 0 && AuditLine::parse(&self.line).is_some();
                if self.line.ends_with(b"\n") || read as u64 == room || lacks_only_its_end() {
                    return Ok(true);
                }
            }
            let now = match self.path.metadata() {
                Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(false),
                Ok(now) if !now.is_file() => {
                    return Err(io::Error::other("it is not a regular file"));
                }
                now => now?,
            };
            if let Some(file) = &mut self.file
                && same_file::Handle::from_file(file.get_ref().try_clone()?)?
                    == same_file::Handle::from_path(&self.path)?
                && io::Seek::stream_position(file)? <= now.len()
            {
                return Ok(false);
            }
            self.file = Some(BufReader::new(File::open(&self.path)?));
            self.line.clear();
        }
    }
}
