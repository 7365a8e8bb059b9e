//! One log-in in format 1, as a file and as a record of the store.

use http::{HeaderMap, Method};
use serde_json::Value;
use toolrack_auth_oauth2::{EncryptedTokens, Login, TokenFolder, TokenStore};
use toolrack_core::{MemoryStore, Record, Store};
use toolrack_http::{OutgoingRequest, Signer};

const URL: &str = "https://mcp.example.com/mcp";
/// What the log-in of `URL` is stored under.
const NAME: &str = "fa0fba4136786d3748dc9e491117507e35bd9930a6b3a6c58c54f033c988b0d7";
const PLAIN: &str = include_str!("../../files/logins-1/plain.json");
const SEALED: &str = include_str!("../../files/logins-1/sealed.json");

/// Signing sends nothing, since the token does not expire.
async fn assert_signs(tokens: impl TokenStore) {
    let login = Login::builder(URL).store(tokens).build().unwrap();
    let status = login.status().await.unwrap().unwrap();
    assert_eq!(status.issuer(), "https://id.example.com");
    assert_eq!(status.scope(), "read");

    let url = URL.parse().unwrap();
    let mut request = OutgoingRequest::new(Method::POST, url, HeaderMap::new(), "".into());
    login.sign(&mut request).await.unwrap();
    assert_eq!(request.headers()["authorization"], "Bearer kept-access");
}

#[tokio::test]
async fn a_log_in_in_a_file_still_signs() {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join(format!("{NAME}.json")), PLAIN).unwrap();
    assert_signs(TokenFolder::new(folder.path())).await;
}

#[tokio::test]
async fn a_log_in_in_the_store_still_opens_with_its_key() {
    let store = MemoryStore::new();
    let record = Record::new(NAME, serde_json::from_str::<Value>(SEALED).unwrap());
    store.insert("logins", &record, None).await.unwrap();
    assert_signs(EncryptedTokens::new(store, "sixteen-bytes-or-more")).await;
}
