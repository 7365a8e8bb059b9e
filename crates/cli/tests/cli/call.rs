use serde_json::json;
use toolrack_testkit::mcp::{Fault, HttpReply, MockProgram, MockServer, MockTool, Step};

use crate::project::{Project, finish, mock, table};

fn with_tool(tool: MockTool) -> (Project, MockProgram) {
    let server = mock(MockServer::new().tools([tool]));
    (Project::new(table("a", &server)), server)
}

fn answering(result: &str) -> (Project, MockProgram) {
    with_tool(MockTool::new("t", [Step::Result(result.into())]))
}

fn last_arguments(server: &MockProgram) -> String {
    server
        .record()
        .seen()
        .calls()
        .last()
        .unwrap()
        .arguments()
        .unwrap()
        .to_owned()
}

#[tokio::test]
async fn a_word_takes_its_type_from_the_schema() {
    let schema = json!({
        "type": "object",
        "properties": {
            "zip": {"type": "string"},
            "count": {"type": "integer"},
            "price": {"type": "number"},
            "flag": {"type": "boolean"},
            "tags": {"type": "array"},
            "limit": {"anyOf": [{"type": "integer"}, {"type": "null"}]},
            "level": {"$ref": "#/$defs/level"},
            "either": {"type": ["integer", "string"]},
        },
        "$defs": {"level": {"enum": [1, 2]}},
    });
    let (project, server) = with_tool(MockTool::new("t", []).input_schema(schema));
    let cases = [
        ("zip=01234", r#""zip":"01234""#),
        (
            "count=123456789012345678901234567890",
            r#""count":123456789012345678901234567890"#,
        ),
        ("price=-1.50", r#""price":-1.50"#),
        ("flag=True", r#""flag":true"#),
        ("tags=[1]", r#""tags":[1]"#),
        ("limit=null", r#""limit":null"#),
        ("level=2", r#""level":2"#),
        ("either=7", r#""either":"7""#),
        ("unlisted=7", r#""unlisted":"7""#),
        ("query=a:=\"b\"", r#""query":"a:=\"b\"""#),
        ("empty=", r#""empty":"""#),
        ("raw:={\"n\": 1e400}", r#""raw":{"n": 1e400}"#),
    ];
    let (words, members): (Vec<_>, Vec<_>) = cases.into_iter().unzip();

    project
        .run(&[&["call", "a__t"], words.as_slice()].concat())
        .await
        .exits(0);
    assert_eq!(
        last_arguments(&server),
        format!("{{{}}}", members.join(","))
    );
}

#[tokio::test]
async fn json_arguments_are_sent_as_written() {
    let (project, server) = with_tool(MockTool::new("t", []));
    let json = r#"{"z": 18446744073709551616, "a": [0.10, "é"]}"#;

    project
        .run(&["call", "a__t", "--args", json])
        .await
        .exits(0);
    assert_eq!(last_arguments(&server), json);

    let saved = format!("\u{feff}{json}\r\n");
    let utf16: Vec<_> = saved.encode_utf16().flat_map(u16::to_le_bytes).collect();
    for input in [saved.into_bytes(), utf16] {
        project
            .run_with_input(&["call", "a__t", "--args", "-"], input)
            .await
            .exits(0);
        assert_eq!(last_arguments(&server), json);
    }

    project
        .run(&["call", "a__t", "b=c", "--args", "{\r\n\"a\": 1.0\r\n}"])
        .await
        .exits(0);
    assert_eq!(last_arguments(&server), r#"{"a":1.0,"b":"c"}"#);
    project
        .run(&["call", "a__t", "--args", "{\n\"a\":1.0}"])
        .await
        .exits(0);
    assert_eq!(last_arguments(&server).replace(' ', ""), r#"{"a":1.0}"#);
}

#[tokio::test]
async fn bad_arguments_are_explained_and_never_sent() {
    let schema = json!({"type": "object", "properties": {"n": {"type": "integer"}}});
    let (project, server) = with_tool(MockTool::new("t", []).input_schema(schema));
    let cases: [(&[&str], &str); 10] = [
        (&["n=five"], "five"),
        (&["n=1", "n=2"], "occurs twice"),
        (&["n=1", "--args", r#"{"n":2}"#], "occurs twice"),
        (&["--args", r#"{"o":{"k":1,"k":2}}"#], "occurs twice"),
        (&["--args", "[]"], "one JSON object"),
        (&["--args", "-"], "one JSON object"),
        (&["n:=five"], "`n:=` is not JSON"),
        (&["n=1", "five"], "argument 2"),
        (&["=1"], "argument 1"),
        (&[r#"{"n":1}"#], "`--args`"),
    ];
    for (words, part) in cases {
        let run = project
            .run(&[&["--json", "call", "a__t"], words].concat())
            .await;
        assert_eq!(run.exits(2).says(part).code(), "INVALID_ARGUMENTS");
    }
    assert!(server.record().seen().requests("tools/call").is_empty());
}

#[tokio::test]
async fn json_output_is_the_result_as_the_server_sent_it() {
    let result =
        "{\"x\":18446744073709551616.0, \"content\":[{\"type\":\"new\",\"y\":\"\u{202e}\"}]}";
    let (project, _server) = answering(result);
    let run = project.run(&["call", "a__t", "--json"]).await.exits(0);
    assert_eq!(
        (run.stdout, run.stderr),
        (format!("{result}\n"), String::new())
    );
}

#[tokio::test]
async fn piped_text_is_exact_and_binary_blocks_are_described() {
    let result = json!({"content": [
        {"type": "text", "text": "\u{1b}[31mred\r\n"},
        {"type": "image", "data": "AAECAw==", "mimeType": "image/png"},
        {"type": "resource", "resource": {"uri": "file:///a.zip", "blob": "AA=="}},
        {"type": "resource", "resource": {"uri": "file:///a.txt", "text": "inside"}},
        {"type": "resource_link", "uri": "data:image/png;base64,AAECAw==", "name": "b"},
        {"type": "hologram"},
    ]});
    let (project, _server) = answering(&result.to_string());
    assert_eq!(
        project.run(&["call", "a__t"]).await.exits(0).stdout,
        "\u{1b}[31mred\r\n[image: image/png, 4 bytes]\n[resource: file:///a.zip, 1 byte]\ninside\n\
         [resource_link: data:…]\n[hologram: see it with --json]\n"
    );
}

#[tokio::test]
async fn structured_content_is_shown_where_there_is_no_text() {
    let (project, _server) = answering(r#"{"content":[],"structuredContent":{"n":1.0}}"#);
    assert_eq!(
        project.run(&["call", "a__t"]).await.exits(0).stdout,
        "{\"n\":1.0}\n"
    );
}

#[tokio::test]
async fn only_the_tools_own_server_is_started() {
    let (a, b) = (mock(MockServer::new()), mock(MockServer::new()));
    let policy = "[permissions]\ndeny = ['plugin:mcp_client/b__write']";
    let project = Project::new(table("a", &a) + &table("b", &b) + "env.K = '${UNSET}'\n" + policy);

    assert_eq!(project.run(&["call", "a__echo"]).await.exits(0).stderr, "");
    project
        .run(&["call", "echo"])
        .await
        .exits(2)
        .says("`SERVER__echo`; the servers are `a`, `b`");
    assert_eq!(a.record().seen().starts().len(), 1);
    assert!(b.record().seen().starts().is_empty());
}

#[tokio::test]
async fn each_failure_has_its_exit_status_and_a_last_line() {
    let a = mock(MockServer::new().tool(MockTool::new("vanish", [Step::Write, Step::Disconnect])));
    let dead = mock(MockServer::new().fault(Fault::ExitAtStart(3)));
    let locked = MockServer::new()
        .fault(Fault::Post(HttpReply::new(401)))
        .start();
    let project = Project::new(format!(
        "{}{}timeout = '1s'\n{}required = false\n[servers.locked]\nurl = '{}'\n\
         [permissions]\ndeny = ['plugin:mcp_client/a__env']\nask = ['plugin:mcp_client/a__write']",
        table("a", &a),
        table("slow", &a),
        table("dead", &dead),
        locked.listen().await.unwrap(),
    ));
    for (tool, status, code, part) in [
        ("a__ecko", 2, "TOOL_NOT_FOUND", "did you mean `a__echo`"),
        ("lockd__echo", 2, "TOOL_NOT_FOUND", "did you mean `locked`"),
        ("locked__echo", 3, "AUTH_FAILED", "401"),
        ("dead__echo", 4, "SERVER_UNAVAILABLE", "`dead`"),
        ("a__fail", 5, "TOOL_ERROR", "quota used up"),
        ("a__env", 6, "PERMISSION_DENIED", "permissions.deny"),
        ("a__write", 7, "APPROVAL_REQUIRED", "permissions.ask"),
        ("a__vanish", 8, "OUTCOME_UNKNOWN", "may have"),
        ("slow__hang", 8, "TIMEOUT", "`timeout`"),
    ] {
        let run = project
            .run(&["--json", "-v", "call", tool])
            .await
            .exits(status)
            .says(part);
        assert_eq!(run.code(), code);
        assert_eq!(run.stdout.is_empty(), code != "TOOL_ERROR", "{run:#?}");
    }
    assert_eq!(a.record().seen().writes().len(), 1);
}

#[tokio::test]
async fn a_closed_pipe_ends_the_command_quietly() {
    let (project, _server) = with_tool(MockTool::new("t", [Step::Large(1 << 20)]));
    for args in [
        &["call", "a__t"][..],
        &["list"],
        &["check", "--json"],
        &["--help"],
    ] {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let child = project.command(args).stdout(writer).spawn().unwrap();
        assert_eq!(finish(child).await.exits(0).stderr, "");
    }
}

#[tokio::test]
async fn a_malformed_result_is_still_shown() {
    for (result, shown) in [
        (r#"{"content":"just text"}"#, "just text\n"),
        (r#"{"content":{"text":"x"}}"#, "{\"text\":\"x\"}\n"),
        (r#"{"content":7}"#, "7\n"),
        (r#"{"toolResult":7}"#, "{\"toolResult\":7}\n"),
        (r#"{"content":[]}"#, ""),
    ] {
        let odd = MockTool::new("odd", [Step::Result(result.into())]);
        let server = mock(MockServer::new().tool(odd));
        let project = Project::new(table("a", &server));
        let run = project.run(&["call", "a__odd"]).await;
        assert_eq!(run.exits(0).stdout, shown);
    }
}

#[tokio::test]
async fn a_missing_argument_shows_the_signature_and_a_wrong_name_the_nearest() {
    let schema = r#"{"type":"object","required":["path"],
        "properties":{"head":{"type":"integer"},"path":{"type":"string"}}}"#;
    let server = mock(MockServer::new().tools([MockTool::new("read", []).input_schema(schema)]));
    let project = Project::new(table("files", &server));
    let run = project.run(&["call", "files__read"]).await.exits(2);
    run.says("usage: files__read(path: string, head?: integer)");
    let run = project.run(&["call", "files__raed"]).await.exits(2);
    run.says("did you mean `files__read`");
    let run = project.run(&["call", "fiels__read"]).await.exits(2);
    run.says("did you mean `files`");
    let run = project.run(&["call", "files.read"]).await.exits(2);
    run.says("`files__read`");
}

#[tokio::test]
async fn args_may_have_comments_and_trailing_commas_and_keep_their_spelling() {
    let server = mock(MockServer::new());
    let project = Project::new(table("a", &server));
    let typed = "// é\r\n{\"url\": \"a//b,]\", /* x */ \"n\": [1.50, 18446744073709551616,],}";
    let run = project
        .run_with_input(&["call", "a__echo", "--args", "-"], typed)
        .await;
    run.exits(0);
    let sent = server.record().seen().calls()[0]
        .arguments()
        .unwrap()
        .replace(' ', "");
    assert_eq!(sent, r#"{"url":"a//b,]","n":[1.50,18446744073709551616]}"#);

    for (typed, part) in [
        ("{,}", "column 2"),
        ("{\"a\": [1,,]}", "line 1"),
        ("/* x */\n{\"a\": 1 2}", "line 2"),
        ("{“a”: 1}", "straight quotes"),
        ("toolrack.toml", "--args - < FILE"),
    ] {
        project
            .run(&["call", "a__echo", "--args", typed])
            .await
            .exits(2)
            .says(part);
    }
}

#[tokio::test]
async fn a_misspelt_optional_argument_gets_a_warning_unless_any_name_will_do() {
    let named = json!({"type": "object", "properties": {"tail": {}}});
    let mut open = named.clone();
    open["additionalProperties"] = json!(true);
    let tool = |name, schema| MockTool::new(name, [Step::Text("ok".into())]).input_schema(schema);
    let server = mock(MockServer::new().tools([tool("named", named), tool("open", open)]));
    let project = Project::new(table("a", &server));
    for (tool, pair, warning) in [
        (
            "a__named",
            "tial=5",
            "warning: `tial` is not a parameter of a__named(tail?)\n",
        ),
        ("a__named", "tail=5", ""),
        ("a__open", "tial=5", ""),
    ] {
        assert_eq!(
            project.run(&["call", tool, pair]).await.exits(0).stderr,
            warning
        );
    }
}
