//! A tool set, with its policy.

use serde_json::json;
use tempfile::TempDir;
use toolrack_core::{
    AuditFile, CallContext, Cancellation, Content, CredentialChain, EnvCredentials,
    FileCredentials, FnTool, JsonObject, Lock, MemoryStore, Origin, Output, Permissions, Result,
    Rule, RunSpec, ToolDefinition, ToolFeed, ToolSet, Verdict,
};
use toolrack_formats::{Vendor, VendorTools};

use super::{MIB, MINUTE, Order, Quiet, approve, limits, secrets, ship, view};

#[tokio::test]
async fn a_tool_set_with_its_policy() -> Result<()> {
    let folder = TempDir::new()?;
    let definition = ToolDefinition::new("look", "Looks.")
        .with_input_schema(json!({"type": "object"}))
        .with_output_schema(json!({"type": "object"}))
        .with_details(JsonObject::new())
        .with_origin(Origin::Tool)
        .with_server("shop", "Look")
        .with_credential("token")
        .with_retry_safe(true)
        .with_max_duration(MINUTE);
    let mut lock = Lock::new();
    lock.add(&definition);
    let look = FnTool::from_definition(definition, |_| async {
        Ok(Output::empty()
            .with_content([
                Content::from_text("Lamps."),
                Content::from_audio(b"", "audio/wav"),
            ])
            .with_structured(json!({}))
            .with_meta(json!({})))
    });
    let many = json!({"properties": {"lamps": {"minimum": 5}}});
    let permissions = Permissions::new()
        .allow("tool:*")
        .ask("tool:ship")
        .deny("tool:scrap")
        .rule(Rule::deny("tool:ship").when(many))
        .rule(Rule::ask("tool:ship").unless(json!({"required": ["lamps"]})));
    let files = FileCredentials::new(folder.path())
        .allow_any_path()
        .max_bytes(MIB)
        .timeout(MINUTE);
    let tools = ToolSet::builder()
        .tool(ship())
        .tool(look)
        .feed(ToolFeed::new())
        .permissions(permissions)
        .hook(Quiet)
        .approver(approve)
        .credentials(
            CredentialChain::new()
                .or(EnvCredentials::new().prefix("SHOP_"))
                .or(files)
                .or(secrets()),
        )
        .store(MemoryStore::new())
        .lock(lock.to_string().parse()?)
        .audit(AuditFile::open(folder.path().join("audit"))?.record_arguments(true))
        .limits(limits())
        .validate_output(true)
        .build()?;

    let context = CallContext::new()
        .with_caller("ann")
        .with_run_id("r")
        .with_call_id("c")
        .with_value("tenant", json!(7))
        .with_meta(JsonObject::new())
        .with_cancellation(Cancellation::new())
        .with_approver(approve)
        .with_extension(7_u8)
        .on_progress(|_| {});
    let shipped: Order = tools
        .call_with("ship", json!({"lamps": 2}), context.clone())
        .await?
        .into_result()?
        .parse()?;
    assert_eq!(shipped.lamps, 2);
    assert_eq!(
        tools.explain("ship", json!({"lamps": 9}))?.verdict(),
        Verdict::Deny
    );
    assert_eq!(
        tools.only(["look"]).call("look", json!({})).await?.text(),
        "Lamps."
    );
    let spec = RunSpec::task("tidy").context(context).hook(Quiet);
    assert_eq!(
        tools
            .run(spec, json!("x"), async |_, _| Ok(Output::from_text(
                "Tidy."
            )))
            .await?
            .text(),
        "Tidy."
    );

    let audit = std::fs::read_to_string(folder.path().join("audit"))?;
    let line: serde_json::Value = serde_json::from_str(audit.lines().next().unwrap())?;
    assert_eq!(
        (&line["caller"], &line["outcome"], &line["arguments"]),
        (&json!("ann"), &json!("OK"), &json!({"lamps": 2}))
    );

    let vendor = VendorTools::portable(&tools, Vendor::Anthropic)?
        .view(view())
        .max_concurrent_calls(2);
    let reply = json!({"role": "assistant", "content": [{"type": "tool_use", "id": "1", "name": "ship", "input": {"lamps": 1}}]});
    assert_eq!(
        vendor.dispatch(reply).await?.calls()[0].view().text(),
        r#"{"lamps":1}"#
    );
    Ok(())
}
