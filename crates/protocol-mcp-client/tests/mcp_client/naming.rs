//! From a server's names to ours.

use toolrack_core::{ErrorKind, FnTool, ToolSet};
use toolrack_protocol_mcp_client::clean_name;
use toolrack_testkit::mcp::{MockServer, MockTool};

use crate::rig::{Log, Way, fails};

fn named(names: &[&str]) -> MockServer {
    MockServer::new().tools(
        names
            .iter()
            .map(|name| MockTool::new(name, []).description("Does it.")),
    )
}

#[test]
fn names_become_snake_case() {
    let cases = [
        ("list-files", "list_files"),
        ("readFile", "read_file"),
        ("getHTTPUrl", "get_http_url"),
        ("fs.read", "fs_read"),
        ("3d-view", "t_3d_view"),
        ("a__b", "a_b"),
        ("_-a .. b-_", "a_b"),
        ("SHOUT_OUT", "shout_out"),
        ("s3Bucket", "s3_bucket"),
        ("3d lab", "t_3d_lab"),
        // Stored permissions name these, so the digest may never change.
        ("", "t_e3b0c442"),
        ("---", "t_cb3f91d5"),
    ];
    for (written, clean) in cases {
        assert_eq!(clean_name(written), clean);
    }
    assert_ne!(clean_name("读取"), clean_name("删除"));
}

#[test]
fn any_name_comes_out_valid_and_cleaning_it_again_changes_nothing() {
    let mut random = fastrand::Rng::with_seed(29);
    let letters: Vec<_> = "abXY09_-. /é读\n\0".chars().collect();
    for _ in 0..5000 {
        let name: String = (0..random.usize(..10))
            .map(|_| letters[random.usize(..letters.len())])
            .collect();
        let clean = clean_name(&name);
        assert!(
            clean.starts_with(|first: char| first.is_ascii_lowercase()),
            "{name:?}"
        );
        assert!(
            clean
                .bytes()
                .all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'_'))
        );
        assert!(!clean.contains("__") && !clean.ends_with('_'), "{name:?}");
        assert_eq!(clean_name(&clean), clean);
    }
}

#[tokio::test]
async fn a_call_uses_the_original_name_which_the_description_mentions() {
    let (mock, client) = Way::ModernJson
        .connect(named(&["fs.readFile", "plain", "读取"]))
        .await;
    let list = client.tools.list();
    let tool = list.get("s__fs_read_file").unwrap();
    assert_eq!(tool.id().as_str(), "plugin:mcp_client/s__fs_read_file");
    assert_eq!(tool.definition().server(), Some("s"));
    assert_eq!(tool.definition().original_name(), Some("fs.readFile"));
    assert!(tool.definition().description().starts_with("Does it.\n"));
    assert!(tool.definition().description().contains("fs.readFile"));
    assert_eq!(
        list.get("s__plain").unwrap().definition().description(),
        "Does it."
    );

    client.call("fs_read_file").await.unwrap();
    client.call(&clean_name("读取")).await.unwrap();
    let seen = mock.record().seen();
    let called: Vec<_> = seen.calls().iter().map(|call| call.tool()).collect();
    assert_eq!(called, ["fs.readFile", "读取"]);
}

#[tokio::test]
async fn tools_that_come_out_alike_fail_the_connection_until_one_is_excluded_or_renamed() {
    let (_mock, server) = Way::Stream.serve(named(&["x.y", "x_y"])).await;
    let parts = [r#""x.y""#, r#""x_y""#, "`exclude`", "`rename`"];
    fails(
        server.clone().connect().await,
        ErrorKind::ToolNameCollision,
        &parts,
    );

    let excluded = crate::rig::Client::of(server.clone().exclude(["x.y"])).await;
    assert_eq!(excluded.names(), ["s__x_y"]);
    let renamed = crate::rig::Client::of(server.rename("x.y", "dotted")).await;
    assert_eq!(renamed.names(), ["s__dotted", "s__x_y"]);
}

#[tokio::test]
async fn filters_use_the_servers_names_and_a_typo_in_one_is_reported() {
    let log = Log::capture();
    let mock = named(&["get-a", "get-b", "put-a"]);
    let filtered =
        Way::Stream.connect_with(mock, |s| s.include(["get-*", "put_a"]).exclude(["get-b"]));
    assert_eq!(filtered.await.1.names(), ["s__get_a"]);
    assert_eq!(log.warnings("matches no tool"), 1);
    assert_eq!(log.warnings("include: put_a"), 1);
}

#[tokio::test]
async fn a_local_tool_cannot_share_a_name_with_a_servers_tool() {
    let (_mock, client) = Way::Stream.connect(named(&["b"])).await;
    let local = FnTool::new("s__b", "", |(), _call| async { Ok("local") });
    let both = ToolSet::builder()
        .tool(local)
        .feed(client.connection.feed());
    fails(
        both.build(),
        ErrorKind::ToolNameCollision,
        &["tool:s__b", "plugin:mcp_client/s__b"],
    );
}
