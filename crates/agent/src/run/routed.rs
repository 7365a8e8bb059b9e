//! A router's run: the choice, and then the run of the chosen agent inside it.

use std::sync::Arc;

use toolrack_core::{CallContext, Error, ErrorKind, Json, Output, Result, Run};

use super::job::Job;
use super::{Opening, State, schemas};
use crate::stored::Thread;
use crate::{
    Candidate, Choice, Classifier, Inquiry, ModelClassifier, Profile, Route, Router, RunEventKind,
};

impl Job<'_> {
    pub(super) async fn route(
        &self,
        router: &Router,
        run: Run,
        input: Json,
        mut state: State,
    ) -> Result<Output> {
        let (context, title) = (run.nested_context(), self.profile.title());
        let open = self.open_agents(router, &context)?;
        let route = match state.opening.route.take() {
            Some(route) => route,
            None => {
                self.choose(router, &open, &input, &state.opening, &context)
                    .await?
            }
        };
        self.reporter
            .tell(RunEventKind::Routed(route.clone()))
            .await;

        let Some(name) = route.answering() else {
            let names = Vec::from_iter(open.iter().map(|agent| &*agent.name)).join("`, `");
            let message = format!("no agent of {title} fits this input; it has `{names}`");
            return Err(Error::new(ErrorKind::NoAgentFits, message));
        };
        let profile = open
            .iter()
            .find(|agent| agent.name == name)
            .ok_or_else(|| {
                let message =
                    format!("{title} may no longer run agent `{name}`, so the run is kept");
                Error::new(ErrorKind::PermissionDenied, message)
            })?;
        state.opening.route = Some(route);
        let job = Job {
            profile,
            router: Some(self.profile),
            tools: self.handle.tools(&profile.name).await?,
            ..*self
        };
        job.answer(context, input, &state).await
    }

    /// The agents that may be picked. The classifier is not told of the others.
    fn open_agents(&self, router: &Router, context: &CallContext) -> Result<Vec<Profile>> {
        let mut agents = router.members(self.handle, &self.profile.name)?;
        agents.retain(|Profile { name, .. }| {
            let restriction = self.tools.restriction_on(name);
            if let Some(restriction) = &restriction {
                tracing::info!("agent `{name}` cannot be routed to, because of {restriction}");
            }
            restriction.is_none() && context.may_run().is_none_or(|own| own.contains(name))
        });
        if agents.is_empty() {
            let message = format!(
                "this caller may run none of the agents of {}: they must be in its `may_run`, and \
                 not be restricted as `agent:NAME`",
                self.profile.title()
            );
            return Err(Error::new(ErrorKind::PermissionDenied, message));
        }
        Ok(agents)
    }

    async fn choose(
        &self,
        router: &Router,
        open: &[Profile],
        input: &Json,
        opening: &Opening,
        context: &CallContext,
    ) -> Result<Route> {
        // A hook may have changed it.
        let input = schemas::checked_input(self.profile, input.clone())?;
        let (history, author) = match &opening.thread {
            Some(id) => {
                let mut thread = Thread::new(self.handle, self.profile, context.caller(), id)?;
                thread
                    .overview(&opening.key, opening.about.as_deref())
                    .await?
            }
            None => Default::default(),
        };
        let is_open = |name: &str| open.iter().any(|agent| agent.name == name);
        if let Some(author) = author.filter(|name| is_open(name)) {
            return Ok(router.decide(Choice::agent(author, 1.0), is_open));
        }
        let inquiry = Inquiry {
            input: schemas::as_text(&input),
            agents: open.iter().map(Candidate::of).collect(),
            history,
            context: context.clone(),
            router: self.profile.clone(),
            reporter: Arc::clone(self.reporter),
        };
        let choice = match &router.classifier {
            Some(classifier) => classifier.classify(&inquiry).await?,
            None => {
                let model = Arc::clone(self.profile.model()?);
                ModelClassifier::new(model).classify(&inquiry).await?
            }
        };
        Ok(router.decide(choice, is_open))
    }
}
