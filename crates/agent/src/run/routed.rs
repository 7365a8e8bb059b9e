//! A router's run: the choice, and then the run of the chosen agent inside it.

use std::ops::ControlFlow;
use std::sync::Arc;

use futures_util::future::OptionFuture;
use toolrack_core::{CallContext, Error, ErrorKind, Json, Output, Result, Run, ToolSet};

use super::job::Job;
use super::{Opening, State, schemas, stand_ins};
use crate::stored::Thread;
use crate::{
    Candidate, Choice, Classifier, Inquiry, ModelClassifier, Profile, Route, Router, RunEventKind,
};

impl Job<'_> {
    pub(super) async fn route(
        &self,
        router: &Router,
        run: Run,
        mut input: Json,
        mut state: State,
    ) -> Result<Output> {
        let (context, title) = (run.nested_context(), self.profile.title());
        let (routes, open) = self.open_agents(router, &context).await?;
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
                    format!("this is for agent `{name}`, to which {title} may no longer route it");
                Error::new(ErrorKind::PermissionDenied, message)
            })?;
        state.opening.route = Some(route);
        let mut job = Job {
            profile,
            router: Some(self.profile),
            tools: self.handle.tools(&profile.name).await?,
            ..*self
        };
        if !state.has_begun() {
            let handing = self.hand_off(&routes, profile, input, &mut state, &context);
            (input, job.suspended) = match handing.await? {
                ControlFlow::Continue(input) => (input, None),
                ControlFlow::Break(answer) => return Ok(answer),
            };
        }
        job.answer(context, input, &state).await
    }

    /// The agents under the policy, and those of them that may be picked.
    async fn open_agents(
        &self,
        router: &Router,
        context: &CallContext,
    ) -> Result<(ToolSet, Vec<Profile>)> {
        let mut agents = router.members(self.handle, &self.profile.name)?;
        let outer = OptionFuture::from(self.called_by.map(|agent| self.handle.tools(agent)));
        let feed = stand_ins(&agents).into_iter().collect();
        let routes = self
            .tools
            .of_agents(&feed, outer.await.transpose()?.as_ref())?;
        let permitted = routes.list();
        agents.retain(|Profile { name, .. }| {
            permitted.get(name).is_some() && context.may_run().is_none_or(|own| own.contains(name))
        });
        if agents.is_empty() {
            let message = format!(
                "no agent of {} is open to this caller: each must be permitted as `agent:NAME`, \
                 also by a top-level `allow`, and be in the `may_run` of the caller's key",
                self.profile.title()
            );
            return Err(Error::new(ErrorKind::PermissionDenied, message));
        }
        Ok((routes, agents))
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
                let conversation = context.conversation().cloned().unwrap_or_default();
                thread
                    .overview(&opening.key, opening.about.as_deref(), conversation)
                    .await?
            }
            None => Default::default(),
        };
        let is_open = |name: &str| open.iter().any(|agent| agent.name == name);
        // A form's values must not go to another agent, even if its own is no longer open.
        if let Some(author) = author {
            return Ok(router.decide(Choice::agent(author, 1.0), |_| true));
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
