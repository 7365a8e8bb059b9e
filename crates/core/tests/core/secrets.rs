//! Secrets stay out of logs, events, errors and `Debug` output.

use std::collections::HashMap;

use serde_json::json;
use toolrack_core::*;

use crate::fixtures::*;
use crate::logs::Log;

const CANARY: &str = "73310042";

#[derive(Debug)]
struct Provider;

#[async_trait]
impl CredentialProvider for Provider {
    async fn get(&self, _: &str) -> Result<Secret> {
        Ok(CANARY.into())
    }
}

#[tokio::test]
async fn nothing_that_holds_a_secret_shows_it() {
    let log = Log::capture();
    let tool = FnTool::new("t", "", |(), call| async move {
        Ok(format!(
            "{call:?} {:?} {:?}",
            call.run().context(),
            call.credential("key").await?
        ))
    });
    let agent = Agent::new("a")
        .tool(tool.with_credential("key"))
        .plugin_config("p", json!({"token": CANARY}))
        .extension(CANARY);
    let mut shown = format!("{agent:?}");
    let builder = Runtime::builder()
        .plugin(Journal::default().plugin("p"))
        .agent(agent)
        .credentials(Provider)
        .extension(CANARY);
    shown += &format!("{builder:?}");
    let rack = builder.start().await.unwrap();
    let (tools, mut events) = (rack.tools("a").await.unwrap(), rack.subscribe());
    let context = CallContext::new()
        .with_value("token", json!(CANARY))
        .with_extension(CANARY)
        .with_meta(JsonObject::new().with("token", json!(CANARY)));
    let output = tools.call_with("t", no_arguments(), context).await.unwrap();
    shown += &format!(
        "{rack:?} {tools:?} {output:?} {:?} {}",
        waiting(&mut events),
        log.text()
    );
    assert!(
        shown.contains("[redacted]") && !shown.contains(CANARY),
        "{shown}"
    );
}

#[tokio::test]
async fn the_span_names_the_call_and_leaves_out_its_arguments() {
    let log = Log::capture();
    let tools = set_of(Journal::default().flaky(&[ErrorKind::ToolError]));
    tools
        .call("flaky", json!({"password": CANARY}))
        .await
        .unwrap_err();
    let text = log.text();
    assert!(
        text.contains(r#"tool="flaky""#) && text.contains("TOOL_ERROR") && !text.contains(CANARY),
        "{text}"
    );
}

#[test]
fn a_secret_written_without_quotes_is_refused_without_being_repeated() {
    assert_eq!(raw(r#""a\n""#).parse::<Secret>().unwrap().expose(), "a\n");
    for number in [
        CANARY.to_owned(),
        format!("-{CANARY}"),
        format!("{CANARY}.5"),
    ] {
        let error = fails(
            raw(&number).parse::<Secret>(),
            ErrorKind::InvalidJson,
            &["in quotes"],
        );
        assert!(!format!("{error:?}").contains(CANARY), "{error:?}");
    }
}

#[tokio::test]
async fn a_secret_in_the_wrong_place_in_settings_is_not_repeated() {
    let agent = Agent::new("a").plugin_config("p", json!({"headers": format!("Bearer {CANARY}")}));
    let rack = Runtime::builder()
        .plugin(Journal::default().plugin("p"))
        .agent(agent)
        .start()
        .await
        .unwrap();
    let read = rack.agents()[0].plugin_config::<HashMap<String, HashMap<String, Secret>>>("p");
    let error = fails(
        read,
        ErrorKind::InvalidConfig,
        &["headers: invalid type: string, expected a map"],
    );
    assert!(!format!("{error:?}").contains(CANARY), "{error:?}");
}
