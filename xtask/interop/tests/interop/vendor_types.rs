//! What we make from real servers' tools, against the model vendors' Python SDK types.

use std::fs;

use serde::Serialize;
use serde_json::{Value, json};
use tempfile::TempDir;
use toolrack_core::{Agent, Json, Runtime};
use toolrack_formats::{Vendor, VendorTools, ViewPart};
use toolrack_protocol_mcp_client::{self as mcp, McpClient, Server};

use crate::peers;

#[derive(Debug, Serialize)]
struct Case {
    vendor: &'static str,
    kind: &'static str,
    value: Json,
}

/// The assistant's message that makes these calls.
fn calling(vendor: Vendor, calls: &[(&str, Value)]) -> Value {
    let calls = calls.iter().enumerate().map(|(n, (name, input))| {
        let (id, text) = (format!("call_{n}"), input.to_string());
        match vendor {
            Vendor::OpenAiChat => {
                json!({"id": id, "type": "function", "function": {"name": name, "arguments": text}})
            }
            Vendor::OpenAiResponses => {
                json!({"type": "function_call", "call_id": id, "name": name, "arguments": text})
            }
            Vendor::Anthropic => {
                json!({"type": "tool_use", "id": id, "name": name, "input": input})
            }
            Vendor::Bedrock => json!({"toolUse": {"toolUseId": id, "name": name, "input": input}}),
            _ => json!({"functionCall": {"id": id, "name": name, "args": input}}),
        }
    });
    calls.collect()
}

/// Every vendor's definitions in both modes, and its answers to calls of every kind of result.
async fn made_from_real_servers() -> Vec<Case> {
    let root = TempDir::new().unwrap();
    let note = root.path().join("note.txt");
    fs::write(&note, "Grüße").unwrap();
    let servers = [
        ("files", peers::filesystem(root.path())),
        ("all", peers::everything("stdio")),
        ("time", peers::time()),
        ("fast", peers::fastmcp_server().arg("stdio")),
    ];
    let agent = Agent::new("host").with(mcp::servers(servers.iter().map(|(name, _)| *name)));
    let servers = servers.map(|(name, peer)| {
        Server::stdio(name, peer.command)
            .args(peer.args)
            .required(true)
            .startup_timeout(crate::process::DEADLINE)
    });
    let rack = Runtime::builder()
        .plugin(McpClient::new().servers(servers))
        .agent(agent);
    let rack = rack.start().await.unwrap();
    let set = rack.tools("host").await.unwrap();
    assert!(set.list().len() > 25, "{set:?}");

    let calls = [
        ("files__read_text_file", json!({"path": note, "head": null})),
        ("all__get_tiny_image", json!({})),
        ("all__get_resource_links", json!({"count": 2})),
        ("time__get_current_time", json!({"timezone": "UTC"})),
        (
            "files__read_text_file",
            json!({"path": root.path().join("absent")}),
        ),
        ("invented", json!({})),
    ];
    let mut cases = Vec::new();
    for &vendor in Vendor::ALL {
        for export in [VendorTools::new, VendorTools::portable] {
            let tools = export(&set, vendor).unwrap().model("amazon.nova-pro-v1:0");
            let answer = tools.dispatch(calling(vendor, &calls)).await.unwrap();
            let views: Vec<_> = answer.calls().iter().map(|call| call.view()).collect();
            let failed: Vec<_> = views.iter().map(|view| view.is_error()).collect();
            assert_eq!(
                failed,
                [false, false, false, false, true, true],
                "{views:?}"
            );
            assert_eq!(views[0].text(), "Grüße");
            assert!(
                views[1]
                    .parts()
                    .iter()
                    .any(|part| matches!(part, ViewPart::Image(_)))
            );

            let definitions = tools.definitions().as_array().unwrap();
            assert_eq!(definitions.len(), set.list().len());
            let deferred = tools.deferred(|tool| tool.name().starts_with("all__"));
            let deferred = deferred.map(|it| it.definitions().as_array().unwrap());
            for (kind, values) in [
                ("definition", definitions),
                ("deferred", deferred.unwrap_or_default()),
                ("message", answer.messages().to_vec()),
            ] {
                let vendor = vendor.as_str();
                cases.extend(values.into_iter().map(|value| Case {
                    vendor,
                    kind,
                    value,
                }));
            }
        }
    }
    rack.stop().await.unwrap();
    cases
}

/// Why each case is rejected, if it is.
async fn verdicts(cases: &[Case]) -> Vec<Option<String>> {
    let folder = TempDir::new().unwrap();
    let file = folder.path().join("cases.json");
    fs::write(&file, serde_json::to_vec(cases).unwrap()).unwrap();
    let checked = peers::vendor_types().arg(file).run().await;
    let verdicts: Vec<_> = serde_json::from_value(checked.json()).unwrap();
    assert_eq!(verdicts.len(), cases.len());
    verdicts
}

#[tokio::test]
async fn the_sdks_accept_our_definitions_and_answers_and_reject_damaged_ones() {
    let mut cases = made_from_real_servers().await;
    let sound = cases.len();
    let damage = [
        ("openai", "definition", r#""parameters":"#, r#""params":"#),
        ("anthropic", "deferred", "bm25_2025", "bm25_2024"),
        ("openai-responses", "deferred", "defer_loading", "deferred"),
        ("openai", "message", r#""tool_call_id":"#, r#""id":"#),
        ("openai-responses", "definition", r#","strict":false"#, ""),
        (
            "openai-responses",
            "message",
            r#""input_image""#,
            r#""image""#,
        ),
        (
            "anthropic",
            "definition",
            r#""input_schema":"#,
            r#""inputSchema":"#,
        ),
        (
            "anthropic",
            "message",
            r#""image/png""#,
            r#""image/svg+xml""#,
        ),
        (
            "bedrock",
            "definition",
            r#""name":"all__"#,
            r#""name":"all."#,
        ),
        (
            "bedrock",
            "message",
            r#""status":"error""#,
            r#""status":"failed""#,
        ),
        ("bedrock", "message", r#""toolUseId":"#, r#""id":"#),
        (
            "gemini",
            "definition",
            r#""parametersJsonSchema":"#,
            r#""inputSchema":"#,
        ),
        ("gemini", "message", r#""inlineData":"#, r#""image":"#),
    ];
    for (vendor, kind, right, wrong) in damage {
        let of_kind = cases
            .iter()
            .filter(|case| (case.vendor, case.kind) == (vendor, kind));
        let text = of_kind
            .map(|case| case.value.as_str())
            .find(|text| text.contains(right));
        let value = text.expect(right).replace(right, wrong).parse().unwrap();
        cases.push(Case {
            vendor,
            kind,
            value,
        });
    }

    for (index, (case, verdict)) in cases.iter().zip(verdicts(&cases).await).enumerate() {
        assert_eq!(verdict.is_none(), index < sound, "{verdict:?} for {case:?}");
    }
    println!("{sound} accepted, {} rejected", damage.len());
}
