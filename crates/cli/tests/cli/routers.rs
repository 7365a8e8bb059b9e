//! `[routers.NAME]`, with `route`, `run` and `resume`.

use serde_json::json;
use toolrack_testkit::mcp::MockServer;
use toolrack_testkit::vendor::Reply;

use crate::project::{Project, TOOLRACK, mock, table};
use crate::run::{calls, model, says, sent};

const DESK: &str = "
[agents.billing]
model = 'main'
description = 'Invoices.'
plugins.mcp_client.servers = ['a']
permissions.ask = ['a__echo']
output_schema = { type = 'object' }

[agents.support]
model = 'main'
description = 'Faults.'

[routers.front]
model = 'main'
agents = ['billing', 'support']
";

fn picks(agent: &str) -> Reply {
    says(&json!({"agent": agent, "confidence": 0.75}).to_string())
}

#[tokio::test]
async fn route_shows_the_choice_and_starts_nothing() {
    let (vendor, model) = model(["billing", "billing", "nobody", "nobody"].map(picks)).await;
    let server = "[servers.a]\ncommand = 'no-such-program'\nrequired = true\n".to_owned();
    let project = Project::new(server + &model + DESK + "default = 'support'\nprompt = 'Be wary.'");
    let route = async |more: &[&str]| {
        let arguments = [&["route", "front", "I paid twice."], more].concat();
        project.run(&arguments).await.exits(0).stdout
    };

    assert_eq!(route(&[]).await, "billing (confidence 0.75)\n");
    assert_eq!(
        route(&["--json"]).await,
        "{\"agent\":\"billing\",\"confidence\":0.75,\"default\":null}\n"
    );
    assert_eq!(route(&[]).await, "support (the default, since none fits)\n");
    assert_eq!(
        route(&["--json"]).await,
        "{\"agent\":null,\"confidence\":0.0,\"default\":\"support\"}\n"
    );
    assert!(sent(&vendor, 0, "messages").contains("Be wary."));
    project
        .run(&["route", "support", "Hi."])
        .await
        .exits(2)
        .says("is no router");
    project
        .run(&["route", "fron", "Hi."])
        .await
        .exits(2)
        .says("front");
    assert_eq!(project.files(), ["toolrack.toml"]);
}

#[tokio::test]
async fn a_routed_run_waits_goes_on_and_keeps_its_thread() {
    let server = mock(MockServer::new());
    let replies = [
        picks("billing"),
        calls("a__echo", "{}"),
        says("```json\n{\"paid\":1}\n```"),
        picks("nobody"),
    ];
    let (vendor, model) = model(replies).await;
    let project = Project::new(table("a", &server) + &model + DESK);

    let waiting = project
        .run(&["run", "front", "I paid twice.", "--thread", "t"])
        .await;
    waiting.exits(7).says("route  billing (confidence 0.75)");
    let listed = project.run(&["approvals", "list", "--json"]).await.json();
    let id = listed["approvals"][0]["id"].as_str().unwrap();
    project.run(&["approvals", "approve", id]).await.exits(0);
    assert_eq!(
        project.run(&["resume", id]).await.exits(0).stdout,
        "{\"paid\":1}\n"
    );

    let lost = project
        .run(&["run", "front", "Sing.", "--thread", "t"])
        .await;
    lost.exits(2).says("no agent of router `front` fits");
    assert!(sent(&vendor, 3, "messages").contains("I paid twice."));
}

#[tokio::test]
async fn a_gateway_offers_a_router_as_a_tool_under_its_allow_list() {
    let server = mock(MockServer::new());
    let (vendor, model) = model([picks("support"), says("Restart it.")]).await;
    let rest =
        "[serve]\nagents = ['front']\n[permissions]\nallow = ['agent:front', 'agent:support']";
    let project = Project::new(table("a", &server) + &model + DESK + rest);

    let call = ["call", "front", "input=It hangs.", "--", TOOLRACK, "serve"];
    assert_eq!(project.run(&call).await.exits(0).stdout, "Restart it.\n");
    assert!(!sent(&vendor, 0, "messages").contains("billing"));
}

#[tokio::test]
async fn a_mistake_in_a_router_names_its_line() {
    let (_vendor, model) = model([]).await;
    for (more, problem) in [
        ("default = 'suport'", "did you mean `support`"),
        ("default = 'front'", "cannot route to a router"),
        ("min_confidence = 80", "from 0 to 1"),
        (
            "[serve]\napi_keys = [{ key = 'k', agent = 'front' }]",
            "none of its agents",
        ),
        ("[tasks.sum]\n[serve]\nagents = ['sum']", "`sum` is a task"),
        ("[agents.front]", "has that name too"),
        ("[tasks.front]", "has that name too"),
        (
            "[routers.back]\nmodel = 'main'\nagents = []",
            "`agents` is empty",
        ),
        (
            "[routers.back]\nmodel = 'mian'\nagents = ['support']",
            "no `[models.mian]`",
        ),
        (
            "[routers.back]\nmodel = 'main'\nagents = ['default']",
            "cannot run without a model",
        ),
    ] {
        let project = Project::new(format!("servers.a.command = 'a'\n{model}{DESK}{more}"));
        project
            .run(&["check"])
            .await
            .exits(2)
            .says(problem)
            .says("toolrack.toml:");
    }
}
