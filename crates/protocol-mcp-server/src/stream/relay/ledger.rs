//! What a relay must remember to carry its client over to another server. It does no I/O.

use std::collections::{BTreeMap, HashMap, HashSet};

use bytes::Bytes;
use serde_json::json;
use toolrack_core::{Error, ErrorKind, Json, JsonObject};
use toolrack_mcp_wire::names::{Era, meta};
use toolrack_mcp_wire::{Message, Outbox, Undecodable, encode};

use crate::changes::{LISTS, list_changed};
use crate::reply::Reply;
use crate::request::Kind;

/// Starts the ids of the requests that set a new server up, whose answers the client has had.
const OWN_ID: &str = "toolrack-relay-";
const CANCELLED: &str = "notifications/cancelled";

#[derive(Default)]
pub(super) struct Ledger {
    open: HashMap<Json, Open>,
    /// The answered requests that shaped the session: the handshake first, then by method and URI.
    setup: BTreeMap<(Option<&'static str>, String), Message>,
    /// The ids of the server's unanswered questions.
    questions: HashSet<Json>,
}

/// A request of the client that has no answer yet.
struct Open {
    request: Message,
    /// Where it ends in the stream to the server.
    end: u64,
    was_repeated: bool,
}

impl Ledger {
    pub(super) fn is_settled(&self) -> bool {
        self.open.is_empty()
    }

    pub(super) fn pass_to_server(&mut self, line: &Bytes, server: &Outbox) {
        let end = server.push(|out| out.extend_from_slice(line));
        for message in messages(line).unwrap_or_default() {
            match (message.method().as_deref(), message.request_id()) {
                (None, Some(id)) => drop(self.questions.remove(&id)),
                (Some(CANCELLED), None) => {
                    drop(cancelled(&message).map(|it| self.open.remove(&it)))
                }
                (Some(_), Some(id)) => {
                    self.open.entry(id).or_insert(Open {
                        request: message.clone(),
                        end: end.unwrap_or(u64::MAX),
                        was_repeated: false,
                    });
                }
                _ => {}
            }
        }
    }

    pub(super) fn pass_to_client(&mut self, line: &Bytes, is_whole: bool, client: &Outbox) {
        // A server that dies leaves half a line.
        let envelope = is_whole.then(|| without_result(line)).flatten();
        let Some(messages) = envelope.or_else(|| messages(line)) else {
            return;
        };
        for message in messages {
            match (message.method().as_deref(), message.request_id()) {
                (None, Some(id)) => match self.open.remove(&id) {
                    Some(open) if message.has("result") => self.note_setup(open.request),
                    None if id.as_string().is_some_and(|it| it.starts_with(OWN_ID)) => return,
                    _ => {}
                },
                (Some(CANCELLED), None) => {
                    _ = cancelled(&message).map(|it| self.questions.remove(&it));
                }
                (Some(_), Some(id)) => drop(self.questions.insert(id)),
                _ => {}
            }
        }
        client.push(|out| out.extend_from_slice(line));
    }

    fn note_setup(&mut self, request: Message) {
        let subscription = || {
            let params = request.params().unwrap_or_default();
            let uri = params.get_string("uri").unwrap_or_default();
            (Some("subscribe"), uri.into_owned())
        };
        match kind_of(&request) {
            Kind::Initialize => self.setup.insert((None, String::new()), request),
            Kind::SetLevel => self.setup.insert((Some("level"), String::new()), request),
            Kind::Subscribe => self.setup.insert(subscription(), request),
            Kind::Unsubscribe => self.setup.remove(&subscription()),
            _ => None,
        };
    }

    /// The server has gone, after it took `written` bytes. A call that it may have run is answered
    /// here, and never sent again.
    pub(super) fn lose_server(&mut self, written: u64, client: &Outbox) {
        let is_lost = |_: &Json, open: &mut Open| match kind_of(&open.request) {
            Kind::Listen => false,
            kind => open.was_repeated || kind.is_call() && open.end <= written,
        };
        let message = "the gateway stopped before it answered; the call may have run";
        let error = Error::new(ErrorKind::OutcomeUnknown, message);
        for (id, open) in self.open.extract_if(is_lost) {
            fail(id, &open.request, &error, client);
        }
        for id in self.questions.drain() {
            let notice = encode::notification(CANCELLED, json!({"requestId": id}));
            client.push(|out| out.extend(notice));
        }
    }

    /// Sets a new server up as the last one was, and sends it what is still open.
    pub(super) fn resume(&mut self, server: &Outbox, client: &Outbox) {
        for (number, request) in self.setup.values().enumerate() {
            let request = request.as_json().as_object().unwrap_or_default();
            let request = request.with("id", json!(format!("{OWN_ID}{number}")));
            server.push(|out| encode::raw(out, &[request.as_json().as_str()]));
        }
        if self.setup.contains_key(&(None, String::new())) {
            announce_lists(|_| true, &JsonObject::new(), client);
        }
        let mut open = Vec::from_iter(&mut self.open);
        open.sort_by_key(|(_, open)| open.end);
        for (id, open) in open {
            let end = server.push(|out| encode::raw(out, &[open.request.as_json().as_str()]));
            (open.end, open.was_repeated) = (end.unwrap_or(u64::MAX), true);
            if kind_of(&open.request) == Kind::Listen {
                let wanted = open.request.params().unwrap_or_default();
                let wanted = wanted.get_object("notifications").unwrap_or_default();
                let flag = |list: &str| wanted.get(&format!("{list}ListChanged"));
                let tag = JsonObject::new().with("_meta", json!({meta::SUBSCRIPTION_ID: id}));
                announce_lists(
                    |it| flag(it).is_some_and(|on| on.as_str() == "true"),
                    &tag,
                    client,
                );
            }
        }
    }

    /// There will be no other server.
    pub(super) fn give_up(&mut self, error: &Error, client: &Outbox) {
        for (id, open) in self.open.drain() {
            fail(id, &open.request, error, client);
        }
    }
}

/// The messages in `line`, unless it is not JSON.
fn messages(line: &Bytes) -> Option<Vec<Message>> {
    let member = |it: Json| Message::decode(&it.as_str().to_owned().into(), usize::MAX).ok();
    match Message::decode(line, usize::MAX) {
        Ok(message) | Err(Undecodable::TooDeep(message)) => Some(vec![message]),
        Err(Undecodable::Batch(batch)) => Some(batch.items()?.filter_map(member).collect()),
        Err(_) => None,
    }
}

/// The envelope of a long response, which our server writes before the result.
fn without_result(line: &[u8]) -> Option<Vec<Message>> {
    const KEY: &[u8] = br#","result":"#;
    let start = memchr::memmem::find(line.get(..1024)?, KEY)? + KEY.len();
    messages(&[&line[..start], b"{}}"].concat().into())
}

fn kind_of(request: &Message) -> Kind {
    Kind::of(&request.method().unwrap_or_default())
}

fn cancelled(notice: &Message) -> Option<Json> {
    notice.params()?.get("requestId")
}

fn fail(id: Json, request: &Message, error: &Error, client: &Outbox) {
    let declared = request.params().and_then(|it| it.get_object("_meta"));
    let era = match declared.is_some_and(|it| it.contains_key(meta::CLIENT_CAPABILITIES)) {
        true => Era::Modern,
        false => Era::Legacy,
    };
    let reply = Reply::failure(id, (kind_of(request) == Kind::Call).then_some(era), error);
    client.push(|out| reply.write(out));
}

/// A new server may have other lists.
fn announce_lists(is_wanted: impl Fn(&str) -> bool, params: &JsonObject, client: &Outbox) {
    for list in LISTS {
        if is_wanted(list) {
            client.push(|out| out.extend(list_changed(list, params)));
        }
    }
}
