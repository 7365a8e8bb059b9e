//! Asking the person at the terminal whether a call may run.

use std::io::{self, BufRead, IsTerminal, Read};
use std::sync::LazyLock;
use std::sync::atomic::{AtomicBool, Ordering};

use tokio::sync::Mutex;
use toolrack_core::{Approval, ApprovalRequest, Approver, Result, async_trait};

use super::{CAUTION, STRONG, Screen, escape_json, escape_line, on_own_thread, write_stderr};

const MAX_ANSWER_BYTES: u64 = 4096;

/// Held while a question is on the screen, since a run makes its calls at once.
static ASKING: Mutex<()> = Mutex::const_new(());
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

#[derive(Debug)]
pub(crate) struct Prompt(());

impl Prompt {
    /// A prompt, if someone can both see the question and answer it.
    pub(crate) fn new() -> Option<Self> {
        (io::stdin().is_terminal() && io::stderr().is_terminal()).then_some(Self(()))
    }

    pub(crate) fn is_open() -> bool {
        ASKING.try_lock().is_err()
    }

    /// Whether the last question got no answer, so that its call was never made.
    pub(crate) fn is_unanswered() -> bool {
        IS_UNANSWERED.load(Ordering::Relaxed)
    }
}

/// Ends the question's line if a signal or a deadline comes before the answer.
struct Question;

impl Drop for Question {
    fn drop(&mut self) {
        if Prompt::is_unanswered() {
            write_stderr("\n");
        }
    }
}

#[async_trait]
impl Approver for Prompt {
    async fn decide(&self, request: &ApprovalRequest) -> Result<Approval> {
        // Lets a run show the events that led here.
        tokio::task::yield_now().await;
        let _turn = ASKING.lock().await;
        let _question = Question;
        IS_UNANSWERED.store(true, Ordering::Relaxed);
        let screen = Screen::stderr();
        write_stderr(&format!(
            "{} needs approval ({})\n  {}\n{} ",
            screen.paint(STRONG, request.definition().name()),
            escape_line(request.rule()),
            escape_json(request.arguments().as_str()),
            screen.paint(CAUTION, "Run it? [y/N]"),
        ));
        let answer = on_own_thread(|| {
            let mut answer = String::new();
            io::stdin()
                .lock()
                .take(MAX_ANSWER_BYTES)
                .read_line(&mut answer)?;
            Ok(answer)
        });
        let answer = answer.await?;
        IS_UNANSWERED.store(false, Ordering::Relaxed);
        if !answer.ends_with('\n') {
            write_stderr("\n");
        }
        Ok(match answer.trim().to_lowercase().as_str() {
            "y" | "yes" => Approval::Approved,
            _ => Approval::Denied("declined at the prompt".to_owned()),
        })
    }

    fn name(&self) -> &str {
        user()
    }
}
