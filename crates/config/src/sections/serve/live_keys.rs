//! API keys that can change while a gateway runs.

use std::sync::Arc;

use http::request::Parts;
use parking_lot::RwLock;
use toolrack_auth_api_key::ApiKeys;
use toolrack_core::{Result, async_trait};
use toolrack_http::{AuthStrategy, Authentication, Challenge, StrategyProfile};

/// Keys that a reload can replace. Clones share them.
#[derive(Clone)]
pub(crate) struct LiveKeys(Arc<RwLock<Arc<ApiKeys>>>);

impl LiveKeys {
    pub(crate) fn new(keys: ApiKeys) -> Self {
        Self(Arc::new(RwLock::new(Arc::new(keys))))
    }

    pub(crate) fn take_over(&self, newer: &Self) {
        *self.0.write() = newer.current();
    }

    fn current(&self) -> Arc<ApiKeys> {
        Arc::clone(&self.0.read())
    }
}

#[async_trait]
impl AuthStrategy for LiveKeys {
    async fn authenticate(&self, head: &Parts) -> Result<Authentication> {
        self.current().authenticate(head).await
    }

    fn challenge(&self, head: &Parts) -> Challenge {
        self.current().challenge(head)
    }

    fn profile(&self) -> Result<StrategyProfile> {
        self.current().profile()
    }
}
