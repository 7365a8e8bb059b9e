//! What a conversation has called so far.
//!
//! A call is noted before it is sent. So its answer can reach nobody, on any replica, before the
//! flows know of it.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::Decision;
use super::flow::FlowRule;
use crate::run::Services;
use crate::store::{MAX_RACES, contended, whole_group};
use crate::text::excerpt;
use crate::{CallContext, Error, ErrorKind, Insertion, Json, ListedTool, Record, Result, RunKind};

const COLLECTION: &str = "conversations";

/// How long the store keeps the calls of a named conversation.
const NAMED_LIFETIME: Duration = Duration::from_secs(30 * 24 * 60 * 60);

/// The calls whose answers one model may have read, as far as [`Flow`](crate::Flow)s need to know.
/// Clones share them.
///
/// A run, a thread and a connection to the gateway each have one. A call whose
/// [context](CallContext::with_conversation) has none belongs to its caller's, which is kept in the
/// store for [`conversation_lifetime`](crate::Limits::conversation_lifetime).
///
/// Serialise it to keep it beside a history of your own.
///
/// ```
/// use serde_json::json;
/// use toolrack_core::{CallContext, Conversation, Flow, FnTool, Permissions, ToolSet};
///
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> toolrack_core::Result<()> {
/// let tool = |name| FnTool::new(name, "Handles mail.", |(), _call| async { Ok("done") });
/// let tools = ToolSet::builder()
///     .tool(tool("read"))
///     .tool(tool("send"))
///     .permissions(Permissions::new().flow(Flow::deny("tool:send").after("tool:read")))
///     .build()?;
///
/// let [one, other] = [(); 2].map(|()| CallContext::new().with_conversation(Conversation::new()));
/// tools.call_with("read", json!({}), one.clone()).await?;
/// assert!(tools.call_with("send", json!({}), one).await.is_err());
/// assert!(tools.call_with("send", json!({}), other).await.is_ok());
/// # Ok(())
/// # }
/// ```
#[derive(Clone, Default)]
pub struct Conversation(Arc<Mutex<State>>);

/// Threads and suspended runs store this. A later release must read it, so fields may be added with
/// defaults and none may change.
#[derive(Clone, Default, Serialize, Deserialize)]
struct State {
    /// Every tool and prompt, so that a flow which is added later knows of them too. Resources are
    /// countless, so it has the first of each server, and the first for each waiting selector.
    calls: BTreeMap<String, Earlier>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    shared: Option<Shared>,
}

/// Under what the store has the calls that flows wait for.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Shared {
    Caller,
    Name(String),
}

/// A call that has been made. This is a stored form too.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Earlier {
    pub(super) id: String,
    /// The id that a renamed tool would have had.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) former_id: Option<String>,
}

impl Conversation {
    /// A conversation in which nothing has been called. It is kept in memory.
    pub fn new() -> Self {
        Self::default()
    }

    /// The conversation `name` of the context's caller, in any process that has the store. A call
    /// counts in it for 30 days.
    pub fn named(name: impl Into<String>) -> Self {
        Self::shared(Shared::Name(name.into()))
    }

    pub(crate) fn of_caller() -> Self {
        Self::shared(Shared::Caller)
    }

    fn shared(shared: Shared) -> Self {
        let (calls, shared) = (BTreeMap::new(), Some(shared));
        Self(Arc::new(Mutex::new(State { calls, shared })))
    }

    /// Whether no call counts in it.
    pub fn is_empty(&self) -> bool {
        let state = self.0.lock();
        state.calls.is_empty() && state.shared.is_none()
    }

    /// Makes the calls so far of `earlier` count in this one too.
    pub fn continue_from(&self, earlier: &Self) {
        let earlier = earlier.0.lock().clone();
        let mut state = self.0.lock();
        state.calls.extend(earlier.calls);
        state.shared = state.shared.take().or(earlier.shared);
    }
}

impl Earlier {
    fn of(tool: &ListedTool) -> Self {
        let (id, former) = (tool.id(), tool.definition().former_name());
        Self {
            id: id.to_string(),
            former_id: former.map(|name| id.with_name(name).to_string()),
        }
    }

    /// As a selector would name it.
    pub(super) fn name(&self) -> String {
        let short = self.id.strip_prefix(super::selector::SERVER_TOOLS);
        excerpt(short.unwrap_or(&self.id))
    }

    /// The server of a prompt or a resource.
    pub(super) fn server_beside_tools(&self) -> Option<&str> {
        let (server, _) = match self.id.split_once(':')? {
            ("prompt", name) => name.split_once("__")?,
            ("resource", place) => place.split_once('/')?,
            _ => return None,
        };
        Some(server)
    }
}

/// The conversation that one call belongs to.
#[derive(Clone, Copy)]
pub(crate) struct History<'a> {
    pub(crate) services: &'a Services,
    pub(crate) context: &'a CallContext,
}

impl History<'_> {
    /// Whether [`note`](Self::note) has anything to do.
    #[inline]
    pub(crate) fn is_news(self, tool: &ListedTool) -> bool {
        let has_flows = || !self.services.settings.watchlist.is_empty();
        let Some(own) = self.context.conversation() else {
            return has_flows();
        };
        let state = own.0.lock();
        state.shared.is_some() && has_flows() || !state.calls.contains_key(tool.id().as_str())
    }

    /// Notes a call to `tool`. In memory, that is done before anything is awaited.
    pub(crate) async fn note(self, tool: &ListedTool) -> Result<()> {
        let (call, is_resource) = (Earlier::of(tool), tool.id().kind() == RunKind::Resource);
        let mut keys = self.services.settings.watchlist.waiting_for(&call);
        let is_awaited = !keys.is_empty();
        match call.server_beside_tools().filter(|_| is_resource) {
            Some(server) => keys.push(format!("{server}/")),
            None => keys = vec![call.id.clone()],
        }
        if let Some(own) = self.context.conversation() {
            let calls = &mut own.0.lock().calls;
            for key in &keys {
                calls.entry(key.clone()).or_insert_with(|| call.clone());
            }
        }
        if is_awaited && let Some((group, lifetime)) = self.in_store() {
            for key in keys {
                self.keep(&group, &key, &call, lifetime).await?;
            }
        }
        Ok(())
    }

    /// The decision of the first of `flows` that applies.
    pub(crate) async fn decide(self, flows: &[Arc<FlowRule>]) -> Result<Option<Decision>> {
        let mut earlier = Vec::new();
        if let Some((group, _)) = self.in_store() {
            for record in whole_group(self.services.ledger(), COLLECTION, &group).await? {
                earlier.push(record.value().parse().map_err(unreadable)?);
            }
        }
        if let Some(own) = self.context.conversation() {
            earlier.extend(own.0.lock().calls.values().cloned());
        }
        Ok(flows.iter().find_map(|flow| flow.decide(&earlier)))
    }

    /// Its group in the store, and how long a call counts there.
    fn in_store(self) -> Option<(String, Duration)> {
        let shared = match self.context.conversation() {
            Some(own) => own.0.lock().shared.clone()?,
            None => Shared::Caller,
        };
        let lifetime = match shared {
            Shared::Caller => self.services.settings.limits.conversation_lifetime,
            Shared::Name(_) => NAMED_LIFETIME,
        };
        let group = Json::from(json!([self.context.caller(), shared])).digest();
        Some((group, lifetime))
    }

    /// It is written for a little longer than it must last, so that repeats need only read it.
    async fn keep(self, group: &str, key: &str, call: &Earlier, lifetime: Duration) -> Result<()> {
        let (store, now) = (self.services.ledger(), SystemTime::now());
        let key = Json::from(json!([group, key])).digest();
        let record = Record::new(&key, Json::new(call)?).with_group(group);
        let expiry = now.checked_add(lifetime.saturating_add(lifetime / 100));
        let record = expiry.into_iter().fold(record, Record::with_expiry);
        let lasts = |end: SystemTime| end.duration_since(now).is_ok_and(|it| it >= lifetime);
        for _ in 0..MAX_RACES {
            let is_kept = match store.get(COLLECTION, &key).await? {
                Some(old) if old.expires_at().is_none_or(lasts) => true,
                Some(old) => store.replace(COLLECTION, &record, old.revision()).await?,
                None => store.insert(COLLECTION, &record, None).await? == Insertion::Inserted,
            };
            if is_kept {
                return Ok(());
            }
        }
        Err(contended("a conversation"))
    }
}

fn unreadable(cause: Error) -> Error {
    let message = format!("a stored conversation cannot be read: {cause}");
    Error::new(ErrorKind::StoreUnavailable, message)
}

impl Serialize for Conversation {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.0.lock().serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Conversation {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        State::deserialize(deserializer).map(|state| Self(Arc::new(Mutex::new(state))))
    }
}

impl fmt::Debug for Conversation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Conversation").finish_non_exhaustive()
    }
}
