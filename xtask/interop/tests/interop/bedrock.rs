//! The signature on what `toolrack run` sends to a stand-in for Bedrock, against botocore's.

use std::fs;

use axum::Router;
use axum::http::{HeaderMap, StatusCode, Uri};
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::net::TcpListener;
use tokio::sync::mpsc;

use crate::peers;
use crate::process::CommandLine;
use crate::toolrack::Toolrack;

const ID: &str = "AKIDEXAMPLE";
const SECRET: &str = "canary/secret+key";
const TOKEN: &str = "canary/session+token==";
const REGION: &str = "eu-west-3";

const MODELS: [&str; 2] = [
    "eu.anthropic.claude-sonnet-4-5-20250929-v1:0",
    "arn:aws:bedrock:eu-west-3:123456789012:inference-profile/eu.amazon.nova-pro-v1:0",
];

struct Received {
    url: String,
    headers: HeaderMap,
    body: String,
}

impl Received {
    fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name).map(|it| it.to_str().unwrap())
    }

    async fn signed_by_botocore(&self, token: Option<&str>) -> String {
        let request = json!({
            "url": self.url,
            "headers": {
                "content-type": self.header("content-type"),
                "host": self.header("host"),
                "x-amz-date": self.header("x-amz-date"),
            },
            "body": self.body,
            "region": REGION,
            "credentials": [ID, SECRET, token],
        });
        let signer = peers::aws_signature().arg(request.to_string());
        signer.run().await.text().to_owned()
    }
}

/// Runs an agent on `model`, with `config` as its `~/.aws/config` and no variables but these.
async fn sent(mut model: Value, config: &str, variables: &[String]) -> Received {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let origin = format!("http://{}", listener.local_addr().unwrap());
    model["provider"] = "bedrock".into();
    model["base_url"] = origin.as_str().into();
    let (sender, mut received) = mpsc::unbounded_channel();
    let refuse = move |uri: Uri, headers: HeaderMap, body: String| async move {
        // AWS, too, quotes the request when it disagrees with a signature.
        let token = headers.get("x-amz-security-token");
        let quoted = format!("Expected {}", token.map_or("", |it| it.to_str().unwrap()));
        let url = format!("{origin}{uri}");
        sender.send(Received { url, headers, body }).unwrap();
        (StatusCode::FORBIDDEN, quoted)
    };
    tokio::spawn(axum::serve(listener, Router::new().fallback(refuse)).into_future());

    let home = TempDir::new().unwrap();
    fs::create_dir(home.path().join(".aws")).unwrap();
    fs::write(home.path().join(".aws/config"), config).unwrap();
    let rack = Toolrack::new(&json!({
        "models": {"main": model},
        "agents": {"clerk": {"model": "main"}},
    }));
    let toolrack = rack.command(&["-vvv", "run", "clerk", "Grüße"]);
    let run = CommandLine::new("env")
        .args(["-i", "AWS_EC2_METADATA_DISABLED=true"])
        .arg(format!("HOME={}", home.path().display()))
        .args(variables)
        .arg(toolrack.command)
        .args(toolrack.args);
    let run = run.run().await;
    assert!(run.stderr.contains("answered 403"), "{run:?}");
    assert!(!format!("{run:?}").contains("canary"), "{run:?}");
    received.recv().await.unwrap()
}

#[tokio::test]
async fn botocore_agrees_on_keys_from_the_environment() {
    for model in MODELS {
        for token in [None, Some(TOKEN)] {
            let variables = [
                format!("AWS_ACCESS_KEY_ID={ID}"),
                format!("AWS_SECRET_ACCESS_KEY={SECRET}"),
                format!("AWS_SESSION_TOKEN={}", token.unwrap_or_default()),
            ];
            let settings = json!({"model": model, "aws_region": REGION});
            let mut request = sent(settings, "", &variables).await;
            let in_path = model.replace(':', "%3A").replace('/', "%2F");
            assert!(request.url.contains(&in_path), "{}", request.url);
            assert_eq!(request.header("x-amz-security-token"), token);
            let ours = request.header("authorization").unwrap().to_owned();
            assert_eq!(ours, request.signed_by_botocore(token).await);

            request.body.push(' ');
            assert_ne!(ours, request.signed_by_botocore(token).await);
        }
    }
}

#[tokio::test]
async fn botocore_agrees_on_a_profiles_region_and_credential_process() {
    let folder = TempDir::new().unwrap();
    let file = folder.path().join("credentials.json");
    let output =
        json!({"Version": 1, "AccessKeyId": ID, "SecretAccessKey": SECRET, "SessionToken": TOKEN});
    fs::write(&file, output.to_string()).unwrap();
    let config = format!("[profile work]\nregion = {REGION}\ncredential_process = cat {file:?}");

    let settings = json!({"model": MODELS[0], "aws_profile": "work"});
    let request = sent(settings, &config, &[]).await;
    let theirs = request.signed_by_botocore(Some(TOKEN)).await;
    assert_eq!(request.header("authorization"), Some(&*theirs));
}
