//! `toolrack run` and `toolrack resume`

use std::time::Duration;

use futures_util::StreamExt;
use toolrack_agent::{AgentRun, Profile, RunEventKind, RunEvents, RuntimeExt};
use toolrack_config::{DEFAULT_AGENT, Scope};
use toolrack_core::{CallContext, Error, ErrorKind, Result, Runtime};

use super::Invocation;
use super::request::at_terminal;
use crate::arguments::read_stdin;
use crate::options::{Resume, Run};
use crate::render::Transcript;
use crate::signals::unless_stopped;
use crate::terminal::{self, Prompt, Screen};

/// How long a reader has for each of the last events, after a signal.
const LAST_EVENT_TIMEOUT: Duration = Duration::from_secs(2);

pub(super) async fn start(invocation: &Invocation<'_>, options: &Run) -> Result<()> {
    let (name, input) = (&options.name, input(invocation, &options.input).await?);
    check_agent_flag(invocation, name)?;
    if invocation.config.has_task(name) {
        if options.thread.is_some() || options.skill.is_some() {
            let message = "a task is one model call; leave `--thread` and `--skill` out";
            return Err(Error::new(ErrorKind::InvalidArguments, message));
        }
        return follow(invocation, &Scope::task(name), |runtime, context| {
            let task = runtime.task(name)?;
            let run = runtime.run_task(DEFAULT_AGENT, &task, input);
            Ok((run.context(context).stream(), task.profile().clone()))
        })
        .await;
    }
    follow(invocation, &Scope::run(name), |runtime, context| {
        let run = runtime.run(name, input).context(context);
        let run = options.thread.iter().fold(run, AgentRun::thread);
        let run = options.skill.iter().fold(run, AgentRun::skill);
        Ok((run.stream(), runtime.profile(name)?))
    })
    .await
}

pub(super) async fn resume(invocation: &Invocation<'_>, Resume { id }: &Resume) -> Result<()> {
    let completing = async { invocation.config.approvals().await?.complete_id(id).await };
    let id = &unless_stopped(invocation.stop, completing).await?;
    let run = unless_stopped(invocation.stop, invocation.config.suspended_run(id)).await?;
    check_agent_flag(invocation, run.agent())?;
    follow(invocation, &Scope::run(run.agent()), |runtime, context| {
        Ok((
            runtime.resume(id).context(context).stream(),
            runtime.profile(run.agent())?,
        ))
    })
    .await
}

pub(super) async fn input(invocation: &Invocation<'_>, given: &str) -> Result<String> {
    if invocation.has_lone_server {
        let message = "a run needs a config file with a model; leave `--url` out";
        return Err(Error::new(ErrorKind::InvalidArguments, message));
    }
    let input = match given {
        "-" => unless_stopped(invocation.stop, read_stdin("the input")).await?,
        text => text.to_owned(),
    };
    if input.trim().is_empty() {
        let message = "the input is empty; say what the agent is to do";
        return Err(Error::new(ErrorKind::InvalidArguments, message));
    }
    Ok(input)
}

pub(super) fn check_agent_flag(invocation: &Invocation<'_>, name: &str) -> Result<()> {
    if invocation
        .options
        .agent
        .as_ref()
        .is_none_or(|flag| flag == name)
    {
        return Ok(());
    }
    let message = format!(
        "this is a run of `{}`; leave `--agent` out",
        name.escape_debug()
    );
    Err(Error::new(ErrorKind::InvalidArguments, message))
}

/// Starts `scope`, and shows the run that `launch` makes.
async fn follow(
    invocation: &Invocation<'_>,
    scope: &Scope,
    launch: impl FnOnce(&Runtime, CallContext) -> Result<(RunEvents, Profile)>,
) -> Result<()> {
    let plan = invocation.plan(scope).await?;
    let job = async |runtime: &Runtime| {
        let (events, profile) = launch(runtime, at_terminal(invocation))?;
        show(invocation, runtime, events, Transcript::new(&profile)).await
    };
    invocation
        .with_runtime(plan.wait_for_optional(true), job)
        .await
}

async fn show(
    invocation: &Invocation<'_>,
    runtime: &Runtime,
    mut events: RunEvents,
    mut transcript: Transcript,
) -> Result<()> {
    let (screen, mut notes) = (Screen::stdout(), String::new());
    while let Some(event) = events.next().await {
        let text = if invocation.options.json {
            screen.json_line(&serde_json::to_string(&event)?)
        } else {
            notes += &transcript.note(event.kind());
            transcript.answer(event.kind())
        };
        let has_reader = text.is_empty() || deliver(invocation, text).await?;
        // Another call's end must not land in the middle of a question.
        if !Prompt::is_open() {
            terminal::write_stderr(&std::mem::take(&mut notes));
        }
        match event.into_kind() {
            RunEventKind::RunEnd { result, .. } => return result.map(drop),
            _ if !has_reader => break,
            RunEventKind::Routed(ref route) if let Some(agent) = route.answering() => {
                transcript = Transcript::new(&runtime.profile(agent)?);
            }
            _ => {}
        }
    }
    Ok(())
}

/// Whether anyone still reads. After a signal it goes on printing, so that the run's end is told.
async fn deliver(invocation: &Invocation<'_>, text: String) -> Result<bool> {
    let overdue = async {
        invocation.stop.cancelled().await;
        tokio::time::sleep(LAST_EVENT_TIMEOUT).await;
    };
    tokio::select! {
        has_reader = terminal::print_part(text) => has_reader,
        () = overdue => Err(Error::new(ErrorKind::Cancelled, "stopped by a signal")),
    }
}
