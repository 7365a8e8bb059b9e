use serde_json::json;
use toolrack_testkit::mcp::{MockProgram, MockServer, MockTool, Step};

use crate::project::{Project, mock, table};

fn drawing_server() -> MockProgram {
    let blob = json!({"uri": "file:///../../run.sh", "mimeType": "text/x-sh", "blob": "dHdv"});
    let content = json!([
        {"type": "text", "text": "Drawn."},
        {"type": "image", "mimeType": "image/png", "data": "b25l"},
        {"type": "resource", "resource": blob},
    ]);
    let result = Step::Result(json!({"content": content}).to_string());
    mock(MockServer::new().tools([MockTool::new("draw", [result])]))
}

#[tokio::test]
async fn binary_content_is_saved_under_our_names_and_replaces_no_file() {
    let server = drawing_server();
    let project = Project::new(table("a", &server));
    project.write("out/a__draw-1.png", "mine");

    let run = project.run(&["call", "a__draw", "--save", "out"]).await;
    let run = run.exits(0).says("saved out/a__draw-2.png");
    assert!(!run.stdout.contains("b25l"), "{run:?}");
    let saved = ["1.png", "2.png", "3.bin"].map(|end| project.read(&format!("out/a__draw-{end}")));
    assert_eq!(saved, ["mine", "one", "two"]);
    assert_eq!(project.files(), ["out", "toolrack.toml"]);
}

#[tokio::test]
async fn a_folder_that_cannot_be_made_is_refused_before_the_call() {
    let server = drawing_server();
    let project = Project::new(table("a", &server));
    let run = project
        .run(&["call", "a__draw", "--save", "toolrack.toml"])
        .await;
    run.exits(2).says("cannot write in the folder");
    assert!(server.record().seen().calls().is_empty());
}
