//! Which tools may run, and who is asked.

mod approval;
mod approvals;
mod binding;
mod layer;
mod lock;
mod mistakes;
mod permissions;
mod protected;
mod rule;
mod selector;
mod standing;
mod stored_approval;
mod uri;

pub use approval::{Approval, ApprovalRequest, Approver};
pub use approvals::Approvals;
pub(crate) use approvals::POLL;
pub(crate) use binding::Binding;
pub(crate) use layer::{Decision, Layer};
pub use lock::{Lock, LockChange};
pub(crate) use mistakes::{Coverage, Gap, Listing};
pub use permissions::{Permissions, Verdict};
pub(crate) use protected::ProtectedFiles;
pub use rule::Rule;
pub use selector::Selector;
pub use standing::Explanation;
pub(crate) use standing::{Basis, Policy, Standing};
pub use stored_approval::{ApprovalState, StoredApproval};
