//! What can run, and what each run needs: agents, routers, tasks and their models.

use toolrack_core::{Error, ErrorKind, Result};

use super::task::TaskSection;
use super::{AgentSection, Document};
use crate::file::{Source, suggestion};
use crate::text::{Expander, Text};
use crate::{DEFAULT_AGENT, Names};

impl Document {
    /// Puts the routers among the agents, so that each can be named wherever an agent can.
    pub(crate) fn adopt_routers(&mut self, source: &Source) -> Result<()> {
        let taken = |table: &str, name: &str, offset| {
            let name = name.escape_debug();
            let problem =
                format!("{table}.{name}: an agent or router has that name too; rename one");
            source.error_at(offset, problem)
        };
        for (name, router) in &self.routers {
            let section = AgentSection::of_router(&router.value);
            if name == DEFAULT_AGENT || self.agents.insert(name.clone(), section).is_some() {
                return Err(taken("routers", name, router.offset));
            }
        }
        match self
            .tasks
            .iter()
            .find(|(name, _)| self.agent_names().any(|it| it == *name))
        {
            Some((name, task)) => Err(taken("tasks", name, task.offset)),
            None => Ok(()),
        }
    }

    pub(super) fn validate_runs(&self, source: &Source) -> Result<()> {
        self.validate_routers(source)?;
        for (name, model) in &self.models {
            let name = name.escape_debug();
            let fail = |problem| source.error_at(model.offset, format!("models.{name}: {problem}"));
            model.value.validate().map_err(fail)?;
        }
        let embedder = self.search.model.as_ref();
        if let Some(text) = embedder
            && let Some(model) = text.as_literal().and_then(|it| self.models.get(it))
            && !model.value.may_embed()
        {
            let problem =
                r#"embeddings need a model with `provider = "openai"`, at any `base_url`"#;
            return Err(source.error_at(text.offset, problem));
        }
        let of_agents = self.agents.values().flat_map(|agent| &agent.model);
        let of_tasks = self.tasks.values().flat_map(|task| &task.value.model);
        for text in of_agents.chain(of_tasks).chain(embedder) {
            if let Some(name) = text.as_literal()
                && !self.models.contains_key(name)
            {
                let hint = suggestion(name, self.models.keys().map(String::as_str));
                let problem = format!("there is no `[models.{}]`{hint}", name.escape_debug());
                return Err(source.error_at(text.offset, problem));
            }
        }
        for text in self.agents.values().flat_map(|agent| &agent.tasks) {
            if let Some(Err(error)) = text.as_literal().map(|name| self.task(name)) {
                return Err(source.error_at(text.offset, error));
            }
        }
        let called = self.agents.values().flat_map(AgentSection::leads_to);
        let routed = self.serve.routed_agents();
        for text in called.chain(&self.serve.agents).chain(&routed) {
            if let Some(name) = text.as_literal() {
                self.runnable(name)
                    .map_err(|error| source.error_at(text.offset, error))?;
            }
        }
        Ok(())
    }

    /// The name that `text` gives, and that model's section.
    #[cfg(feature = "models")]
    pub(crate) async fn model(
        &self,
        text: &Text,
        expand: &Expander,
    ) -> Result<(String, &super::model::ModelSection)> {
        let name = expand.text(text).await?;
        let problem = "this expands to a name that no model has";
        let model = self.models.get(&name);
        let model = model.ok_or_else(|| expand.source.error_at(text.offset, problem))?;
        Ok((name, &model.value))
    }

    /// The section of `name`, if that is an agent with a model.
    pub(crate) fn runnable(&self, name: &str) -> Result<&AgentSection> {
        let shown = name.escape_debug();
        match self.agents.get(name) {
            Some(section) if section.model.is_some() => Ok(section),
            None if self.tasks.contains_key(name) => {
                let message = format!("`{shown}` is a task; list it in an agent's `tasks`");
                Err(Error::new(ErrorKind::InvalidConfig, message))
            }
            None if name != DEFAULT_AGENT => {
                let tasks = self.tasks.keys().map(String::as_str);
                let hint = suggestion(name, self.agent_names().chain(tasks));
                let message = format!("there is no agent `{shown}`{hint}");
                Err(Error::new(ErrorKind::AgentNotFound, message))
            }
            _ => {
                let message = format!(
                    "agent `{shown}` cannot run without a model; add a `[models.NAME]`, and \
                     `model = \"NAME\"` under `[agents.{shown}]`"
                );
                Err(Error::new(ErrorKind::InvalidConfig, message))
            }
        }
    }

    /// The agents that `texts` name, each of which must have a model.
    pub(crate) async fn runnables(&self, texts: &[Text], expand: &Expander) -> Result<Names> {
        let exists = |name: &str| self.runnable(name).is_ok();
        names_in(texts, expand, "agent with a model", exists).await
    }

    /// These agents, and all that their runs can lead to.
    pub(crate) async fn with_delegates(&self, agents: Names, expand: &Expander) -> Result<Names> {
        let (mut found, mut waiting) = (Names::new(), agents);
        while let Some(name) = waiting.pop_first() {
            let section = self.runnable(&name)?;
            if found.insert(name) {
                let others = Vec::from_iter(section.leads_to().cloned());
                waiting.extend(self.runnables(&others, expand).await?);
            }
        }
        Ok(found)
    }

    /// The task `name`.
    pub(crate) fn task(&self, name: &str) -> Result<&TaskSection> {
        self.tasks.get(name).map(|task| &task.value).ok_or_else(|| {
            let hint = suggestion(name, self.tasks.keys().map(String::as_str));
            let message = format!("there is no `[tasks.{}]`{hint}", name.escape_debug());
            Error::new(ErrorKind::InvalidConfig, message)
        })
    }

    /// The tasks that `texts` name.
    #[cfg(feature = "models")]
    pub(crate) async fn tasks_in(&self, texts: &[Text], expand: &Expander) -> Result<Names> {
        names_in(texts, expand, "task", |name| self.tasks.contains_key(name)).await
    }

    fn validate_routers(&self, source: &Source) -> Result<()> {
        for (name, router) in &self.routers {
            let place = format!("routers.{}", name.escape_debug());
            let fail = |problem| source.error_at(router.offset, format!("{place}: {problem}"));
            router.value.validate().map_err(fail)?;
            let is_router = |text: &&Text| {
                text.as_literal()
                    .is_some_and(|it| self.routers.contains_key(it))
            };
            if let Some(text) = router.value.members().find(is_router) {
                let problem = "a router cannot route to a router; list that one's agents";
                return Err(source.error_at(text.offset, problem));
            }
            let may_be_member = |agent: &&Text| {
                let names = |member: &Text| Some(member.as_literal()? == agent.as_literal()?);
                router
                    .value
                    .members()
                    .any(|member| names(member) != Some(false))
            };
            for granted in self.serve.grants() {
                let router = granted.iter().find(|it| it.as_literal() == Some(name));
                if let Some(text) = router.filter(|_| !granted.iter().any(may_be_member)) {
                    let problem = "this caller may run the router and none of its agents; list those \
                                   that it may reach in its `may_run`";
                    return Err(source.error_at(text.offset, problem));
                }
            }
        }
        Ok(())
    }
}

/// What `texts` expand to, each of which must be the name of a `kind`.
async fn names_in(
    texts: &[Text],
    expand: &Expander,
    kind: &str,
    exists: impl Fn(&str) -> bool,
) -> Result<Names> {
    let mut names = Names::new();
    for text in texts {
        let name = expand.text(text).await?;
        if !exists(&name) {
            let problem = format!("this expands to a name that no {kind} has");
            return Err(expand.source.error_at(text.offset, problem));
        }
        names.insert(name);
    }
    Ok(names)
}
