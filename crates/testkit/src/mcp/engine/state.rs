//! What all connections of one server share.

use std::{
    collections::HashMap,
    io::Write,
    mem,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
};

use parking_lot::Mutex;
use tokio::{
    sync::{broadcast, mpsc, oneshot},
    task::JoinHandle,
};
use tokio_util::{sync::CancellationToken, task::TaskTracker};

use super::{Frame, Peer, Process};
use crate::mcp::{Event, Fault, MockServer, MockTool, record::Recorder};

pub(in crate::mcp) struct State {
    script: Mutex<Script>,
    recorder: Recorder,
    root: Mutex<CancellationToken>,
    tasks: Mutex<TaskTracker>,
    subscriptions: Mutex<CancellationToken>,
    serial: AtomicU64,
    notices: broadcast::Sender<usize>,
    barriers: Mutex<HashMap<usize, Vec<oneshot::Sender<()>>>>,
    /// Our requests to clients, by id.
    pub(super) asked: Mutex<HashMap<String, oneshot::Sender<String>>>,
    pub(in crate::mcp) sessions: Mutex<HashMap<String, Session>>,
}

struct Script {
    server: Arc<MockServer>,
    /// How often each fault has applied.
    uses: Vec<usize>,
}

#[derive(Clone)]
pub(in crate::mcp) struct Session {
    pub(in crate::mcp) peer: Arc<Peer>,
    /// Ends with the listener, or on legacy HTTP+SSE with the connection of the GET stream.
    pub(in crate::mcp) ended: CancellationToken,
}

impl State {
    pub(in crate::mcp) fn new(server: MockServer, recorder: Recorder) -> Arc<Self> {
        Arc::new(Self {
            script: Mutex::new(Script {
                uses: vec![0; server.faults.len()],
                server: Arc::new(server),
            }),
            recorder,
            root: Mutex::default(),
            tasks: Mutex::default(),
            subscriptions: Mutex::default(),
            serial: AtomicU64::new(1),
            notices: broadcast::Sender::new(1024),
            barriers: Mutex::default(),
            asked: Mutex::default(),
            sessions: Mutex::default(),
        })
    }

    pub(in crate::mcp) fn server(&self) -> Arc<MockServer> {
        Arc::clone(&self.script.lock().server)
    }

    pub(in crate::mcp) fn record(&self, event: Event) {
        self.recorder.push(event);
    }

    pub(in crate::mcp) fn is_child_process(&self) -> bool {
        !matches!(self.recorder, Recorder::Memory(_))
    }

    /// Blocks the thread on a full pipe, as a careless server does.
    pub(super) fn write_stderr(&self, text: &str) {
        if self.is_child_process() {
            let _ = std::io::stderr().write_all(text.as_bytes());
        }
    }

    /// An id that no earlier run of the server has issued either.
    pub(in crate::mcp) fn fresh_id(&self) -> String {
        format!(
            "{}-{}",
            std::process::id(),
            self.serial.fetch_add(1, Ordering::Relaxed)
        )
    }

    /// The first fault that `pick` takes and that is not used up, which this uses once.
    pub(in crate::mcp) fn fault<T>(&self, pick: impl Fn(&Fault) -> Option<T>) -> Option<T> {
        self.script.lock().live(pick).next()
    }

    pub(in crate::mcp) fn has_fault(&self, wanted: &Fault) -> bool {
        self.fault(|fault| (fault == wanted).then_some(()))
            .is_some()
    }

    pub(in crate::mcp) fn reconfigure(&self, server: MockServer) {
        let mut script = self.script.lock();
        let tools_differ = script.server.tools != server.tools;
        if script.server.faults != server.faults {
            script.uses = vec![0; server.faults.len()];
        }
        script.server = Arc::new(server);
        drop(script);
        self.record(Event::Reconfigured);
        self.notify_tools_changed(usize::from(tools_differ));
    }

    pub(in crate::mcp) fn set_tools(&self, tools: Vec<MockTool>) {
        Arc::make_mut(&mut self.script.lock().server).tools = tools;
        self.record(Event::Reconfigured);
        self.notify_tools_changed(1);
    }

    pub(in crate::mcp) fn notify_tools_changed(&self, times: usize) {
        let _ = self.notices.send(times);
    }

    pub(in crate::mcp) fn listen_for_notices(&self) -> broadcast::Receiver<usize> {
        let notices = self.notices.subscribe();
        self.record(Event::Listening);
        notices
    }

    pub(super) fn subscriptions_ended(&self) -> CancellationToken {
        self.subscriptions.lock().clone()
    }

    pub(in crate::mcp) fn end_subscriptions(&self) {
        mem::take(&mut *self.subscriptions.lock()).cancel();
    }

    pub(in crate::mcp) fn forget_sessions(&self) {
        for (_, session) in self.sessions.lock().drain() {
            session.peer.gone.cancel();
        }
    }

    pub(super) async fn barrier(&self, size: usize) {
        let (release, released) = oneshot::channel();
        {
            let mut barriers = self.barriers.lock();
            let waiting = barriers.entry(size).or_default();
            waiting.retain(|waiter| !waiter.is_closed());
            waiting.push(release);
            if waiting.len() >= size {
                waiting.clear();
            }
        }
        let _ = released.await;
    }

    pub(in crate::mcp) fn new_process(&self) -> Process {
        self.record(Event::Started(std::process::id()));
        Process::new(self.root.lock().child_token())
    }

    /// Acts out the faults of a start, and returns the exit status if one ends it.
    pub(in crate::mcp) async fn start(&self, pipe: Option<&mpsc::Sender<Frame>>) -> Option<i32> {
        let at_start = |fault: &Fault| {
            use Fault::{ExitAtStart, Greeting, SlowStart, Stderr, StderrFlood};
            matches!(
                fault,
                Greeting(_) | Stderr(_) | StderrFlood(_) | SlowStart(_) | ExitAtStart(_)
            )
            .then(|| fault.clone())
        };
        let faults: Vec<_> = self.script.lock().live(at_start).collect();
        for fault in faults {
            match (fault, pipe) {
                (Fault::Greeting(text), Some(pipe)) => {
                    let _ = pipe
                        .send(Frame::Bytes(format!("{text}\n").into_bytes()))
                        .await;
                }
                (Fault::Stderr(text), _) => self.write_stderr(&text),
                (Fault::StderrFlood(bytes), _) => self.write_stderr(&"x".repeat(bytes)),
                (Fault::SlowStart(delay), _) => tokio::time::sleep(delay).await,
                (Fault::ExitAtStart(status), _) => return Some(status),
                _ => {}
            }
        }
        None
    }

    /// Runs `task` until it ends or `until` is cancelled.
    pub(in crate::mcp) fn spawn(
        &self,
        until: &CancellationToken,
        task: impl Future<Output = ()> + Send + 'static,
    ) -> JoinHandle<()> {
        let until = until.clone();
        self.tasks.lock().spawn(async move {
            tokio::select! {
                biased;
                () = until.cancelled() => {}
                () = task => {}
            }
        })
    }

    pub(in crate::mcp) fn end_processes(&self) {
        mem::take(&mut *self.root.lock()).cancel();
        self.forget_sessions();
    }

    pub(in crate::mcp) async fn stop(&self) {
        // A client may reconnect at once, so this waits only for the tasks that are running now.
        let running = mem::take(&mut *self.tasks.lock());
        self.end_processes();
        running.close();
        running.wait().await;
    }
}

impl Script {
    fn live<T>(&mut self, pick: impl Fn(&Fault) -> Option<T>) -> impl Iterator<Item = T> {
        self.server
            .faults
            .iter()
            .zip(&mut self.uses)
            .filter_map(move |(fault, uses)| {
                if matches!(fault, Fault::Limited { times, .. } if *uses >= *times) {
                    return None;
                }
                pick(fault.unlimited()).inspect(|_| *uses += 1)
            })
    }
}
