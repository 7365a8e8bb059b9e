//! What a run tells its own tools, through the extensions of a call's context.

use std::sync::Arc;

use parking_lot::Mutex;
use toolrack_core::{CallContext, Run};

use super::State;
use crate::{AgentSkills, Usage};

/// The innermost run around a call.
pub(crate) struct Frame {
    pub(crate) agent: String,
    /// How many runs lie around that one.
    pub(crate) depth: u32,
    /// The skills that it may use.
    pub(crate) skills: AgentSkills,
    pub(crate) usage: Arc<Mutex<Usage>>,
}

/// Passes a nested run between its parent and the tool that runs it. A nested run that must wait
/// is stored inside its parent, so that one claim covers both.
pub(crate) struct Handover {
    pub(crate) call_id: String,
    /// The parent's context for its calls, without what was added for this one.
    pub(crate) context: CallContext,
    /// The run to go on with, in place of a new one.
    pub(crate) resumed: Option<State>,
    /// Where the run leaves itself.
    pub(crate) suspended: Mutex<Option<State>>,
}

impl Handover {
    /// The one that is meant for `call`, and not for a call further out.
    pub(crate) fn of(call: &Run) -> Option<Arc<Self>> {
        let context = call.context();
        let handover = context.extension::<Arc<Self>>()?;
        (context.call_id() == Some(&handover.call_id)).then(|| Arc::clone(&*handover))
    }
}
