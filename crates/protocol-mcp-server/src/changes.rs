//! Tells a client of changes: to the lists, and to the resources that it has subscribed to.

use std::sync::Arc;
use std::time::SystemTime;

use futures_util::future::join_all;
use futures_util::stream::{self, BoxStream, StreamExt};
use rmcp::model::{SubscriptionFilter, SubscriptionsListenResult};
use serde_json::json;
use toolrack_core::{Error, ErrorKind, Json, JsonObject, Result, ToolSet};
use toolrack_http::Identity;
use toolrack_mcp_wire::encode;
use toolrack_mcp_wire::names::{Era, meta};

use crate::handler::Handler;
use crate::request::Request;
use crate::view::View;

type Notices = BoxStream<'static, Vec<u8>>;

pub(crate) const LISTS: [&str; 3] = ["tools", "prompts", "resources"];

/// The notice that one of the [`LISTS`] has changed.
pub(crate) fn list_changed(list: &str, params: &JsonObject) -> Vec<u8> {
    encode::notification(
        &format!("notifications/{list}/list_changed"),
        params.clone(),
    )
}

impl Handler {
    /// Has an older client told of every change to a list from now on.
    pub(crate) fn announce_lists(&self) {
        let notices = self.list_notices([true; 3], &JsonObject::new());
        self.session.announce(None, notices);
    }

    /// Has an older client told of every change to `uri`.
    pub(crate) async fn subscribe(&self, uri: &str) -> Result<()> {
        let notices = self.resource_notices(uri, JsonObject::new()).await?;
        self.session.announce(Some(uri.to_owned()), notices);
        Ok(())
    }

    /// Answers `subscriptions/listen`, which is at the end of the subscription.
    pub(crate) async fn listen(&self, request: &Request) -> Result<Json> {
        let wanted = request.params.get("notifications").unwrap_or(Json::NULL);
        let mut granted: SubscriptionFilter = wanted.parse()?;
        let lists = [
            &mut granted.tools_list_changed,
            &mut granted.prompts_list_changed,
            &mut granted.resources_list_changed,
        ];
        let lists = lists.map(|flag| flag.take_if(|is_on| !*is_on).is_none() && flag.is_some());
        let tag = JsonObject::new().with("_meta", json!({meta::SUBSCRIPTION_ID: request.id}));
        // Made before the acknowledgement, so that no change after that is missed.
        let mut notices = vec![self.list_notices(lists, &tag)];
        if let Some(uris) = &mut granted.resource_subscriptions {
            let watches = uris
                .iter()
                .map(|uri| self.resource_notices(uri, tag.clone()));
            let mut watches = join_all(watches).await.into_iter();
            uris.retain(|_| {
                watches
                    .next()
                    .is_some_and(|it| it.map(|it| notices.push(it)).is_ok())
            });
        }
        let params = tag.with("notifications", json!(granted));
        let notice = encode::notification("notifications/subscriptions/acknowledged", params);
        self.sink.send(notice).await;
        tokio::select! {
            () = self.lapsed() => {}
            () = stream::select_all(notices).for_each(|it| self.sink.send(it)) => {}
        }
        let mut result = SubscriptionsListenResult::complete(request.id.parse()?);
        let identity = self.view.settings().identity.clone();
        result.meta.set_server_info(identity);
        Json::new(&result)
    }

    /// Returns when a subscription must end. The client then opens another, with a credential that
    /// is checked afresh.
    pub(crate) fn lapsed(&self) -> impl Future<Output = ()> + use<> {
        let expiry = self.caller.as_ref().and_then(Identity::expires_at);
        let left = expiry.map(|end| end.duration_since(SystemTime::now()).unwrap_or_default());
        let closing = self.view.service.closing.clone();
        async move {
            tokio::select! {
                () = tokio::time::sleep(left.unwrap_or_default()), if left.is_some() => {}
                () = closing.cancelled() => {}
            }
        }
    }

    /// The notices with `params` about those that are `wanted` of the tools, the prompts and the
    /// resources. They end when the agent is removed.
    fn list_notices(&self, wanted: [bool; 3], params: &JsonObject) -> Notices {
        let view = &self.view;
        let lists = LISTS.into_iter().zip([
            tool_changes(view),
            changes(&view.prompts),
            view.resources.changes().boxed(),
        ]);
        let lists = std::iter::zip(lists, wanted).map(|((list, changes), is_wanted)| {
            let notice = list_changed(list, params);
            changes.filter_map(move |()| std::future::ready(is_wanted.then(|| notice.clone())))
        });
        stream::select_all(lists).boxed()
    }

    async fn resource_notices(&self, uri: &str, params: JsonObject) -> Result<Notices> {
        let (view, context) = (&self.view, self.bare_context());
        let place = view.service.watches.take(self.caller.as_ref());
        let place = place.ok_or_else(|| too_many(view.settings().max_subscriptions))?;
        let changes = view.resources.watch(uri, &context).await?;
        let notices = changes.map(move |uri| {
            let _held = &place;
            encode::notification(
                "notifications/resources/updated",
                params.with("uri", json!(uri)),
            )
        });
        Ok(notices.boxed())
    }
}

/// The refusal of a subscription that there is no room for.
pub(crate) fn too_many(limit: usize) -> Error {
    let message = format!(
        "this caller has its share of the server's `max_subscriptions` of {limit}; try again later"
    );
    Error::new(ErrorKind::LimitExceeded, message)
}

/// With search, most changes to the tools leave the list as it is.
fn tool_changes(view: &Arc<View>) -> BoxStream<'static, ()> {
    let changes = changes(&view.tools);
    if view.settings().search.is_none() {
        return changes;
    }
    let view = Arc::clone(view);
    let written = move || view.listing().result(Era::Modern, true, &view);
    let mut last = written();
    let differs = move |_: &()| std::future::ready(std::mem::replace(&mut last, written()) != last);
    changes.filter(differs).boxed()
}

/// An item for each list that `set` has after this one.
fn changes(set: &ToolSet) -> BoxStream<'static, ()> {
    let next = async |(set, mut seen): (ToolSet, toolrack_core::ToolList)| loop {
        if set.is_removed() && seen.is_empty() {
            return None;
        }
        let (before, now) = (seen.version(), set.changed(&seen).await);
        seen = now;
        if seen.version() != before {
            return Some(((), (set, seen)));
        }
    };
    stream::unfold((set.clone(), set.list()), next).boxed()
}
