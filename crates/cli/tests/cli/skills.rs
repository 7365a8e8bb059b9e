//! A server's skills, on the command line and in a run.

use serde_json::json;
use toolrack_testkit::mcp::{MockProgram, MockServer};

use crate::project::{Project, mock, table};
use crate::run::{CLERK, calls, model, says, sent};

fn publisher() -> MockProgram {
    let entry = |name: &str, kind: &str| {
        let url = format!("skill://{name}/SKILL.md");
        json!({"name": name, "type": kind, "description": "Fills forms.", "url": url})
    };
    let index = json!({"skills": [entry("pdf", "skill-md"), entry("odd", "unheard-of")]});
    let server = MockServer::new().resource("skill://index.json", index.to_string());
    mock(server.resource("skill://pdf/SKILL.md", "Use ink."))
}

#[tokio::test]
async fn skills_are_listed_and_shown_where_the_file_asks_for_them() {
    let server = publisher();
    let project = Project::new(table("a", &server) + "skills = true\n" + &table("b", &server));
    let listing = project
        .run(&["skills", "list", "--json"])
        .await
        .exits(0)
        .json();
    assert_eq!(
        listing["skills"],
        json!([{"name": "pdf", "description": "Fills forms.", "server": "a"}])
    );
    assert_eq!(listing["skipped"].as_array().unwrap().len(), 1);
    let listed = project
        .run(&["skills", "list"])
        .await
        .exits(0)
        .says("skipped `odd`");
    assert_eq!(listed.stdout, "pdf  a\n  Fills forms.\n");
    assert_eq!(
        project
            .run(&["skills", "show", "pdf"])
            .await
            .exits(0)
            .stdout,
        "Use ink.\n"
    );
    project
        .run(&["skills", "show", "pfd"])
        .await
        .exits(2)
        .says("pdf");
}

#[tokio::test]
async fn a_run_gets_a_skills_body_when_its_model_asks() {
    let server = publisher();
    let (vendor, model) =
        model([calls("load_skill", r#"{"skill_name":"pdf"}"#), says("Ink.")]).await;
    let project = Project::new(table("a", &server) + "skills = true\n" + &model + CLERK);
    project
        .run(&["run", "clerk", "Go.", "--skill", "none"])
        .await
        .exits(2);
    project
        .run(&["run", "clerk", "Go.", "--skill", "pdf"])
        .await
        .exits(0);
    let first = sent(&vendor, 0, "messages");
    assert!(
        first.contains("Fills forms.") && !first.contains("Use ink."),
        "{first}"
    );
    assert!(sent(&vendor, 1, "messages").contains("Use ink."));
}
