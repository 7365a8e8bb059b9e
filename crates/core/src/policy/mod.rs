//! Which tools may run, and who is asked.

mod approval;
mod approvals;
mod lock;
mod permissions;
mod rule;
mod selector;
mod standing;
mod stored_approval;

pub use approval::{Approval, ApprovalRequest, Approver};
pub use approvals::Approvals;
pub use lock::{Lock, LockChange};
pub(crate) use permissions::{Decision, Layer};
pub use permissions::{Permissions, Verdict};
pub use rule::Rule;
pub use standing::Explanation;
pub(crate) use standing::{Policy, Standing};
pub use stored_approval::{ApprovalState, StoredApproval};
