//! Asks a 2026-07-28 caller, by answering its call with `input_required`.
//!
//! The call goes on in the background, and the request that brings the answer takes it over. So
//! all rounds are one call, and the tool runs once.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use serde_json::json;
use tokio::sync::{mpsc, oneshot};
use toolrack_core::{Answer, Answerer, CallContext, Json, Output, Question, Result, ToolSet};
use toolrack_mcp_wire::names::code;

use crate::reply::Reply;
use crate::request::{Request, STATE_PREFIX};
use crate::sink::Sink;

/// The name of a round's one question.
const KEY: &str = "question";

type Asked = (Question, oneshot::Sender<Answer>);

/// One session's calls that wait for an answer.
#[derive(Default)]
pub(crate) struct Rounds {
    /// By tool and `requestState`.
    paused: Mutex<HashMap<(String, String), Paused>>,
    played: AtomicU64,
}

struct Paused(Running, oneshot::Sender<Answer>);

/// A call that may outlast its request. Dropping it cancels the call.
pub(crate) struct Running {
    outcome: BoxFuture<'static, Result<Output>>,
    questions: mpsc::Receiver<Asked>,
    /// That of the request which has the call now.
    progress_token: Arc<Mutex<Option<Json>>>,
}

impl Running {
    pub(crate) fn new(
        tools: &ToolSet,
        request: &Request,
        context: CallContext,
        sink: &Sink,
    ) -> Self {
        let (asking, questions) = mpsc::channel(1);
        let progress_token = Arc::<Mutex<Option<Json>>>::default();
        let (sink, token) = (sink.clone(), Arc::clone(&progress_token));
        let context = context
            .with_answerer(NextRound(asking))
            .on_progress(move |progress| sink.report(token.lock().as_ref(), &progress));
        let (tools, name, arguments) = (tools.clone(), request.tool(), request.arguments());
        Self {
            outcome: async move { tools.call_with(&name, arguments, context).await }.boxed(),
            questions,
            progress_token,
        }
    }
}

impl Rounds {
    /// Starts or resumes the call of `request`, and gives its outcome, or else the reply to send in
    /// place of that. While `limit` calls are paused, questions are dismissed.
    pub(crate) async fn play(
        &self,
        request: &Request,
        start: impl FnOnce() -> Running,
        limit: usize,
    ) -> Result<Result<Output>, Reply> {
        let mut call = match request.state() {
            Some(state) => self.resume(request, state)?,
            None => start(),
        };
        *call.progress_token.lock() = request.progress_token();
        loop {
            let (question, answer) = tokio::select! {
                biased;
                outcome = &mut call.outcome => return Ok(outcome),
                Some(asked) = call.questions.recv() => asked,
            };
            let mut paused = self.paused.lock();
            if paused.len() >= limit {
                paused.retain(|_, Paused(_, answer)| !answer.is_closed());
            }
            if paused.len() < limit {
                // A task of its own keeps the call's deadlines running.
                let (task, outcome) = call.outcome.remote_handle();
                tokio::spawn(task);
                call.outcome = outcome.boxed();
                *call.progress_token.lock() = None;
                let round = self.played.fetch_add(1, Ordering::Relaxed);
                let state = format!("{STATE_PREFIX}{round}");
                let result = json!({
                    "resultType": "input_required",
                    "inputRequests": {KEY: {"method": super::METHOD, "params": super::params(&question)}},
                    "requestState": state,
                });
                paused.insert((request.tool(), state), Paused(call, answer));
                return Err(request.reply(Ok(result.into())));
            }
        }
    }

    /// Hands the answer in `request` to the call that waits for it. A state is good once.
    fn resume(&self, request: &Request, state: String) -> Result<Running, Reply> {
        let Some(Paused(call, answer)) = self.paused.lock().remove(&(request.tool(), state)) else {
            let message = "no call of this tool waits under this `requestState`; nothing more ran";
            return Err(request.refuse(code::INVALID_PARAMS, message));
        };
        let responses = request.params.get_object("inputResponses");
        let _ = answer.send(super::answer(responses.and_then(|it| it.get_object(KEY))));
        Ok(call)
    }
}

struct NextRound(mpsc::Sender<Asked>);

#[toolrack_core::async_trait]
impl Answerer for NextRound {
    async fn answer(&self, question: &Question) -> Result<Answer> {
        let (answer, answered) = oneshot::channel();
        let _ = self.0.send((question.clone(), answer)).await;
        Ok(answered.await.unwrap_or(Answer::Dismissed))
    }
}
