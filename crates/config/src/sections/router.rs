//! `[routers.NAME]`

use schemars::JsonSchema;
use serde::Deserialize;

use super::run_limits::RunLimitsSection;
use crate::text::Text;

/// Hands each input to one of some agents. It can be named wherever an agent can.
#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "Router")]
pub(crate) struct RouterSection {
    /// The name of the `[models.NAME]` that chooses.
    pub(super) model: Text,
    /// The agents to choose among, by their `description`.
    agents: Vec<Text>,
    /// The agent that answers when none fits. Default: none, so such a run fails.
    default: Option<Text>,
    /// The confidence, from 0 to 1, below which an agent does not fit. Default: `0`.
    #[schemars(range(min = 0, max = 1))]
    min_confidence: Option<f64>,
    /// More advice on how to choose. Default: none.
    pub(super) prompt: Option<Text>,
    /// What the router is for, shown to those who have it as a tool. Default: none.
    pub(super) description: Option<Text>,
    /// The deadlines and caps of its choices and its threads.
    pub(super) limits: Option<RunLimitsSection>,
}

impl RouterSection {
    pub(super) fn validate(&self) -> Result<(), &'static str> {
        if self.agents.is_empty() {
            return Err("`agents` is empty; name those to choose among");
        }
        match self.min_confidence {
            Some(confidence) if !(0.0..=1.0).contains(&confidence) => {
                Err("`min_confidence` is from 0 to 1")
            }
            _ => Ok(()),
        }
    }

    /// Every agent that may answer.
    pub(super) fn members(&self) -> impl Iterator<Item = &Text> {
        self.agents.iter().chain(&self.default)
    }

    #[cfg(feature = "models")]
    pub(super) async fn build(
        &self,
        expand: &crate::text::Expander,
    ) -> toolrack_core::Result<toolrack_agent::Router> {
        use toolrack_agent::Router;

        let router = Router::new(expand.list(&self.agents).await?);
        let router = self
            .min_confidence
            .into_iter()
            .fold(router, Router::min_confidence);
        let default = expand.optional(&self.default).await?;
        Ok(default.into_iter().fold(router, Router::default_agent))
    }
}
