//! What one caller sees.

use std::sync::Arc;

use parking_lot::Mutex;
use toolrack_core::{CallContext, Cancellation, Json, Output, Resources, Result, ToolSet};
use toolrack_http::{Identity, Quota};
use toolrack_search::Menu;

use crate::ask::rounds::Rounds;
use crate::listing::Listing;
use crate::request::Kind;
use crate::settings::Settings;

/// What all the views of one stream, or of one HTTP endpoint, have in common.
pub(crate) struct Service {
    pub(crate) settings: Settings,
    /// Ends its subscriptions, and the waits for answers.
    pub(crate) closing: Cancellation,
    pub(crate) rounds: Rounds,
    /// The resources that callers have subscribed to.
    pub(crate) watches: Quota,
}

impl Service {
    pub(crate) fn new(settings: Settings) -> Arc<Self> {
        Arc::new(Self {
            closing: Cancellation::new(),
            rounds: Rounds::new(&settings),
            watches: Quota::new(settings.max_subscriptions),
            settings,
        })
    }
}

pub(crate) struct View {
    pub(crate) service: Arc<Service>,
    pub(crate) tools: ToolSet,
    pub(crate) prompts: ToolSet,
    pub(crate) resources: Resources,
    /// With search or paging, what stands between the caller and `tools`.
    pub(crate) menu: Option<Menu>,
    listing: Mutex<Arc<Listing>>,
}

impl View {
    /// The part of `tools` that `caller` gets. One with no identity may run every offered agent.
    pub(crate) fn part_for(caller: Option<Identity>, tools: &ToolSet, of: &Settings) -> ToolSet {
        let tools = tools.for_caller(move |it| caller.as_ref().is_none_or(|who| who.may_run(it)));
        of.only.iter().fold(tools, |tools, names| tools.only(names))
    }

    pub(crate) fn new(service: &Arc<Service>, tools: ToolSet) -> Arc<Self> {
        let Settings { search, paging, .. } = &service.settings;
        let has_menu = search.is_some() || paging.is_some();
        Arc::new(Self {
            menu: has_menu.then(|| Menu::new(&tools, search.clone(), paging.clone())),
            listing: Mutex::new(Arc::new(Listing::new(tools.list()))),
            service: Arc::clone(service),
            prompts: tools.prompts(),
            resources: tools.resources(),
            tools,
        })
    }

    pub(crate) fn settings(&self) -> &Settings {
        &self.service.settings
    }

    /// The menu, if `name` is one of its own tools.
    pub(crate) fn menu_with(&self, name: &str) -> Option<&Menu> {
        self.menu.as_ref().filter(|menu| menu.is_own(name))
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

    /// Calls the tool, gets the prompt or reads the resource `name`. Even one that must fail takes
    /// the call path, so that the audit trail and the event stream tell of it.
    pub(crate) async fn perform(
        &self,
        kind: Kind,
        name: &str,
        arguments: Json,
        context: CallContext,
    ) -> Result<Output> {
        let set = match kind {
            Kind::Read => return Box::pin(self.resources.read_with(name, context)).await,
            Kind::Get => &self.prompts,
            _ if let Some(menu) = self.menu_with(name) => {
                return Box::pin(menu.call_with(name, arguments, context)).await;
            }
            _ => &self.tools,
        };
        set.call_with(name, arguments, context).await
    }
}
