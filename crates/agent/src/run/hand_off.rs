//! A router's hand-off is a call of `agent:NAME`, so that it is no way around the policy on that.
//!
//! The call ends at a stand-in. The agent then runs outside it, with the router's events and thread.

use std::ops::ControlFlow;
use std::sync::Arc;

use toolrack_core::{
    ApprovalState, Approvals, CallContext, Error, ErrorKind, Json, Output, Result, Tool, ToolSet,
};

use super::job::Job;
use super::stand_in::{Passed, stand_in};
use super::{Slot, State, schemas};
use crate::signature::Signature;
use crate::{Profile, ToolUse};

pub(crate) fn stand_ins<'a>(agents: impl IntoIterator<Item = &'a Profile>) -> Vec<Arc<dyn Tool>> {
    let stand_in_for = |agent: &Profile| {
        let definition = Signature::of(agent).definition.with_read_only(true);
        stand_in(&agent.name, definition)
    };
    agents.into_iter().map(stand_in_for).collect()
}

impl Job<'_> {
    /// Gives the input for `agent`, unless a hook has answered in its place.
    pub(super) async fn hand_off(
        &self,
        routes: &ToolSet,
        agent: &Profile,
        input: Json,
        state: &mut State,
        context: &CallContext,
    ) -> Result<ControlFlow<Output, Json>> {
        let input = match schemas::checked_input(agent, input)? {
            input if agent.input.is_some() => input,
            input => Json::new(&schemas::as_text(&input))?,
        };
        self.claim(state).await?;
        // The call path looks for a decision only while the policy asks for one.
        let mut decisions = state.waits().into_iter().map(|(_, approval)| approval);
        if decisions.any(|it| it.is_none_or(|it| it.state() == ApprovalState::Denied)) {
            let message = format!(
                "{} was not run: its approval was denied, or has expired",
                agent.title()
            );
            return Err(Error::new(ErrorKind::PermissionDenied, message));
        }
        state.calls.clear();

        let call = ToolUse::new(format!("route_{}", state.opening.key), &agent.name, "");
        let (signature, passed) = (Signature::of(agent), Passed::for_call(call.id()));
        let of_call = context.clone().with_call_id(call.id());
        let of_call = of_call.with_extension(Arc::clone(&passed));
        let error = match routes
            .call_with(&agent.name, signature.arguments_for(input), of_call)
            .await
        {
            Ok(answer) => {
                return Ok(match passed.take() {
                    Some((_, arguments)) => ControlFlow::Continue(signature.input_in(&arguments)),
                    None => ControlFlow::Break(answer),
                });
            }
            Err(error) => error,
        };
        let asked = error
            .approval_id()
            .filter(|_| error.kind() == ErrorKind::ApprovalRequired);
        let Some((approval_id, store)) = asked.map(String::from).zip(self.handle.store()) else {
            return Err(error);
        };
        let approval = Some(Box::new(Approvals::new(store).get(&approval_id).await?));
        state.calls.push((
            call,
            Slot::Waiting {
                approval_id,
                approval,
            },
        ));
        Err(self.suspend(state, context).await?)
    }
}
