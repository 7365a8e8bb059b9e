//! Sending our own key.

use std::sync::atomic::{AtomicUsize, Ordering};

use http::{HeaderMap, Method};
use toolrack_auth_api_key::ApiKeySigner;
use toolrack_core::{CredentialProvider, ErrorKind, Result, Secret, async_trait};
use toolrack_http::{OutgoingRequest, Signer};

async fn sign(signer: &ApiKeySigner) -> Result<OutgoingRequest> {
    let url = "http://127.0.0.1/mcp".parse().unwrap();
    let mut request = OutgoingRequest::new(Method::POST, url, HeaderMap::new(), Default::default());
    signer.sign(&mut request).await.map(|()| request)
}

#[tokio::test]
async fn a_key_goes_as_a_bearer_token_or_bare_in_another_header() {
    let signer = ApiKeySigner::new("canary\n");
    let request = sign(&signer).await.unwrap();
    assert_eq!(request.headers()["authorization"], "Bearer canary");
    assert!(!format!("{signer:?} {:?}", request.headers()).contains("canary"));
    let request = sign(&signer.header("X-Api-Key")).await.unwrap();
    assert_eq!(request.headers()["x-api-key"], "canary");
    assert_eq!(request.headers().len(), 1);
}

#[tokio::test]
async fn an_empty_key_is_not_sent() {
    let error = sign(&ApiKeySigner::new("\n")).await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::CredentialNotFound);
}

/// Has a new key each time that it is told to read again.
struct Rotating(AtomicUsize);

#[async_trait]
impl CredentialProvider for Rotating {
    async fn get(&self, name: &str) -> Result<Secret> {
        Ok(format!("{name}-{}", self.0.load(Ordering::Relaxed)).into())
    }

    async fn invalidate(&self, _: &str) {
        self.0.fetch_add(1, Ordering::Relaxed);
    }
}

#[tokio::test]
async fn a_refused_key_is_read_again_once_however_many_requests_carried_it() {
    let signer = ApiKeySigner::from_provider(Rotating(AtomicUsize::new(0)), "search");
    let first = sign(&signer).await.unwrap();
    assert_eq!(first.headers()["authorization"], "Bearer search-0");
    for _ in 0..3 {
        signer.refused(&first, &HeaderMap::new()).await.unwrap();
        assert_eq!(
            sign(&signer).await.unwrap().headers()["authorization"],
            "Bearer search-1"
        );
    }
}
