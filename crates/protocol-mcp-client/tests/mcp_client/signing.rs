//! Signers see every request, and hear of refusals.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex};

use ::http::HeaderMap;
use serde_json::json;
use toolrack_core::{Error, ErrorKind, Result, async_trait};
use toolrack_http::{OutgoingRequest, Signer, signer_fn};
use toolrack_protocol_mcp_client::Server;
use toolrack_testkit::mcp::{Fault, HttpReply, MockServer, MockTool, Step};

use crate::http::count;
use crate::rig::{Client, Way, fails};

/// A signature over everything that a signer can see.
fn summary(method: &str, path: &str, body: &[u8], zone: Option<&str>) -> String {
    format!("{method} {path} {} {zone:?}", body.len())
}

fn summarising() -> impl Signer {
    signer_fn(|request| async move {
        let zone = request
            .headers()
            .get("mcp-param-zone")
            .map(|zone| zone.to_str().unwrap());
        let summary = summary(
            request.method().as_str(),
            request.url().path(),
            request.body(),
            zone,
        );
        request.with_header("x-signature", &summary.into())
    })
}

#[track_caller]
fn assert_all_signed(seen: &toolrack_testkit::mcp::Seen) {
    for sent in seen.messages() {
        let (method, path) = (sent.http_method().unwrap(), sent.path().unwrap());
        let expected = summary(
            method,
            path,
            sent.text().as_bytes(),
            sent.header("mcp-param-zone"),
        );
        assert_eq!(sent.header("x-signature"), Some(&*expected));
    }
}

#[tokio::test]
async fn every_request_on_every_http_transport_is_signed_last() {
    for way in Way::ALL
        .iter()
        .filter(|way| !matches!(way, Way::Stream | Way::ModernStream))
    {
        let mock = MockServer::new().tool(MockTool::new("drop", [Step::Disconnect]));
        let (mock, client) = way.connect_with(mock, |s| s.signer(summarising())).await;
        client.call("drop").await.unwrap_err();
        client
            .tools
            .call("s__zone", json!({"zone": "eu"}))
            .await
            .unwrap();
        if *way == Way::Json {
            mock.record()
                .wait_until(|seen| count(seen, "GET") == 1)
                .await;
        }
        client.connection.close().await;
        let seen = mock.record().seen();
        assert_all_signed(&seen);
        assert_eq!(
            count(&seen, "DELETE") == 1,
            matches!(way, Way::Json | Way::Events)
        );
    }
}

#[tokio::test]
async fn each_hop_of_a_redirect_gets_its_own_signature() {
    let (from, to) = ("/old".to_owned(), "/mcp".to_owned());
    let mock = MockServer::new()
        .fault(Fault::Redirect {
            from,
            status: 307,
            to,
        })
        .start();
    let url = mock.listen().await.unwrap().replace("/mcp", "/old");
    Client::of(Server::http("s", url).signer(summarising()))
        .await
        .call("echo")
        .await
        .unwrap();
    let seen = mock.record().seen();
    assert_eq!(seen.requests("tools/call").len(), 2);
    assert_all_signed(&seen);
}

/// Moves on to the next token whenever one is refused.
#[derive(Default)]
struct Rotating {
    generation: AtomicUsize,
    refused: Mutex<Vec<String>>,
}

#[async_trait]
impl Signer for Rotating {
    async fn sign(&self, request: &mut OutgoingRequest) -> Result<()> {
        let token = format!("Bearer canary-{}", self.generation.load(SeqCst));
        request.set_header("authorization", &token.into())
    }

    async fn refused(&self, request: &OutgoingRequest, response: &HeaderMap) -> Result<()> {
        assert_eq!(response["www-authenticate"], "Bearer");
        let token = request.headers()["authorization"].to_str().unwrap();
        self.refused.lock().unwrap().push(token.to_owned());
        self.generation.fetch_add(1, SeqCst);
        Ok(())
    }
}

fn refusing_calls(times: usize) -> MockServer {
    let reply = HttpReply::new(401).header("www-authenticate", "Bearer");
    let reply = reply.body("text/plain", "canary-1 has expired");
    MockServer::new().fault(Fault::on("tools/call", [Step::Http(reply)]).times(times))
}

#[tokio::test]
async fn after_a_401_the_request_is_signed_and_sent_once_more() {
    let signer = Arc::<Rotating>::default();
    let (mock, client) = Way::Json
        .connect_with(refusing_calls(1), |s| s.signer(signer.clone()))
        .await;
    client.call("write").await.unwrap();
    assert_eq!(*signer.refused.lock().unwrap(), ["Bearer canary-0"]);
    let seen = mock.record().seen();
    assert_eq!(
        seen.requests("tools/call")[1].header("authorization"),
        Some("Bearer canary-1")
    );
    assert_eq!(seen.writes().len(), 1);
}

#[tokio::test]
async fn a_second_401_fails_the_call_without_showing_the_token() {
    let signer = Arc::<Rotating>::default();
    let (mock, client) = Way::Json
        .connect_with(refusing_calls(9), |s| s.signer(signer.clone()))
        .await;
    fails(
        client.call("write").await,
        ErrorKind::AuthFailed,
        &["401", "*** has expired"],
    );
    assert_eq!(signer.refused.lock().unwrap().len(), 2);
    assert_eq!(mock.record().seen().requests("tools/call").len(), 2);
}

#[tokio::test]
async fn a_signer_that_fails_sends_nothing_and_never_says_that_the_call_may_have_run() {
    let cases = [
        (ErrorKind::CredentialNotFound, ErrorKind::CredentialNotFound),
        (ErrorKind::Timeout, ErrorKind::ServerUnavailable),
    ];
    for (given, reported) in cases {
        let signer = signer_fn(move |request| async move {
            let is_call = String::from_utf8_lossy(request.body()).contains("tools/call");
            if is_call {
                Err(Error::new(given, "no key"))
            } else {
                Ok(request)
            }
        });
        let (mock, client) = Way::Json
            .connect_with(MockServer::new(), |s| s.signer(signer))
            .await;
        assert!(!fails(client.call("write").await, reported, &["no key"]).may_have_run());
        assert!(mock.record().seen().requests("tools/call").is_empty());
    }
}
