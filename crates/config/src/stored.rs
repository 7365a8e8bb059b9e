//! Using a config's store without starting a runtime.

use std::sync::Arc;

use toolrack_core::{Approvals, Error, ErrorKind, Result, Store};

use crate::Config;
use crate::store::{StoreOnDemand, scoped};

impl Config {
    /// The approvals in the config's store, for listing and deciding them. It starts no server,
    /// and reading makes no file. Decisions go to the config's audit file.
    ///
    /// ```
    /// use toolrack_config::Config;
    ///
    /// # #[tokio::main(flavor = "current_thread")]
    /// # async fn main() -> toolrack_core::Result<()> {
    /// let approvals = Config::parse("", "toolrack.toml")?.approvals().await?;
    /// for waiting in approvals.list().await? {
    ///     println!("{} {} {}", waiting.id(), waiting.tool(), waiting.arguments());
    /// }
    /// # Ok(())
    /// # }
    /// ```
    pub async fn approvals(&self) -> Result<Approvals> {
        let approvals = Approvals::new(self.store().await?);
        Ok(match &self.document.audit {
            Some(audit) => approvals.audit(audit.on_demand(&self.expander).await),
            None => approvals,
        })
    }

    /// The run in the config's store that waits for this approval. It starts no server. To go on
    /// with the run, plan [`Scope::run`](crate::Scope::run) for its agent.
    #[cfg(feature = "models")]
    pub async fn suspended_run(&self, approval_id: &str) -> Result<toolrack_agent::SuspendedRun> {
        toolrack_agent::SuspendedRun::find(self.store().await?, approval_id).await
    }

    async fn store(&self) -> Result<Arc<dyn Store>> {
        let none = || Error::new(ErrorKind::InvalidConfig, "only a config file has a store");
        let store = StoreOnDemand::of(self).ok_or_else(none)?.build().await?;
        scoped(self, store).await
    }

    /// Whether the store that `[store]` names can be read and written. Without that table it is
    /// `None`, unless the default store exists and cannot be used.
    pub async fn check_store(&self) -> Option<Result<()>> {
        let store = StoreOnDemand::of(self)?;
        let outcome = async { store.build().await?.check().await }.await;
        (self.document.store.is_some() || outcome.is_err()).then_some(outcome)
    }
}
