//! Sets that need no runtime.

use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;

use super::{Catalog, Source};
use crate::audit::Auditor;
use crate::policy::{Layer, Policy};
use crate::run::{Lifecycle, Services, Settings};
use crate::{
    Approver, AuditSink, CredentialProvider, Hook, Limits, Lock, Origin, Permissions, Result,
    Store, Tool, ToolFeed, ToolSet,
};

impl ToolSet {
    /// Starts a set that needs no runtime.
    pub fn builder() -> ToolSetBuilder {
        ToolSetBuilder::default()
    }
}

/// Builds a [`ToolSet`] that needs no runtime.
#[derive(Default)]
#[must_use]
pub struct ToolSetBuilder {
    tools: Vec<Arc<dyn Tool>>,
    feeds: Vec<ToolFeed>,
    permissions: Permissions,
    lock: Option<Arc<Lock>>,
    settings: Settings,
}

impl ToolSetBuilder {
    /// Adds a tool.
    pub fn tool(mut self, tool: impl Tool) -> Self {
        self.tools.push(Arc::new(tool));
        self
    }

    /// Adds a list of tools that may change.
    pub fn feed(mut self, feed: ToolFeed) -> Self {
        self.feeds.push(feed);
        self
    }

    /// Adds to the set's permissions.
    pub fn permissions(mut self, permissions: Permissions) -> Self {
        self.permissions.merge(permissions);
        self
    }

    /// Adds a hook around every call. Hooks run in the order added.
    pub fn hook(mut self, hook: impl Hook) -> Self {
        self.settings.hooks.push(Arc::new(hook));
        self
    }

    /// Sets who decides calls that need approval.
    pub fn approver(mut self, approver: impl Approver) -> Self {
        self.settings.approver = Some(Arc::new(approver));
        self
    }

    /// Sets where tools' credentials come from.
    pub fn credentials(mut self, provider: impl CredentialProvider) -> Self {
        self.settings.credentials = Some(Arc::new(provider));
        self
    }

    /// Sets where approvals wait for someone to decide them. See [`Approvals`](crate::Approvals).
    pub fn store(mut self, store: impl Store) -> Self {
        self.settings.store = Some(Arc::new(store));
        self
    }

    /// Withholds servers' tools that are not as `lock` has them.
    pub fn lock(mut self, lock: Lock) -> Self {
        self.lock = Some(Arc::new(lock));
        self
    }

    /// Makes a call that leads to `path` need approval. See
    /// [`RuntimeBuilder::protect`](crate::RuntimeBuilder::protect).
    pub fn protect(mut self, path: impl Into<PathBuf>) -> Self {
        self.settings.protected.push(path.into());
        self
    }

    /// Records every call in `sink`.
    pub fn audit(mut self, sink: impl AuditSink) -> Self {
        self.settings.auditor = Some(Auditor::new(sink));
        self
    }

    /// Sets the deadlines and caps.
    pub fn limits(mut self, limits: Limits) -> Self {
        self.settings.limits = limits;
        self
    }

    /// Checks results against their output schemas. It is off by default, since it means parsing
    /// every result.
    pub fn validate_output(mut self, validate: bool) -> Self {
        self.settings.validate_output = validate;
        self
    }

    /// Checks the names and selectors, and makes the set.
    pub fn build(self) -> Result<ToolSet> {
        let layer = Arc::new(Layer::compile(&self.permissions, "permissions")?);
        let servers = self.feeds.iter().filter_map(ToolFeed::server).collect();
        let feeds = std::iter::once(self.tools.into_iter().collect()).chain(self.feeds);
        let sources = Vec::from_iter(feeds.map(|feed| Source::new(feed, Origin::Tool)));
        let listings = Vec::from_iter(sources.iter().map(Source::listing));
        layer.check_server_names(&servers)?;
        layer.check_own_tools(&listings[..1])?;
        for listing in &listings {
            layer.check_server_tools(listing)?;
        }
        layer.warn_unmatched(&listings, &servers);
        self.settings.watchlist.set([&*layer].into_iter());
        let policy = Policy {
            top_level: Some(layer),
            lock: self.lock,
            ..Policy::default()
        };
        let catalog = Catalog::new(sources, policy)?;
        let lifecycle = Lifecycle::new(&self.settings.limits);
        let services = Services::new(self.settings, lifecycle);
        Ok(ToolSet::new("default", Arc::new(services), catalog))
    }
}

impl fmt::Debug for ToolSetBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ToolSetBuilder").finish_non_exhaustive()
    }
}
