//! The program that the MCP conformance suite runs as the client under test.
//!
//! It gets the server's URL as its last argument, and the scenario in the environment. It uses the
//! public API with default settings, and prints `done` once it has played the scenario through.

use std::env;

use anyhow::{Context, Result, ensure};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value, json};
use toolrack_auth_oauth2::{ClientCredentials, Login, TokenFolder};
use toolrack_core::ErrorKind::LoginRequired;
use toolrack_core::{CallContext, Error, Json, JsonObject, Question, ToolSet};
use toolrack_protocol_mcp_client::{Connection, Server, clean_name};

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let url = env::args()
        .skip(1)
        .last()
        .context("give the server's URL")?;
    let scenario = variable("MCP_CONFORMANCE_SCENARIO")?;
    let protocol = variable("MCP_CONFORMANCE_PROTOCOL_VERSION")?.parse()?;

    let server = Server::http("suite", &url).protocol(protocol);
    match signer(&scenario)? {
        Some(signer) => connect_and_play(&scenario, server.signer(signer)).await?,
        None if scenario.starts_with("auth/") => with_login(&scenario, &url, server).await?,
        None => connect_and_play(&scenario, server).await?,
    }
    println!("done");
    Ok(())
}

async fn connect_and_play(scenario: &str, server: Server) -> Result<()> {
    let connection = server.connect().await?;
    let outcome = play(scenario, &connection).await;
    connection.close().await;
    outcome
}

/// Where the suite wants a client to give up, it must do so for the right reason.
async fn with_login(scenario: &str, url: &str, server: Server) -> Result<()> {
    let folder = tempfile::tempdir()?;
    let mut login = Login::builder(url).store(TokenFolder::new(folder.path()));
    if scenario == "auth/basic-cimd" {
        login = login.client_id("https://conformance-test.local/client-metadata.json");
    } else if scenario == "auth/pre-registration" {
        login = login
            .client_id(context::<String>("client_id")?)
            .client_secret(context::<String>("client_secret")?);
    }
    let login = login.build()?;
    let outcome = as_a_person(scenario, &login, server).await;
    let reason = match scenario {
        "auth/iss-normalized" | "auth/iss-unexpected" | "auth/iss-wrong-issuer" => "wrong `iss`",
        "auth/iss-supported-missing" => "lacks the `iss`",
        "auth/metadata-issuer-mismatch" => "describes another issuer",
        "auth/resource-mismatch" => "describes another resource",
        "auth/scope-retry-limit" => "with the scope `mcp:admin`",
        _ => return outcome,
    };
    let error = format!("{:#}", outcome.err().context("it did not give up")?);
    ensure!(error.contains(reason), "it gave up since {error}");
    let may_be_stored = scenario == "auth/scope-retry-limit";
    ensure!(
        may_be_stored || login.status().await?.is_none(),
        "a log-in was stored"
    );
    Ok(())
}

/// Logs in when told to, twice at most. The suite's issuer asks no questions.
async fn as_a_person(scenario: &str, login: &Login, server: Server) -> Result<()> {
    let attempt = || connect_and_play(scenario, server.clone().signer(login.clone()));
    let browser = reqwest::Client::builder().no_proxy().build()?;
    for _ in 0..2 {
        match attempt().await {
            Err(error) if error.downcast_ref().map(Error::kind) == Some(LoginRequired) => {}
            outcome => return outcome,
        }
        let pending = login.with_browser().await?;
        let (_, finished) =
            tokio::join!(browser.get(pending.url().as_str()).send(), pending.finish());
        finished?;
    }
    attempt().await
}

/// The scenarios give credentials and nothing else: the issuer is found through the server.
fn signer(scenario: &str) -> Result<Option<ClientCredentials>> {
    let given = |key| context::<String>(key);
    let builder = match scenario {
        "auth/client-credentials-basic" => {
            ClientCredentials::with_secret(given("client_id")?, given("client_secret")?)
        }
        "auth/client-credentials-jwt" => {
            ClientCredentials::with_private_key(given("client_id")?, given("private_key_pem")?)
        }
        "auth/wif-jwt-bearer" => {
            ClientCredentials::with_assertion(given("client_id")?, given("valid_jwt")?)
        }
        _ => return Ok(None),
    };
    Ok(Some(builder.issuer("discover").build()?))
}

async fn play(scenario: &str, connection: &Connection) -> Result<()> {
    let tools = &connection.tools()?;
    match scenario {
        // These watch only how we connect.
        "initialize" | "request-metadata" => {}
        "tools_call" => {
            let sum = call(tools, "add_numbers", json!({"a": 19, "b": 23})).await?;
            ensure!(sum == "The sum of 19 and 23 is 42", "wrong answer: {sum}");
        }
        "http-standard-headers" => {
            call(tools, "my-hyphenated-tool", json!({})).await?;
            connection
                .read_resource("file:///path/to/file%20name.txt")
                .await?;
        }
        "http-custom-headers" => {
            for mut planned in context::<Vec<PlannedCall>>("toolCalls")? {
                // One call has `null` for a boolean, which validation refuses before anything is
                // sent. The scenario's check is the same for a value that is left out.
                planned.arguments.retain(|_, value| !value.is_null());
                call(tools, &planned.name, Value::Object(planned.arguments)).await?;
            }
        }
        "http-invalid-tool-headers" => {
            // Said outright, because validation could keep a listed tool from being called.
            ensure!(tools.list().len() == 1, "an invalid tool is listed");
            call(tools, "valid_tool", json!({"region": "north"})).await?;
        }
        // Compiling the schema for a call is when a reference would be fetched.
        "json-schema-ref-no-deref" => {
            let arguments = json!({"id": "a-1", "profile": {}});
            ensure!(
                tools.list().get("suite__lookup_user").is_some(),
                "the tool is not listed"
            );
            // The server has no handler for the call.
            drop(call(tools, "lookup_user", arguments).await);
        }
        "json-schema-2020-12-preservation" => {
            let list = tools.list();
            let tool = list.get("suite__json_schema_2020_12_tool");
            let schema = tool
                .context("the tool is not listed")?
                .definition()
                .input_schema();
            call(tools, "json_schema_echo", json!({"schema": schema})).await?;
        }
        "sep-2322-client-request-state" => {
            for name in ["echo_state", "unrelated", "no_state", "no_result_type"] {
                call(tools, &format!("test_mrtr_{name}"), json!({})).await?;
            }
        }
        _ => {
            for tool in tools.list().iter() {
                let output = tools.call_with(tool.name(), json!({}), agreeing());
                output.await?.into_result()?;
            }
        }
    }
    Ok(())
}

/// Calls a tool by the server's name for it, and returns its text.
async fn call(tools: &ToolSet, name: &str, arguments: impl Into<Json>) -> Result<String> {
    let name = format!("suite__{}", clean_name(name));
    let output = tools.call_with(&name, arguments, agreeing()).await?;
    Ok(output.into_result()?.text())
}

/// A person who accepts each form as it is filled in.
fn agreeing() -> CallContext {
    CallContext::new().with_answerer(|it: &Question| it.accept(&JsonObject::new()))
}

#[derive(Deserialize)]
struct PlannedCall {
    name: String,
    arguments: Map<String, Value>,
}

fn context<T: DeserializeOwned>(key: &str) -> Result<T> {
    let mut context: Value = serde_json::from_str(&variable("MCP_CONFORMANCE_CONTEXT")?)?;
    Ok(serde_json::from_value(context[key].take())?)
}

fn variable(name: &str) -> Result<String> {
    env::var(name).with_context(|| format!("the suite sets {name}"))
}
