use std::fs;
use std::time::Duration;

use toolrack_core::ErrorKind;
use toolrack_testkit::mcp::{Fault, HttpReply, MockServer, RunningServer};

use crate::setup::{config, in_time};
use crate::stand_ins::{echo, listen, wanting};

fn last_key(server: &RunningServer) -> String {
    let seen = server.record().seen();
    let calls = seen.requests("tools/call");
    calls.last().unwrap().header("x-key").unwrap().to_owned()
}

#[tokio::test]
async fn a_rotated_file_is_picked_up_at_a_refusal() {
    let folder = tempfile::tempdir().unwrap();
    let (server, origin) = listen(wanting("x-key", "first")).await;
    fs::write(folder.path().join("key"), "first\n").unwrap();
    let text = format!("[servers.a]\nurl = '{origin}/mcp'\nheaders.x-key = '${{file:key}}'");
    let rack = config(folder.path(), &text, &[]).start().await.unwrap();

    fs::write(folder.path().join("key"), "\u{feff}second \r\n").unwrap();
    server.reconfigure(wanting("x-key", "second"));
    echo(&rack).await.unwrap();

    server.reconfigure(wanting("x-key", "third"));
    assert_eq!(echo(&rack).await.unwrap_err().kind(), ErrorKind::AuthFailed);
    rack.stop().await.unwrap();
}

#[tokio::test]
async fn a_rotated_file_is_picked_up_without_a_refusal_except_by_an_external_server() {
    let folder = tempfile::tempdir().unwrap();
    let (server, origin) = listen(MockServer::new()).await;
    let (inline, inline_origin) = listen(MockServer::new()).await;
    fs::write(folder.path().join("key"), "first").unwrap();
    let text = format!(
        "[servers.a]\nurl = '{origin}/mcp'\nheaders.x-key = '${{file:key}}'\n\
         [[agents.own.plugins.mcp_client.external]]\n\
         name = 'b'\nurl = '{inline_origin}/mcp'\nheaders.x-key = '${{file:key}}'"
    );
    let rack = config(folder.path(), &text, &[]).start().await.unwrap();

    fs::write(folder.path().join("key"), "second").unwrap();
    in_time(async {
        while echo(&rack).await.map(|()| last_key(&server)).unwrap() != "second" {
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
    })
    .await;
    let tools = rack.tools("own").await.unwrap();
    tools.call("b__echo", serde_json::json!({})).await.unwrap();
    assert_eq!(last_key(&inline), "first");
    rack.stop().await.unwrap();
}

#[tokio::test]
async fn a_value_that_a_server_repeats_is_cut_out_wherever_it_stood() {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("key"), "canary-canary").unwrap();
    let refusal = HttpReply::new(403).body("text/plain", "no such key: canary-canary");
    let (_server, origin) = listen(MockServer::new().fault(Fault::Post(refusal))).await;
    let places = [
        "/mcp?key=${KEY}'",
        "/${KEY}/mcp'",
        "/mcp'\nheaders.x-key = 'Bearer ${KEY}'",
        "/mcp'\nheaders.x-key = '${file:key}'",
        "/mcp?key=k-${KEY}'",
        "/mcp'\nheaders.cookie = 'a=b;key=${KEY}'",
        "/mcp'\nheaders.cookie = 'a=b;key=${file:key}'",
    ];
    let external = "[[agents.default.plugins.mcp_client.external]]\nname = 'a'";
    for table in ["[servers.a]", external] {
        for rest in places {
            let text = format!("{table}\nurl = '{origin}{rest}");
            let config = config(folder.path(), &text, &[("KEY", "canary-canary")]);
            let failed = async { echo(&config.start().await?).await };
            let shown = format!("{:#}", failed.await.unwrap_err());
            assert!(shown.contains("no such key: ***"), "{text}\n{shown}");
        }
    }
}
