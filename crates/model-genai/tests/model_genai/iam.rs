//! Bedrock with IAM credentials. `cargo xtask interop bedrock` checks the signatures themselves.

use std::time::{Duration, SystemTime};
use std::{env, fs};

use futures_util::future::join_all;
use serde_json::json;
use tempfile::TempDir;
use tokio::process::Command;
use toolrack_agent::ModelFailure;
use toolrack_model_genai::Provider::Bedrock;
use toolrack_model_genai::{GenaiModel, GenaiModelBuilder};
use toolrack_testkit::vendor::{MockVendor, Reply, Wire};

use crate::exchange::{Bench, KEY, ask, hello, listen};

const HOUR: Duration = Duration::from_hours(1);
const MINUTE: Duration = Duration::from_mins(1);
const CONTAINER: &str = "AWS_CONTAINER_CREDENTIALS_FULL_URI";

const CONFIG: &str = "
[default]
region = eu-north-1
[profile work]
region = ap-south-1
";

/// Runs the test `name` again in a process of its own, and there runs `body`. That process has only
/// `variables`, a new home folder and no instance metadata, so it cannot find real credentials.
async fn isolated(name: &str, variables: &[(&str, &str)], body: impl Future<Output = ()>) {
    if env::var_os("TOOLRACK_TEST_ISOLATED").is_some() {
        return body.await;
    }
    let home = TempDir::new().unwrap();
    fs::create_dir(home.path().join(".aws")).unwrap();
    fs::write(home.path().join(".aws/config"), CONFIG).unwrap();
    let output = Command::new(env::current_exe().unwrap())
        .args(["--exact", &format!("iam::{name}")])
        .env_clear()
        .envs([("HOME", home.path()), ("USERPROFILE", home.path())])
        .env("TOOLRACK_TEST_ISOLATED", "1")
        .env("AWS_EC2_METADATA_DISABLED", "true")
        .envs(variables.iter().copied())
        .output();
    let report = String::from_utf8(output.await.unwrap().stdout).unwrap();
    assert!(report.contains("ok. 1 passed"), "{report}");
}

async fn service(replies: impl IntoIterator<Item = Reply>) -> MockVendor {
    MockVendor::listen(Wire::OpenAi, replies).await.unwrap()
}

fn temporary(id: &str, lifetime: Duration) -> Reply {
    let end = humantime::format_rfc3339_seconds(SystemTime::now() + lifetime);
    let credentials = json!({
        "Code": "Success", "AccessKeyId": id, "SecretAccessKey": "canary-secret",
        "Token": "canary-token", "Expiration": end.to_string(),
    });
    Reply::raw("application/json", [credentials.to_string()])
}

fn signing(bench: &Bench) -> GenaiModel {
    bench.keyless().aws_region("eu-west-1").build().unwrap()
}

/// The stand-in for Bedrock refuses everything, since only the requests matter here.
async fn refusal(model: &GenaiModel) -> ModelFailure {
    listen(model, &hello()).await.failed()
}

/// The access key that signed each request.
fn signers(bench: &Bench) -> Vec<String> {
    let requests = bench.vendor.requests();
    let headers = requests.iter().map(|it| it.header("authorization"));
    let ids = headers.map(|header| header.unwrap().split(['=', '/']).nth(1).unwrap());
    ids.map(String::from).collect()
}

fn shown(model: GenaiModelBuilder) -> String {
    format!("{:?}", model.build().unwrap())
}

#[tokio::test]
async fn credentials_are_fetched_once_and_again_after_a_refusal() {
    let container = service(["A", "B"].map(|id| temporary(id, HOUR))).await;
    let name = "credentials_are_fetched_once_and_again_after_a_refusal";
    isolated(name, &[(CONTAINER, container.url())], async {
        let quoting = |status| Reply::status(status, "Bad canary-token or canary-secret");
        let bench = Bench::new(Bedrock, [500, 500, 500, 403].map(quoting)).await;
        let model = signing(&bench);
        join_all([(); 3].map(|()| refusal(&model))).await;
        let refused = refusal(&model).await;
        refusal(&model).await;
        assert_eq!(signers(&bench), ["A", "A", "A", "A", "B"]);

        assert_eq!(refused.error().code(), "AUTH_FAILED");
        let words = "check the AWS credentials and their permissions: Bad *** or ***";
        assert!(refused.to_string().ends_with(words), "{refused}");
        assert!(!format!("{model:?}").contains("canary"));
    })
    .await;
}

#[tokio::test]
async fn credentials_are_renewed_early_and_kept_while_that_fails() {
    let busy = Reply::status(503, "Busy");
    let container = service([temporary("A", 2 * MINUTE), busy, temporary("B", HOUR)]).await;
    let name = "credentials_are_renewed_early_and_kept_while_that_fails";
    isolated(name, &[(CONTAINER, container.url())], async {
        let bench = Bench::new(Bedrock, []).await;
        let model = signing(&bench);
        for _ in 0..3 {
            refusal(&model).await;
        }
        assert_eq!(signers(&bench), ["A", "A", "B"]);
    })
    .await;
}

#[tokio::test]
async fn a_failed_fetch_is_shared_and_quotes_no_secret_and_follows_no_redirect() {
    let elsewhere = service([temporary("A", HOUR)]).await;
    let moved = Reply::status(307, "").header("location", elsewhere.url());
    let container = service([Reply::status(503, "Bad canary-pod"), moved]).await;
    let variables = [
        (CONTAINER, container.url()),
        ("AWS_CONTAINER_AUTHORIZATION_TOKEN", "canary-pod"),
    ];
    let name = "a_failed_fetch_is_shared_and_quotes_no_secret_and_follows_no_redirect";
    isolated(name, &variables, async {
        let model = signing(&Bench::new(Bedrock, []).await);
        for failure in join_all([(); 3].map(|()| refusal(&model))).await {
            assert!(failure.is_transient(), "{failure}");
            assert!(failure.to_string().contains("Bad ***"), "{failure}");
        }
        assert!(refusal(&model).await.to_string().contains("307"));
    })
    .await;
}

#[tokio::test]
async fn an_instance_gives_its_roles_credentials() {
    let [token, role] = ["token", "role"].map(|text| Reply::raw("text/plain", [text]));
    let instance = service([token, role, temporary("A", HOUR)]).await;
    let variables = [
        ("AWS_EC2_METADATA_SERVICE_ENDPOINT", instance.url()),
        ("AWS_EC2_METADATA_DISABLED", "false"),
        ("AWS_ACCESS_KEY_ID", ""),
        ("AWS_SECRET_ACCESS_KEY", ""),
    ];
    let name = "an_instance_gives_its_roles_credentials";
    isolated(name, &variables, async {
        let bench = Bench::new(Bedrock, []).await;
        refusal(&signing(&bench)).await;
        assert_eq!(signers(&bench), ["A"]);
    })
    .await;
}

#[tokio::test]
async fn with_no_credentials_the_error_names_the_ways_out() {
    let name = "with_no_credentials_the_error_names_the_ways_out";
    isolated(name, &[], async {
        let bench = Bench::new(Bedrock, []).await;
        let failure = refusal(&signing(&bench)).await;
        assert_eq!(failure.error().code(), "CREDENTIAL_NOT_FOUND");
        for way in ["AWS_ACCESS_KEY_ID", "`aws_profile`", "role", "`api_key`"] {
            assert!(failure.to_string().contains(way), "{failure}");
        }
        assert!(bench.vendor.requests().is_empty());
    })
    .await;
}

/// The models with AWS's addresses are only built, so nothing is sent there.
#[tokio::test]
async fn only_bedrocks_own_address_is_signed_for_unasked() {
    let keys = [("AWS_ACCESS_KEY_ID", "A"), ("AWS_SECRET_ACCESS_KEY", "s")];
    let name = "only_bedrocks_own_address_is_signed_for_unasked";
    isolated(name, &keys, async {
        let bench = Bench::new(Bedrock, []).await;
        ask(bench.keyless(), &hello()).await;
        assert_eq!(bench.last().header("authorization"), None);

        let at = |url: &str| shown(GenaiModel::builder(Bedrock, "m").base_url(url));
        for url in [
            "https://bedrock-runtime.us-gov-west-1.amazonaws.com",
            "https://bedrock-runtime-fips.us-gov-west-1.amazonaws.com",
            "https://bedrock-runtime.us-gov-west-1.api.aws",
            "https://vpce-0a1-b2.bedrock-runtime.us-gov-west-1.vpce.amazonaws.com",
        ] {
            assert!(
                at(url).contains(r#"Iam { region: "us-gov-west-1""#),
                "{url}"
            );
        }
        for url in [
            "http://bedrock-runtime.us-west-2.amazonaws.com",
            "https://bedrock-runtime.us-west-2.amazonaws.com:8443",
            "https://bedrock-runtime.us-west-2.amazonaws.com.example",
            "https://bedrock-runtime.s3.amazonaws.com",
            "https://bedrock-runtime.s3-us-west-2.amazonaws.com",
            "https://vpce-0a1-b2.vpce-svc-0c3.us-west-2.vpce.amazonaws.com",
        ] {
            assert!(at(url).contains("key: None"), "{url}");
        }
    })
    .await;
}

#[tokio::test]
async fn the_region_is_the_chosen_one_or_the_profiles() {
    isolated("the_region_is_the_chosen_one_or_the_profiles", &[], async {
        let model = || GenaiModel::builder(Bedrock, "m");
        let work = || model().aws_profile("work");
        for (model, region) in [
            (model(), "eu-north-1"),
            (work(), "ap-south-1"),
            (work().aws_region("sa-east-1"), "sa-east-1"),
            (model().api_key(KEY), "us-east-1"),
        ] {
            let shown = shown(model);
            assert!(shown.contains(&format!("runtime.{region}.")), "{shown}");
        }
        let error = model().aws_region("example.com/").build().unwrap_err();
        assert_eq!(error.code(), "INVALID_CONFIG");
    })
    .await;
}

#[tokio::test]
async fn an_api_key_wins() {
    let variables = [
        ("AWS_BEARER_TOKEN_BEDROCK", KEY),
        ("AWS_DEFAULT_REGION", "us-west-2"),
    ];
    isolated("an_api_key_wins", &variables, async {
        let shown = shown(GenaiModel::builder(Bedrock, "m").aws_profile("work"));
        assert!(shown.contains("AWS_BEARER_TOKEN_BEDROCK"), "{shown}");
        assert!(shown.contains("runtime.us-west-2."), "{shown}");

        let bench = Bench::new(Bedrock, []).await;
        ask(bench.model().aws_profile("work"), &hello()).await;
        let bearer = format!("Bearer {KEY}");
        assert_eq!(bench.last().header("authorization"), Some(&*bearer));
    })
    .await;
}
