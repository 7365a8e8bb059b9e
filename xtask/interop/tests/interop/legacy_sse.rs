//! The HTTP+SSE transport of 2024-11-05, as `server-everything` serves it.

use serde_json::json;

use crate::official_servers::assert_everything_answers;
use crate::peers;
use crate::toolrack::Toolrack;

#[tokio::test]
async fn a_bare_url_falls_back_to_sse() {
    let server = peers::listen(&peers::everything("sse"), "/sse").await;
    let rack = Toolrack::new(&json!({"servers": {"all": {"url": server.url}}}));
    assert_everything_answers(&rack, "sse").await;
}

#[tokio::test]
async fn sse_can_be_chosen_outright() {
    let server = peers::listen(&peers::everything("sse"), "/sse").await;
    let entry = json!({"url": server.url, "transport": "sse"});
    let rack = Toolrack::new(&json!({"servers": {"all": entry}}));
    assert_everything_answers(&rack, "sse").await;
}
