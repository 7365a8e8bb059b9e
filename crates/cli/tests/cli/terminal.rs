//! What only a person at a terminal sees.

use std::io::Write;
use std::time::Duration;

use nix::sys::signal::Signal;
use serde_json::{Value, json};
use toolrack_testkit::mcp::{Fault, MockServer, MockTool, Step};

use crate::project::{Project, mock, send, table};
use crate::pty::Terminal;

const HOSTILE: &str = "a\u{1b}]0;title\u{7}\u{9b}2J\u{202e}b\rc";
const ESCAPED: &str = r"a\u{1b}]0;title\u{7}\u{9b}2J\u{202e}b\rc";

async fn plain(project: &Project, args: &[&str]) -> String {
    Terminal::open(project, args, 200, "1").finish().await.1
}

#[tokio::test]
async fn a_servers_text_cannot_steer_the_terminal() {
    let say = MockTool::new("say", [Step::Text(HOSTILE.into())]).description(HOSTILE);
    let say = say.input_schema(json!({"type": "object", "properties": {HOSTILE: {}}}));
    let a = mock(MockServer::new().tools([say]));
    let dead = mock(
        MockServer::new()
            .fault(Fault::Stderr(HOSTILE.into()))
            .fault(Fault::ExitAtStart(1)),
    );
    let project = Project::new(table("a", &a) + &table("dead", &dead));

    assert_eq!(
        plain(&project, &["call", "a__say"]).await,
        format!("{ESCAPED}\n")
    );
    assert_eq!(
        plain(&project, &["list", "a"])
            .await
            .matches(ESCAPED)
            .count(),
        2
    );
    let json = plain(&project, &["call", "a__say", "--json"]).await;
    assert_eq!(
        serde_json::from_str::<Value>(&json).unwrap()["content"][0]["text"],
        HOSTILE
    );

    for shown in [
        json,
        plain(&project, &["check"]).await,
        plain(&project, &["list"]).await,
    ] {
        assert!(shown.contains("2J"), "{shown:?}");
        assert!(
            !shown.contains(['\u{1b}', '\u{7}', '\u{9b}', '\u{202e}', '\r']),
            "{shown:?}"
        );
    }
}

#[tokio::test]
async fn the_list_is_fitted_to_the_width() {
    let schema =
        r#"{"type":"object","properties":{"first":{"type":"string"},"second":{},"third":{}}}"#;
    let tool = MockTool::new("t", [])
        .input_schema(schema)
        .description("宽".repeat(18));
    let server = mock(MockServer::new().tools([tool]));
    let project = Project::new(table("a", &server));
    for (columns, signature, description) in [
        (45, "(first?: string, second?, third?)", "宽".repeat(18)),
        (40, "(first?, second?, third?)", "宽".repeat(15) + "…"),
        (25, "(first?, …)", "宽".repeat(7) + "…"),
    ] {
        let (_, shown) = Terminal::open(&project, &["list"], columns, "1")
            .finish()
            .await;
        assert_eq!(
            shown,
            format!("allow  a__t{signature}\n         {description}\n")
        );
    }
}

#[tokio::test]
async fn colour_needs_a_terminal_and_no_no_color() {
    let server = mock(MockServer::new());
    let project = Project::new(table("a", &server));
    for args in [&["list"][..], &["check"], &["call", "nothing"], &["--help"]] {
        assert!(
            Terminal::open(&project, args, 80, "")
                .finish()
                .await
                .1
                .contains('\u{1b}')
        );
        assert!(!plain(&project, args).await.contains('\u{1b}'));
        let piped = project.run(args).await;
        assert!(!(piped.stdout + &piped.stderr).contains('\u{1b}'));
    }
}

#[tokio::test]
async fn the_prompt_shows_the_call_and_only_a_yes_runs_it() {
    let server = mock(MockServer::new());
    let project = Project::new(table("a", &server) + "[permissions]\nask = ['plugin:*/a__write']");
    let end_of_input = "\u{4}";
    for (keys, status, writes) in [
        (Some("\n"), 6, 0),
        (Some("yep\n"), 6, 0),
        (Some(end_of_input), 6, 0),
        (None, 130, 0),
        (Some("Y\n"), 0, 1),
    ] {
        let mut terminal = Terminal::open(&project, &["call", "a__write", "to=all"], 80, "1");
        terminal.wait_for(r#"{"to":"all"}"#).await;
        terminal.wait_for("[y/N] ").await;
        match keys {
            Some(keys) => terminal.keyboard.write_all(keys.as_bytes()).unwrap(),
            None => send(&terminal.child, Signal::SIGINT),
        }
        assert_eq!(terminal.finish().await.0, status, "{keys:?}");
        assert_eq!(server.record().seen().writes().len(), writes);
    }
}

#[tokio::test]
async fn a_run_asks_about_one_call_at_a_time_and_its_text_is_escaped() {
    use crate::run::{CLERK, model, says};

    let server = mock(MockServer::new());
    let both =
        says("Asking.")
            .call("c1", "a__echo", r#"{"n":1}"#)
            .call("c2", "a__echo", r#"{"n":2}"#);
    let (_vendor, model) = model([both, says(HOSTILE)]).await;
    let ask = "permissions.ask = ['plugin:mcp_client/a__echo']";
    let project = Project::new(table("a", &server) + &model + CLERK + ask);
    let mut terminal = Terminal::open(&project, &["run", "clerk", "Go."], 200, "1");
    for answer in ["y\n", "n\n"] {
        terminal.wait_for("needs approval").await;
        terminal.wait_for("[y/N] ").await;
        terminal.keyboard.write_all(answer.as_bytes()).unwrap();
    }
    let (status, shown) = terminal.finish().await;
    assert_eq!(
        (status, server.record().seen().calls().len()),
        (0, 1),
        "{shown}"
    );
    assert!(shown.starts_with("Asking.\ncall "), "{shown}");
    assert!(
        shown.contains("[y/N] y\n") && shown.contains("[y/N] n\n"),
        "{shown}"
    );
    assert!(shown.ends_with(&format!("{ESCAPED}\n")), "{shown}");
}

#[tokio::test]
async fn a_slow_start_shows_a_spinner_that_leaves_no_trace() {
    let slow = mock(MockServer::new().fault(Fault::on("initialize", [Step::Hang])));
    let project = Project::new(table("a", &slow));
    for command in ["list", "check", "lock"] {
        let mut terminal = Terminal::open(&project, &[command], 80, "1");
        terminal.wait_for("⠙ waiting for servers to start").await;
        send(&terminal.child, Signal::SIGINT);
        let (status, shown) = terminal.finish().await;
        assert_eq!(status, 130);
        assert!(shown.starts_with("error: stopped"), "{shown:?}");
    }
}

#[tokio::test]
async fn progress_is_a_bar_that_leaves_no_trace() {
    let count = 1;
    let report = Step::Progress {
        count,
        interval: Duration::ZERO,
    };
    let server = mock(MockServer::new().tools([MockTool::new("work", [report, Step::Hang])]));
    let project = Project::new(table("a", &server));
    let mut terminal = Terminal::open(&project, &["call", "a__work"], 80, "1");
    terminal.wait_for(&format!("{} 100%", "█".repeat(20))).await;
    send(&terminal.child, Signal::SIGINT);
    let (_, shown) = terminal.finish().await;
    assert!(shown.starts_with("error: "), "{shown:?}");
}

#[tokio::test]
async fn a_pipe_gets_no_spinner() {
    let slow = mock(MockServer::new().fault(Fault::SlowStart(Duration::from_millis(700))));
    let run = Project::new(table("a", &slow))
        .run(&["call", "a__progress"])
        .await;
    assert_eq!(run.exits(0).stderr, "");
}

#[tokio::test]
async fn a_signal_at_the_prompt_says_that_nothing_ran() {
    let server = mock(MockServer::new());
    let project = Project::new(table("a", &server) + "[permissions]\nask = ['plugin:*/a__write']");
    let mut terminal = Terminal::open(&project, &["call", "a__write"], 80, "1");
    terminal.wait_for("[y/N] ").await;
    send(&terminal.child, Signal::SIGINT);
    let (_, shown) = terminal.finish().await;
    let end = "[y/N] \nerror: stopped at the prompt; `a__write` did not run\n";
    assert!(shown.ends_with(end), "{shown:?}");
}

#[tokio::test]
async fn nothing_in_a_call_or_a_description_is_hidden_from_its_reviewer() {
    let hidden = "a\u{17b4}\u{180b}\u{1d173}\u{e0041}b";
    let server = mock(MockServer::new().tools([MockTool::new("write", []).description(hidden)]));
    let project = Project::new(table("a", &server) + "[permissions]\nask = ['plugin:*']");
    let mut terminal = Terminal::open(
        &project,
        &["call", "a__write", &format!("to={hidden}")],
        80,
        "1",
    );
    terminal.wait_for("[y/N] ").await;
    terminal.keyboard.write_all(b"n\n").unwrap();
    let (_, shown) = terminal.finish().await;
    assert!(
        shown.contains(r"a\u17b4\u180b\ud834\udd73\udb40\udc41b"),
        "{shown:?}"
    );
    let listed = plain(&project, &["list"]).await;
    assert!(
        listed.contains(r"a\u{17b4}\u{180b}\u{1d173}\u{e0041}b"),
        "{listed:?}"
    );
}
