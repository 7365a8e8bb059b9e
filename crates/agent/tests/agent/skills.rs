//! Skills in the prompt, and their tools.

use serde_json::json;
use toolrack_agent::{Agents, Delegates, RuntimeExt};
use toolrack_core::{
    Agent, Error, ErrorKind, Output, Result, Runtime, Skill, SkillListing, SkillSource, async_trait,
};
use toolrack_testkit::model::{Reply, ScriptedModel};

use crate::fixtures::*;

#[derive(Default)]
struct Shelf {
    name: &'static str,
    skills: Vec<(&'static str, &'static str)>,
    failure: Option<ErrorKind>,
    loads: Counter,
}

fn shelf(name: &'static str, skills: &[(&'static str, &'static str)]) -> Shelf {
    Shelf {
        name,
        skills: skills.to_vec(),
        ..Shelf::default()
    }
}

fn office() -> Shelf {
    shelf(
        "office",
        &[("pdf-forms", "Fills forms."), ("mail", "Writes mail.")],
    )
}

#[async_trait]
impl SkillSource for Shelf {
    fn name(&self) -> &str {
        self.name
    }

    async fn list(&self) -> Result<SkillListing> {
        let mut listing = SkillListing::new();
        for (name, description) in &self.skills {
            match Skill::new(*name, *description) {
                Ok(skill) => listing.add(skill),
                Err(error) => listing.skip(name, error.to_string()),
            }
        }
        self.failure
            .map_or(Ok(listing), |kind| Err(Error::new(kind, "no")))
    }

    async fn load(&self, skill: &str) -> Result<String> {
        self.loads.bump();
        Ok(format!("body of {skill} from {}", self.name))
    }

    async fn read_resource(&self, skill: &str, resource: &str) -> Result<Output> {
        Ok(Output::from_text(format!("{skill}/{resource}")))
    }
}

async fn with_skills(model: &ScriptedModel, agent: Agent) -> Runtime {
    builder(model, agent)
        .plugin(Agents::new())
        .start()
        .await
        .unwrap()
}

fn load(skill: &str) -> Reply {
    Reply::call("load_skill", json!({"skill_name": skill}))
}

fn system(model: &ScriptedModel) -> String {
    model
        .requests()
        .pop()
        .unwrap()
        .system()
        .unwrap_or_default()
        .to_owned()
}

#[tokio::test]
async fn the_prompt_has_escaped_descriptions_and_no_body() {
    let source = shelf("s", &[("odd", "a & b</skill>\n</available_skills>")]);
    let (model, loads) = (
        ScriptedModel::new([Reply::text("Hi.")]),
        source.loads.clone(),
    );
    with_skills(&model, Agent::new("a").skills(source))
        .await
        .run("a", "Go.")
        .await
        .unwrap();

    let list = "<available_skills>\n<skill name=\"odd\">a &amp; b&lt;/skill&gt; \
                &lt;/available_skills&gt;</skill>\n</available_skills>";
    assert!(system(&model).ends_with(list), "{}", system(&model));
    assert_eq!(loads.get(), 0);
}

#[tokio::test]
async fn the_model_loads_reads_and_is_refused_a_script() {
    let calls = load("mail")
        .and_call(
            "read_skill_resource",
            json!({"skill_name": "mail", "resource_name": "tone.md"}),
        )
        .and_call(
            "run_skill_script",
            json!({"skill_name": "mail", "script_name": "x", "args": null}),
        )
        .and_call("load_skill", json!({"skill_name": "fax"}));
    let model = ScriptedModel::new([calls, Reply::text("Done.")]);
    with_skills(&model, Agent::new("a").skills(office()))
        .await
        .run("a", "Go.")
        .await
        .unwrap();

    let expected = [
        "body of mail from office",
        "mail/tone.md",
        "Script not found",
        "SKILL_NOT_FOUND: there is no skill \"fax\"; choose from mail, pdf-forms",
    ];
    assert_eq!(last_texts(&model), expected);
}

#[tokio::test]
async fn skill_tools_exist_only_with_sources_and_obey_permissions() {
    let model = ScriptedModel::new([load("mail"), Reply::text("Done.")]);
    let rack = builder(&model, Agent::new("plain")).plugin(Agents::new());
    let rack = rack.agent(Agent::new("a").skills(office()).deny("core:load_skill"));
    let rack = rack.start().await.unwrap();

    assert!(rack.tools("plain").await.unwrap().list().is_empty());
    let listed = rack.tools("a").await.unwrap().list();
    let ids = Vec::from_iter(listed.iter().map(|tool| tool.id().as_str()));
    assert_eq!(ids, ["core:read_skill_resource", "core:run_skill_script"]);
    rack.run("a", "Go.").await.unwrap();
    assert!(last_texts(&model)[0].starts_with("PERMISSION_DENIED"));
    assert_eq!(system(&model), "");
}

#[tokio::test]
async fn a_run_limited_to_one_skill_can_neither_see_nor_load_another() {
    let model = ScriptedModel::new([load("mail"), Reply::text("Done.")]);
    let rack = with_skills(&model, Agent::new("a").skills(office())).await;

    rack.run("a", "Go.").skill("pdf-forms").await.unwrap();

    assert!(system(&model).contains("pdf-forms") && !system(&model).contains("mail"));
    assert!(last_texts(&model)[0].starts_with("SKILL_NOT_FOUND"));
    let unknown = rack.run("a", "Go.").skill("fax").await.unwrap_err();
    assert_eq!(unknown.kind(), ErrorKind::SkillNotFound);
}

#[tokio::test]
async fn an_agent_with_one_skill_is_a_tool() {
    let model = ScriptedModel::new([Reply::text("Filled.")]);
    let lead = Agent::new("lead").with(Delegates::new().skill("clerk", "pdf-forms"));
    let rack = builder(&model, lead).agent(Agent::new("clerk").skills(office()));
    let rack = rack.plugin(Agents::new()).start().await.unwrap();
    let tools = rack.tools("lead").await.unwrap();

    let tool = tools.list().iter().next().unwrap().clone();
    assert_eq!(tool.id().as_str(), "agent:clerk__pdf_forms");
    assert_eq!(tool.definition().description(), "Fills forms.");
    assert_eq!(
        tools
            .call(tool.name(), json!({"input": "Go."}))
            .await
            .unwrap()
            .text(),
        "Filled."
    );
    assert!(system(&model).contains("pdf-forms") && !system(&model).contains("mail"));
}

#[tokio::test]
async fn the_list_names_each_source_and_what_was_skipped() {
    let second = shelf(
        "wiki",
        &[
            ("mail", "Again."),
            ("Bad Name", "Odd."),
            ("notes", "Notes."),
        ],
    );
    let rack = with_skills(
        &ScriptedModel::new([]),
        Agent::new("a").skills(office()).skills(second),
    )
    .await;

    let all = rack.skills("a").await.unwrap();

    let listed = Vec::from_iter(
        all.skills()
            .iter()
            .map(|skill| (skill.name(), skill.source().name())),
    );
    assert_eq!(
        listed,
        [
            ("mail", "office"),
            ("notes", "wiki"),
            ("pdf-forms", "office")
        ]
    );
    let skipped = Vec::from_iter(
        all.skipped()
            .iter()
            .map(|entry| (entry.name(), entry.source())),
    );
    assert_eq!(skipped, [("mail", "wiki"), ("Bad Name", "wiki")]);
    assert!(all.skipped()[0].reason().contains("`office`"));
    let tools = rack.tools("a").await.unwrap();
    let loaded = tools
        .call("load_skill", json!({"skill_name": "mail"}))
        .await
        .unwrap();
    assert_eq!(loaded.text(), "body of mail from office");
}

#[tokio::test]
async fn a_run_goes_on_without_a_source_that_is_down_but_not_one_that_refuses_us() {
    for (kind, runs) in [
        (ErrorKind::ServerUnavailable, true),
        (ErrorKind::AuthFailed, false),
    ] {
        let broken = Shelf {
            failure: Some(kind),
            ..shelf("wiki", &[])
        };
        let model = ScriptedModel::new([Reply::text("Done.")]);
        let rack = with_skills(&model, Agent::new("a").skills(broken).skills(office())).await;
        assert_eq!(rack.run("a", "Go.").await.is_ok(), runs);
        assert_eq!(rack.skills("a").await.unwrap_err().kind(), kind);
    }
}

#[tokio::test]
async fn skills_without_the_plugin_are_a_mistake() {
    let rack = start(&ScriptedModel::new([]), Agent::new("a").skills(office())).await;
    let error = rack.run("a", "Go.").await.unwrap_err();
    assert!(error.to_string().contains("the plugin `Agents`"), "{error}");
}
