//! Every code block is checked by something, or is of a kind that cannot be.

use std::collections::BTreeSet;
use std::fs;

use serde_json::{Map, Value, json};
use toolrack_adapter_agentxchain::{Project, TurnRequest};
use toolrack_config::Config;
use toolrack_core::{AuditFile, ErrorKind, FnTool, Lock, Permissions, SkillSource, ToolSet};
use toolrack_protocol_mcp_client::Server;
use toolrack_testkit::mcp::MockServer;

use crate::page::{Block, PAGES, Page};

type Outcome = Result<(), Box<dyn std::error::Error>>;

#[tokio::test]
async fn every_block_is_taken_by_its_reader() {
    let mut problems = Vec::new();
    for block in PAGES.iter().flat_map(Page::blocks) {
        if let Err(problem) = read(&block).await {
            problems.push(format!("{}: {problem:#}", block.place));
        }
    }
    assert!(problems.is_empty(), "{}", problems.join("\n"));
}

async fn read(Block { label, text, .. }: &Block) -> Outcome {
    match label.as_str() {
        "rust" | "rust,no_run" => {
            let is_test = text.contains("#[test") || text.contains("::test");
            require(!is_test, "a doctest leaves out test functions unread")
        }
        "toml" => Ok(Config::parse(text, "toolrack.toml").map(drop)?),
        "json" => read_json(text).await,
        "console" | "sh" | "sql" | "text" => Ok(()),
        _ => Err(format!("nothing checks a block that is labelled {label:?}").into()),
    }
}

/// Tells the format by a key that only it has.
async fn read_json(text: &str) -> Outcome {
    let object: Map<String, Value> = serde_json::from_str(text)?;
    let has = |key| object.contains_key(key);
    if has("version") {
        Ok(text.parse::<Lock>().map(drop)?)
    } else if has("revisions") {
        Ok(serde_json::from_str::<MockServer>(text).map(drop)?)
    } else if has("runtimes") {
        read_agentxchain_project(text, &object["runtimes"]).await
    } else if has("skills") {
        read_skill_index(text).await
    } else if has("outcome") {
        compare_with_audit_line(&object).await
    } else {
        Err("no reader is known for this JSON; add one here".into())
    }
}

/// A mistake in a runtime shows only when that is used. So each is sent a turn that must fail on
/// its missing prompt, which is after the runtime is read and before it is started.
async fn read_agentxchain_project(text: &str, runtimes: &Value) -> Outcome {
    let folder = tempfile::tempdir()?;
    let path = folder.path().join("agentxchain.json");
    fs::write(&path, text)?;
    let project = Project::load(path)?;
    let request = TurnRequest::new("run", "turn", "dev", "qa").with("prompt_path", "absent.md")?;
    for name in runtimes.as_object().into_iter().flat_map(Map::keys) {
        let error = project.turn(name, &request).await.unwrap_err();
        require(
            error.kind() == ErrorKind::InvalidArguments,
            &error.to_string(),
        )?;
    }
    Ok(())
}

async fn read_skill_index(text: &str) -> Outcome {
    let mock = MockServer::new().resource("skill://index.json", text);
    let mock = mock.start();
    let connection = Server::stream("docs", mock.connect()).connect().await?;
    let listing = connection.skills().list().await?;
    if let Some((name, reason)) = listing.skipped().next() {
        return Err(format!("`{name}` is skipped: {reason}").into());
    }
    require(!listing.skills().is_empty(), "it has no skill")
}

/// Nothing of ours reads the audit trail, so the sample must have the keys of a real line.
async fn compare_with_audit_line(sample: &Map<String, Value>) -> Outcome {
    let folder = tempfile::tempdir()?;
    let path = folder.path().join("audit.jsonl");
    let tools = ToolSet::builder()
        .tool(FnTool::new("refund", "", |(), _call| async { Ok(()) }))
        .permissions(Permissions::new().ask("tool:refund"))
        .audit(AuditFile::open(&path)?)
        .build()?;
    tools.call("refund", json!({})).await.unwrap_err();

    let line: Map<String, Value> = serde_json::from_str(&fs::read_to_string(path)?)?;
    let keys = |object: &Map<_, _>| object.keys().cloned().collect::<BTreeSet<String>>();
    let real = keys(&line);
    require(keys(sample) == real, &format!("a line has {real:?}"))
}

fn require(holds: bool, otherwise: &str) -> Outcome {
    if holds { Ok(()) } else { Err(otherwise.into()) }
}
