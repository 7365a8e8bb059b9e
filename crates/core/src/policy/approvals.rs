//! Approvals that wait in the store for someone to decide them.
//!
//! An approval's key is made from everything that it is bound to, so repeating a call finds it
//! with one read. Its id is that key and a random part, so the id of a spent approval cannot
//! decide the next one for the same call.

use std::fmt;
use std::sync::Arc;
use std::time::UNIX_EPOCH;

use super::stored_approval::{ApprovalState, Fields, KEY_DIGITS, StoredApproval};
use crate::error::excerpt;
use crate::store::Bounded;
use crate::{
    ApprovalRequest, CallContext, Error, ErrorKind, Insertion, Json, JsonObject, Limits, Record,
    Result, Store,
};

const COLLECTION: &str = "approvals";

/// Larger arguments are past reviewing, and each pending approval keeps a copy.
const MAX_ARGUMENT_BYTES: usize = 1 << 20;

const PAGE: u32 = 100;

/// How often a change is tried again after another process got there first. Each loss means that
/// someone else made progress, so this is reached only by a store that breaks its contract.
const MAX_RACES: usize = 16;

/// The approvals in a [`Store`], for whoever decides them: usually another process.
///
/// When a call needs approval and nobody gives it on the spot, the call fails with
/// `APPROVAL_REQUIRED` and an [id](Error::approval_id). Once that is approved, the same call runs,
/// once. "The same" means the same agent, caller, tool, definition and arguments, key order aside.
/// A call that has a [call id](crate::CallContext::with_call_id) must also have the same run id and
/// call id.
///
/// ```
/// use serde_json::json;
/// use toolrack_core::{Approvals, FnTool, MemoryStore, Permissions, ToolSet};
///
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> toolrack_core::Result<()> {
/// let store = MemoryStore::new();
/// let tools = ToolSet::builder()
///     .tool(FnTool::new("deploy", "Deploys.", |(), _call| async { Ok("done") }))
///     .permissions(Permissions::new().ask("tool:deploy"))
///     .store(store.clone())
///     .build()?;
///
/// let waiting = tools.call("deploy", json!({})).await.unwrap_err();
/// Approvals::new(store).approve(waiting.approval_id().unwrap()).await?;
///
/// assert_eq!(tools.call("deploy", json!({})).await?.text(), "done");
/// assert!(tools.call("deploy", json!({})).await.is_err(), "the approval is spent");
/// # Ok(())
/// # }
/// ```
#[derive(Clone)]
pub struct Approvals(pub(crate) Arc<dyn Store>);

impl Approvals {
    /// The approvals in `store`.
    pub fn new(store: impl Store) -> Self {
        Self(Bounded::wrap(Arc::new(store), &Limits::new()))
    }

    /// Every approval, oldest first. One that cannot be read costs a warning, and hides no other.
    pub async fn list(&self) -> Result<Vec<StoredApproval>> {
        let (mut approvals, mut after) = (Vec::new(), String::new());
        loop {
            let page = self.0.list(COLLECTION, None, &after, PAGE).await?;
            for record in &page {
                match StoredApproval::read(record) {
                    Ok(approval) => approvals.push(approval),
                    Err(error) => tracing::warn!(?error, "an approval is left out of the list"),
                }
            }
            match page.last() {
                Some(last) if page.len() >= PAGE as usize => last.key().clone_into(&mut after),
                _ => break,
            }
        }
        approvals.sort_by_key(StoredApproval::requested_at);
        Ok(approvals)
    }

    /// The approval `id`, or [`ErrorKind::ApprovalNotFound`].
    pub async fn get(&self, id: &str) -> Result<StoredApproval> {
        let id = id.trim().to_ascii_lowercase();
        let is_key = |key: &&str| key.bytes().all(|byte| byte.is_ascii_hexdigit());
        let found = match id.get(..KEY_DIGITS).filter(is_key) {
            Some(key) => self.under(key).await?,
            None => None,
        };
        found.filter(|approval| approval.id() == id).ok_or_else(|| {
            let message = format!(
                "there is no approval {:?}: it is spent, has expired, or never was",
                excerpt(&id)
            );
            Error::new(ErrorKind::ApprovalNotFound, message)
        })
    }

    /// Lets the call run once. It also takes back a denial. The approval's time starts over.
    pub async fn approve(&self, id: &str) -> Result<StoredApproval> {
        self.decide(id, ApprovalState::Approved, true).await
    }

    /// As [`approve`](Self::approve), but a decision that was made already stands.
    pub async fn approve_if_pending(&self, id: &str) -> Result<StoredApproval> {
        self.decide(id, ApprovalState::Approved, false).await
    }

    /// Refuses the call until the approval expires. It also takes back an approval that is not
    /// yet spent.
    pub async fn deny(&self, id: &str) -> Result<StoredApproval> {
        self.decide(id, ApprovalState::Denied, true).await
    }

    async fn decide(
        &self,
        id: &str,
        state: ApprovalState,
        overrule: bool,
    ) -> Result<StoredApproval> {
        for _ in 0..MAX_RACES {
            let found = self.get(id).await?;
            if !overrule && found.state() != ApprovalState::Pending {
                return Ok(found);
            }
            let StoredApproval {
                mut fields,
                revision,
            } = found;
            fields.state = state;
            fields.expires_at_ms = now_ms().saturating_add(fields.lifetime_ms);
            let record = fields.to_record()?;
            if self.0.replace(COLLECTION, &record, revision).await? {
                return StoredApproval::read(&record);
            }
        }
        Err(contended())
    }

    async fn under(&self, key: &str) -> Result<Option<StoredApproval>> {
        let record = self.0.get(COLLECTION, key).await?;
        record.as_ref().map(StoredApproval::read).transpose()
    }

    /// What the store says of `request`. An approved one is returned only to the call that has
    /// spent it. With `limits`, a request that is not there yet is left as pending.
    pub(crate) async fn claim(
        &self,
        request: &ApprovalRequest,
        limits: Option<&Limits>,
    ) -> Result<Option<StoredApproval>> {
        let binding = binding(request)?;
        let key = &binding[..KEY_DIGITS];
        for _ in 0..MAX_RACES {
            match (self.under(key).await?, limits) {
                (Some(other), _) if other.fields.binding != binding => {
                    let message = format!(
                        "the approval {} is in the way of this call's until it expires",
                        other.id()
                    );
                    return Err(Error::new(ErrorKind::StoreUnavailable, message));
                }
                (Some(found), _) => {
                    let spendable = found.state() == ApprovalState::Approved;
                    if !spendable || self.0.remove(COLLECTION, key, found.revision).await? {
                        return Ok(Some(found));
                    }
                }
                (None, None) => return Ok(None),
                (None, Some(limits)) => {
                    if let Some(pending) = self.leave_pending(request, &binding, limits).await? {
                        return Ok(Some(pending));
                    }
                }
            }
        }
        Err(contended())
    }

    /// Removes `pending`, whose call has been approved on the spot, so that approving it later does
    /// not run the call again. If it has been denied meanwhile, it stays and is given back.
    pub(crate) async fn withdraw(
        &self,
        pending: &StoredApproval,
    ) -> Result<Option<StoredApproval>> {
        let key = pending.fields.key();
        for _ in 0..MAX_RACES {
            let found = self.under(key).await?;
            let Some(found) = found.filter(|found| found.id() == pending.id()) else {
                return Ok(None);
            };
            if found.state() == ApprovalState::Denied {
                return Ok(Some(found));
            }
            if self.0.remove(COLLECTION, key, found.revision).await? {
                return Ok(None);
            }
        }
        Err(contended())
    }

    /// Gives `None` if another process has just left the same request.
    async fn leave_pending(
        &self,
        request: &ApprovalRequest,
        binding: &str,
        limits: &Limits,
    ) -> Result<Option<StoredApproval>> {
        let (run, tool) = (request.run(), request.run().id().name());
        let past_limit = |problem| {
            let message = format!("`{tool}` needs approval, but {problem}; nothing ran");
            Err(Error::new(ErrorKind::LimitExceeded, message))
        };
        if request.arguments().as_str().len() > MAX_ARGUMENT_BYTES {
            return past_limit("arguments of over 1 MiB are not kept for one".to_owned());
        }
        let lifetime_ms = u64::try_from(limits.approval_lifetime.as_millis()).unwrap_or(u64::MAX);
        let salt = Record::new("", Json::NULL).revision() as u32;
        let ((run_id, call_id), now) = (place_in_run(run.context()), now_ms());
        let record = Fields {
            id: format!("{}{salt:08x}", &binding[..KEY_DIGITS]),
            binding: binding.to_owned(),
            agent: run.agent().to_owned(),
            caller: run.context().caller().map(str::to_owned),
            run_id: run_id.map(str::to_owned),
            call_id: call_id.map(str::to_owned),
            tool: tool.to_owned(),
            arguments: request.arguments().clone(),
            rule: request.rule().to_owned(),
            state: ApprovalState::Pending,
            requested_at_ms: now,
            expires_at_ms: now.saturating_add(lifetime_ms),
            lifetime_ms,
        };
        let (record, limit) = (record.to_record()?, limits.max_pending_approvals);
        match self.0.insert(COLLECTION, &record, Some(limit)).await? {
            Insertion::Inserted => StoredApproval::read(&record).map(Some),
            Insertion::KeyTaken => Ok(None),
            Insertion::GroupFull => past_limit(format!(
                "this caller is at `max_pending_approvals` ({limit}) until some are decided or expire"
            )),
        }
    }
}

/// The digest of all that an approval is bound to.
fn binding(request: &ApprovalRequest) -> Result<String> {
    let run = request.run();
    let (run_id, call_id) = place_in_run(run.context());
    let parts = [
        ("agent", Json::new(run.agent())?),
        ("caller", Json::new(&run.context().caller())?),
        ("run_id", Json::new(&run_id)?),
        ("call_id", Json::new(&call_id)?),
        ("tool", Json::new(run.id())?),
        ("definition", request.definition().pinned().into()),
        // On its own, so that it gets the whole depth that is made canonical.
        ("arguments", Json::new(&request.arguments().digest())?),
    ];
    Ok(parts.into_iter().collect::<JsonObject>().as_json().digest())
}

/// The run id and call id that an approval is bound to. A run id alone is only a label for events,
/// which a caller who repeats the call need not have kept.
fn place_in_run(context: &CallContext) -> (Option<&str>, Option<&str>) {
    let call_id = context.call_id();
    (call_id.and(context.run_id()), call_id)
}

fn contended() -> Error {
    let message = "the store keeps refusing a change to an approval; nothing ran";
    Error::new(ErrorKind::StoreUnavailable, message)
}

fn now_ms() -> u64 {
    let elapsed = UNIX_EPOCH.elapsed().unwrap_or_default();
    u64::try_from(elapsed.as_millis()).unwrap_or(u64::MAX)
}

impl fmt::Debug for Approvals {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Approvals").finish_non_exhaustive()
    }
}
