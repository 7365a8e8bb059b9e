//! An audit file that the runtime's one worker writes itself.

use std::time::Duration;

use serde_json::json;
use tokio::runtime::Builder;
use tokio::task::JoinSet;
use toolrack_core::*;

use crate::audit::lines_in;
use crate::fixtures::*;

fn one_worker() -> tokio::runtime::Runtime {
    let mut builder = Builder::new_multi_thread();
    builder
        .worker_threads(1)
        .on_thread_start(AuditFile::write_in_place);
    builder.enable_all().build().unwrap()
}

#[test]
fn each_of_many_calls_finds_its_line_before_it_runs_and_before_it_returns() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("audit.jsonl");
    let file = AuditFile::open(&path).unwrap();
    let outcomes = move |caller: &str| {
        let text = std::fs::read_to_string(&path).unwrap();
        text.matches(&format!(r#""caller":"{caller}""#)).count()
    };
    let seen = outcomes.clone();
    let tool = FnTool::from_definition(ToolDefinition::new("t", ""), move |call| {
        let count = seen(call.run().context().caller().unwrap());
        async move { Ok(Output::from_text(count.to_string())) }
    });
    let tools = ToolSet::builder().tool(tool).audit(file).build().unwrap();
    one_worker().block_on(async {
        let calls = JoinSet::from_iter((0..200).map(|number: u32| {
            let (tools, outcomes) = (tools.clone(), outcomes.clone());
            async move {
                let context = CallContext::new().with_caller(number.to_string());
                let output = tools.call_with("t", json!({}), context).await.unwrap();
                assert_eq!((&*output.text(), outcomes(&number.to_string())), ("1", 2));
            }
        }));
        calls.join_all().await;
    });
}

#[test]
fn a_runtime_that_ends_writes_the_lines_of_the_calls_that_it_drops() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("audit.jsonl");
    let (running, began) = std::sync::mpsc::channel();
    let tool = FnTool::from_definition(ToolDefinition::new("t", ""), move |_| {
        running.send(()).unwrap();
        std::future::pending::<Result<Output>>()
    });
    let builder = ToolSet::builder().tool(tool);
    let tools = builder
        .audit(AuditFile::open(&path).unwrap())
        .build()
        .unwrap();
    let runtime = one_worker();
    runtime.spawn(async move { tools.call("t", json!({})).await });
    began.recv().unwrap();
    drop(runtime);
    let outcomes = Vec::from_iter(
        lines_in(&path)
            .into_iter()
            .map(|mut it| it["outcome"].take()),
    );
    assert_eq!(outcomes, ["STARTED", "CANCELLED"]);
}

#[cfg(unix)]
#[test]
fn a_write_that_hangs_does_not_keep_the_deadline_from_firing() {
    use std::io::BufRead;

    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("audit.jsonl");
    let journal = Journal::default();
    let tools = ToolSet::builder()
        .tool(journal.tool("write"))
        .limits(Limits::new().audit_timeout(Duration::from_millis(50)))
        .audit(AuditFile::open(&path).unwrap())
        .build()
        .unwrap();
    // Opening a pipe hangs until somebody reads it.
    std::fs::remove_file(&path).unwrap();
    let made = std::process::Command::new("mkfifo").arg(&path).status();
    assert!(made.unwrap().success());

    let runtime = one_worker();
    let call = runtime.spawn(async move { tools.call("write", json!({})).await });
    let stalled = runtime.block_on(call).unwrap();
    let mut lines = std::io::BufReader::new(std::fs::File::open(&path).unwrap()).lines();
    fails(stalled, ErrorKind::AuditFailed, &["`audit_timeout`"]);
    assert!(journal.take().is_empty());
    assert!(lines.next().unwrap().unwrap().contains("STARTED"));
}
