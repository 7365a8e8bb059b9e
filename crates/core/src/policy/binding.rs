//! What a stored approval is good for.

use super::stored_approval::KEY_DIGITS;
use crate::{ApprovalRequest, CallContext, Json, JsonObject, Result};

/// Digests of all that an approval is bound to.
pub(crate) struct Binding {
    pub(super) digest: String,
    /// That of an approval which 0.1 stored. It knew no place, and none is made with it now.
    pub(super) without_place: String,
}

impl Binding {
    /// `instance` tells the runtime from all others, for calls that nothing else would.
    pub(crate) fn of(request: &ApprovalRequest, instance: Option<u128>) -> Result<Self> {
        let (run, definition) = (request.run(), request.definition());
        let (caller, (run_id, call_id)) = (run.context().caller(), place_in_run(run.context()));
        let call = JsonObject::from_iter([
            ("agent", Json::new(run.agent())?),
            ("caller", Json::new(&caller)?),
            ("run_id", Json::new(&run_id)?),
            ("call_id", Json::new(&call_id)?),
            ("tool", Json::new(run.id())?),
            ("definition", definition.pinned().into()),
            // On its own, so that it gets the whole depth that is made canonical.
            ("arguments", Json::new(&request.arguments().digest())?),
        ]);
        let instance = instance.filter(|_| caller.is_none() && call_id.is_none());
        let place = Json::new(&(definition.address(), instance))?;
        Ok(Self {
            digest: call.with("place", place).as_json().digest(),
            without_place: call.as_json().digest(),
        })
    }
}

/// The part of a digest that an approval is stored under.
pub(super) fn key_of(digest: &str) -> &str {
    &digest[..KEY_DIGITS]
}

/// The run id and call id that an approval is bound to. A run id alone is only a label for events,
/// which a caller who repeats the call need not have kept.
pub(super) fn place_in_run(context: &CallContext) -> (Option<&str>, Option<&str>) {
    let call_id = context.call_id();
    (call_id.and(context.run_id()), call_id)
}
