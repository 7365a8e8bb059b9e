//! The proxy variables, which only a process of its own can be given.

use std::sync::Arc;

use rustls::ServerConfig;
use rustls::crypto::aws_lc_rs::default_provider;
use tokio::io::{AsyncReadExt, AsyncWriteExt, copy_bidirectional};
use tokio::net::{TcpListener, TcpStream};
use tokio_rustls::TlsAcceptor;
use toolrack_testkit::mcp::MockServer;

use crate::project::{Project, finish};

/// `me:pass`
const LOGIN: &str = "Basic bWU6cGFzcw==";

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
        call.env("HTTP_PROXY", proxy_url.replace("//", "//me:pass@"));
        finish(call.spawn().unwrap()).await.exits(0);
    }

    let proxied = proxy.record().seen();
    for message in proxied.messages() {
        assert_eq!(message.header("host"), Some("tools.test"));
        assert_eq!(message.header("proxy-authorization"), Some(LOGIN));
    }
    assert_eq!(proxied.writes().len(), 1);
    assert_eq!(local.record().seen().writes().len(), 1);
}

#[tokio::test]
async fn https_goes_through_a_tunnel_and_only_the_proxy_sees_its_login() {
    let made = rcgen::generate_simple_self_signed(["tools.test".to_owned()]).unwrap();
    let tls = ServerConfig::builder_with_provider(default_provider().into())
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_no_client_auth()
        .with_single_cert(vec![made.cert.der().clone()], made.signing_key.into());
    let tls = TlsAcceptor::from(Arc::new(tls.unwrap()));
    let mock = MockServer::new().start();
    let behind = mock
        .listen()
        .await
        .unwrap()
        .replace("http://", "")
        .replace("/mcp", "");
    let proxy = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let proxy_url = format!("http://me:pass@{}", proxy.local_addr().unwrap());
    let tunnels = async {
        loop {
            let (mut client, mut head) = (proxy.accept().await.unwrap().0, String::new());
            while !head.ends_with("\r\n\r\n") {
                head.push(client.read_u8().await.unwrap().into());
            }
            assert!(
                head.starts_with("CONNECT tools.test:443 ") && head.contains(LOGIN),
                "{head}"
            );
            client.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await.unwrap();
            let (client, server) = (tls.accept(client), TcpStream::connect(behind.clone()));
            tokio::spawn(async {
                copy_bidirectional(&mut client.await?, &mut server.await?).await
            });
        }
    };

    let project = Project::new("[servers.far]\nurl = 'https://tools.test/mcp'\nca_file = 'ca.pem'");
    project.write("ca.pem", made.cert.pem());
    let mut call = project.command(&["call", "far__write"]);
    call.env("HTTPS_PROXY", proxy_url);
    tokio::select! {
        finished = finish(call.spawn().unwrap()) => { finished.exits(0); }
        () = tunnels => {}
    }
    let seen = mock.record().seen();
    assert_eq!(seen.writes().len(), 1);
    for message in seen.messages() {
        assert_eq!(message.header("proxy-authorization"), None);
    }
}
