//! A stored task in the protocol's types.

use std::time::{Duration, UNIX_EPOCH};

use a2a::{
    Artifact, Message, Part, Role, StreamResponse, TaskArtifactUpdateEvent, TaskState, TaskStatus,
    TaskStatusUpdateEvent,
};
use toolrack_core::Json;
use toolrack_protocol_a2ui::Surface;

use crate::a2ui;
use crate::task::{State, Task};

/// With at most `history_length` of its latest messages.
pub(crate) fn task(task: &Task, history_length: Option<usize>) -> a2a::Task {
    let older = task
        .history
        .len()
        .saturating_sub(history_length.unwrap_or(usize::MAX));
    let history = task.history[older..]
        .iter()
        .filter_map(|message| message.parse().ok());
    let history: Vec<_> = history.map(|message| of_task(message, task)).collect();
    let has_answer = task.state == State::Completed || !task.answer.text.is_empty();
    let answer = has_answer.then(|| answer(task, 0));
    let artifacts = Vec::from_iter(answer.into_iter().chain(task.surfaces.iter().map(shown)));
    a2a::Task {
        id: task.id.clone(),
        context_id: task.context_id.clone(),
        status: status(task),
        artifacts: (!artifacts.is_empty()).then_some(artifacts),
        history: (!history.is_empty()).then_some(history),
        metadata: None,
    }
}

pub(crate) fn status_update(task: &Task) -> StreamResponse {
    StreamResponse::StatusUpdate(TaskStatusUpdateEvent {
        task_id: task.id.clone(),
        context_id: task.context_id.clone(),
        status: status(task),
        metadata: None,
    })
}

/// The answer from the byte `sent` on.
pub(crate) fn answer_update(task: &Task, sent: usize) -> StreamResponse {
    artifact_update(
        task,
        answer(task, sent),
        sent > 0,
        task.state == State::Completed,
    )
}

pub(crate) fn surface_update(task: &Task, surface: &Surface) -> StreamResponse {
    artifact_update(task, shown(surface), false, true)
}

fn artifact_update(task: &Task, artifact: Artifact, append: bool, is_last: bool) -> StreamResponse {
    StreamResponse::ArtifactUpdate(TaskArtifactUpdateEvent {
        task_id: task.id.clone(),
        context_id: task.context_id.clone(),
        artifact,
        append: Some(append),
        last_chunk: Some(is_last),
        metadata: None,
    })
}

fn answer(task: &Task, sent: usize) -> Artifact {
    let part = match &task.answer.data {
        Some(data) => data_part(data),
        None => Part::text(task.answer.text.get(sent..).unwrap_or_default()),
    };
    artifact("answer", "answer", part)
}

fn shown(surface: &Surface) -> Artifact {
    artifact(surface.id(), "surface", a2ui::part(surface))
}

fn artifact(id: &str, name: &str, part: Part) -> Artifact {
    Artifact {
        artifact_id: id.to_owned(),
        name: Some(name.to_owned()),
        description: None,
        parts: vec![part],
        metadata: None,
        extensions: None,
    }
}

fn status(task: &Task) -> TaskStatus {
    let message = task.notice.as_ref().map(|notice| Message {
        message_id: format!("{}-{}", task.id, task.changes),
        ..Message::new(
            Role::Agent,
            vec![Part::text(&notice.text), data_part(&notice.data)],
        )
    });
    TaskStatus {
        state: state(task.state),
        message: message.map(|message| of_task(message, task)),
        timestamp: Some((UNIX_EPOCH + Duration::from_millis(task.changed_at_ms)).into()),
    }
}

pub(crate) fn state(state: State) -> TaskState {
    match state {
        State::Working => TaskState::Working,
        State::InputRequired => TaskState::InputRequired,
        State::Completed => TaskState::Completed,
        State::Failed => TaskState::Failed,
        State::Rejected => TaskState::Rejected,
        State::Canceled => TaskState::Canceled,
    }
}

fn of_task(message: Message, task: &Task) -> Message {
    Message {
        task_id: Some(task.id.clone()),
        context_id: Some(task.context_id.clone()),
        ..message
    }
}

/// JSON that the protocol's types cannot hold, such as a number of 30 digits, goes as text.
fn data_part(data: &Json) -> Part {
    let held = data.parse().ok().filter(|_| !data.would_round());
    let part = held.map_or_else(|| Part::text(data.as_str()), Part::data);
    part.with_media_type("application/json")
}
