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
    pub(super) async fn admit(
        &self,
        offers: &mut crate::offers::Offers,
        expand: &crate::text::Expander,
    ) -> toolrack_core::Result<(Option<String>, Vec<String>)> {
        let own = expand.optional(&self.agent.cloned()).await?;
        let mut may_run = expand.list(self.may_run).await?;
        may_run.extend(own.clone());
        let seen = offers.admit(own.as_deref(), &may_run);
        may_run.retain(|name| Some(name) != seen.as_ref());
        Ok((seen, may_run))
    }
}
