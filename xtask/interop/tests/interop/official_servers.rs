//! `toolrack call` against the MCP project's own servers.

use std::fs;

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::peers::{self, OLD};
use crate::toolrack::Toolrack;

#[tokio::test]
async fn the_filesystem_server_reads_and_writes_real_files() {
    let root = TempDir::new().unwrap();
    let rack = Toolrack::new(&json!({"servers": {"files": peers::filesystem(root.path())}}));
    let file = root.path().join("zip code.txt");
    let path = format!("path={}", file.display());

    // The schema says that `content` is a string, so the leading zero must survive.
    rack.run(&["call", "files__write_file", &path, "content=01234"])
        .await
        .text();
    assert_eq!(fs::read_to_string(&file).unwrap(), "01234");

    fs::write(&file, "Grüße, 世界\nsecond line\n").unwrap();
    let read = rack
        .run(&["call", "files__read_text_file", &path, "head=1"])
        .await;
    assert_eq!(read.text().trim_end(), "Grüße, 世界");
}

#[tokio::test]
async fn an_error_from_the_filesystem_server_is_exit_code_5_with_its_words() {
    let root = TempDir::new().unwrap();
    let rack = Toolrack::new(&json!({"servers": {"files": peers::filesystem(root.path())}}));
    let path = format!("path={}", root.path().join("absent.txt").display());

    let read = rack
        .run(&["--json", "call", "files__read_text_file", &path])
        .await;
    assert_eq!(read.code, Some(5), "{read:?}");
    assert!(read.stdout.contains("ENOENT"), "{read:?}");
}

#[tokio::test]
async fn the_time_server_converts_between_zones() {
    let rack = Toolrack::new(&json!({"servers": {"time": peers::time()}}));

    // Neither zone has summer time, so the answer is the same all year.
    let zones = ["source_timezone=Asia/Tokyo", "target_timezone=Asia/Kolkata"];
    let call = rack
        .command(&["call", "time__convert_time", "time=16:30"])
        .args(zones);
    let answer = call.run().await.json();
    assert_eq!(answer["time_difference"], "-3.5h");
    let converted = answer["target"]["datetime"].as_str().unwrap();
    assert!(converted.ends_with("T13:00:00+05:30"), "{converted}");
}

#[tokio::test]
async fn the_everything_server_answers_on_stdio() {
    let rack = Toolrack::new(&json!({"servers": {"all": peers::everything("stdio")}}));
    assert_everything_answers(&rack, "stdio").await;
}

#[tokio::test]
async fn the_everything_server_answers_on_streamable_http() {
    let server = peers::listen(&peers::everything("streamableHttp"), "/mcp").await;
    let rack = Toolrack::new(&json!({"servers": {"all": {"url": server.url}}}));
    assert_everything_answers(&rack, "http").await;
}

#[tokio::test]
async fn auto_falls_back_for_servers_that_predate_the_new_revision() {
    let http = peers::listen(&peers::everything("streamableHttp"), "/mcp").await;
    for mut server in [json!(peers::everything("stdio")), json!({"url": http.url})] {
        server["protocol"] = "auto".into();
        let rack = Toolrack::new(&json!({"servers": {"all": server}}));
        assert_eq!(rack.check().await["protocol"], OLD, "{server}");
    }
}

/// `rack` has `server-everything` as its server `all`.
pub(crate) async fn assert_everything_answers(rack: &Toolrack, transport: &str) {
    assert_eq!(rack.check().await["transport"], transport);

    let call = async |arguments: &[&str]| -> Value {
        rack.command(&["--json", "call"])
            .args(arguments)
            .run()
            .await
            .json()
    };

    let sum = call(&["all__get_sum", "a=19", "b=23"]).await;
    assert_eq!(sum["content"][0]["text"], "The sum of 19 and 23 is 42.");

    let image = call(&["all__get_tiny_image"]).await;
    let image = &image["content"][1];
    assert_eq!(image["mimeType"], "image/png");
    assert!(
        image["data"].as_str().unwrap().starts_with("iVBORw0KGgo"),
        "{image}"
    );

    let weather = call(&["all__get_structured_content", "location=Chicago"]).await;
    assert_eq!(weather["structuredContent"]["temperature"], 36);

    let links = call(&["all__get_resource_links", "count=2"]).await;
    assert_eq!(links["content"][2]["type"], "resource_link");
}
