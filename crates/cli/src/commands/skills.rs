//! `toolrack skills`

use serde_json::json;
use toolrack_agent::{AgentSkills, RuntimeExt};
use toolrack_config::Scope;
use toolrack_core::{Output, Result, Runtime};

use super::Invocation;
use crate::options::SkillsCommand;
use crate::render;
use crate::signals::unless_stopped;
use crate::terminal::{self, Level, Screen};

pub(super) async fn run(invocation: &Invocation<'_>, command: &SkillsCommand) -> Result<()> {
    let (agent, stop) = (invocation.agent(), invocation.stop);
    let plan = invocation.plan(&Scope::agent(agent)).await?;
    let job = async |runtime: &Runtime| {
        let skills = unless_stopped(stop, runtime.skills(agent)).await?;
        match command {
            SkillsCommand::List(_) => list(invocation, &skills).await,
            SkillsCommand::Show { name, .. } => show(invocation, &skills, name).await,
        }
    };
    let plan = plan.wait_for_optional(true).without_audit();
    invocation.with_runtime(plan, job).await
}

async fn list(invocation: &Invocation<'_>, all: &AgentSkills) -> Result<()> {
    if invocation.options.json {
        let skills = Vec::from_iter(all.skills().iter().map(|skill| {
            let server = skill.source().name();
            json!({"name": skill.name(), "description": skill.description(), "server": server})
        }));
        let skipped = all.skipped().iter();
        let skipped =
            Vec::from_iter(skipped.map(|it| json!({"name": it.name(), "reason": it.reason()})));
        return invocation
            .print_json(&json!({"skills": skills, "skipped": skipped}))
            .await;
    }
    for entry in all.skipped() {
        let (name, reason) = (entry.name().escape_debug(), entry.reason());
        terminal::report(Level::Warning, &format!("skipped `{name}`: {reason}"));
    }
    if all.skills().is_empty() {
        let (agent, hint) = (
            invocation.agent(),
            "only a server with `skills = true` is asked",
        );
        terminal::report(
            Level::Info,
            &format!("agent `{agent}` has no skills; {hint}"),
        );
    }
    invocation
        .print(render::skills(all.skills(), Screen::stdout()))
        .await
}

async fn show(invocation: &Invocation<'_>, all: &AgentSkills, name: &str) -> Result<()> {
    let skill = all.get(name)?;
    let body = unless_stopped(invocation.stop, skill.source().load(name)).await?;
    if invocation.options.json {
        let (description, server) = (skill.description(), skill.source().name());
        let shown =
            json!({"name": name, "description": description, "server": server, "body": body});
        return invocation.print_json(&shown).await;
    }
    invocation
        .print(render::output(&Output::from_text(body), Screen::stdout()))
        .await
}
