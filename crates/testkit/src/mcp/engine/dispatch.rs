//! Takes each message that a transport has read.

use std::sync::{Arc, atomic::Ordering};

use tokio::{
    sync::{
        broadcast::{self, error::RecvError},
        mpsc,
    },
    task::JoinHandle,
};

use super::{
    Frame, Incoming, Link, Peer, State, answer,
    link::Unanswered,
    rpc::{Request, notification},
    script::Exchange,
};
use crate::mcp::{Event, Fault, json::Object};

/// Returns the task that answers, if the message gets an answer.
pub(in crate::mcp) fn dispatch(
    state: &Arc<State>,
    incoming: Incoming,
    link: Link,
) -> Option<JoinHandle<()>> {
    match incoming {
        Incoming::Request(request) => return Some(start(state, request, link)),
        Incoming::Invalid(refusal) => {
            let reply = Frame::Reply {
                status: refusal.status,
                text: refusal.render("null"),
            };
            let ended = link.process.ended.clone();
            return Some(state.spawn(&ended, async move { link.send(reply).await }));
        }
        Incoming::Notification(message) => {
            if message.method() == Some("notifications/cancelled")
                && let Some(id) = Object::new(message.params().unwrap_or_default()).raw("requestId")
            {
                cancel(state, &link.peer, id);
            }
        }
        Incoming::Response(message) => {
            let id = Object::new(message.text()).string("id");
            if let Some(asker) = id.and_then(|id| state.asked.lock().remove(&id)) {
                let _ = asker.send(message.text().into());
            }
        }
    }
    None
}

/// Whatever depends on the order of messages is settled here, before the request gets its task.
fn start(state: &Arc<State>, request: Request, link: Link) -> JoinHandle<()> {
    let is_initialize = request.method == "initialize";
    let was_initialized = link
        .peer
        .initialized
        .fetch_or(is_initialize, Ordering::SeqCst);
    let steps = state.fault(|fault| match fault {
        Fault::On { method, steps } if method == "*" || *method == request.method => {
            Some(steps.clone())
        }
        Fault::BeforeInitialize(steps) if !was_initialized && !is_initialize => Some(steps.clone()),
        _ => None,
    });

    let cancel = link.process.ended.child_token();
    let is_subscription = request.method == "subscriptions/listen";
    let unanswered = Unanswered {
        cancel: cancel.clone(),
        is_subscription,
    };
    link.peer
        .unanswered
        .lock()
        .insert(request.id.clone(), unanswered);

    let mut exchange = Exchange::new(Arc::clone(state), request, link, was_initialized);
    state.spawn(&cancel, async move {
        let Some(steps) = steps else {
            return answer::normally(&mut exchange).await;
        };
        exchange.intercept(&steps).await;
    })
}

pub(in crate::mcp) fn cancel(state: &State, peer: &Peer, id: &str) {
    let Some(request) = peer.unanswered.lock().remove(id) else {
        return;
    };
    if request.is_subscription {
        return request.cancel.cancel();
    }
    if !state.has_fault(&Fault::IgnoreCancellation) {
        request.cancel.cancel();
    }
    state.record(Event::Cancelled(id.into()));
}

/// Sends each change notice, with these `params`, until the client is gone.
pub(in crate::mcp) async fn forward_notices(
    mut notices: broadcast::Receiver<usize>,
    peer: Arc<Peer>,
    out: mpsc::Sender<Frame>,
    params: &str,
) {
    let notice = notification("notifications/tools/list_changed", params);
    let forward = async {
        loop {
            let times = match notices.recv().await {
                Ok(times) => times,
                Err(RecvError::Lagged(_)) => 1,
                Err(RecvError::Closed) => return,
            };
            for _ in 0..times {
                let _ = out.send(Frame::Message(notice.clone())).await;
            }
        }
    };
    tokio::select! {
        () = forward => {}
        () = out.closed() => {}
        () = peer.gone.cancelled() => {}
    }
}
