//! The tools through which a model reads a skill.

use std::sync::Arc;

use serde::Deserialize;
use serde_json::{Value, json};
use toolrack_core::{
    FnTool, Handle, Json, JsonObject, Origin, Output, Result, Tool, ToolCall, ToolDefinition,
    ToolFeed,
};

use crate::run::Frame;
use crate::skills::{AgentSkills, LOAD_TOOL, ListedSkill};

#[derive(Deserialize)]
struct Named {
    skill_name: String,
}

#[derive(Deserialize)]
struct Resource {
    resource_name: String,
}

#[derive(Deserialize)]
struct Script {
    script_name: String,
    args: Option<Json>,
}

pub(crate) fn tools(handle: &Handle) -> ToolFeed {
    let text = |description| json!({"type": "string", "description": description});
    let skill_name = text("The name of the skill.");

    let load = json!({"properties": {"skill_name": skill_name}, "required": ["skill_name"]});
    let load = definition(LOAD_TOOL, "Gives a skill's instructions.", load).with_retry_safe(true);
    let load = tool(handle, load, |skill, _call| async move {
        Ok(Output::from_text(skill.source().load(skill.name()).await?))
    });

    let read = json!({
        "properties": {
            "skill_name": skill_name,
            "resource_name": text("The document's name, as the skill's instructions give it."),
        },
        "required": ["skill_name", "resource_name"],
    });
    let read = definition(
        "read_skill_resource",
        "Gives a document that a skill refers to.",
        read,
    );
    let read = tool(
        handle,
        read.with_retry_safe(true),
        |skill, call| async move {
            let Resource { resource_name } = call.parse()?;
            skill
                .source()
                .read_resource(skill.name(), &resource_name)
                .await
        },
    );

    let run = json!({
        "properties": {
            "skill_name": skill_name,
            "script_name": text("The script's name, as the skill's instructions give it."),
            "args": {"type": "object", "description": "The script's arguments."},
        },
        "required": ["skill_name", "script_name"],
    });
    let run = definition("run_skill_script", "Runs one of a skill's scripts.", run);
    let run = tool(handle, run, |skill, call| async move {
        let Script { script_name, args } = call.parse()?;
        let args = args.unwrap_or_else(|| JsonObject::new().into());
        skill
            .source()
            .run_script(skill.name(), &script_name, &args)
            .await
    });

    [load, read, run].into_iter().collect()
}

fn definition(name: &str, description: &str, mut schema: Value) -> ToolDefinition {
    schema["type"] = "object".into();
    ToolDefinition::new(name, description)
        .with_input_schema(schema)
        .with_origin(Origin::Core)
}

fn tool<F>(
    handle: &Handle,
    definition: ToolDefinition,
    body: fn(ListedSkill, ToolCall) -> F,
) -> Arc<dyn Tool>
where
    F: Future<Output = Result<Output>> + Send + 'static,
{
    let handle = handle.clone();
    Arc::new(FnTool::from_definition(definition, move |call| {
        let handle = handle.clone();
        async move { body(named_skill(&handle, &call).await?, call).await }
    }))
}

/// Inside a run, only the run's own skills can be named.
async fn named_skill(handle: &Handle, call: &ToolCall) -> Result<ListedSkill> {
    let Named { skill_name } = call.parse()?;
    let (agent, frame) = (
        call.run().agent(),
        call.run().context().extension::<Frame>(),
    );
    match frame.filter(|frame| frame.agent == agent) {
        Some(frame) => frame.skills.get(&skill_name).cloned(),
        None => AgentSkills::of(handle, agent)
            .await?
            .get(&skill_name)
            .cloned(),
    }
}
