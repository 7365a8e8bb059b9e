//! Input and output schemas, and tasks.

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;
use toolrack_agent::{AgentExt, Agents, Input, RunLimits, RuntimeExt, Task};
use toolrack_core::{Agent, ErrorKind};
use toolrack_testkit::model::{Reply, ScriptedModel};

use crate::fixtures::*;

#[derive(Debug, PartialEq, Deserialize, JsonSchema)]
struct Stock {
    lamps: u32,
}

#[tokio::test]
async fn bad_input_never_reaches_the_model() {
    let model = ScriptedModel::new([]);
    let agent = Agent::new("a")
        .input::<Stock>()
        .run_limits(RunLimits::new().max_input_bytes(50));
    let rack = start(&model, agent).await;
    let cases: [(Input, _); 5] = [
        (json!({"lamps": "two"}).into(), "`lamps`"),
        (r#"{"lamps": -1}"#.into(), "`lamps`"),
        ("two lamps".into(), "expected object"),
        (" ".into(), "empty"),
        ("x".repeat(60).into(), "max_input_bytes"),
    ];
    for (input, words) in cases {
        let error = rack.run("a", input).await.unwrap_err();
        assert!(error.to_string().contains(words), "{error}");
    }
    assert!(model.requests().is_empty());
}

#[tokio::test]
async fn json_given_as_text_fits_an_input_schema() {
    let model = ScriptedModel::new([Reply::text("Noted.")]);
    let rack = start(&model, Agent::new("a").input::<Stock>()).await;
    rack.run("a", r#"{"lamps": 2}"#).await.unwrap();
    assert_eq!(transcript(&model), [r#"{"lamps": 2}"#]);
}

#[tokio::test]
async fn an_answer_that_misses_its_schema_is_repaired() {
    let answers = [
        "Twelve.",
        r#"{"lamps":"12"}"#,
        "```json\n{\"lamps\":\n12}\n```",
    ];
    let model = ScriptedModel::new(answers.map(Reply::text));
    let rack = start(&model, Agent::new("a").output::<Stock>()).await;

    let events = collect(rack.run("a", "Count.").stream()).await;

    assert_eq!(
        types(&events),
        "run_start text_delta retry text_delta retry text_delta run_end"
    );
    assert_eq!(
        events[6]["output"]["structuredContent"],
        json!({"lamps": 12})
    );
    assert!(transcript(&model)[4].contains("`lamps`: expected integer"));
    let request = &model.requests()[0];
    assert!(
        request
            .system()
            .unwrap()
            .contains(request.output_schema().unwrap().as_str())
    );
}

#[tokio::test]
async fn repairs_are_bounded() {
    let model = ScriptedModel::from_fn(|_| Reply::text("Twelve."));
    let rack = start(&model, Agent::new("a").output::<Stock>()).await;
    let error = rack.run("a", "Count.").await.unwrap_err();
    assert_eq!(
        (error.kind(), model.requests().len()),
        (ErrorKind::ModelError, 3)
    );
}

#[tokio::test]
async fn a_schema_that_does_not_compile_fails_the_start_or_else_the_run() {
    let (model, agent) = (
        ScriptedModel::new([]),
        Agent::new("a").output_schema(json!({"type": 7})),
    );
    let at_start = builder(&model, agent.clone())
        .plugin(Agents::new())
        .start()
        .await;
    let at_run = start(&model, agent).await.run("a", "Go.").await;
    for error in [at_start.unwrap_err(), at_run.unwrap_err()] {
        assert!(
            error
                .to_string()
                .starts_with("the output schema of agent `a`"),
            "{error}"
        );
    }
}

#[tokio::test]
async fn a_task_is_one_model_call_without_the_agents_prompt_or_tools() {
    let model = ScriptedModel::new([Reply::text(r#"{"lamps": 3}"#), call("look")]);
    let looked = Counter::default();
    let rack = start(
        &model,
        Agent::new("a").prompt("Shout.").tool(looked.tool("look")),
    )
    .await;
    let task = Task::new("count", "Counts.")
        .prompt("Count.")
        .output::<Stock>();

    let output = rack.run_task("a", &task, "lamp lamp lamp").await.unwrap();

    assert_eq!(output.parse::<Stock>().unwrap(), Stock { lamps: 3 });
    let [request] = &model.requests()[..] else {
        panic!()
    };
    assert!(request.tools().is_empty() && request.system().unwrap().starts_with("Count.\n"));

    let error = rack.run_task("a", &task, "lamp").await.unwrap_err();
    assert_eq!((error.kind(), looked.get()), (ErrorKind::ModelError, 0));
}
