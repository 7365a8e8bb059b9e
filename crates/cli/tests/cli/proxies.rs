//! The proxy variables, which only a process of its own can be given.

use toolrack_testkit::mcp::MockServer;

use crate::project::{Project, finish};

#[tokio::test]
async fn a_proxy_gets_the_calls_to_every_server_but_those_on_loopback() {
    // The mock answers whatever host a request names, as a proxy would seem to.
    let (proxy, local) = (MockServer::new().start(), MockServer::new().start());
    let proxy_url = proxy.listen().await.unwrap();
    let project = Project::new(format!(
        "[servers.far]\nurl = 'http://tools.test/mcp'\n[servers.near]\nurl = '{}'",
        local.listen().await.unwrap()
    ));
    for tool in ["far__write", "near__write"] {
        let mut call = project.command(&["call", tool]);
        call.env("HTTP_PROXY", proxy_url.trim_end_matches("/mcp"));
        finish(call.spawn().unwrap()).await.exits(0);
    }

    let proxied = proxy.record().seen();
    for message in proxied.messages() {
        assert_eq!(message.header("host"), Some("tools.test"));
    }
    assert_eq!(proxied.writes().len(), 1);
    assert_eq!(local.record().seen().writes().len(), 1);
}
