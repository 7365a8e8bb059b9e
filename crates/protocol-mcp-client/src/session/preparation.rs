//! Tells a server what its next call needs. From 2026-07-28 the call says that itself.

use std::time::Duration;

use serde_json::json;
use tokio::time::{sleep, timeout};
use toolrack_core::{Answer, JsonObject, LogLevel, Question, QuestionKind, Run};
use toolrack_mcp_wire::names::Era;
use toolrack_mcp_wire::{encode, questions};

use super::{Request, Session};
use crate::link::Failure;
use crate::offer::Roots;

/// How long a call waits for the server to take a log level, or to ask for the new roots.
const PATIENCE: Duration = Duration::from_secs(2);

/// Nothing says when a server has applied the roots that it was given.
const TIME_TO_APPLY: Duration = Duration::from_millis(100);

impl Session {
    pub(crate) fn needs_preparation(&self, run: &Run) -> bool {
        self.era == Era::Legacy
            && (run.context().log_level().is_some() || self.settings().roots == Roots::Callers)
    }

    pub(crate) async fn prepare(&self, run: &Run) -> Result<(), Failure> {
        if let Some(level) = run.context().log_level() {
            self.log_down_to(level).await;
        }
        let has_asked = self.state().roots.given.lock().is_some();
        match has_asked {
            true => self.give_roots_of(run).await,
            false => Ok(()),
        }
    }

    /// The level only falls, since other callers may want what this one does not.
    async fn log_down_to(&self, level: LogLevel) {
        let mut known = self.log_level.lock().await;
        if known.is_none_or(|known| level < known) && self.capabilities.has("logging") {
            let params = JsonObject::new().with("level", json!(level));
            let request = Request {
                extra: Some(&params),
                ..Request::new("logging/setLevel")
            };
            *known = Some(level);
            drop(self.send(&request, PATIENCE).await);
        }
    }

    async fn give_roots_of(&self, run: &Run) -> Result<(), Failure> {
        let (state, settings) = (self.state(), self.settings());
        let question = Question::new(QuestionKind::Roots, JsonObject::new());
        let answer = run.ask(question.with_server(&settings.name, None)).await;
        let wanted = questions::result_of(QuestionKind::Roots, answer.unwrap_or(Answer::Declined));
        let (wanted, roots) = (wanted.unwrap_or_default(), &state.roots);

        let _changing = roots.changing.lock().await;
        let (given, _) = roots.given.lock().clone().unwrap_or_default();
        let is_same = given.get("roots") == wanted.get("roots");
        // A server may keep its old folders if the new ones do not suit it.
        if !is_same && (!roots.are_empty() || !state.peer.calls(None).is_empty()) {
            let problem = "it has been given other roots";
            if settings.common.reconnect {
                state.liveness.retire(problem);
            }
            return Err(Failure::NotSent(problem.to_owned()));
        }
        *roots.given.lock() = Some((wanted, run.context().caller().map(String::from)));
        if is_same {
            return Ok(());
        }
        let fetched = roots.fetched.notified();
        let notice = encode::notification("notifications/roots/list_changed", JsonObject::new());
        let told = async { self.link.notify(notice).await.map(|()| fetched) };
        if let Ok(Ok(fetched)) = timeout(PATIENCE, told).await
            && timeout(PATIENCE, fetched).await.is_ok()
        {
            sleep(TIME_TO_APPLY).await;
        }
        Ok(())
    }
}
