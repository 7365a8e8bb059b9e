//! Which requests a resource's token may go on.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use http::Method;
use http::header::ACCEPT;
use toolrack_http::OutgoingRequest;
use url::Url;

use crate::discovery::covers;

#[derive(Default)]
pub(crate) struct Audience {
    opened_event_stream: AtomicBool,
}

impl Audience {
    /// Whether `request` is one to `resource`.
    pub(crate) fn includes(&self, resource: &Url, request: &OutgoingRequest) -> bool {
        let accept = request.headers().get(ACCEPT).map(|value| value.to_str());
        let streams = matches!(accept, Some(Ok(types)) if types.contains("text/event-stream"));
        if covers(resource, request.url()) {
            if streams && request.method() == Method::GET {
                self.opened_event_stream.store(true, Relaxed);
            }
            return true;
        }
        // A legacy SSE server takes its messages at another path, which it names on its stream.
        // Unlike those of Streamable HTTP, these requests accept no stream in return.
        request.method() == Method::POST
            && !streams
            && self.opened_event_stream.load(Relaxed)
            && resource.origin() == request.url().origin()
    }
}
