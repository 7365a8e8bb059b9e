//! A request is sent again only if the server says that it never took it.

use http::Version;
use toolrack_net::SendError;

use crate::server::{BOTH, HTTP1, Server, frame};

const NO_ERROR: u32 = 0;
const INTERNAL_ERROR: u32 = 2;
const REFUSED_STREAM: u32 = 7;
const CANCEL: u32 = 8;
const ENHANCE_YOUR_CALM: u32 = 11;
const HTTP_1_1_REQUIRED: u32 = 13;

/// Ends the first request's stream, whose id is 1.
fn reset(code: u32) -> Vec<u8> {
    frame(3, 1, &[code])
}

fn go_away(last_stream: u32, code: u32) -> Vec<u8> {
    frame(7, 0, &[last_stream, code])
}

#[tokio::test]
async fn a_request_that_was_not_taken_goes_to_a_new_connection() {
    for (frames, version) in [
        (reset(REFUSED_STREAM), Version::HTTP_2),
        (go_away(0, NO_ERROR), Version::HTTP_2),
        (go_away(0, INTERNAL_ERROR), Version::HTTP_2),
        (
            [go_away(u32::MAX >> 1, NO_ERROR), go_away(0, NO_ERROR)].concat(),
            Version::HTTP_2,
        ),
        (reset(HTTP_1_1_REQUIRED), Version::HTTP_11),
        (go_away(0, HTTP_1_1_REQUIRED), Version::HTTP_11),
    ] {
        let server = Server::failing_first(BOTH, Some(frames.clone())).await;
        assert_eq!(server.post("/").await.unwrap(), 1, "{frames:?}");
        let versions = Vec::from_iter(server.seen.borrow().requests.iter().map(|it| it.version));
        assert_eq!(versions, [version], "{frames:?}");
    }
}

#[tokio::test]
async fn a_request_that_may_have_been_taken_is_not_sent_again() {
    for frames in [
        Vec::new(),
        reset(NO_ERROR),
        reset(INTERNAL_ERROR),
        reset(CANCEL),
        go_away(1, NO_ERROR),
        go_away(1, INTERNAL_ERROR),
        go_away(1, REFUSED_STREAM),
        go_away(1, HTTP_1_1_REQUIRED),
        go_away(u32::MAX >> 1, NO_ERROR),
        // A frame that is not allowed there, to which we answer with a GOAWAY of our own.
        [go_away(1, NO_ERROR), frame(3, 0, &[CANCEL])].concat(),
    ] {
        let server = Server::failing_first(BOTH, Some(frames.clone())).await;
        let outcome = server.post("/").await;
        let is_in_doubt = matches!(outcome, Err(SendError::Interrupted(_)));
        assert!(is_in_doubt, "{frames:?}: {outcome:?}");
        assert_eq!(server.post("/").await.unwrap(), 1);
        assert_eq!(server.seen.borrow().requests.len(), 1, "{frames:?}");
    }
}

#[tokio::test]
async fn a_request_whose_connection_breaks_is_not_sent_again() {
    for protocols in [BOTH, HTTP1] {
        let server = Server::start(protocols).await;
        server.post("/").await.unwrap();
        let cut = async {
            server.wait_until(|seen| seen.requests.len() == 2).await;
            server.seen.borrow().connections[0].abort();
        };
        let (outcome, ()) = tokio::join!(server.post("/after/9"), cut);
        assert!(
            matches!(outcome, Err(SendError::Interrupted(_))),
            "{outcome:?}"
        );
        server.post("/").await.unwrap();
        assert_eq!(server.seen.borrow().requests.len(), 3);
    }
}

#[tokio::test]
async fn a_server_that_cannot_cope_with_http_2_gets_http_1_from_then_on() {
    let server = Server::failing_first(BOTH, Some(reset(ENHANCE_YOUR_CALM))).await;
    assert!(matches!(
        server.post("/").await,
        Err(SendError::Interrupted(_))
    ));
    server.post("/").await.unwrap();
    let versions = Vec::from_iter(server.seen.borrow().requests.iter().map(|it| it.version));
    assert_eq!(versions, [Version::HTTP_11]);
}
