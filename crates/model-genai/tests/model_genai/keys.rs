//! Where a key comes from, and where it must not go.

use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::{env, io};

use parking_lot::Mutex;
use toolrack_core::{CredentialProvider, MemoryCredentials, Result, Secret, async_trait};
use toolrack_model_genai::{GenaiModel, Provider};
use toolrack_testkit::vendor::Reply;

use crate::exchange::{ALL, Bench, KEY, ask, hello, sse};

/// Gives a new key each time that it is told the last was refused.
#[derive(Default)]
struct Rotating(AtomicUsize);

#[async_trait]
impl CredentialProvider for Rotating {
    async fn get(&self, name: &str) -> Result<Secret> {
        Ok(format!("{name}-{}\n", self.0.load(Ordering::SeqCst)).into())
    }

    async fn invalidate(&self, _: &str) {
        self.0.fetch_add(1, Ordering::SeqCst);
    }
}

#[derive(Clone, Default)]
struct Log(Arc<Mutex<Vec<u8>>>);

impl io::Write for Log {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.lock().write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[tokio::test]
async fn a_refused_key_is_fetched_anew() {
    let replies = [500, 401, 500].map(|status| Reply::status(status, "No"));
    let bench = Bench::new(Provider::Anthropic, replies).await;
    let model = bench.keyless().api_key_from(Rotating::default(), "key");
    for expected in ["key-0", "key-0", "key-1"] {
        ask(model.clone(), &hello()).await;
        assert_eq!(bench.last().header("x-api-key"), Some(expected));
    }
}

#[tokio::test]
async fn a_missing_credential_fails_before_anything_is_sent() {
    let bench = Bench::new(Provider::OpenAi, []).await;
    let model = bench.keyless().api_key_from(MemoryCredentials::new(), "k");
    let failure = ask(model, &hello()).await.failed();
    assert_eq!(failure.error().code(), "CREDENTIAL_NOT_FOUND");
    assert!(bench.vendor.requests().is_empty());
}

#[tokio::test]
async fn a_local_server_gets_no_key_unless_one_is_set() {
    for provider in ALL {
        let bench = Bench::new(provider, []).await;
        ask(bench.keyless(), &hello()).await;
        let request = bench.last();
        assert!(!format!("{request:?}").contains("canary"));
        if matches!(provider, Provider::OpenAi | Provider::Ollama) {
            assert_eq!(request.header("authorization"), None);
        }
    }
}

#[test]
fn a_vendors_variable_does_not_reach_a_local_server() {
    let variables = [
        "OPENAI_API_KEY",
        "ANTHROPIC_API_KEY",
        "GEMINI_API_KEY",
        "AWS_BEARER_TOKEN_BEDROCK",
        "BEDROCK_API_KEY",
    ];
    let output = Command::new(env::current_exe().unwrap())
        .args([
            "--exact",
            "keys::a_local_server_gets_no_key_unless_one_is_set",
        ])
        .envs(variables.map(|name| (name, KEY)))
        .output()
        .unwrap();
    let report = String::from_utf8_lossy(&output.stdout);
    assert!(report.contains("ok. 1 passed"), "{report}");
}

/// These models are only built, so nothing is sent to the addresses.
#[test]
fn only_a_vendors_own_address_falls_back_to_its_variable() {
    let shown = |provider, url: &str| {
        let model = GenaiModel::builder(provider, "m").base_url(url);
        format!("{:?}", model.build().unwrap())
    };
    let default = GenaiModel::builder(Provider::OpenAi, "m").build().unwrap();
    assert!(format!("{default:?}").contains("OPENAI_API_KEY"));
    for (provider, url) in [
        (Provider::OpenAi, "http://api.openai.com/v1"),
        (Provider::OpenAi, "https://api.openai.com.example/v1"),
        (Provider::OpenAi, "https://api.anthropic.com/v1"),
    ] {
        assert!(shown(provider, url).contains("key: None"), "{url}");
    }
}

#[tokio::test]
async fn no_key_follows_a_redirect() {
    for provider in ALL {
        let elsewhere = Bench::new(provider, []).await;
        let moved = Reply::status(307, "").header("location", elsewhere.vendor.url());
        let bench = Bench::new(provider, [moved]).await;
        let failure = bench.ask(&hello()).await.failed();
        assert!(failure.to_string().contains("redirects"), "{failure}");
        assert!(!failure.is_transient());
        assert!(elsewhere.vendor.requests().is_empty());
    }
}

#[tokio::test]
async fn no_key_reaches_an_error_debug_output_or_the_log() {
    let log = Log::default();
    let writer = log.clone();
    (tracing_subscriber::fmt().with_max_level(tracing::Level::TRACE))
        .with_writer(move || writer.clone())
        .init();
    let quoted = format!("Bad key {KEY}");
    for provider in ALL {
        let replies = [
            Reply::status(401, &quoted),
            Reply::status(500, &quoted),
            Reply::new().error_event(500, &quoted),
            sse([serde_json::json!({"error": {"unusual": quoted}})]),
            Reply::new().text("Hi").cut(),
        ];
        let bench = Bench::new(provider, replies.clone()).await;
        let model = (bench.model()).base_url(format!("{}canary-in-path", bench.vendor.url()));
        tracing::trace!("{model:?} {:?}", model.clone().build().unwrap());
        for _ in replies {
            let failure = ask(model.clone(), &hello()).await.failed();
            tracing::trace!("{failure} {failure:?}");
        }
        assert!(format!("{:?}", bench.last()).contains(KEY));
    }
    let log = String::from_utf8_lossy(&log.0.lock()).into_owned();
    assert!(log.contains("Bad key ***"));
    let leaks: Vec<_> = log.lines().filter(|line| line.contains("canary")).collect();
    assert_eq!(leaks, [""; 0]);
}
