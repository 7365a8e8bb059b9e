//! One request: who may make it, and which run it starts or resumes.

use std::sync::Arc;

use futures_util::{StreamExt, stream};
use http::{Method, Request, Response, StatusCode};
use toolrack_agent::{AgentRun, RunEvents, RuntimeExt, SuspendedRun};
use toolrack_core::{ApprovalState, CallContext, Error, ErrorKind, Handle, Json, Result};
use toolrack_http::{Body, Identity, respond};
use toolrack_protocol_a2ui::{Action, Screen};

use crate::EventMapper;
use crate::input::{Answer, Input};

pub(crate) struct Endpoint {
    pub(crate) runtime: Handle,
    pub(crate) agent: String,
    pub(crate) allow_self_approval: bool,
}

impl Endpoint {
    pub(crate) async fn answer(self: Arc<Self>, request: Request<Body>) -> Response<Body> {
        let (head, body) = request.into_parts();
        let identity = head.extensions.get::<Identity>();
        if identity.is_some_and(|identity| !identity.may_run(&self.agent)) {
            return respond::text(StatusCode::FORBIDDEN, "this caller may not run this agent");
        }
        if head.method != Method::POST {
            return respond::only(Method::POST);
        }
        let input = match Input::read(&body.bytes().await.unwrap_or_default()) {
            Ok(input) => input,
            Err(problem) => {
                let problem = &problem[..problem.floor_char_boundary(512)];
                let message = format!("this is no usable RunAgentInput: {problem}");
                return respond::text(StatusCode::BAD_REQUEST, &message);
            }
        };
        let may_approve =
            self.allow_self_approval && identity.is_none_or(|own| own.may_perform("approve"));
        let (context, screen) = (identity.map(Identity::call_context), Screen::new());
        let context = context.unwrap_or_default().with_extension(screen.clone());
        let mut mapper = EventMapper::new(&input.thread_id, &input.run_id)
            .allow_self_approval(may_approve)
            .screen(screen);
        // A client that leaves makes the host drop the stream, and that cancels the run.
        let events = match self.launch(&input, context, may_approve).await {
            Ok(run) => run
                .flat_map(move |event| stream::iter(mapper.map(&event)))
                .boxed(),
            Err(error) => stream::iter(mapper.end_early(error)).boxed(),
        };
        respond::events(events.map(Json::from))
    }

    async fn launch(
        &self,
        input: &Input,
        context: CallContext,
        may_approve: bool,
    ) -> Result<RunEvents> {
        let waiting = self.waiting_run(input, context.caller()).await?;
        let gives_up = input.answers.iter().all(Answer::is_cancelled);
        let Some(waiting) = waiting else {
            return match &input.message {
                Some(message) if input.answers.is_empty() => self.start(input, message, context),
                Some(message) if gives_up && input.follows_an_answer => {
                    self.start(input, message, context)
                }
                None if input.answers.is_empty() => Err(no_call_waits()),
                _ if gives_up => Err(Error::new(ErrorKind::Cancelled, "no run waits")),
                _ => Err(unknown_interrupt()),
            };
        };
        check_answers(&waiting, &input.answers)?;
        if waiting.awaited_calls().next().is_some() {
            return self.give_results(waiting, input, context).await;
        }

        // A resume repeats the messages, so the last may still be the one that began the run.
        let began_with = waiting.input().as_string().unwrap_or_default();
        // Only one who gives the run up can mean the same words as a new message.
        let may_say_it_again = input.answers.is_empty() || gives_up && input.is_said_twice;
        let is_new = |message: &&String| may_say_it_again || !began_with.ends_with(*message);
        match (input.message.as_ref().filter(is_new), input.answers.first()) {
            (Some(message), _) if gives_up => {
                waiting.abandon().await?;
                self.start(input, message, context)
            }
            (None, Some(first)) => {
                for answer in &input.answers {
                    if let Some(consents) = answer.consents().filter(|yes| !yes || may_approve) {
                        waiting.answer(&answer.interrupt_id, consents).await?;
                    }
                }
                let run = self.runtime.resume(&first.interrupt_id).context(context);
                Ok(run.callers_tools(input.tools.clone()).stream())
            }
            _ => {
                let message = "a new message can come only with interrupts that are all `cancelled`; \
                               send it once the run has been resumed";
                Err(Error::new(ErrorKind::InvalidArguments, message))
            }
        }
    }

    /// Goes on with a run that has called the front end's tools. After a new message it only keeps
    /// the results, since many such tools need no answer.
    async fn give_results(
        &self,
        mut waiting: SuspendedRun,
        input: &Input,
        context: CallContext,
    ) -> Result<RunEvents> {
        for id in Vec::from_iter(waiting.awaited_calls().map(String::from)) {
            if let Some(result) = input.result_of(&id) {
                waiting.give_result(&id, result);
            }
        }
        // A front end may send its properties again with the results, and so the run's own action.
        let began_with = waiting.input().as_string().unwrap_or_default();
        let is_new = |message: &&String| input.action.is_none() || !began_with.ends_with(*message);
        let has_all = waiting.awaited_calls().next().is_none();
        if let Some(message) = input.message.as_ref().filter(|it| !has_all || is_new(it)) {
            // A turn that cannot be closed keeps its note that the calls have no result.
            if let Err(error) = waiting.close(&self.runtime).context(context.clone()).await {
                tracing::warn!(?error, "the results of a front end's tools were not kept");
            }
            return self.start(input, message, context);
        }
        let unanswered = Vec::from_iter(waiting.awaited_calls()).join(", ");
        if !unanswered.is_empty() {
            let message = format!("`messages` needs a `tool` message for each of {unanswered}");
            return Err(Error::new(ErrorKind::InvalidArguments, message));
        }
        let run = waiting.resume(&self.runtime).context(context);
        Ok(run.callers_tools(input.tools.clone()).stream())
    }

    /// To another caller, agent or thread, a run looks like one that does not exist.
    async fn waiting_run(
        &self,
        input: &Input,
        caller: Option<&str>,
    ) -> Result<Option<SuspendedRun>> {
        let thread = input.thread_id.as_str();
        if let (Some(answer), Some(_)) = (input.answers.first(), self.runtime.store()) {
            match SuspendedRun::in_runtime(&self.runtime, &answer.interrupt_id).await {
                Ok(run)
                    if (run.agent(), run.caller(), run.thread())
                        == (&self.agent, caller, Some(thread)) =>
                {
                    return Ok(Some(run));
                }
                Err(error) if error.kind() != ErrorKind::ApprovalNotFound => return Err(error),
                _ => {}
            }
        }
        // Requests that came at once may each have left one.
        let runs = SuspendedRun::all_in_thread(&self.runtime, &self.agent, caller, thread).await?;
        let is_answered = |run: &SuspendedRun| run.awaited_calls().any(|id| input.has_result(id));
        let meant = runs.iter().position(is_answered).unwrap_or(0);
        Ok(runs.into_iter().nth(meant))
    }

    fn start(&self, input: &Input, message: &str, context: CallContext) -> Result<RunEvents> {
        let profile = self.runtime.profile(&self.agent)?;
        // A router may pick an agent with an input schema.
        let may_be_data = profile.is_router() && message.parse::<Json>().is_ok();
        let takes_text = profile.input_schema().is_none() && !may_be_data;
        // It comes from the caller, so it has no place in the operator's prompt.
        let text = match takes_text && !input.context.is_empty() {
            true => format!(
                "Context from the application:\n{}\n{message}",
                input.context
            ),
            false => message.to_owned(),
        };
        let run = self
            .runtime
            .run(&self.agent, text)
            .callers_tools(input.tools.clone());
        let surface = input.action.iter().filter_map(Action::own_surface);
        let run = surface.fold(run, AgentRun::about);
        let run = run.context(context.with_value("ag_ui", &input.for_hooks));
        Ok(run.thread(&input.thread_id).id(&input.run_id).stream())
    }
}

/// A resume answers every open interrupt of the run, and no other.
fn check_answers(run: &SuspendedRun, answers: &[Answer]) -> Result<()> {
    if !answers
        .iter()
        .all(|answer| run.waits_for(&answer.interrupt_id))
    {
        return Err(unknown_interrupt());
    }
    let has_expired = |answer: &Answer| run.approvals().all(|one| one.id() != answer.interrupt_id);
    let mut resolved = answers.iter().filter(|answer| !answer.is_cancelled());
    if let Some(Answer { interrupt_id, .. }) = resolved.find(|answer| has_expired(answer)) {
        let message = format!("the interrupt {interrupt_id} has expired; send it as `cancelled`");
        return Err(Error::new(ErrorKind::ApprovalNotFound, message));
    }
    // Without any answer, one that the operator has decided holds the thread too.
    let open = run
        .approvals()
        .filter(|open| answers.is_empty() || open.state() == ApprovalState::Pending);
    let open: Vec<_> = open.collect();
    match open.iter().find(|open| {
        answers
            .iter()
            .all(|answer| answer.interrupt_id != open.id())
    }) {
        Some(unanswered) => {
            let ids: Vec<_> = open.iter().map(|approval| approval.id()).collect();
            Err(unanswered.required(format!(
                "this thread waits; `resume` must resolve or cancel each of the interrupts {}",
                ids.join(", ")
            )))
        }
        None => Ok(()),
    }
}

fn no_call_waits() -> Error {
    let message = "no call of this thread waits for a result: it was answered already, has expired, \
                   or never was; send a message of the user's";
    Error::new(ErrorKind::InvalidArguments, message)
}

fn unknown_interrupt() -> Error {
    let message = "no run of this thread waits for that interrupt: it was resumed already, has \
                   expired, or never was";
    Error::new(ErrorKind::ApprovalNotFound, message)
}
