//! STS and SSO have fixed addresses, so these tests take the network's place. Nothing is sent.

use std::fs;
use std::sync::Arc;

use bytes::Bytes;
use parking_lot::Mutex;
use reqsign_core::{HttpSend, Result, StaticEnv};
use serde_json::json;
use tempfile::TempDir;

use super::{Chain, system};

const KEYS: &str = "AWS_ACCESS_KEY_ID=FROMENV AWS_SECRET_ACCESS_KEY=s";
const POD: &str =
    "AWS_ROLE_ARN=arn:aws:iam::123456789012:role/pod AWS_WEB_IDENTITY_TOKEN_FILE=~/token";
const ROLE_KEY: &str = "ASIAOFTHEROLE0000";

const CONFIG: &str = "
[profile plain]
aws_access_key_id = FROMCONFIG
aws_secret_access_key = s
[profile role]
role_arn = arn:aws:iam::123456789012:role/agent
source_profile = plain
[profile half]
aws_access_key_id = HALF
[profile role-on-env]
role_arn = arn:aws:iam::123456789012:role/agent
credential_source = Environment
[profile sso]
sso_session = admin
sso_account_id = 123456789012
sso_role_name = Agent
[sso-session admin]
sso_region = eu-north-1
sso_start_url = https://sso.example/start
[profile broken]
credential_process = /no/such/program
";

/// Gives `answer` to every request, or never answers, and keeps what it was asked.
#[derive(Debug, Clone, Default)]
struct Network {
    answer: Option<(u16, String)>,
    asked: Arc<Mutex<Vec<String>>>,
}

impl HttpSend for Network {
    async fn http_send(&self, request: http::Request<Bytes>) -> Result<http::Response<Bytes>> {
        let headers = request.headers().values().flat_map(|value| value.to_str());
        let headers = Vec::from_iter(headers).join(" ");
        let seen = format!("{} {headers} {:?}", request.uri(), request.body());
        self.asked.lock().push(seen);
        let Some((status, body)) = self.answer.clone() else {
            return std::future::pending().await;
        };
        Ok(http::Response::builder().status(status).body(body.into())?)
    }
}

/// The access key's id or the error, and the requests that were made.
async fn search(
    profile: Option<&str>,
    variables: &str,
    answer: Option<(u16, String)>,
) -> (String, Vec<String>) {
    let home = TempDir::new().unwrap();
    let sso_token = json!({"accessToken": "sso-token", "expiresAt": "2999-01-01T00:00:00Z"});
    let keys = "[default]\naws_access_key_id = FROMFILE\naws_secret_access_key = s";
    fs::create_dir_all(home.path().join(".aws/sso/cache")).unwrap();
    for (name, text) in [
        (".aws/config", CONFIG),
        (".aws/credentials", keys),
        // The SHA-1 of the session's name.
        (
            ".aws/sso/cache/d033e22ae348aeb5660fc2140aec35850c4da997.json",
            &sso_token.to_string(),
        ),
        ("token", "pod-token"),
    ] {
        fs::write(home.path().join(name), text).unwrap();
    }
    let variables = variables.split(' ').filter_map(|it| it.split_once('='));
    let in_home = |value: &str| value.replace('~', home.path().to_str().unwrap());
    let env = StaticEnv {
        home_dir: Some(home.path().into()),
        envs: variables.map(|it| (it.0.into(), in_home(it.1))).collect(),
    };
    let network = Network {
        answer,
        ..Network::default()
    };
    let chain = Chain::new(profile.map(String::from), "eu-west-1".into());
    let context = system::context(chain.adjusted(env)).with_http_send(network.clone());
    let found = chain.search(&context).await;
    let found = found.map_or_else(|error| error.to_string(), |it| it.access_key_id);
    (found, network.asked.lock().clone())
}

fn sts(action: &str) -> Option<(u16, String)> {
    let body = format!(
        "<{action}Response><{action}Result><Credentials><AccessKeyId>{ROLE_KEY}</AccessKeyId>\
         <SecretAccessKey>s</SecretAccessKey><SessionToken>t</SessionToken>\
         <Expiration>2999-01-01T00:00:00Z</Expiration></Credentials></{action}Result>\
         </{action}Response>"
    );
    Some((200, body))
}

#[tokio::test]
async fn a_chosen_profile_wins_over_the_variables_and_they_over_the_files() {
    let all = format!("{KEYS} {POD} AWS_PROFILE=role");
    for (profile, variables, expected) in [
        (None, "", "FROMFILE"),
        (None, "AWS_PROFILE=plain", "FROMCONFIG"),
        (None, &all, "FROMENV"),
        (Some("plain"), &all, "FROMCONFIG"),
    ] {
        let found = search(profile, variables, Some((500, String::new()))).await;
        assert_eq!(found, (expected.into(), vec![]), "{variables}");
    }
}

#[tokio::test]
async fn a_role_is_assumed_with_its_sources_keys() {
    for (profile, source) in [("role", "FROMCONFIG"), ("role-on-env", "FROMENV")] {
        let (found, asked) = search(Some(profile), KEYS, sts("AssumeRole")).await;
        assert_eq!((&*found, asked.len()), (ROLE_KEY, 1));
        assert!(asked[0].starts_with("https://sts.eu-west-1."), "{asked:?}");
        assert!(asked[0].contains(&format!("Credential={source}/")));
    }
}

#[tokio::test]
async fn a_pods_token_is_exchanged_in_the_region() {
    let (found, asked) = search(None, POD, sts("AssumeRoleWithWebIdentity")).await;
    assert_eq!(found, ROLE_KEY);
    assert!(asked[0].starts_with("https://sts.eu-west-1."), "{asked:?}");
    assert!(asked[0].contains("WebIdentityToken=pod-token"));
}

#[tokio::test]
async fn a_cached_sso_token_is_exchanged() {
    let answer = json!({"roleCredentials": {
        "accessKeyId": ROLE_KEY, "secretAccessKey": "s", "sessionToken": "t",
        "expiration": 32_000_000_000_000_u64,
    }});
    let (found, asked) = search(None, "AWS_PROFILE=sso", Some((200, answer.to_string()))).await;
    assert_eq!(found, ROLE_KEY);
    assert!(asked[0].contains("sso-token"), "{asked:?}");
}

#[tokio::test]
async fn a_source_that_fails_ends_the_search() {
    for (variables, words, requests) in [
        (POD, "403", 1),
        ("AWS_PROFILE=role", "403", 1),
        ("AWS_PROFILE=sso", "403", 1),
        ("AWS_PROFILE=broken", "`credential_process` cannot start", 0),
        ("AWS_PROFILE=plian", "`plian` is missing", 0),
    ] {
        let (error, asked) = search(None, variables, Some((403, "No".into()))).await;
        assert!(error.contains(words), "{error}");
        assert_eq!(asked.len(), requests, "{asked:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_silent_metadata_service_is_given_up() {
    let variables =
        "AWS_SHARED_CREDENTIALS_FILE=~/none AWS_EC2_METADATA_SERVICE_ENDPOINT=http://127.0.0.1:1";
    let (error, _) = search(None, variables, None).await;
    assert!(error.ends_with("(instance metadata: no answer)"), "{error}");
}

#[tokio::test]
async fn half_a_pair_of_keys_is_named() {
    for (profile, variables, missing) in [
        (None, "AWS_ACCESS_KEY_ID=HALF", "AWS_SECRET_ACCESS_KEY"),
        (Some("half"), "", "aws_secret_access_key"),
    ] {
        let (error, asked) = search(profile, variables, None).await;
        assert!(
            error.contains("only one of") && error.contains(missing),
            "{error}"
        );
        assert!(asked.is_empty());
    }
}
