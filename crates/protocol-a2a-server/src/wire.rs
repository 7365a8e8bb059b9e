//! A stored task in the protocol's types.

use std::time::{Duration, UNIX_EPOCH};

use a2a::{
    Artifact, Message, Part, Role, StreamResponse, TaskArtifactUpdateEvent, TaskState, TaskStatus,
    TaskStatusUpdateEvent,
};
use toolrack_core::Json;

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
    a2a::Task {
        id: task.id.clone(),
        context_id: task.context_id.clone(),
        status: status(task),
        artifacts: has_answer.then(|| vec![artifact(task, 0)]),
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
pub(crate) fn artifact_update(task: &Task, sent: usize) -> StreamResponse {
    StreamResponse::ArtifactUpdate(TaskArtifactUpdateEvent {
        task_id: task.id.clone(),
        context_id: task.context_id.clone(),
        artifact: artifact(task, sent),
        append: Some(sent > 0),
        last_chunk: Some(task.state == State::Completed),
        metadata: None,
    })
}

fn artifact(task: &Task, sent: usize) -> Artifact {
    let part = match &task.answer.data {
        Some(data) => data_part(data),
        None => Part::text(task.answer.text.get(sent..).unwrap_or_default()),
    };
    Artifact {
        artifact_id: "answer".to_owned(),
        name: Some("answer".to_owned()),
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
        state: match task.state {
            State::Working => TaskState::Working,
            State::InputRequired => TaskState::InputRequired,
            State::Completed => TaskState::Completed,
            State::Failed => TaskState::Failed,
            State::Rejected => TaskState::Rejected,
            State::Canceled => TaskState::Canceled,
        },
        message: message.map(|message| of_task(message, task)),
        timestamp: Some((UNIX_EPOCH + Duration::from_millis(task.changed_at_ms)).into()),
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
