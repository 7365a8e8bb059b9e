use std::{
    fmt::Write as _,
    fs::File,
    io::{self, Read, Seek, SeekFrom, Write},
    path::{Path, PathBuf},
    sync::Arc,
    time::{Duration, Instant},
};

use parking_lot::Mutex;

use super::{Call, Event, Message, Revision};

const DEFAULT_PATIENCE: Duration = Duration::from_secs(30);
const POLL_INTERVAL: Duration = Duration::from_millis(5);

/// The growing record of what a server saw, in this process or in a child's log file.
///
/// It holds every message and header as it came, so give the server no real secrets.
///
/// ```
/// # use toolrack_testkit::mcp::MockServer;
/// # #[tokio::main(flavor = "current_thread")] async fn main() {
/// let server = MockServer::new().start();
/// let _stream = server.connect();
///
/// let seen = server.record().wait_until(|seen| seen.starts().len() == 1).await;
/// assert!(seen.calls().is_empty());
/// # }
/// ```
#[derive(Clone, Debug)]
pub struct Record {
    source: Arc<Mutex<Source>>,
    patience: Duration,
}

#[derive(Debug, Default)]
struct Source {
    seen: Seen,
    log: Option<PathBuf>,
    offset: u64,
}

impl Record {
    pub(super) fn in_memory() -> Self {
        Self {
            source: Arc::default(),
            patience: DEFAULT_PATIENCE,
        }
    }

    /// Follows the file given to `toolrack-mock-server --log`. It need not exist yet.
    pub fn from_log(path: impl Into<PathBuf>) -> Self {
        let record = Self::in_memory();
        record.source.lock().log = Some(path.into());
        record
    }

    /// Sets how long [`wait_until`](Self::wait_until) waits. The default is 30 seconds.
    #[must_use]
    pub fn patience(mut self, patience: Duration) -> Self {
        self.patience = patience;
        self
    }

    /// Everything so far.
    ///
    /// # Panics
    ///
    /// If the log file exists and cannot be read.
    pub fn seen(&self) -> Seen {
        let mut source = self.source.lock();
        if let Some(path) = source.log.clone()
            && let Err(error) = source.catch_up(&path)
            && error.kind() != io::ErrorKind::NotFound
        {
            panic!(
                "cannot read the mock server's log {}: {error}",
                path.display()
            );
        }
        source.seen.clone()
    }

    /// Waits until `condition` holds, and returns what had been seen by then.
    ///
    /// # Panics
    ///
    /// With the latest events, when its patience runs out. That is measured in real time, so a
    /// paused tokio clock cannot use it up.
    pub async fn wait_until(&self, mut condition: impl FnMut(&Seen) -> bool) -> Seen {
        let start = Instant::now();
        loop {
            let seen = self.seen();
            if condition(&seen) {
                return seen;
            }
            assert!(
                start.elapsed() < self.patience,
                "the mock server did not see what was awaited within {:?}. Its latest events:{}",
                self.patience,
                seen.latest()
            );
            drop(seen);
            tokio::time::sleep(POLL_INTERVAL).await;
        }
    }
}

impl Source {
    fn catch_up(&mut self, path: &Path) -> io::Result<()> {
        let mut file = File::open(path)?;
        file.seek(SeekFrom::Start(self.offset))?;
        let mut fresh = Vec::new();
        file.read_to_end(&mut fresh)?;
        for line in fresh.split_inclusive(|byte| *byte == b'\n') {
            if line.ends_with(b"\n") {
                self.offset += line.len() as u64;
                // A line that a kill cut short stands for something that never took effect.
                if let Ok(event) = serde_json::from_slice(line) {
                    Arc::make_mut(&mut self.seen.0).push(event);
                }
            }
        }
        Ok(())
    }
}

/// What a server had seen at one moment. Every list is in order.
#[derive(Clone, Debug, Default)]
pub struct Seen(Arc<Vec<Event>>);

macro_rules! payloads {
    ($seen:expr, $variant:ident) => {
        $seen.0.iter().filter_map(|event| match event {
            Event::$variant(payload) => Some(payload),
            _ => None,
        })
    };
}

impl Seen {
    /// Every event.
    pub fn events(&self) -> &[Event] {
        &self.0
    }

    /// How often this event, such as [`Event::Listening`], happened.
    pub fn count(&self, event: &Event) -> usize {
        self.0.iter().filter(|own| *own == event).count()
    }

    /// Every line and HTTP request that came.
    pub fn messages(&self) -> Vec<&Message> {
        payloads!(self, Received).collect()
    }

    /// The requests or notifications with this JSON-RPC method.
    pub fn requests(&self, method: &str) -> Vec<&Message> {
        payloads!(self, Received)
            .filter(|message| message.method() == Some(method))
            .collect()
    }

    /// The calls that began to run. A call that was refused is only in [`messages`](Self::messages).
    pub fn calls(&self) -> Vec<&Call> {
        payloads!(self, Call).collect()
    }

    /// The calls that reached a [`Step::Write`](super::Step::Write).
    pub fn writes(&self) -> Vec<&Call> {
        payloads!(self, Write).collect()
    }

    /// The ids of the requests that the client cancelled before their answer.
    pub fn cancellations(&self) -> Vec<&str> {
        payloads!(self, Cancelled).map(String::as_str).collect()
    }

    /// The process id at each start.
    pub fn starts(&self) -> Vec<u32> {
        payloads!(self, Started).copied().collect()
    }

    /// The revision of each `initialize` or `server/discover` that succeeded.
    pub fn handshakes(&self) -> Vec<Revision> {
        payloads!(self, Handshake).copied().collect()
    }

    /// How many TCP connections were accepted.
    pub fn connections(&self) -> usize {
        self.count(&Event::Connected)
    }

    fn latest(&self) -> String {
        let latest = &self.0[self.0.len().saturating_sub(20)..];
        latest.iter().fold(String::new(), |mut text, event| {
            let _ = write!(text, "\n  {:.300}", format!("{event:?}"));
            text
        })
    }
}

/// Where a server puts its events.
#[derive(Debug)]
pub(super) enum Recorder {
    Memory(Record),
    Log(File),
    WritesLog(File),
    Nowhere,
}

impl Recorder {
    pub(super) fn push(&self, event: Event) {
        match self {
            Self::Memory(record) => Arc::make_mut(&mut record.source.lock().seen.0).push(event),
            Self::WritesLog(_) if !matches!(event, Event::Write(_)) => {}
            Self::Log(file) | Self::WritesLog(file) => {
                // Going on would answer a call that the log does not show.
                if let Err(error) = append(file, &event) {
                    eprintln!("toolrack-mock-server: cannot write the log: {error}");
                    std::process::exit(1);
                }
            }
            Self::Nowhere => {}
        }
    }
}

/// One unbuffered write, which outlives the process. The first line break fences off whatever a
/// killed writer left unfinished.
fn append(mut file: &File, event: &Event) -> io::Result<()> {
    file.write_all(format!("\n{}\n", serde_json::to_string(event)?).as_bytes())
}
