//! Asking the person at the terminal whether a call may run.

use std::io::{self, BufRead, IsTerminal, Read};
use std::sync::LazyLock;
use std::sync::atomic::{AtomicBool, Ordering};

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use tokio::sync::{Mutex, MutexGuard};
use toolrack_core::{Approval, ApprovalRequest, Approver, Result, async_trait};

use super::{CAUTION, STRONG, Screen, escape_line, on_own_thread, write_stderr};

const MAX_ANSWER_BYTES: u64 = 16 << 10;

/// A read of one line. It cannot be cancelled, so the next question takes it over.
type Reading = BoxFuture<'static, io::Result<String>>;

/// Held while a question is on the screen, since a run makes its calls at once.
static ASKING: Mutex<Option<Reading>> = Mutex::const_new(None);
static IS_UNANSWERED: AtomicBool = AtomicBool::new(false);

/// Who this process runs as, and so who decides in it.
pub(crate) fn user() -> &'static str {
    static NAME: LazyLock<String> =
        LazyLock::new(|| whoami::username().unwrap_or_else(|_| "operator".to_owned()));
    &NAME
}

/// The answer that `--yes` gives.
pub(crate) struct Yes;

#[async_trait]
impl Approver for Yes {
    async fn decide(&self, _: &ApprovalRequest) -> Result<Approval> {
        Ok(Approval::Approved)
    }

    fn name(&self) -> &str {
        user()
    }
}

#[derive(Debug, Clone, Copy)]
pub(crate) struct Prompt(());

impl Prompt {
    /// A prompt, if someone can both see the question and answer it.
    pub(crate) fn new() -> Option<Self> {
        (io::stdin().is_terminal() && io::stderr().is_terminal()).then_some(Self(()))
    }

    pub(crate) fn is_open() -> bool {
        ASKING.try_lock().is_err()
    }

    /// Whether the last approval got no answer, so that its call was never made.
    pub(crate) fn is_unanswered() -> bool {
        IS_UNANSWERED.load(Ordering::Relaxed)
    }
}

/// The right to ask, one line after another.
pub(crate) struct Turn {
    reading: MutexGuard<'static, Option<Reading>>,
    is_mid_line: bool,
}

impl Turn {
    pub(crate) async fn take() -> Self {
        // Lets a run show the events that led here.
        tokio::task::yield_now().await;
        let mut reading = ASKING.lock().await;
        // What was typed for a question that had been withdrawn is no answer to this one.
        reading.take_if(|it| it.as_mut().now_or_never().is_some());
        Self {
            reading,
            is_mid_line: false,
        }
    }

    /// The line that is typed after `words`, unless the input ends.
    pub(crate) async fn read(&mut self, words: &str) -> Result<Option<String>> {
        write_stderr(&format!("{} ", Screen::stderr().paint(CAUTION, words)));
        self.is_mid_line = true;
        let reading = self.reading.get_or_insert_with(|| {
            Box::pin(on_own_thread(|| {
                let mut line = String::new();
                io::stdin()
                    .lock()
                    .take(MAX_ANSWER_BYTES)
                    .read_line(&mut line)?;
                Ok(line)
            }))
        });
        let line = reading.await;
        *self.reading = None;
        let line = line?;
        self.is_mid_line = !line.ends_with('\n');
        Ok(Some(line).filter(|line| !line.is_empty()))
    }

    pub(crate) async fn confirm(&mut self, words: &str) -> Result<bool> {
        let line = self.read(words).await?.unwrap_or_default();
        Ok(matches!(&*line.trim().to_lowercase(), "y" | "yes"))
    }
}

/// Ends the line if a signal, a deadline or the end of input came before Enter.
impl Drop for Turn {
    fn drop(&mut self) {
        if self.is_mid_line {
            write_stderr("\n");
        }
    }
}

#[async_trait]
impl Approver for Prompt {
    async fn decide(&self, request: &ApprovalRequest) -> Result<Approval> {
        let mut turn = Turn::take().await;
        IS_UNANSWERED.store(true, Ordering::Relaxed);
        write_stderr(&format!(
            "{} needs approval ({})\n  {}\n",
            Screen::stderr().paint(STRONG, &escape_line(request.definition().name())),
            escape_line(request.rule()),
            crate::render::arguments(request.arguments(), "  "),
        ));
        let is_approved = turn.confirm("Run it? [y/N]").await?;
        IS_UNANSWERED.store(false, Ordering::Relaxed);
        Ok(match is_approved {
            true => Approval::Approved,
            false => Approval::Denied("declined at the prompt".to_owned()),
        })
    }

    fn name(&self) -> &str {
        user()
    }
}
