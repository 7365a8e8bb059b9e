//! Application state, with a tool and a hook that both see who is calling.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use toolrack::{BeforeRun, FnTool, Hook, Json, Result, Run, RunKind, async_trait};

#[derive(Clone, Default)]
pub(crate) struct Ledger(Arc<Mutex<HashMap<String, Account>>>);

#[derive(Clone, Default, Serialize, JsonSchema)]
struct Account {
    /// The tenant's tool calls so far.
    calls: u64,
    /// The tenant's refunds so far, in cents.
    refunded: u32,
}

#[derive(Deserialize, JsonSchema)]
struct Refund {
    cents: u32,
}

impl Ledger {
    pub(crate) fn refund_tool(&self) -> FnTool {
        let about = "Pays money back, and gives the account.";
        FnTool::with_state(
            "refund",
            about,
            self,
            |ledger, refund: Refund, call| async move {
                let tenant = call.run().context().caller().ok_or("nobody is calling")?;
                let mut accounts = ledger.0.lock();
                let account = accounts.entry(tenant.to_owned()).or_default();
                account.refunded =
                    (u64::from(account.refunded) + u64::from(refund.cents)).try_into()?;
                Ok(account.clone())
            },
        )
    }
}

#[async_trait]
impl Hook for Ledger {
    async fn before_run(&self, run: &Run, _input: &Json) -> Result<BeforeRun> {
        if let (RunKind::Tool, Some(tenant)) = (run.kind(), run.context().caller()) {
            self.0.lock().entry(tenant.to_owned()).or_default().calls += 1;
        }
        Ok(BeforeRun::Continue)
    }
}
