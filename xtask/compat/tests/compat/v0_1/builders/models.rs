//! What a model is given and gives, and its stand-ins.

use serde_json::json;
use toolrack_agent::{
    AssistantMessage, Message, ModelEvent, ModelFailure, ModelRequest, ModelTool, RunLimits,
    RuntimeBuilderExt, RuntimeExt, StopReason, ToolUse,
};
use toolrack_core::{Agent, Backoff, Error, ErrorKind, Result, Runtime};
use toolrack_testkit::model::{Reply, ScriptedModel};
use toolrack_testkit::vendor::{self, MockVendor, Wire};

use super::MINUTE;

#[test]
fn requests_and_failures() {
    let answer = AssistantMessage::new("Looking.")
        .with_tool_use(ToolUse::new("c1", "ship", "{}"))
        .with_payload(json!({"signature": "s"}));
    let request = ModelRequest::new([Message::Assistant(answer)])
        .with_system("Be brief.")
        .with_tools([ModelTool::new("ship", "Ships lamps.", json!({}))])
        .with_output_schema(json!({}));
    assert_eq!(request.tools()[0].name(), "ship");

    let busy = ModelFailure::transient("busy").with_retry_after(MINUTE);
    assert_eq!(busy.retry_after(), Some(MINUTE));

    let error = Error::new(ErrorKind::ServerUnavailable, "it is down")
        .with_source(std::io::Error::other("refused"))
        .after_work()
        .for_remote_caller();
    assert!(error.may_have_run());
}

#[tokio::test]
async fn a_scripted_model() -> Result<()> {
    let model = ScriptedModel::new([
        Reply::text("Half").then_fail(ModelFailure::transient("lost")),
        Reply::text("Half").cut(),
        Reply::empty()
            .and(ModelEvent::Text("Whole.".into()))
            .stop(StopReason::Finished),
        Reply::text("Unread").stall(),
    ]);
    let rack = Runtime::builder()
        .model(model)
        .run_limits(RunLimits::new().retries(Backoff::new(2)))
        .agent(Agent::new("clerk"))
        .start()
        .await?;
    assert_eq!(rack.run("clerk", "Go.").await?.text(), "Whole.");
    rack.stop().await
}

#[tokio::test]
async fn a_stand_in_for_a_vendor() -> Result<()> {
    let half = || vendor::Reply::new().thinking("Hm.", "s").text("Half");
    let replies = [
        half().length_stop(),
        half().error_event(529, "overloaded"),
        half().end_early(),
        half().cut(),
        half().stall(),
        vendor::Reply::raw("text/html", ["<p>"]).with_status(502),
    ];
    let vendor = MockVendor::listen(Wire::Anthropic, replies).await?;
    assert!(vendor.requests().is_empty());
    Ok(())
}
