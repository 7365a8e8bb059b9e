//! `toolrack run` and `toolrack resume`

use std::time::Duration;

use futures_util::StreamExt;
use toolrack_agent::{RunEventKind, RunEvents, RuntimeExt};
use toolrack_config::Scope;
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
    if invocation.has_lone_server {
        let message = "a run needs a config file with a model; leave `--url` out";
        return Err(Error::new(ErrorKind::InvalidArguments, message));
    }
    let input = match options.input.as_str() {
        "-" => unless_stopped(invocation.stop, read_stdin("the input")).await?,
        text => text.to_owned(),
    };
    if input.trim().is_empty() {
        let message = "the input is empty; say what the agent is to do";
        return Err(Error::new(ErrorKind::InvalidArguments, message));
    }
    follow(invocation, &options.name, |runtime, context| {
        let mut run = runtime.run(&options.name, input).context(context);
        if let Some(thread) = &options.thread {
            run = run.thread(thread);
        }
        if let Some(skill) = &options.skill {
            run = run.skill(skill);
        }
        run.stream()
    })
    .await
}

pub(super) async fn resume(invocation: &Invocation<'_>, Resume { id }: &Resume) -> Result<()> {
    let completing = async { invocation.config.approvals().await?.complete_id(id).await };
    let id = &unless_stopped(invocation.stop, completing).await?;
    let run = unless_stopped(invocation.stop, invocation.config.suspended_run(id)).await?;
    follow(invocation, run.agent(), |runtime, context| {
        runtime.resume(id).context(context).stream()
    })
    .await
}

/// Starts what `agent` needs, and shows the run that `launch` makes.
async fn follow(
    invocation: &Invocation<'_>,
    agent: &str,
    launch: impl FnOnce(&Runtime, CallContext) -> RunEvents,
) -> Result<()> {
    if invocation
        .options
        .agent
        .as_deref()
        .is_some_and(|other| other != agent)
    {
        let message = format!(
            "this is a run of `{}`; leave `--agent` out",
            agent.escape_debug()
        );
        return Err(Error::new(ErrorKind::InvalidArguments, message));
    }
    let plan = invocation.plan(&Scope::run(agent)).await?;
    let job = async |runtime: &Runtime| {
        let context = at_terminal(invocation);
        let transcript = Transcript::new(runtime.profile(agent)?.output_schema().is_some());
        show(invocation, launch(runtime, context), transcript).await
    };
    invocation
        .with_runtime(plan.wait_for_optional(true), job)
        .await
}

async fn show(
    invocation: &Invocation<'_>,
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
