//! `toolrack run` with the MCP project's own servers. The models are loopback stand-ins.

use std::fs;

use serde_json::json;
use tempfile::TempDir;
use toolrack_testkit::vendor::{MockVendor, Reply, Wire};

use crate::peers;
use crate::toolrack::Toolrack;

#[tokio::test]
async fn a_run_uses_three_real_servers_over_openais_format() {
    a_run_outlasts_a_rate_limit_and_a_cut_stream("openai", Wire::OpenAi).await;
}

#[tokio::test]
async fn a_run_uses_three_real_servers_over_anthropics_format() {
    a_run_outlasts_a_rate_limit_and_a_cut_stream("anthropic", Wire::Anthropic).await;
}

/// The stand-in splits all arguments into pieces of three characters.
async fn a_run_outlasts_a_rate_limit_and_a_cut_stream(provider: &str, wire: Wire) {
    let root = TempDir::new().unwrap();
    let (report, stray) = (
        root.path().join("report.txt"),
        root.path().join("stray.txt"),
    );
    let write = |id, path| {
        let arguments = json!({"path": path, "content": "Grüße: \"42\"\n"});
        Reply::new().call(id, "files__write_file", arguments.to_string())
    };
    let zones = json!({"source_timezone": "Asia/Tokyo", "target_timezone": "Asia/Kolkata", "time": "16:30"});
    let replies = [
        Reply::status(429, "Slow down").header("retry-after", "1"),
        (Reply::new().call("c1", "all__get_sum", r#"{"a":19,"b":23}"#)).call(
            "c2",
            "time__convert_time",
            zones.to_string(),
        ),
        write("c3", &stray).cut(),
        write("c4", &report),
        Reply::new().text("The report is written."),
    ];
    let vendor = MockVendor::listen(wire, replies).await.unwrap();
    let rack = Toolrack::new(&json!({
        "servers": {
            "files": peers::filesystem(root.path()),
            "all": peers::everything("stdio"),
            "time": peers::time(),
        },
        "models": {"main": {
            "provider": provider, "model": "stand-in", "base_url": vendor.url(), "api_key": "test-key",
        }},
        "agents": {"clerk": {
            "model": "main", "plugins": {"mcp_client": {"servers": ["files", "all", "time"]}},
        }},
    }));

    let run = rack.run(&["run", "clerk", "Write the report."]).await;
    assert_eq!(run.text().trim_end(), "The report is written.");
    assert_eq!(fs::read_to_string(&report).unwrap(), "Grüße: \"42\"\n");
    assert!(!stray.exists(), "a call from the cut stream was made");

    let requests = vendor.requests();
    assert_eq!(requests.len(), 5);
    assert_eq!(requests[0].body(), requests[1].body());
    assert_eq!(requests[2].body(), requests[3].body());
    let history = requests[4].body()["messages"].to_string();
    let places = [
        "The sum of 19 and 23 is 42.",
        "T13:00:00+05:30",
        "Successfully wrote",
    ]
    .map(|result| {
        history
            .find(result)
            .unwrap_or_else(|| panic!("no {result} in {history}"))
    });
    assert!(places.is_sorted(), "{history}");
}
