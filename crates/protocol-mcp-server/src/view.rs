//! What one caller sees.

use std::sync::Arc;

use parking_lot::Mutex;
use toolrack_core::{Cancellation, ToolSet};
use toolrack_http::Identity;

use crate::listing::Listing;
use crate::settings::Settings;

pub(crate) struct View {
    pub(crate) settings: Arc<Settings>,
    pub(crate) tools: ToolSet,
    /// Ends the subscriptions to it.
    pub(crate) closing: Cancellation,
    listing: Mutex<Arc<Listing>>,
}

impl View {
    /// A caller with no identity may run every agent that is offered.
    pub(crate) fn new(
        settings: &Arc<Settings>,
        tools: &ToolSet,
        caller: Option<Identity>,
        closing: Cancellation,
    ) -> Arc<Self> {
        let mut tools =
            tools.for_caller(move |agent| caller.as_ref().is_none_or(|it| it.may_run(agent)));
        if let Some(names) = &settings.only {
            tools = tools.only(names);
        }
        Arc::new(Self {
            listing: Mutex::new(Arc::new(Listing::new(tools.list()))),
            settings: Arc::clone(settings),
            tools,
            closing,
        })
    }

    /// The tools as they are now.
    pub(crate) fn listing(&self) -> Arc<Listing> {
        let list = self.tools.list();
        let mut cached = self.listing.lock();
        if cached.version() < list.version() {
            *cached = Arc::new(Listing::new(list));
        }
        Arc::clone(&cached)
    }
}
