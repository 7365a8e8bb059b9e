//! The URIs in a result: each must lead its caller back to the server that gave it.

use std::borrow::Cow;
use std::sync::LazyLock;
use std::time::Duration;

use futures_util::FutureExt;
use memchr::memmem::Finder;
use serde_json::json;
use tokio::time::timeout;

use super::Resources;
use super::owners::Owners;
use super::uri::qualify;
use crate::{Json, JsonObject, Output, Run, RunKind};

const LINK: &str = "resource_link";

/// How long a result waits for the servers' lists. Without them, its URIs name their server.
const PATIENCE: Duration = Duration::from_secs(1);

/// Whether it is worth looking for URIs in `output`, which most results have none of.
pub(crate) fn may_have_uris(output: &Output) -> bool {
    possible_uris(output).next().is_some()
}

fn possible_uris(output: &Output) -> impl Iterator<Item = Cow<'_, str>> {
    static KEY: LazyLock<Finder> = LazyLock::new(|| Finder::new("\"uri\""));
    output.as_object().as_json().strings_under(&KEY)
}

impl Resources {
    /// Lets the caller of `run` read the links in `output`, and names `server` in each URI that
    /// another could be taken for.
    pub(crate) async fn adopt(&self, run: &Run, server: &str, output: Output) -> Output {
        let is_read = run.kind() == RunKind::Resource;
        let mut has_uris = is_read;
        if !is_read {
            rewrite(run.kind(), &output, &mut |uri, _| {
                has_uris = true;
                uri.to_owned()
            });
        }
        if !has_uris {
            return output;
        }
        let (mut owners, mut is_unsure) = (Owners::of_pages(self.0.list()), false);
        if owners.tools.servers().len() > 1 {
            // A listing that is slow goes on, for the next result.
            let listing = Owners::of_pages(self.0.list()).with_lists(|_| Some(false));
            let mut listing = Box::pin(listing);
            let listed = match (&mut listing).now_or_never() {
                None => timeout(PATIENCE, tokio::spawn(listing))
                    .await
                    .ok()
                    .and_then(Result::ok),
                listed => listed,
            };
            is_unsure = listed.is_none();
            owners = listed.unwrap_or(owners);
        }
        let links = self.0.links();
        let (holder, mut marks) = (LazyLock::new(|| self.holder(run.context())), Vec::new());
        let is_taken = |uri: &str| {
            let mut others = owners.servers().filter(|other| &*other.name != server);
            is_unsure
                || owners.is_contested(server, uri)
                || others.any(|other| links.is_known_here(holder.mark(&other.name, uri)))
        };
        // Contents have no links, so most need not be read.
        if is_read && !possible_uris(&output).any(|uri| is_taken(&uri)) {
            return output;
        }
        let adopted = rewrite(run.kind(), &output, &mut |uri, is_link| {
            let shown = match is_taken(uri) {
                true => qualify(server, uri),
                false => uri.to_owned(),
            };
            if is_link && owners.readable(&shown).is_none() {
                marks.push(holder.mark(server, &shown));
            }
            shown
        });
        links.add(&holder, &marks).await;
        adopted
    }
}

type Change<'a> = &'a mut dyn FnMut(&str, bool) -> String;

/// `output` with each URI put through `change`, which is told whether it is a link's.
fn rewrite(kind: RunKind, output: &Output, change: Change<'_>) -> Output {
    let result = output.as_object().filter_map(|key, value| {
        Some(match (kind, key) {
            (RunKind::Resource, "contents") => each(value, |part| with_uri(part, false, change)),
            (RunKind::Prompt, "messages") => each(value, |message| {
                member(message, "content", |block| in_block(block, change))
            }),
            (RunKind::Tool, "content") => each(value, |block| in_block(block, change)),
            _ => value,
        })
    });
    result.into()
}

fn in_block(block: &JsonObject, change: Change<'_>) -> JsonObject {
    match block.get_string("type").as_deref() {
        Some(LINK) => with_uri(block, true, change),
        Some("resource") => member(block, "resource", |part| with_uri(part, false, change)),
        _ => block.clone(),
    }
}

fn with_uri(object: &JsonObject, is_link: bool, change: Change<'_>) -> JsonObject {
    let old = object.get_string("uri");
    match old.as_deref().map(|old| (old, change(old, is_link))) {
        Some((old, new)) if new != old => object.with("uri", json!(new)),
        _ => object.clone(),
    }
}

fn member(
    object: &JsonObject,
    key: &str,
    change: impl FnOnce(&JsonObject) -> JsonObject,
) -> JsonObject {
    match object.get_object(key).map(|old| (change(&old), old)) {
        Some((new, old)) if new != old => object.with(key, new),
        _ => object.clone(),
    }
}

/// A list that needs no change keeps its bytes.
fn each(list: Json, mut change: impl FnMut(&JsonObject) -> JsonObject) -> Json {
    let old = list.as_array().unwrap_or_default();
    let changed = |item: &Json| {
        item.as_object()
            .map_or(item.clone(), |it| change(&it).into())
    };
    let new = Vec::from_iter(old.iter().map(changed));
    if new == old { list } else { Json::array(new) }
}
