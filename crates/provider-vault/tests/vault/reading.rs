//! Names, paths and values.

use serde_json::json;
use toolrack_core::{CredentialProvider, ErrorKind, async_trait};
use toolrack_provider_vault::KvVersion;
use toolrack_testkit::credentials::{self, Backend};

use crate::checks::{fails, read};
use crate::mock::MockVault;

#[async_trait]
impl Backend for MockVault {
    async fn put(&self, name: &str, value: &str) {
        MockVault::put(self, name, json!({ "value": value }));
    }

    async fn remove(&self, name: &str) {
        self.state().secrets.remove(&format!("secret/data/{name}"));
    }
}

#[tokio::test]
async fn the_provider_keeps_the_contract() {
    let mock = MockVault::start().await;
    credentials::check(&mock.builder().build().unwrap(), &mock).await;
}

#[tokio::test]
async fn a_nested_path_under_a_mount_with_a_slash_is_read_in_both_versions() {
    let mock = MockVault::start().await;
    mock.put_raw("org/kv/apps/demo/db", json!({"data": "one"}));
    mock.put_raw("org/kv/data/apps/demo/db", json!({"data": {"data": "two"}}));
    for (version, value) in [(KvVersion::V1, "one"), (KvVersion::V2, "two")] {
        let vault = mock.builder().mount("/org/kv/").kv_version(version);
        assert_eq!(
            read(&vault.build().unwrap(), "apps/demo/db#data").await,
            value
        );
    }
}

#[tokio::test]
async fn each_segment_is_encoded_and_the_slashes_are_kept() {
    let mock = MockVault::start().await;
    mock.put("my%20app/100%25/%C3%BC%7Bx%7D", json!({"a#b": "v"}));
    let vault = mock.builder().build().unwrap();
    assert_eq!(read(&vault, "my app/100%/ü{x}#a#b").await, "v");
}

#[tokio::test]
async fn a_value_that_is_not_a_string_is_its_json_text() {
    let mock = MockVault::start().await;
    let data = r#"{"data":{"big":123456789012345678901234567890,"on":true,"map":{"b":1.50,"a":[]},"none":null,"empty":""}}"#;
    mock.put_raw("secret/data/db", data);
    let vault = mock.builder().build().unwrap();
    assert_eq!(
        read(&vault, "db#big").await,
        "123456789012345678901234567890"
    );
    assert_eq!(read(&vault, "db#on").await, "true");
    assert_eq!(read(&vault, "db#map").await, r#"{"b":1.50,"a":[]}"#);
    assert_eq!(read(&vault, "db#empty").await, "");
    fails(
        vault.get("db#none").await,
        ErrorKind::CredentialNotFound,
        &["no key"],
    );
}

#[tokio::test]
async fn a_name_that_would_leave_the_mount_sends_nothing() {
    let mock = MockVault::start().await;
    let vault = mock.builder().build().unwrap();
    for name in [
        "..",
        "../../sys/seal",
        "a/../../b",
        "a/./b",
        "%2e%2e/b",
        ".%2E/b",
        "..%2fb",
        "..%5Cb",
        "..\\b",
        ".\t./b",
        "a\n",
        "/sys/seal",
        "//host/a",
        "a//b",
        "a/",
        "db?version=1",
        "",
        "#key",
        "db#",
    ] {
        fails(vault.get(name).await, ErrorKind::InvalidName, &["PATH#KEY"]);
    }
    assert_eq!(mock.count(""), 0);
}

#[tokio::test]
async fn an_address_may_have_a_proxys_path_or_the_api_version() {
    let mock = MockVault::start().await;
    for (suffix, prefix) in [("/", ""), ("/v1/", ""), ("/vault", "/vault")] {
        let vault = mock.builder().address(format!("{}{suffix}", mock.address));
        assert_eq!(read(&vault.build().unwrap(), "db").await, "first");
        let target = mock.state().seen.pop().unwrap().target;
        assert_eq!(target, format!("{prefix}/v1/secret/data/db"));
    }
}
