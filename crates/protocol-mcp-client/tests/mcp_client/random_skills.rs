//! Properties of a skill index and of documents' names, on seeded random ones.

use fastrand::Rng;
use percent_encoding::percent_decode_str;
use serde_json::{Value, json};
use toolrack_core::{ErrorKind, SkillSource};
use toolrack_testkit::mcp::MockServer;
use url::Url;

use crate::rig::Way;

const FOLDER: &str = "https://skills.invalid/all/one/";

fn indexed(entries: &[Value]) -> MockServer {
    MockServer::new().resource("skill://index.json", json!({"skills": entries}).to_string())
}

fn entry(name: &str) -> Value {
    json!({"name": name, "type": "skill-md", "description": "Helps.", "url": format!("{FOLDER}SKILL.md")})
}

#[tokio::test]
async fn no_name_leads_out_of_the_folder_however_often_a_server_decodes_it() {
    let (mock, client) = Way::Stream.connect(indexed(&[entry("one")])).await;
    let (skills, rng) = (client.connection.skills(), &mut Rng::with_seed(1));
    let pieces = [
        "a", "a/", ".", "..", "/", "\\", "%2e", "%252E", "%2f", "%5c", "%20", "%09", "?", ":",
    ];
    for _ in 0..600 {
        let name = String::from_iter((0..rng.usize(1..6)).map(|_| rng.choice(pieces).unwrap()));
        let kind = skills.read_resource("one", &name).await.unwrap_err().kind();
        assert!(
            matches!(kind, ErrorKind::InvalidArguments | ErrorKind::SkillNotFound),
            "{name}"
        );
    }

    let seen = mock.record().seen();
    let reads = seen.requests("resources/read");
    let uris = reads.iter().map(|read| {
        let params: Value = serde_json::from_str(read.params().unwrap()).unwrap();
        params["uri"].as_str().unwrap().to_owned()
    });
    let uris = Vec::from_iter(uris.filter(|uri| uri != "skill://index.json"));
    assert!((100..500).contains(&uris.len()), "{} were sent", uris.len());
    for mut uri in uris {
        for _ in 0..3 {
            assert!(
                Url::parse(&uri).unwrap().as_str().starts_with(FOLDER),
                "{uri}"
            );
            uri = percent_decode_str(&uri).decode_utf8_lossy().into_owned();
        }
    }
}

#[tokio::test]
async fn a_broken_entry_is_reported_and_costs_no_other() {
    let rng = &mut Rng::with_seed(2);
    let (mut entries, mut sound) = (Vec::new(), Vec::new());
    for _ in 0..300 {
        let name = format!("skill-{}", rng.usize(..200));
        let mut entry = entry(&name);
        if rng.bool() {
            let junk = [json!(null), json!(7), json!(" "), json!(["a"]), json!({})];
            entry[rng.choice(["name", "type", "description", "url"]).unwrap()] =
                rng.choice(junk).unwrap();
        } else if !sound.contains(&name) {
            sound.push(name);
        }
        entries.push(entry);
    }

    let (_mock, client) = Way::Stream.connect(indexed(&entries)).await;
    let listing = client.connection.skills().list().await.unwrap();
    assert_eq!(
        Vec::from_iter(listing.skills().iter().map(|skill| skill.name())),
        sound
    );
    assert_eq!(listing.skipped().count(), entries.len() - sound.len());
}
