//! One client on a pair of byte streams, a message a line.

mod relay;
mod replies;
mod stdio;
mod workers;

use std::io;
use std::panic::AssertUnwindSafe;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures_util::FutureExt;
use tokio::io::{AsyncRead, AsyncWrite};
use toolrack_core::{Error, ErrorKind, Result, ToolSet};
use toolrack_http::{Quota, Share};
use toolrack_mcp_wire::names::code;
use toolrack_mcp_wire::{Accepted, Line, LineReader, Message, Outbox};

use crate::changes::too_many;
use crate::handler::Handler;
use crate::reply::Reply;
use crate::request::{Decoded, Incoming, Kind, Request, WITH_BATCHES, too_large};
use crate::session::Session;
use crate::settings::Settings;
use crate::sink::Sink;
use crate::token;
use crate::view::{Service, View};
pub(crate) use relay::relay;
use replies::Replies;
pub(crate) use stdio::Stdio;
use workers::{Job, Workers};

/// How long reading pauses at the cap for a call to end. A burst of quick calls is then slowed and
/// not refused, while slow ones cannot keep a cancellation from being read.
const PATIENCE: Duration = Duration::from_secs(1);

pub(crate) async fn serve(
    mut settings: Settings,
    tools: ToolSet,
    reader: impl AsyncRead + Unpin,
    mut writer: impl AsyncWrite + Unpin,
) -> Result<()> {
    settings.conversation.get_or_insert_default();
    let lines = LineReader::new(reader, settings.max_message_bytes);
    let outbox = Arc::new(Outbox::default());
    let (service, sink) = (Service::new(settings), Sink::Stream(Arc::clone(&outbox)));
    let settings = &service.settings;
    let view = View::new(&service, View::part_for(None, &tools, settings));
    let session = Session::lasting(token::random().into(), sink.clone());
    let is_busy = || session.peer.serving() > 0;
    let connection = Connection {
        handler: Arc::new(Handler::new(view, None, Arc::clone(&session), sink)),
        replies: Replies {
            outbox: Arc::clone(&outbox),
            unread_bytes: Quota::new(settings.max_buffered_bytes),
            batch: None,
        },
        calls: Quota::new(settings.max_in_flight),
        subscriptions: Quota::new(settings.max_subscriptions),
        request_bytes: Quota::new(settings.max_buffered_bytes),
        workers: Workers::new(),
        is_saturated: false,
    };
    // A failed write ends everything. A failed read is told only once the rest has been written.
    let reading = connection.run(lines).map(Ok);
    let both = tokio::try_join!(biased; reading, outbox.write_to(&mut writer, is_busy));
    unless_client_left(both.and_then(|(read, ())| read))
}

/// A client that goes away has ended the connection; nothing has failed.
pub(crate) fn unless_client_left(outcome: io::Result<()>) -> Result<()> {
    use io::ErrorKind::{BrokenPipe, ConnectionReset};
    match outcome {
        Err(error) if !matches!(error.kind(), BrokenPipe | ConnectionReset) => {
            Err(Error::from(error).context("serving MCP"))
        }
        _ => Ok(()),
    }
}

/// What is left of a message that was too long. Of an answer, that dismisses its question.
fn read_outline(outline: &Bytes, settings: &Settings) -> Decoded {
    match Message::decode(outline, settings.max_depth) {
        Ok(rest) if rest.method().is_none() || !rest.has("id") => Ok(rest),
        rest => Err(too_large(
            rest.ok().and_then(|it| it.request_id()),
            settings,
        )),
    }
}

struct Connection {
    handler: Arc<Handler>,
    replies: Replies,
    calls: Quota,
    subscriptions: Quota,
    request_bytes: Quota,
    workers: Workers<Admitted>,
    /// Whether we have waited in vain for a call to end, and none has since.
    is_saturated: bool,
}

/// A server may keep a call's context, and so the session, for longer.
impl Drop for Connection {
    fn drop(&mut self) {
        self.end_waits();
    }
}

impl Connection {
    async fn run(mut self, mut lines: LineReader<impl AsyncRead + Unpin>) -> io::Result<()> {
        let until = self.handler.view.settings().until.clone();
        let mut stop = pin!(until.cancelled());
        let read = loop {
            self.replies.outbox.room().await;
            tokio::select! {
                biased;
                () = &mut stop => break Ok(()),
                line = lines.next() => match line {
                    Ok(Some(line)) => self.receive(line).await,
                    end => break end.map(drop),
                },
            }
        };
        self.end_waits();
        while self.workers.next_ended().await {}
        self.replies.outbox.close();
        read
    }

    fn end_waits(&self) {
        self.handler.session.end();
        self.handler.view.service.closing.cancel();
    }

    async fn receive(&mut self, line: Line) {
        let (peer, settings) = (&self.handler.session.peer, self.handler.view.settings());
        let incoming = match line {
            Line::Complete(bytes) => {
                Incoming::decode(bytes, settings, peer.revision() == Some(WITH_BATCHES))
            }
            Line::TooLong(outline) => Incoming::One(read_outline(&outline, settings)),
            Line::Endless => return,
        };
        match incoming {
            Incoming::One(message) => self.handle(message).await,
            Incoming::Batch(members) => {
                self.replies.open_batch();
                for member in members {
                    self.handle(member).await;
                }
                self.replies.batch = None;
            }
        }
    }

    async fn handle(&mut self, message: Decoded) {
        let received = message
            .map(|it| self.handler.session.peer.receive(it))
            .transpose();
        let started = match received.and_then(|it| Request::read(it, self.handler.view.settings()))
        {
            Some(Ok(request)) => self.start(request).await,
            Some(Err(refusal)) => Err(refusal),
            None => Ok(()),
        };
        if let Err(refusal) = started {
            self.replies.send(self.replies.hold(refusal));
        }
    }

    async fn start(&mut self, mut request: Request) -> Result<(), Reply> {
        request.era = request
            .check_era(None)
            .map_err(|it| request.reply(Err(it)))?;
        let (handler, kind) = (&self.handler, request.kind);
        let may_wait = match kind {
            Kind::Tools | Kind::Prompts => !handler.view.tools.is_settled(),
            Kind::Resources | Kind::Templates | Kind::Complete => true,
            Kind::Listen | Kind::Subscribe => true,
            _ => kind.is_call(),
        };
        if !may_wait {
            // The rest take little time, so they are answered in order, and even at the cap.
            let reply = handler.answer(&mut request).await;
            let has_begun = kind == Kind::Initialize && reply.error_code().is_none();
            self.replies.send(self.replies.hold(reply));
            if has_begun {
                handler.announce_lists();
            }
            return Ok(());
        }
        let room = self.make_room(&request).await?;
        self.admit(request, room)
    }

    /// Neither `async` nor generic, so that the workers are compiled in this crate, and only once.
    fn admit(&mut self, request: Request, room: (Share, Share)) -> Result<(), Reply> {
        let Some(accepted) = self.handler.session.peer.accept(&request.id) else {
            let message = "a request with this `id` is still in progress; this one did not run";
            return Err(request.refuse(code::INVALID_REQUEST, message));
        };
        self.workers.start(Admitted {
            request,
            accepted,
            handler: Arc::clone(&self.handler),
            replies: self.replies.clone(),
            _room: room,
        });
        Ok(())
    }

    /// The request's place among the calls or subscriptions, and the room for its bytes.
    async fn make_room(&mut self, request: &Request) -> Result<(Share, Share), Reply> {
        let (peer, settings) = (&self.handler.session.peer, self.handler.view.settings());
        let bytes = request.message.as_json().as_str().len();
        loop {
            self.is_saturated &= !self.workers.note_ended();
            let place = match request.kind {
                Kind::Listen => self.subscriptions.take(None),
                _ => self.calls.take(None),
            };
            // A request that was answered or cancelled is about to give its room back.
            let is_ending = || self.workers.busy() > peer.serving();
            let (name, limit) = match (place, self.request_bytes.take_bytes(None, bytes)) {
                (Some(place), Some(room)) => return Ok((place, room)),
                (None, _) if request.kind == Kind::Listen && !is_ending() => {
                    return Err(request.fail(&too_many(settings.max_subscriptions)));
                }
                (None, _) => ("max_in_flight", settings.max_in_flight),
                (_, None) => ("max_buffered_bytes", settings.max_buffered_bytes),
            };
            if self.is_saturated && !is_ending() {
                let message =
                    format!("the server is at its `{name}` of {limit}; nothing ran, so try again");
                return Err(request.fail(&Error::new(ErrorKind::LimitExceeded, message)));
            }
            let ended = tokio::time::timeout(PATIENCE, self.workers.next_ended()).await;
            self.is_saturated = ended != Ok(true);
        }
    }
}

/// A request that may take time, and has been given room.
struct Admitted {
    request: Request,
    accepted: Accepted,
    handler: Arc<Handler>,
    replies: Replies,
    _room: (Share, Share),
}

impl Job for Admitted {
    async fn run(mut self) {
        let (request, replies) = (&mut self.request, &self.replies);
        let work = pin!(async {
            let answered = {
                let answer = pin!(self.handler.answer(request));
                AssertUnwindSafe(answer).catch_unwind().await
            };
            let failure = |_| request.refuse(code::INTERNAL_ERROR, "the server failed");
            let held = replies.hold(answered.unwrap_or_else(failure));
            replies.outbox.room().await;
            held
        });
        let (peer, send) = (&self.handler.session.peer, |held| replies.send(held));
        peer.serve(self.accepted, work, send).await;
    }
}
