//! `[[permissions.budgets]]`

use std::num::NonZeroU32;
use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;
use toolrack_core::{Budget, Result};

use crate::text::{Expander, Setting, Text};

/// Caps the calls that each caller makes to some tools in a period.
#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "Budget")]
pub(super) struct BudgetSection {
    /// A selector of the tools whose calls count, all together.
    tool: Text,
    /// The most calls, up to 100,000.
    calls: NonZeroU32,
    /// The length of the period.
    per: Setting<Duration>,
}

impl BudgetSection {
    pub(super) fn is_literal(&self) -> bool {
        self.tool.as_literal().is_some() && self.per.text().as_literal().is_some()
    }

    pub(super) async fn build(&self, expand: &Expander) -> Result<Budget> {
        let (selector, per) = (
            expand.text(&self.tool).await?,
            expand.value(&self.per).await?,
        );
        Ok(Budget::new(selector, self.calls.get(), per))
    }
}
