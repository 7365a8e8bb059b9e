//! Who decides the calls that need approval, and the question that a caller gets about one.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::time::Duration;

use parking_lot::Mutex;
use serde_json::json;
use toolrack_core::{
    Answer, Approval, ApprovalRequest, Approver, CallContext, Question, QuestionKind, Result,
    RunKind, ToolDefinition, ToolId, async_trait, text,
};

use crate::abilities::Abilities;
use crate::handler::Handler;
use crate::session::Session;

/// Larger arguments are past reviewing.
const MAX_ARGUMENT_BYTES: usize = 1 << 20;

/// No comes first, for a client that picks the first choice by itself.
const CHOICES: [(&str, &str); 3] = [
    ("no", "No"),
    ("once", "Yes, once"),
    (
        "connection",
        "Yes, this tool for the rest of this connection",
    ),
];

/// Who is [asked](crate::McpServer::ask) about a call that needs approval.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Decider {
    /// The runtime's approver, or whoever can write to its store.
    #[default]
    Operator,
    /// The person at the client, if that can show a form. An unattended client could say yes to
    /// itself.
    Caller,
}

/// A server's [`ask`](crate::McpServer::ask) and [`approval_wait`](crate::McpServer::approval_wait),
/// to change while it runs. Clones share them.
#[derive(Debug, Clone, Default)]
pub struct Approving(Arc<Shared>);

#[derive(Debug, Default)]
struct Shared {
    asks_caller: AtomicBool,
    wait_ms: AtomicU64,
}

impl Approving {
    /// The same settings, shared with nobody.
    pub(crate) fn copied(&self) -> Self {
        Self(Arc::new(Shared {
            asks_caller: self.0.asks_caller.load(Ordering::Relaxed).into(),
            wait_ms: self.0.wait_ms.load(Ordering::Relaxed).into(),
        }))
    }

    /// Sets who is asked, from the next call on.
    pub fn set_ask(&self, decider: Decider) {
        let asks_caller = decider == Decider::Caller;
        self.0.asks_caller.store(asks_caller, Ordering::Relaxed);
    }

    /// Sets how long a call is held for an operator, from the next call on.
    pub fn set_wait(&self, limit: Duration) {
        let millis = u64::try_from(limit.as_millis()).unwrap_or(u64::MAX);
        self.0.wait_ms.store(millis, Ordering::Relaxed);
    }
}

/// By agent and tool, the definition and the rule that a yes for the connection was given for.
pub(crate) type Grants = Mutex<HashMap<(String, ToolId), (ToolDefinition, String)>>;

impl Handler {
    pub(crate) fn with_approving(
        &self,
        mut context: CallContext,
        abilities: Abilities,
    ) -> CallContext {
        let Approving(settings) = &self.view.settings().approving;
        if settings.asks_caller.load(Ordering::Relaxed) && abilities.takes(QuestionKind::Form) {
            context = context.with_approver(CallersWord(Arc::clone(&self.session)));
        }
        match settings.wait_ms.load(Ordering::Relaxed) {
            0 => context,
            millis => {
                let closing = self.view.service.closing.clone();
                context.with_approval_wait(Duration::from_millis(millis), closing)
            }
        }
    }
}

struct CallersWord(Arc<Session>);

#[async_trait]
impl Approver for CallersWord {
    async fn decide(&self, request: &ApprovalRequest) -> Result<Approval> {
        let (Self(session), run) = (self, request.run());
        let on_arguments = request.rule_on_arguments().await?;
        let may_grant =
            on_arguments.is_none() && session.id.is_some() && run.kind() == RunKind::Tool;
        let key = (run.agent().to_owned(), run.id().clone());
        let terms = (request.definition().clone(), request.rule().to_owned());
        if may_grant && session.grants.lock().get(&key) == Some(&terms) {
            return Ok(Approval::Approved);
        }
        let is_too_large = request.arguments().as_str().len() > MAX_ARGUMENT_BYTES;
        if is_too_large || !run.context().takes(QuestionKind::Form) {
            return Ok(Approval::Undecided);
        }
        let rule = on_arguments.as_deref().unwrap_or(request.rule());
        let asking = run.ask(question(request, rule, may_grant));
        let choice = match run.while_waiting("waiting for approval", asking).await {
            Ok(Answer::Accepted(form)) => form.get_string("choice").map(String::from),
            Ok(Answer::Declined) => Some("no".to_owned()),
            // It was closed, or accepted with no choice. Neither is a person's word.
            _ => None,
        };
        Ok(match choice.as_deref() {
            Some("no") => Approval::Denied("the user said no".to_owned()),
            Some("once") => Approval::Approved,
            Some("connection") if may_grant => {
                session.grants.lock().insert(key, terms);
                Approval::Approved
            }
            _ => Approval::Undecided,
        })
    }

    fn name(&self) -> &str {
        "caller"
    }
}

fn question(request: &ApprovalRequest, rule: &str, may_grant: bool) -> Question {
    let name = request.definition().name().escape_debug();
    let rule = rule.replace(text::is_invisible, " ");
    let mut message = String::from("toolrack asks before it runs this call:\n\n");
    // Indented, it stays text for a client that reads Markdown.
    let details = format!(
        "{name}\n({rule})\n\n{}",
        text::readable(request.arguments())
    );
    message.extend(
        details
            .trim_end()
            .lines()
            .flat_map(|line| ["    ", line, "\n"]),
    );
    let choices = CHOICES.into_iter().take(2 + usize::from(may_grant));
    let (values, titles): (Vec<_>, Vec<_>) = choices.unzip();
    let choice = json!({"type": "string", "title": "Run it?", "enum": values, "enumNames": titles});
    let form = json!({"type": "object", "properties": {"choice": choice}, "required": ["choice"]});
    Question::form(message, form)
}
