//! `[tasks.NAME]`, and an agent's `a2ui`.

use crate::project::{Project, TOOLRACK};
use crate::run::{calls, model, says, sent};

const TRIAGE: &str = "
[tasks.triage]
description = 'Says how urgent a ticket is.'
prompt = 'Outages are high.'
output_schema = { type = 'object', required = ['level'] }
";

#[tokio::test]
async fn a_task_with_a_model_runs_alone_and_is_held_to_its_schema() {
    let (vendor, model) = model([says("High!"), says(r#"{"level":"high"}"#)]).await;
    let server = "[servers.a]\ncommand = 'no-such-program'\nrequired = true\n".to_owned();
    let project = Project::new(server + &model + TRIAGE + "model = 'main'");

    let run = project
        .run(&["run", "triage", "All is down."])
        .await
        .exits(0);
    assert_eq!(run.stdout, "{\"level\":\"high\"}\n");
    assert!(sent(&vendor, 0, "messages").contains("Outages are high."));
    project
        .run(&["run", "triage", "Hi.", "--thread", "t"])
        .await
        .exits(2)
        .says("leave `--thread`");
}

#[tokio::test]
async fn an_agent_gets_its_tasks_and_show_ui_whatever_its_allow_and_search() {
    let asks = calls(
        "call_tool",
        r#"{"name":"triage","arguments":{"input":"All is down."}}"#,
    );
    let (vendor, model) = model([asks, says(r#"{"level":"high"}"#), says("Urgent.")]).await;
    let lead = "[agents.lead]\nmodel = 'main'\ntasks = ['triage']\na2ui = true\ntools = 'search'\n\
                permissions.allow = ['tool:other?']\n";
    let project = Project::new(model + lead + TRIAGE);

    assert_eq!(
        project.run(&["run", "lead", "Go."]).await.exits(0).stdout,
        "Urgent.\n"
    );
    assert!(sent(&vendor, 0, "tools").contains(r#""name":"show_ui""#));
    assert!(sent(&vendor, 2, "messages").contains(r#"{\"level\":\"high\"}"#));
    project
        .run(&["run", "triage", "Hi."])
        .await
        .exits(2)
        .says("task `triage` has no model");
    project.run(&["check"]).await.exits(0);
}

#[tokio::test]
async fn a_gateways_caller_does_not_get_its_agents_tasks() {
    let (_vendor, model) = model([]).await;
    let lead = "[agents.lead]\nmodel = 'main'\ntasks = ['triage']\n[serve]\nagents = ['lead']\n";
    let project = Project::new(model + lead + TRIAGE);
    let listed = project
        .run(&["list", "--", TOOLRACK, "serve", "--agent", "lead"])
        .await
        .exits(0)
        .stdout;
    assert!(
        listed.contains("lead") && !listed.contains("triage"),
        "{listed}"
    );
}

#[tokio::test]
async fn a_task_that_is_not_defined_is_named() {
    let project = Project::new(format!("agents.lead.tasks = ['triag']{TRIAGE}"));
    project
        .run(&["check"])
        .await
        .exits(2)
        .says("no `[tasks.triag]`; did you mean `triage`");
}
