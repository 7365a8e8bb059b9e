//! The loop: ask the model, make its calls, and ask again.

use std::sync::Arc;
use std::time::Duration;

use toolrack_core::{CallContext, Error, ErrorKind, Json, Output, Result, Run};
use toolrack_formats::ViewOptions;

use super::answer::Question;
use super::calls::Calls;
use super::job::Job;
use super::toolbox::Toolbox;
use super::{Frame, State, schemas};
use crate::stored::{Thread, Window};
use crate::{AgentSkills, AssistantMessage, Message, ModelRequest, RunEventKind, SuspendedRun};

const UNFINISHED: &str = "OUTCOME_UNKNOWN: the call has given no result; it may have run";
const WAITING: &str = "APPROVAL_REQUIRED: the call waits for approval";
const HANDED_OVER: &str = "The call is the application's to make, and it has given no result.";

/// One attempt at a job.
struct Attempt<'a> {
    job: &'a Job<'a>,
    /// What the run's calls carry.
    context: CallContext,
    system: Option<String>,
    thread: Option<Thread>,
    /// The thread's other turns, as they were when the attempt began.
    history: Window,
    /// Which of the results' images the model is sent.
    view: ViewOptions,
}

impl Job<'_> {
    pub(super) async fn attempt(&self, run: Run, input: Json, mut state: State) -> Result<Output> {
        let given_up = self.reporter.given_up.lock().take();
        if let Some(retry) = given_up {
            self.reporter.tell(retry).await;
        }
        let result = self.work(&run, input, &mut state).await;
        result.map_err(|reason| {
            *self.reporter.given_up.lock() = Some(RunEventKind::Retry {
                step: state.steps + 1,
                reason: reason.clone(),
                delay: Duration::ZERO,
            });
            let has_calls = |message: &Message| matches!(message, Message::ToolResults(_));
            match !state.calls.is_empty() || state.messages.iter().any(has_calls) {
                true => reason.after_work(),
                false => reason,
            }
        })
    }

    async fn work(&self, run: &Run, input: Json, state: &mut State) -> Result<Output> {
        if !state.has_begun() {
            // A hook may have changed it.
            let input = schemas::checked_input(self.profile, input)?;
            state.messages.push(Message::User(schemas::as_text(&input)));
        }
        let toolbox = Toolbox::new(&self.tools, self.callers_tools, self.profile)?;
        let mut attempt = self.prepare(run, state).await?;
        // Last, so that a run which cannot go on here stays in the store.
        self.claim(state).await?;
        attempt.tell_what_is_left_out().await;
        attempt.steps(state, toolbox).await
    }

    async fn prepare(&self, run: &Run, state: &State) -> Result<Attempt<'_>> {
        let (profile, opening) = (self.profile, &state.opening);
        let skills = match profile.is_task {
            true => AgentSkills::default(),
            false => {
                AgentSkills::for_run(self.handle, &self.tools, opening.skill.as_deref()).await?
            }
        };
        let sections = [
            profile.prompt.clone(),
            skills.prompt(opening.skill.is_some()),
            profile.output.as_ref().map(schemas::instruction),
        ];
        let system = sections
            .into_iter()
            .flatten()
            .reduce(|all, next| all + "\n\n" + &next);

        let caller = run.context().caller();
        let mut thread = opening
            .thread
            .as_deref()
            .map(|id| Thread::new(self.handle, self.router.unwrap_or(profile), caller, id))
            .transpose()?;
        let conversation = run.context().conversation().cloned().unwrap_or_default();
        let history = match &mut thread {
            Some(thread) => thread.open(profile, &opening.key, conversation).await?,
            None => Window::default(),
        };
        // A run that waited goes on even in a full thread, since its calls have been decided.
        if state.calls.is_empty() {
            thread.iter().try_for_each(Thread::check_room)?;
        }
        let context = run.nested_context().with_extension(Frame {
            agent: self.tools.agent().to_owned(),
            depth: self.depth,
            skills,
            usage: Arc::clone(&self.reporter.usage),
        });
        Ok(Attempt {
            job: self,
            context,
            system,
            thread,
            history,
            view: profile.limits.view.clone(),
        })
    }
}

impl Attempt<'_> {
    async fn steps(&mut self, state: &mut State, mut toolbox: Toolbox) -> Result<Output> {
        let Job {
            profile, reporter, ..
        } = *self.job;
        toolbox.refresh(self.history.messages().chain(&state.messages))?;
        loop {
            if !state.calls.is_empty() {
                // Should the run die among its calls, the thread still knows that they were made.
                self.record(state, UNFINISHED).await?;
                let calls = Calls {
                    handle: self.job.handle,
                    tools: &self.job.tools,
                    reporter,
                    toolbox: &toolbox,
                    context: &self.context,
                };
                let max_concurrent = profile.limits.max_concurrent_calls;
                calls.make(&mut state.calls, max_concurrent).await;
                if !state.waits().is_empty() {
                    self.record(state, WAITING).await?;
                    return Err(self.job.suspend(state, &self.context).await?);
                }
                calls.tell_caller(&mut state.calls).await;
                if state.awaited_calls().next().is_some() {
                    self.record(state, HANDED_OVER).await?;
                    SuspendedRun::save(self.job.handle, state, &self.context, &profile.limits)
                        .await?;
                    return Ok(Output::empty());
                }
                state.messages.push(state.results(UNFINISHED));
                state.calls.clear();
                self.record(state, UNFINISHED).await?;
                if state.is_closing {
                    return Ok(Output::empty());
                }
                toolbox.refresh(&state.messages)?;
            }

            let answer = self.ask(state, &toolbox).await?;
            let step = state.steps + 1;
            if !answer.tool_uses().is_empty() {
                self.check_may_call(step)?;
                state.begin_calls(answer);
                state.steps = step;
                continue;
            }
            let problem = match schemas::output(profile, answer.text()) {
                Ok(output) => {
                    state.messages.push(Message::Assistant(spoken(answer)));
                    self.record(state, UNFINISHED).await?;
                    return Ok(output);
                }
                Err(problem) => problem,
            };
            let message = format!(
                "the answer of {} misses its schema: {problem}",
                profile.title()
            );
            let reason = Error::new(ErrorKind::ModelError, message);
            if state.repairs >= profile.limits.max_repairs {
                return Err(reason);
            }
            reporter.retry(step, reason, Duration::ZERO).await;
            state.repairs += 1;
            state.messages.push(Message::Assistant(spoken(answer)));
            state.messages.push(Message::User(format!(
                "That answer does not fit the schema: {problem}. Answer again, with only the JSON."
            )));
        }
    }

    /// A request that the vendor refuses is made smaller. Otherwise one stored turn, or a history
    /// past the model's context, would fail every later run of its thread.
    async fn ask(&mut self, state: &State, toolbox: &Toolbox) -> Result<AssistantMessage> {
        let Job {
            profile, reporter, ..
        } = *self.job;
        let (model, step) = (&**profile.model()?, state.steps + 1);
        toolbox.check_fits(model)?;
        loop {
            let request = self.request(state, toolbox);
            let question = Question {
                model,
                request: &request,
                step,
                limits: &profile.limits,
                reporter,
            };
            let failure = match question.ask().await {
                Ok(answer) => return Ok(answer),
                Err(failure) => failure,
            };
            let reason = failure.error().clone();
            if !failure.is_unfit() || !self.send_less_than(&request) {
                return Err(reason);
            }
            reporter.retry(step, reason, Duration::ZERO).await;
            self.tell_what_is_left_out().await;
        }
    }

    fn request(&self, state: &State, toolbox: &Toolbox) -> ModelRequest {
        let messages = self.history.messages().chain(&state.messages).cloned();
        let mut request = ModelRequest::new(messages).with_tools(toolbox.offered());
        for message in &mut request.messages {
            if let Message::ToolResults(results) = message {
                for result in results {
                    result.cap_images(&self.view);
                }
            }
        }
        if let Some(system) = &self.system {
            request = request.with_system(system);
        }
        match self.job.profile.output_schema() {
            Some(schema) => request.with_output_schema(schema),
            None => request,
        }
    }

    /// Says whether anything was left to take out.
    fn send_less_than(&mut self, refused: &ModelRequest) -> bool {
        if self.history.shorten_all() {
            return true;
        }
        if refused.messages().iter().any(Message::has_images) {
            self.view = self.view.clone().max_images(0);
            return true;
        }
        self.history.halve()
    }

    async fn tell_what_is_left_out(&self) {
        let (turns, shortened) = (self.history.left_out, self.history.shortened);
        if turns + shortened > 0 {
            let event = RunEventKind::TurnsLeftOut { turns, shortened };
            self.job.reporter.tell(event).await;
        }
    }

    /// Calls are made only if the model will get to read their results, and the thread to keep them.
    fn check_may_call(&self, step: u32) -> Result<()> {
        let profile = self.job.profile;
        let (title, limit) = (profile.title(), profile.limits.max_steps);
        if profile.is_task {
            let message = format!("the model asked for a tool, and {title} has none");
            return Err(Error::new(ErrorKind::ModelError, message));
        }
        if step >= limit {
            let message = format!("{title} gave no answer within its `max_steps` of {limit}");
            return Err(Error::new(ErrorKind::LimitExceeded, message));
        }
        self.thread.iter().try_for_each(Thread::check_room)
    }

    /// Writes the run to its thread, with `note` for each call that has no result.
    async fn record(&mut self, state: &mut State, note: &str) -> Result<()> {
        let Some(thread) = &mut self.thread else {
            return Ok(());
        };
        let key = state.opening.key.clone();
        let turn = |is_taken: &dyn Fn(&str) -> bool| {
            state.rename_due_calls(is_taken);
            let mut messages = state.messages.clone();
            messages.extend((!state.calls.is_empty()).then(|| state.results(note)));
            messages
        };
        thread.record(&key, turn).await
    }
}

/// Vendors refuse a history with an empty message in it.
fn spoken(mut answer: AssistantMessage) -> AssistantMessage {
    if answer.text.trim().is_empty() {
        "(no answer)".clone_into(&mut answer.text);
    }
    answer
}
