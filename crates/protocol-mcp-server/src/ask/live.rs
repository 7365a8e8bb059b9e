//! Asks a caller of a revision before 2026-07-28, by a request in the middle of its call.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use toolrack_core::{Answer, Answerer, Question, Result, async_trait};
use toolrack_mcp_wire::encode;

use crate::session::Session;

pub(crate) struct LiveRequest(pub(crate) Arc<Session>);

#[async_trait]
impl Answerer for LiveRequest {
    async fn answer(&self, question: &Question) -> Result<Answer> {
        let (Some(pending), sink) = (self.0.peer.request(), &self.0.sink) else {
            return Ok(Answer::Dismissed);
        };
        let (params, mut message) = (super::params(question), Vec::new());
        let write = |out: &mut Vec<u8>| encode::raw(out, &[params.as_json().as_str()]);
        encode::request(&mut message, pending.id, super::METHOD, write);
        sink.send(message).await;
        // A person may take any time. The call's own deadline ends the wait.
        let (answer, cancel) = (pin!(pending.answer()), |it| sink.try_send(it));
        let response = pending.follow(answer, Duration::MAX, drop, cancel).await;
        Ok(super::answer(response.and_then(|it| it.ok()?.result())))
    }
}
