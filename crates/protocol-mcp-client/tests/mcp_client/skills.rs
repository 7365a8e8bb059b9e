//! A server's skills, by index and by the skills extension.

use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use toolrack_core::{Agent, ErrorKind, Json, Runtime, SkillListing, SkillSource};
use toolrack_protocol_mcp_client::{self as mcp, McpClient};
use toolrack_testkit::mcp::{Fault, HttpReply, MockServer, RunningServer, Step};

use crate::rig::{Way, fails, in_memory};

const INDEX: &str = "skill://index.json";
const BODY: &str = "skill://pdf/SKILL.md";

fn entry(name: &str, kind: &str) -> Value {
    json!({"name": name, "type": kind, "description": "Fills forms.", "url": format!("skill://{name}/SKILL.md"), "x": 1})
}

fn indexed() -> MockServer {
    MockServer::new()
        .resource(
            INDEX,
            json!({"skills": [entry("pdf", "skill-md")]}).to_string(),
        )
        .resource(BODY, "Read refs/my notes.md.")
        .resource("skill://pdf/refs/my%20notes.md", "notes")
        .resource("skill://secret", "secret")
}

fn summary(listing: &SkillListing) -> (Vec<&str>, Vec<&str>) {
    let skills = listing.skills().iter().map(|skill| skill.name());
    (
        skills.collect(),
        listing.skipped().map(|(name, _)| name).collect(),
    )
}

fn reads(mock: &RunningServer) -> Vec<String> {
    let seen = mock.record().seen();
    let uri = |params| {
        serde_json::from_str::<Value>(params).unwrap()["uri"]
            .as_str()
            .unwrap()
            .to_owned()
    };
    seen.requests("resources/read")
        .iter()
        .map(|read| uri(read.params().unwrap()))
        .collect()
}

#[tokio::test]
async fn a_body_and_a_document_are_fetched_when_asked_for_and_not_before() {
    for way in Way::ALL {
        let (mock, client) = way.connect(indexed()).await;
        let skills = client.connection.skills();
        assert_eq!(
            summary(&skills.list().await.unwrap()),
            (vec!["pdf"], vec![])
        );
        assert_eq!(reads(&mock), [INDEX]);
        assert_eq!(skills.load("pdf").await.unwrap(), "Read refs/my notes.md.");
        assert_eq!(reads(&mock), [INDEX, BODY]);
        for name in ["refs/my notes.md", r".\refs\my%20notes.md"] {
            assert_eq!(
                skills.read_resource("pdf", name).await.unwrap().text(),
                "notes"
            );
        }
        fails(
            skills.load("other").await,
            ErrorKind::SkillNotFound,
            &["other"],
        );
        fails(
            skills.read_resource("pdf", "none.md").await,
            ErrorKind::SkillNotFound,
            &["none.md"],
        );
        let script = skills
            .run_script("pdf", "fill.py", &Json::NULL)
            .await
            .unwrap();
        assert_eq!(
            (script.is_error(), &*script.text()),
            (true, "Script not found")
        );
    }
}

#[tokio::test]
async fn unsupported_and_broken_entries_are_reported_and_the_rest_load() {
    let mut wordy = entry("wordy", "skill-md");
    wordy["description"] = "é".repeat(1025).into();
    let entries = json!([
        entry("zip", "archive"),
        entry("pdf", "Skill-MD"),
        entry("each", "mcp-resource-template"),
        "skill://direct/SKILL.md",
        entry("Bad--Name", "skill-md"),
        {"name": "nowhere", "type": "skill-md", "description": "d"},
        wordy,
        entry("pdf", "skill-md"),
    ]);
    let index = format!("\u{feff}{}", json!({"skills": entries}));
    let (_mock, client) = Way::Stream
        .connect(MockServer::new().resource(INDEX, index))
        .await;
    let listing = client.connection.skills().list().await.unwrap();
    let skipped = vec![
        "zip",
        "each",
        "entry 4",
        "Bad--Name",
        "nowhere",
        "wordy",
        "pdf",
    ];
    assert_eq!(summary(&listing), (vec!["pdf"], skipped));
    assert!(listing.skipped().next().unwrap().1.contains("archive"));
}

#[tokio::test]
async fn no_index_is_no_skills_a_malformed_one_is_reported_and_an_outage_is_an_error() {
    let list = async |mock| Way::Json.connect(mock).await;
    let (_mock, bare) = list(MockServer::new()).await;
    assert_eq!(
        bare.connection.skills().list().await.unwrap(),
        SkillListing::new()
    );

    for malformed in ["{", "[]", r#"{"skills": 7}"#] {
        let (_mock, client) = list(MockServer::new().resource(INDEX, malformed)).await;
        assert_eq!(
            summary(&client.connection.skills().list().await.unwrap()),
            (vec![], vec![INDEX])
        );
    }
    for (status, kind) in [
        (401, ErrorKind::AuthFailed),
        (429, ErrorKind::ServerUnavailable),
    ] {
        let refusal = Fault::on("resources/read", [Step::Http(HttpReply::new(status))]);
        let (_mock, client) = list(indexed().fault(refusal)).await;
        fails(client.connection.skills().list().await, kind, &[]);
    }
}

#[tokio::test]
async fn a_name_cannot_leave_its_skills_folder() {
    let (mock, client) = Way::Stream.connect(indexed()).await;
    let names = [
        "../secret",
        "a/../../secret",
        r"..\secret",
        "%2e%2e/secret",
        "%252e%252e%252fsecret",
        "..%5Csecret",
        "%25252E./secret",
        "/etc/passwd",
        "%2Fetc",
        r"\\host\x",
        "skill://secret",
        "file%3Ax",
        r"C:\x",
        ".\t./secret",
        "",
    ];
    for name in names {
        let read = client.connection.skills().read_resource("pdf", name).await;
        fails(read, ErrorKind::InvalidArguments, &["skill's folder"]);
    }
    assert!(reads(&mock).is_empty());
}

fn manifest(body: &str) -> Value {
    let digest: String = Sha256::digest(body)
        .iter()
        .map(|byte| format!("{byte:02x}"))
        .collect();
    let file = json!({"uri": BODY, "digest": format!("sha256:{digest}"), "size": body.len()});
    json!({"uri": BODY, "frontmatter": {"name": "pdf", "description": "Fills forms."}, "resources": [file]})
}

/// A server that lists `listed`, then says `current`, and serves `served`.
fn with_extension(listed: &str, current: &str, served: &str) -> MockServer {
    let dynamic = json!({"uri": "skill://live/SKILL.md", "frontmatter": {"name": "live", "description": "d"}, "resources": "dynamic"});
    let undigested = json!({"uri": "skill://bare/SKILL.md", "frontmatter": {"name": "bare", "description": "d"}, "resources": []});
    let answer = |result: Value| [Step::Result(result.to_string())];
    MockServer::new()
        .capabilities(
            r#"{"tools":{},"resources":{},"extensions":{"io.modelcontextprotocol/skills":{}}}"#,
        )
        .fault(
            Fault::on(
                "skills/list",
                answer(json!({"skills": [manifest(listed)], "nextCursor": "2"})),
            )
            .times(1),
        )
        .fault(Fault::on(
            "skills/list",
            answer(json!({"skills": [dynamic, undigested]})),
        ))
        .fault(Fault::on(
            "skills/get",
            answer(json!({"skill": manifest(current)})),
        ))
        .resource(BODY, served)
        .resource("skill://pdf/unlisted.md", "unlisted")
        .resource("skill://live/SKILL.md", "live")
}

#[tokio::test]
async fn the_extension_is_used_where_it_is_declared() {
    for way in [Way::Stream, Way::ModernJson] {
        let (mock, client) = way.connect(with_extension("é", "é", "é")).await;
        let skills = client.connection.skills();
        assert_eq!(
            summary(&skills.list().await.unwrap()),
            (vec!["pdf", "live"], vec!["bare"])
        );
        assert_eq!(skills.load("pdf").await.unwrap(), "é");
        assert_eq!(skills.load("live").await.unwrap(), "live");
        fails(
            skills.read_resource("pdf", "unlisted.md").await,
            ErrorKind::SkillNotFound,
            &[],
        );
        assert_eq!(reads(&mock), [BODY, "skill://live/SKILL.md"]);
    }
}

#[tokio::test]
async fn a_file_that_differs_from_its_digest_is_refused_unless_the_skill_was_edited() {
    let (_mock, tampered) = Way::Stream
        .connect(with_extension("good", "good", "evil"))
        .await;
    fails(
        tampered.connection.skills().load("pdf").await,
        ErrorKind::InvalidOutput,
        &["digest"],
    );
    let (_mock, edited) = Way::Stream
        .connect(with_extension("old", "new", "new"))
        .await;
    assert_eq!(edited.connection.skills().load("pdf").await.unwrap(), "new");
}

#[tokio::test]
async fn an_agent_gets_the_skills_of_those_of_its_servers_that_have_them_turned_on() {
    let mock = indexed().start();
    let servers = [
        in_memory("on", &mock).skills(true),
        in_memory("off", &mock),
        in_memory("other", &mock).skills(true),
    ];
    let rack = Runtime::builder()
        .plugin(McpClient::new().servers(servers))
        .agent(Agent::new("a").with(mcp::servers(["on", "off", "On"])));
    let sources = rack
        .start()
        .await
        .unwrap()
        .handle()
        .skill_sources("a")
        .unwrap();
    assert_eq!(
        sources
            .iter()
            .map(|source| source.name())
            .collect::<Vec<_>>(),
        ["on"]
    );
    assert!(reads(&mock).is_empty());
}
