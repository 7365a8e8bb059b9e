//! Approvals that wait in the store for someone to decide them.
//!
//! An approval's key is made from everything that it is bound to, so repeating a call finds it
//! with one read. Its id is that key and a random part, so the id of a spent approval cannot
//! decide the next one for the same call.

use std::fmt;
use std::sync::Arc;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use super::binding::{key_of, place_in_run};
use super::stored_approval::{ApprovalState, Fields, KEY_DIGITS, StoredApproval};
use super::{Binding, Decision};
use crate::audit::{Auditor, Trail};
use crate::store::{Bounded, MAX_RACES, contended, each_record};
use crate::text::excerpt;
use crate::{
    ApprovalRequest, AuditSink, Backoff, Error, ErrorKind, Insertion, Json, Limits, Record, Result,
    Run, Store, Verdict,
};

const COLLECTION: &str = "approvals";

/// The ids that were denied while they were spent.
const LATE_DENIALS: &str = "late_denials";
const LATE_DENIAL_LIFETIME: Duration = Duration::from_secs(24 * 60 * 60);

/// Larger arguments are past reviewing, and each pending approval keeps a copy.
const MAX_ARGUMENT_BYTES: usize = 1 << 20;

const ID_DIGITS: usize = KEY_DIGITS + 8;

const PAGE: u32 = 100;

/// The pauses between looks at an approval that someone waits for.
pub(crate) const POLL: Backoff = Backoff::new(u32::MAX)
    .first_delay(Duration::from_millis(20))
    .max_delay(Duration::from_millis(500));

/// The approvals in a [`Store`], for whoever decides them: usually another process.
///
/// When a call needs approval and nobody gives it on the spot, the call fails with
/// `APPROVAL_REQUIRED` and an [id](Error::approval_id). Once that is approved, the same call runs,
/// once. "The same" means the same agent, caller, server, tool, definition and arguments, key order
/// aside. A call that has a [call id](crate::CallContext::with_call_id) must also have the same run id and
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
pub struct Approvals {
    store: Arc<dyn Store>,
    auditor: Option<Arc<Auditor>>,
    audit_timeout: Duration,
    decider: Arc<str>,
    reason: Option<String>,
    caller: Option<String>,
}

impl Approvals {
    /// The approvals in `store`.
    pub fn new(store: impl Store) -> Self {
        let limits = Limits::new();
        Self::with(Bounded::wrap(Arc::new(store), &limits), None, &limits)
    }

    pub(crate) fn with(
        store: Arc<dyn Store>,
        auditor: Option<Arc<Auditor>>,
        limits: &Limits,
    ) -> Self {
        Self {
            store,
            auditor,
            audit_timeout: limits.audit_timeout,
            decider: "operator".into(),
            reason: None,
            caller: None,
        }
    }

    /// Records each decision in `sink`. A call is not approved if that fails.
    #[must_use]
    pub fn audit(mut self, sink: impl AuditSink) -> Self {
        self.auditor = Some(Auditor::new(sink));
        self
    }

    /// Sets who decides, for the store and the audit trail. The default is `operator`.
    #[must_use]
    pub fn by(mut self, name: impl Into<Arc<str>>) -> Self {
        self.decider = name.into();
        self
    }

    /// Sets the reason for a decision, for the store and the audit trail. The caller is told the
    /// reason for a denial.
    #[must_use]
    pub fn because(mut self, reason: impl Into<String>) -> Self {
        self.reason = Some(reason.into());
        self
    }

    /// Keeps to the approvals of `caller`. Another's is not listed, and its id is not found.
    #[must_use]
    pub fn of_caller(mut self, caller: impl Into<String>) -> Self {
        self.caller = Some(caller.into());
        self
    }

    fn covers(&self, approval: &StoredApproval) -> bool {
        self.caller.is_none() || self.caller.as_deref() == approval.caller()
    }

    /// Every approval, oldest first. One that cannot be read costs a warning, and hides no other.
    pub async fn list(&self) -> Result<Vec<StoredApproval>> {
        let mut approvals = Vec::new();
        let keep = |record: Record| match StoredApproval::read(&record) {
            Ok(approval) if self.covers(&approval) => approvals.push(approval),
            Ok(_) => {}
            Err(error) => tracing::warn!(?error, "an approval is left out of the list"),
        };
        each_record(&*self.store, COLLECTION, None, PAGE, keep).await?;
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
        found
            .filter(|it| it.id() == id && self.covers(it))
            .ok_or_else(|| {
                let message = format!(
                    "there is no approval {:?}: it is spent, has expired, or never was",
                    excerpt(&id)
                );
                Error::new(ErrorKind::ApprovalNotFound, message)
            })
    }

    /// The id that starts with `prefix`, or `prefix` itself if none does. It fails with
    /// [`ErrorKind::InvalidArguments`] if several do.
    pub async fn complete_id(&self, prefix: &str) -> Result<String> {
        let prefix = prefix.trim().to_ascii_lowercase();
        if prefix.is_empty() || prefix.len() >= ID_DIGITS {
            return Ok(prefix);
        }
        let all = self.list().await?;
        let ids = all.iter().map(StoredApproval::id);
        let ids = Vec::from_iter(ids.filter(|id| id.starts_with(&prefix)));
        match ids[..] {
            [] => Ok(prefix),
            [only] => Ok(only.to_owned()),
            [first, second, ..] => {
                let message = format!(
                    "{} approvals start with {prefix}, such as {first} and {second}; give more digits",
                    ids.len()
                );
                Err(Error::new(ErrorKind::InvalidArguments, message))
            }
        }
    }

    /// Waits until the approval `id` is approved or denied, in any process that has the store. It
    /// fails with [`ErrorKind::ApprovalNotFound`] if it expires or is spent first.
    pub async fn decided(&self, id: &str) -> Result<StoredApproval> {
        let mut looks = 0;
        loop {
            let approval = self.get(id).await?;
            if approval.state() != ApprovalState::Pending {
                return Ok(approval);
            }
            tokio::time::sleep(POLL.delay(looks).unwrap_or_default()).await;
            looks += 1;
        }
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
        match self.decide(id, ApprovalState::Denied, true).await {
            Err(error) if error.kind() == ErrorKind::ApprovalNotFound => {
                // Its call may be waiting for a server just now, and be about to give it back.
                if let Some(mark) = late_denial(id, self.caller.as_deref()) {
                    self.store.insert(LATE_DENIALS, &mark, None).await?;
                }
                self.decide(id, ApprovalState::Denied, true).await
            }
            decided => decided,
        }
    }

    async fn decide(
        &self,
        id: &str,
        state: ApprovalState,
        overrule: bool,
    ) -> Result<StoredApproval> {
        let mut is_recorded = false;
        for _ in 0..MAX_RACES {
            let mut approval = self.get(id).await?;
            if !overrule && approval.state() != ApprovalState::Pending {
                return Ok(approval);
            }
            let fields = &mut approval.fields;
            (fields.state, fields.decided_by) = (state, Some(self.decider.to_string()));
            fields.reason.clone_from(&self.reason);
            fields.expires_at_ms = now_ms().saturating_add(fields.lifetime_ms);
            let record = fields.to_record()?;
            // A yes needs its line first, and a no must hold even without one.
            if state == ApprovalState::Approved && !std::mem::replace(&mut is_recorded, true) {
                self.record(&approval, "APPROVED", "the call was not approved")
                    .await?;
            }
            if self
                .store
                .replace(COLLECTION, &record, approval.revision)
                .await?
            {
                if state == ApprovalState::Denied {
                    self.record(&approval, "DENIED", "the denial holds, unrecorded")
                        .await?;
                }
                return StoredApproval::read(&record);
            }
        }
        Err(contended("an approval"))
    }

    async fn record(
        &self,
        approval: &StoredApproval,
        outcome: &'static str,
        otherwise: &str,
    ) -> Result<()> {
        let Some(auditor) = &self.auditor else {
            return Ok(());
        };
        let decision = Decision::new(Verdict::Ask, approval.rule());
        let mut trail = Trail::new(approval.arguments().clone(), Some(decision));
        trail.approval = Some(approval.note());
        let writing = auditor.record(&Run::awaiting(approval), &trail, outcome);
        let written = writing.wait(self.audit_timeout).await;
        written.map_err(|unwritten| unwritten.into_error(otherwise))
    }

    async fn under(&self, key: &str) -> Result<Option<StoredApproval>> {
        let record = self.store.get(COLLECTION, key).await?;
        record.as_ref().map(StoredApproval::read).transpose()
    }

    /// What the store says of `request`. An approved one is returned only to the call that has
    /// spent it. With `limits`, a request that is not there yet is left as pending.
    pub(crate) async fn claim(
        &self,
        request: &ApprovalRequest,
        binding: &Binding,
        limits: Option<&Limits>,
    ) -> Result<Option<StoredApproval>> {
        match self
            .claim_bound(request, &binding.without_place, None)
            .await?
        {
            None => self.claim_bound(request, &binding.digest, limits).await,
            found => Ok(found),
        }
    }

    async fn claim_bound(
        &self,
        request: &ApprovalRequest,
        binding: &str,
        limits: Option<&Limits>,
    ) -> Result<Option<StoredApproval>> {
        let key = key_of(binding);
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
                    if !spendable || self.store.remove(COLLECTION, key, found.revision).await? {
                        return Ok(Some(found));
                    }
                }
                (None, None) => return Ok(None),
                (None, Some(limits)) => {
                    if let Some(pending) = self.leave_pending(request, binding, limits).await? {
                        return Ok(Some(pending));
                    }
                }
            }
        }
        Err(contended("an approval"))
    }

    /// Puts back an approval that was spent on a call which did not run. If the same call has asked
    /// again meanwhile, this takes that request's place; a later decision stands.
    pub(crate) async fn give_back(&self, spent: &StoredApproval) -> Result<()> {
        let record = spent.fields.to_record()?;
        for _ in 0..MAX_RACES {
            let is_settled = match self.under(record.key()).await? {
                None => self.store.insert(COLLECTION, &record, None).await? == Insertion::Inserted,
                Some(newer) if newer.state() == ApprovalState::Pending => {
                    self.store
                        .replace(COLLECTION, &record, newer.revision)
                        .await?
                }
                Some(_) => true,
            };
            if is_settled {
                for key in [None, spent.caller()].map(|by| late_denial_key(spent.id(), by)) {
                    if self.store.get(LATE_DENIALS, &key).await?.is_some() {
                        return self
                            .decide(spent.id(), ApprovalState::Denied, true)
                            .await
                            .map(drop);
                    }
                }
                return Ok(());
            }
        }
        Err(contended("an approval"))
    }

    /// Follows a yes on the spot, and gives the denial that has been stored meanwhile, if any.
    pub(crate) async fn settle(
        &self,
        binding: &Binding,
        pending: Option<&StoredApproval>,
    ) -> Result<Option<StoredApproval>> {
        if let Some(pending) = pending {
            self.withdraw(pending).await?;
        }
        for digest in [&binding.without_place, &binding.digest] {
            let found = self.under(key_of(digest)).await?;
            if found.as_ref().is_some_and(|it| {
                it.state() == ApprovalState::Denied && it.fields.binding == *digest
            }) {
                return Ok(found);
            }
        }
        Ok(None)
    }

    /// Removes `pending` unless it has been denied, so that approving it later does not run its
    /// call again.
    async fn withdraw(&self, pending: &StoredApproval) -> Result<()> {
        let key = pending.fields.key();
        for _ in 0..MAX_RACES {
            let found = self.under(key).await?;
            let Some(found) = found.filter(|found| found.id() == pending.id()) else {
                return Ok(());
            };
            if found.state() == ApprovalState::Denied
                || self.store.remove(COLLECTION, key, found.revision).await?
            {
                return Ok(());
            }
        }
        Err(contended("an approval"))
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
            id: format!("{}{salt:08x}", key_of(binding)),
            binding: binding.to_owned(),
            label: run.label().map(str::to_owned),
            agent: run.agent().to_owned(),
            caller: run.context().caller().map(str::to_owned),
            run_id: run_id.map(str::to_owned),
            call_id: call_id.map(str::to_owned),
            tool: tool.to_owned(),
            arguments: request.arguments().clone(),
            rule: request.rule().to_owned(),
            state: ApprovalState::Pending,
            decided_by: None,
            reason: None,
            requested_at_ms: now,
            expires_at_ms: now.saturating_add(lifetime_ms),
            lifetime_ms,
        };
        let (record, limit) = (record.to_record()?, limits.max_pending_approvals);
        match self.store.insert(COLLECTION, &record, Some(limit)).await? {
            Insertion::Inserted => StoredApproval::read(&record).map(Some),
            Insertion::KeyTaken => Ok(None),
            Insertion::GroupFull => past_limit(format!(
                "this caller is at `max_pending_approvals` ({limit}) until some are decided or expire"
            )),
        }
    }
}

fn late_denial(id: &str, caller: Option<&str>) -> Option<Record> {
    let id = id.trim().to_ascii_lowercase();
    let is_an_id = id.len() == ID_DIGITS && id.bytes().all(|byte| byte.is_ascii_hexdigit());
    let mark = Record::new(late_denial_key(&id, caller), Json::NULL);
    is_an_id.then(|| mark.with_expiry(SystemTime::now() + LATE_DENIAL_LIFETIME))
}

/// A denial by someone who is kept to one `caller` must not reach another's approval.
fn late_denial_key(id: &str, caller: Option<&str>) -> String {
    let caller = caller.map(|caller| Json::from(serde_json::json!(caller)).digest());
    format!("{id}{}", caller.unwrap_or_default())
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
