//! `[[permissions.flows]]`

use schemars::JsonSchema;
use serde::Deserialize;
use toolrack_core::{Flow, Result};

use super::rule::Effect;
use crate::text::{Expander, Setting, Text};

/// Tightens the verdict for some tools, once others have been called in the conversation.
#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "Flow")]
pub(super) struct FlowSection {
    /// Selectors, each of which an earlier call or read must match.
    after: Vec<Text>,
    /// A selector of the tools that the flow is for.
    tool: Text,
    /// What happens to their calls from then on.
    effect: Setting<Effect>,
}

impl FlowSection {
    pub(super) fn is_literal(&self) -> bool {
        let mut texts = self.after.iter().chain([&self.tool, self.effect.text()]);
        texts.all(|text| text.as_literal().is_some())
    }

    pub(super) async fn build(&self, expand: &Expander) -> Result<Flow> {
        let selector = expand.text(&self.tool).await?;
        let flow = match expand.value(&self.effect).await? {
            Effect::Ask => Flow::ask(selector),
            Effect::Deny => Flow::deny(selector),
        };
        let after = expand.list(&self.after).await?;
        Ok(after.into_iter().fold(flow, Flow::after))
    }
}
