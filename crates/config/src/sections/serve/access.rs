//! `agent` and `may_run`, which API keys and `jwt` both have.

use crate::text::Text;

/// The agents that one kind of caller gets.
pub(super) struct Access<'a> {
    pub(super) agent: Option<&'a Text>,
    pub(super) may_run: &'a [Text],
}

#[cfg(any(feature = "api-key", feature = "jwt"))]
impl Access<'_> {
    /// The agent whose tools this caller sees, and the others that it may run.
    pub(super) async fn expand(
        &self,
        expand: &crate::text::Expander,
    ) -> toolrack_core::Result<(Option<String>, Vec<String>)> {
        let own = expand.optional(&self.agent.cloned()).await?;
        Ok((own, expand.list(self.may_run).await?))
    }
}
