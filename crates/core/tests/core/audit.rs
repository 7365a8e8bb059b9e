//! A line for every call.

use std::fs;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use parking_lot::Mutex;
use serde_json::{Value, json};
use toolrack_core::*;

use crate::fixtures::*;
use crate::logs::Log;

/// A sink that keeps its lines, unless it has trouble.
#[derive(Clone, Default)]
pub(crate) struct Lines {
    lines: Journal,
    trouble: Arc<Mutex<Option<Trouble>>>,
}

impl Lines {
    pub(crate) fn take(&self) -> Vec<Value> {
        let parse = |line: &String| serde_json::from_str(line).unwrap();
        self.lines.take().iter().map(parse).collect()
    }

    /// The values under `keys` of the one line that ends a call since the last time.
    #[track_caller]
    fn one(&self, keys: &[&str]) -> Value {
        let mut lines = self.take();
        lines.retain(|line| line["outcome"] != "STARTED");
        let [line] = &lines[..] else {
            panic!("there is not exactly one line");
        };
        keys.iter().map(|&key| line[key].clone()).collect()
    }
}

impl AuditSink for Lines {
    fn record(&self, record: &AuditRecord<'_>) -> Result<()> {
        match *self.trouble.lock() {
            None => self.lines.note(record.to_line(true)),
            Some(Trouble::Panic) => panic!("the sink blew up"),
            Some(_) => return Err(Error::new(ErrorKind::AuditFailed, "the queue is full")),
        }
        Ok(())
    }
}

fn audited(file: AuditFile) -> ToolSet {
    let builder = ToolSet::builder().tool(Journal::default().tool("t").with_read_only(true));
    builder.audit(file).build().unwrap()
}

pub(crate) fn lines_in(path: &Path) -> Vec<Value> {
    let text = fs::read_to_string(path).unwrap();
    text.lines()
        .map(|line| serde_json::from_str(line).unwrap())
        .collect()
}

#[tokio::test]
async fn a_line_keeps_its_form() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("new/audit.jsonl");
    let tools = audited(AuditFile::open(&path).unwrap());
    let context = CallContext::new()
        .with_caller("ops")
        .with_run_id("r")
        .with_call_id("c");
    let context = context.with_value("token", json!("canary"));
    tools
        .call_with("t", json!({"key": "canary"}), context)
        .await
        .unwrap();

    let line = lines_in(&path).remove(0);
    let (time, duration) = (line["time"].as_str().unwrap(), &line["duration_ms"]);
    assert!(humantime::parse_rfc3339(time).is_ok() && duration.is_f64());
    let call = &line["call"];
    let expected = format!(
        r#"{{"time":"{time}","call":{call},"caller":"ops","agent":"default","run_id":"r","call_id":"c","tool":"t","id":"tool:t","verdict":"allow","rule":null,"approval":null,"outcome":"OK","duration_ms":{duration}}}"#
    );
    assert_eq!(fs::read_to_string(&path).unwrap(), expected + "\n");
}

#[tokio::test(start_paused = true)]
async fn every_call_gets_one_line_however_it_ends() {
    let lines = Lines::default();
    let strict = ToolDefinition::new("strict", "").with_input_schema(json!({"required": ["a"]}));
    let forced = Rule::deny("tool:fine").when(json!({"required": ["force"]}));
    async fn panics((): (), _call: ToolCall) -> Result<()> {
        panic!("oops")
    }
    let rack = Runtime::builder()
        .tool(Journal::default().tool("fine"))
        .tool(Journal::default().tool_for(strict))
        .tool(Journal::default().tool_for(ToolDefinition::new("new", "").with_server("s", "new")))
        .tool(Journal::default().flaky(&[ErrorKind::OutcomeUnknown]))
        .tool(FnTool::new("reports", "", |(), _call| async {
            Ok(Output::error("no"))
        }))
        .tool(FnTool::new("panics", "", panics))
        .tool(slow(60).with_max_duration(Duration::from_secs(1)))
        .tool(answering("denied", ""))
        .tool(answering("asks", ""))
        .permissions(
            Permissions::new()
                .deny("tool:denied")
                .ask("tool:asks")
                .rule(forced),
        )
        .agent(Agent::new("a"));
    let rack = rack
        .lock(Lock::new())
        .audit(lines.clone())
        .start()
        .await
        .unwrap();
    let tools = rack.tools("a").await.unwrap();
    let keys = ["tool", "verdict", "rule", "outcome"];
    for expected in [
        json!(["fine", "allow", null, "OK"]),
        json!(["strict", "allow", null, "INVALID_ARGUMENTS"]),
        json!([
            "new",
            "deny",
            "it is not in the lock file",
            "DEFINITION_CHANGED"
        ]),
        json!(["flaky", "allow", null, "OUTCOME_UNKNOWN"]),
        json!(["reports", "allow", null, "TOOL_ERROR"]),
        json!(["panics", "allow", null, "PANICKED"]),
        json!(["slow", "allow", null, "TIMEOUT"]),
        json!([
            "denied",
            "deny",
            "permissions.deny: tool:denied",
            "PERMISSION_DENIED"
        ]),
        json!([
            "asks",
            "ask",
            "permissions.ask: tool:asks",
            "APPROVAL_REQUIRED"
        ]),
        json!(["absent", null, null, "TOOL_NOT_FOUND"]),
    ] {
        let _ = tools
            .call(expected[0].as_str().unwrap(), no_arguments())
            .await;
        assert_eq!(lines.one(&keys), expected);
    }

    tools.call("fine", json!({"force": 1})).await.unwrap_err();
    let rule = "permissions.rules[0]: deny tool:fine";
    assert_eq!(
        lines.one(&keys),
        json!(["fine", "deny", rule, "PERMISSION_DENIED"])
    );

    assert!(tools.call("slow", no_arguments()).now_or_never().is_none());
    assert_eq!(
        lines.one(&keys),
        json!(["slow", "allow", null, "CANCELLED"])
    );

    rack.stop().await.unwrap();
    tools.call("fine", no_arguments()).await.unwrap_err();
    assert_eq!(lines.one(&["outcome"]), json!(["NOT_RUNNING"]));
}

#[tokio::test]
async fn a_line_has_the_approval_and_the_arguments_that_were_sent() {
    let (lines, store) = (Lines::default(), MemoryStore::new());
    let hook = Journal::default()
        .hook("h")
        .before(BeforeRun::Replace(raw(r#"{"n":2}"#)));
    let tools = ToolSet::builder()
        .tool(Journal::default().tool("t"))
        .permissions(Permissions::new().ask("tool:t"))
        .hook(hook);
    let tools = tools
        .store(store.clone())
        .audit(lines.clone())
        .build()
        .unwrap();
    let line_of = async |context| {
        let _ = tools.call_with("t", json!({"n": 1}), context).await;
        lines.one(&["approval", "outcome", "arguments"])
    };
    let line = |id: Option<&str>, state, outcome| {
        let by = if id.is_some() { "operator" } else { "approver" };
        json!([{"id": id, "state": state, "by": by}, outcome, {"n": 2}])
    };

    let (first, approvals) = (line_of(CallContext::new()).await, Approvals::new(store));
    let id = first[0]["id"].as_str();
    assert_eq!(
        first,
        json!([{"id": id, "state": "pending"}, "APPROVAL_REQUIRED", {"n": 2}])
    );
    approvals.deny(id.unwrap()).await.unwrap();
    assert_eq!(
        line_of(CallContext::new()).await,
        line(id, "denied", "PERMISSION_DENIED")
    );
    approvals.approve(id.unwrap()).await.unwrap();
    assert_eq!(
        line_of(CallContext::new()).await,
        line(id, "approved", "OK")
    );
    let yes = CallContext::new().with_approver(|_: &ApprovalRequest| Approval::Approved);
    assert_eq!(line_of(yes).await, line(None, "approved", "OK"));
}

#[tokio::test]
async fn hostile_text_stays_on_one_printable_line_and_reads_back() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("audit.jsonl");
    let tools = audited(AuditFile::open(&path).unwrap().record_arguments(true));
    let text = "\"}\r\n{\"outcome\":\"OK\"}\u{1b}[2J\u{85}\u{9b}\u{2028}\u{202e}\0";
    let arguments = raw(&format!("{{\r\n\t\"a\": {}\n}}", json!(text)));
    let context = CallContext::new().with_caller(text);
    tools.call_with(text, arguments, context).await.unwrap_err();

    let written = fs::read_to_string(&path).unwrap();
    assert!(
        written
            .trim_end()
            .bytes()
            .all(|byte| matches!(byte, b' '..=b'~'))
    );
    let line = lines_in(&path).remove(0);
    assert_eq!(
        [&line["tool"], &line["caller"], &line["arguments"]["a"]],
        [text; 3]
    );
}

#[tokio::test]
async fn a_record_serialises_as_its_line_reads() {
    struct Both(Journal);
    impl AuditSink for Both {
        fn record(&self, record: &AuditRecord<'_>) -> Result<()> {
            self.0.note(record.to_line(false));
            self.0.note(serde_json::to_string(record)?);
            Ok(())
        }
    }
    let journal = Journal::default();
    let tools = ToolSet::builder()
        .audit(Both(journal.clone()))
        .build()
        .unwrap();
    for caller in ["plain", "quo\"te", "back\\slash", "é"] {
        let context = CallContext::new().with_caller(caller).with_run_id("r");
        tools.call_with("t", json!({}), context).await.unwrap_err();
        let [line, serialised] = journal.take().try_into().unwrap();
        assert_eq!(line, serialised);
        assert_eq!(line.parse::<Value>().unwrap()["caller"], caller);
    }
}

#[tokio::test]
async fn a_file_that_is_rotated_deleted_or_cut_short_loses_no_later_line() {
    let folder = tempfile::tempdir().unwrap();
    let (logs, old) = (folder.path().join("logs"), folder.path().join("audit.1"));
    let path = logs.join("audit.jsonl");
    let tools = audited(AuditFile::open(&path).unwrap());
    text_of(&tools, "t").await;
    let disturbances: [&dyn Fn() -> std::io::Result<()>; 4] = [
        &|| fs::rename(&path, &old),
        &|| fs::remove_file(&path),
        &|| fs::remove_dir_all(&logs),
        &|| fs::write(&path, ""),
    ];
    for disturb in disturbances {
        disturb().unwrap();
        text_of(&tools, "t").await;
        assert_eq!((lines_in(&path).len(), lines_in(&old).len()), (1, 1));
    }

    fs::write(&path, r#"{"time":"20"#).unwrap();
    text_of(&audited(AuditFile::open(&path).unwrap()), "t").await;
    let text = fs::read_to_string(&path).unwrap();
    serde_json::from_str::<Value>(text.lines().nth(1).unwrap()).unwrap();
}

#[tokio::test(flavor = "multi_thread", worker_threads = 4)]
async fn writers_that_share_a_file_do_not_mix_their_lines() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("audit.jsonl");
    let sets = [(); 4].map(|()| audited(AuditFile::open(&path).unwrap().record_arguments(true)));
    let write = |tools: ToolSet| async move {
        for _ in 0..50 {
            tools
                .call("t", json!({"a": "x".repeat(10_000)}))
                .await
                .unwrap();
        }
    };
    tokio::task::JoinSet::from_iter(sets.map(write))
        .join_all()
        .await;
    assert_eq!(lines_in(&path).len(), 200);
}

#[cfg(unix)]
#[test]
fn a_new_file_is_its_owners_alone() {
    use std::os::unix::fs::PermissionsExt;
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("audit.jsonl");
    AuditFile::open(&path).unwrap();
    assert_eq!(path.metadata().unwrap().permissions().mode() & 0o777, 0o600);
}

#[tokio::test]
async fn a_file_that_cannot_be_written_is_refused_at_first_and_reported_later() {
    let folder = tempfile::tempdir().unwrap();
    for unusable in [folder.path(), Path::new("")] {
        fails(
            AuditFile::open(unusable),
            ErrorKind::InvalidConfig,
            &["audit file"],
        );
    }
    let path = folder.path().join("audit.jsonl");
    let tools = audited(AuditFile::open(&path).unwrap());
    fs::remove_file(&path).unwrap();
    fs::create_dir(&path).unwrap();
    text_of(&tools, "t").await;
    fs::remove_dir(&path).unwrap();
    text_of(&tools, "t").await;
    assert_eq!(lines_in(&path)[0]["lost"], 1);
}

#[tokio::test]
async fn a_failing_sink_is_logged_counted_in_the_next_line_and_fails_the_stop() {
    for trouble in [Trouble::Fail, Trouble::Panic] {
        let (lines, log) = (Lines::default(), Log::capture());
        let agent = Agent::new("a").tool(Journal::default().tool("t").with_read_only(true));
        let rack = Runtime::builder().agent(agent).audit(lines.clone());
        let rack = rack.start().await.unwrap();
        let tools = rack.tools("a").await.unwrap();
        let call = async |trouble| {
            *lines.trouble.lock() = trouble;
            tools.call("t", json!({"key": "canary"})).await.unwrap();
        };
        for trouble in [Some(trouble), Some(trouble), None, None, Some(trouble)] {
            call(trouble).await;
        }
        let lost: Value = lines
            .take()
            .iter()
            .map(|line| line["lost"].clone())
            .collect();
        assert_eq!(lost, json!([2, null]));
        let text = log.text();
        let logged = |line: &&str| line.contains("ERROR") && line.contains(r#""outcome":"OK""#);
        assert_eq!(text.lines().filter(logged).count(), 3);
        assert!(!text.contains("canary"));
        fails(rack.stop().await, ErrorKind::AuditFailed, &["last 1 line"]);
    }
}

#[tokio::test]
async fn a_write_has_its_line_before_it_runs_and_keeps_its_approval_without_one() {
    let (lines, journal) = (Lines::default(), Journal::default());
    let seen = lines.clone();
    let write = FnTool::new("write", "", move |(), _call| {
        let before = seen.take();
        async move { Ok(before.last().map(Value::to_string)) }
    });
    let rack = Runtime::builder()
        .agent(
            Agent::new("a")
                .tool(write.with_hook(journal.hook("h")))
                .ask("tool:write"),
        )
        .store(MemoryStore::new())
        .audit(lines.clone());
    let rack = rack.start().await.unwrap();
    let (tools, approvals) = (
        rack.tools("a").await.unwrap(),
        rack.approvals().unwrap().by("ann"),
    );
    let waiting = tools.call("write", no_arguments()).await.unwrap_err();
    let id = waiting.approval_id().unwrap();
    lines.take();

    *lines.trouble.lock() = Some(Trouble::Fail);
    fails(
        approvals.approve(id).await,
        ErrorKind::AuditFailed,
        &["not approved"],
    );
    assert_eq!(
        approvals.get(id).await.unwrap().state(),
        ApprovalState::Pending
    );
    fails(
        approvals.deny(id).await,
        ErrorKind::AuditFailed,
        &["the denial holds"],
    );
    assert_eq!(
        approvals.get(id).await.unwrap().state(),
        ApprovalState::Denied
    );
    *lines.trouble.lock() = None;
    approvals.approve(id).await.unwrap();
    let approval = json!({"id": id, "state": "approved", "by": "ann"});
    assert_eq!(
        lines.one(&["outcome", "tool", "approval"]),
        json!(["APPROVED", "write", approval])
    );

    *lines.trouble.lock() = Some(Trouble::Fail);
    journal.take();
    let unsent = fails(
        tools.call("write", no_arguments()).await,
        ErrorKind::AuditFailed,
        &["not run"],
    );
    assert!(!unsent.may_have_run());
    assert_eq!(journal.take(), ["h before"]);
    *lines.trouble.lock() = None;
    let started: Value = text_of(&tools, "write").await.parse().unwrap();
    assert_eq!(
        (&started["outcome"], &started["approval"]),
        (&json!("STARTED"), &approval)
    );
    assert_eq!(
        lines.one(&["outcome", "call"]),
        json!(["OK", started["call"]])
    );
}

/// On one thread, so that a write which blocked it would hang the test.
#[cfg(unix)]
#[tokio::test]
async fn a_file_that_stalls_fails_calls_and_loses_no_line_once_it_is_read() {
    use std::io::BufRead;
    use std::os::fd::AsRawFd;

    let (reader, writer) = std::io::pipe().unwrap();
    let file = AuditFile::open(format!("/dev/fd/{}", writer.as_raw_fd())).unwrap();
    let journal = Journal::default();
    let tools = ToolSet::builder()
        .tool(journal.tool("write"))
        .tool(answering("read", "secret").with_read_only(true))
        .limits(Limits::new().audit_timeout(Duration::from_millis(50)))
        .audit(file.record_arguments(true))
        .build()
        .unwrap();
    let more_than_a_pipe_holds = json!({"a": "x".repeat(2 << 20)});
    for (name, consequence) in [("write", "was not run"), ("read", "is withheld")] {
        let stalled = tools.call(name, &more_than_a_pipe_holds).await;
        fails(
            stalled,
            ErrorKind::AuditFailed,
            &[consequence, "`audit_timeout`"],
        );
    }
    assert!(journal.take().is_empty());

    let lines = std::io::BufReader::new(reader).lines().take(3);
    let outcomes = lines.map(|line| line.unwrap().parse::<Value>().unwrap()["outcome"].take());
    assert_eq!(
        Value::from_iter(outcomes),
        json!(["STARTED", "AUDIT_FAILED", "OK"])
    );
}
