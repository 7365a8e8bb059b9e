//! `ListTasks`

use std::collections::BTreeSet;

use a2a::{A2AError, ListTasksRequest, ListTasksResponse, TaskState};
use toolrack_core::Json;

use crate::operations::{Answer, Caller, internal};
use crate::task::Task;
use crate::wire;

const DEFAULT_PAGE_SIZE: i32 = 50;
const MAX_PAGE_SIZE: i32 = 100;

/// When a task last changed its state, and its id. A page's token is that of its last task.
type Position = (u64, String);

impl Caller {
    /// The newest first. A page ends early once it has `max_message_bytes`.
    pub(crate) async fn list(
        &self,
        request: &ListTasksRequest,
        history_length: Option<usize>,
    ) -> Answer<ListTasksResponse> {
        let page_size = request.page_size.unwrap_or(DEFAULT_PAGE_SIZE);
        if !(1..=MAX_PAGE_SIZE).contains(&page_size) {
            let problem = format!("`pageSize` is 1 to {MAX_PAGE_SIZE}");
            return Err(A2AError::invalid_params(problem));
        }
        let token = request.page_token.as_deref().filter(|it| !it.is_empty());
        let start = token.map(position_in).transpose()?;
        let max_bytes = self.server.settings.max_message_bytes;
        let _room = self.hold(max_bytes)?;

        let (mut total_size, mut rest) = (0, BTreeSet::new());
        let found = self.tasks.each(|task| {
            if matches(request, &task) {
                total_size += 1;
                rest.insert((task.changed_at_ms, task.id));
            }
        });
        found.await.map_err(internal)?;
        rest.retain(|position| start.as_ref().is_none_or(|start| position < start));

        let (mut tasks, mut bytes, mut token) = (Vec::new(), 0, String::new());
        while tasks.len() < page_size as usize
            && bytes < max_bytes
            && let Some((changed_at_ms, id)) = rest.pop_last()
        {
            token = format!("{changed_at_ms}.{id}");
            // It may have expired or changed meanwhile.
            let task = self.tasks.get(&id).await.map_err(internal)?;
            let Some(task) = task.filter(|task| matches(request, task)) else {
                continue;
            };
            let mut task = wire::task(&task, history_length);
            let has_artifacts = request.include_artifacts == Some(true);
            task.artifacts = has_artifacts.then(|| task.artifacts.unwrap_or_default());
            bytes += Json::new(&task).map_err(internal)?.as_str().len();
            tasks.push(task);
        }
        Ok(ListTasksResponse {
            tasks,
            next_page_token: if rest.is_empty() {
                String::new()
            } else {
                token
            },
            page_size,
            total_size,
        })
    }
}

/// ProtoJSON writes an absent filter as an empty one.
fn matches(request: &ListTasksRequest, task: &Task) -> bool {
    let context = request.context_id.as_ref().filter(|id| !id.is_empty());
    let state = request
        .status
        .as_ref()
        .filter(|it| **it != TaskState::Unspecified);
    let since = request
        .status_timestamp_after
        .map(|it| it.timestamp_millis());
    context.is_none_or(|id| *id == task.context_id)
        && state.is_none_or(|state| *state == wire::state(task.state))
        && since.is_none_or(|since| i128::from(task.changed_at_ms) >= since.into())
}

fn position_in(token: &str) -> Answer<Position> {
    let parts = token.split_once('.');
    let position = parts.and_then(|(time, id)| Some((time.parse().ok()?, id.to_owned())));
    position.ok_or_else(|| A2AError::invalid_params("`pageToken` is none that this server gave"))
}
