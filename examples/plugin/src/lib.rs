//! A plugin that counts tool calls, written as a third party would: on `toolrack-core` alone.
//!
//! It adds a hook that counts, and a tool through which an agent can read its own counts.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use toolrack_core::{
    BeforeRun, FnTool, Hook, Json, Plugin, Result, Run, RunKind, Setup, async_trait,
};

/// Numbers of calls, by the tool's name.
pub type Counts = BTreeMap<String, u64>;

/// Counts the calls that pass the permissions and the schema. Clones share the counts, so the
/// program can keep one and give the runtime another.
#[derive(Debug, Clone, Default)]
pub struct CallCounter {
    by_agent: Arc<Mutex<BTreeMap<String, Counts>>>,
}

impl CallCounter {
    /// The calls that `agent` has made so far.
    pub fn counts(&self, agent: &str) -> Counts {
        self.lock().get(agent).cloned().unwrap_or_default()
    }

    fn lock(&self) -> MutexGuard<'_, BTreeMap<String, Counts>> {
        // No panic can leave a count half written.
        self.by_agent.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[async_trait]
impl Plugin for CallCounter {
    fn name(&self) -> &str {
        "call_counter"
    }

    async fn init(&mut self, setup: &mut Setup) -> Result<()> {
        // A hook rather than a subscription: a subscriber that falls behind misses events.
        setup.add_hook(self.clone());

        let counter = self.clone();
        let description = "Says how often you have called each tool.";
        setup.add_tool(FnTool::new("call_counts", description, move |(), call| {
            let counts = counter.counts(call.run().agent());
            async { Ok(counts) }
        }));
        Ok(())
    }
}

#[async_trait]
impl Hook for CallCounter {
    async fn before_run(&self, run: &Run, _input: &Json) -> Result<BeforeRun> {
        // Task and agent runs pass the same hooks.
        if run.kind() == RunKind::Tool {
            let mut by_agent = self.lock();
            let counts = by_agent.entry(run.agent().to_owned()).or_default();
            *counts.entry(run.id().name().to_owned()).or_default() += 1;
        }
        Ok(BeforeRun::Continue)
    }
}
