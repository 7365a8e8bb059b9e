//! `toolrack audit`

use std::io::Write;

use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, BufReader};

use crate::client::{Client, reader_and_writer};
use crate::project::{Project, in_time, mock, table};

const AUDIT: &str = "\n[audit]\nfile = 'audit'";

fn line(call: &str, tool: &str, outcome: &str) -> String {
    let time = "2020-01-02T03:04:05.678Z";
    let line = json!({"time": time, "call": call, "caller": "ops", "agent": "default", "tool": tool, "outcome": outcome});
    format!("{line}\n")
}

/// The columns from `BY` to `OUTCOME`.
async fn rows(project: &Project, filter: &[&str]) -> Vec<String> {
    let table = project
        .run(&[&["audit"], filter].concat())
        .await
        .exits(0)
        .stdout;
    let row = |line: &str| Vec::from_iter(line.split_whitespace().skip(2).take(3)).join(" ");
    table.lines().skip(1).map(row).collect()
}

#[tokio::test]
async fn each_call_is_one_row_and_the_filters_narrow_them() {
    let server = mock(reader_and_writer("done"));
    let project = Project::new(table("a", &server) + AUDIT);
    project.write(
        "audit",
        line("old-1", "a__write\u{1b}", "STARTED") + "{\"time\": \"cut\n",
    );
    let mut client = Client::start(&project, &["serve"]).await;
    for tool in ["a__read", "a__write", "a__nothing"] {
        client.call(tool).await;
    }
    client.close().await;

    let killed = r"ops a__write\u{1b} STARTED";
    let (read, write) = ("test-editor a__read OK", "test-editor a__write OK");
    let unknown = "test-editor a__nothing TOOL_NOT_FOUND";
    for (filter, expected) in [
        (&[][..], &[killed, read, write, unknown][..]),
        (&["--tool", "a__write"], &[write]),
        (&["--tool", "*__n*"], &[unknown]),
        (&["--outcome", "ok"], &[read, write]),
        (&["--outcome", "STARTED"], &[killed]),
        (&["--caller", "ops"], &[killed]),
        (
            &["--caller", "test-editor", "--since", "1h"],
            &[read, write, unknown],
        ),
        (&["--caller", "ops", "--since", "1h"], &[]),
        (&["--agent", "other"], &[]),
    ] {
        assert_eq!(rows(&project, filter).await, expected, "{filter:?}");
    }
    let lines = project
        .run(&["--json", "audit"])
        .await
        .says("1 line of")
        .stdout;
    assert_eq!(lines.lines().count(), 5);
    project
        .run(&["audit", "--tool", "write"])
        .await
        .exits(2)
        .says("SERVER__TOOL");
    project
        .run(&["audit", "--outcome", "DENYED"])
        .await
        .exits(2);
    Project::new("")
        .run(&["audit"])
        .await
        .exits(2)
        .says("[audit]");
}

#[tokio::test]
async fn follow_waits_for_whole_lines_and_goes_on_in_a_rotated_file() {
    let project = Project::new(AUDIT);
    let (first, second) = (line("1", "first", "OK"), line("2", "second", "OK"));
    project.write("audit", first + &second[..20]);
    let mut follow = project.spawn(&["--json", "audit", "--follow"]);
    let mut lines = BufReader::new(follow.stdout.take().unwrap()).lines();
    let mut next_tool = async || {
        let line = in_time(lines.next_line()).await.unwrap().unwrap();
        serde_json::from_str::<Value>(&line).unwrap()["tool"].take()
    };
    assert_eq!(next_tool().await, "first");

    let path = project.folder().join("audit");
    let mut file = std::fs::File::options().append(true).open(&path).unwrap();
    file.write_all(&second.as_bytes()[20..]).unwrap();
    assert_eq!(next_tool().await, "second");
    std::fs::rename(&path, path.with_extension("1")).unwrap();
    project.write("audit", line("3", "third", "OK").repeat(3));
    assert_eq!(next_tool().await, "third");
}

#[tokio::test]
async fn a_last_line_needs_no_line_break() {
    let project = Project::new(AUDIT);
    project.write("audit", line("1", "a__read", "OK").trim_end());
    assert_eq!(rows(&project, &[]).await, ["ops a__read OK"]);
}
