//! The one error type.

mod kind;

use std::error::Error as StdError;
use std::fmt;
use std::sync::{Arc, LazyLock};

use serde::ser::{Serialize, SerializeMap, Serializer};

pub use kind::ErrorKind;

use crate::Json;

/// A result whose error is [`Error`] unless another is named.
pub type Result<T, E = Error> = std::result::Result<T, E>;

type Source = Box<dyn StdError + Send + Sync>;
type Hint = LazyLock<String, Box<dyn FnOnce() -> String + Send>>;

/// Anything that goes wrong in toolrack.
///
/// Programs branch on [`kind`](Self::kind) or [`code`](Self::code), which are stable. The message
/// is for people and models, and may change. `{:#}` prints it with its causes, which are for the
/// operator: no model or remote caller gets them.
///
/// ```
/// use toolrack_core::{Error, ErrorKind};
///
/// let error = Error::new(ErrorKind::ToolError, "the report was not saved")
///     .with_source(std::io::Error::other("disk full"));
/// assert_eq!(error.code(), "TOOL_ERROR");
/// assert_eq!(format!("{error:#}"), "the report was not saved: disk full");
/// ```
#[derive(Clone)]
pub struct Error(Arc<Details>);

#[derive(Clone)]
struct Details {
    kind: ErrorKind,
    message: String,
    /// The end of the message, worked out only if someone reads it.
    hint: Option<Arc<Hint>>,
    source: Option<Arc<dyn StdError + Send + Sync>>,
    /// Whether work came before the failure, whatever the kind says.
    after_work: bool,
    /// Whether a call ended with it. A tool that passes it on had begun its own work by then.
    ended_call: bool,
    approval_id: Option<String>,
    /// The code and the data of a server's own error.
    rpc: Option<(i64, Option<Json>)>,
}

impl Error {
    /// An error of `kind`. A good message names the thing at fault and the way out.
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self(Arc::new(Details {
            kind,
            message: message.into(),
            hint: None,
            source: None,
            after_work: false,
            ended_call: false,
            approval_id: None,
            rpc: None,
        }))
    }

    /// A failure inside a tool, from any error or message: `.map_err(Error::tool)?`. The cause
    /// goes to the log. For words that the model should read, return an
    /// [`Output::error`](crate::Output::error).
    ///
    /// It says that the outcome is known, so a hook may retry the call. Where a write may have
    /// gone through, use [`ErrorKind::OutcomeUnknown`].
    pub fn tool(cause: impl Into<Source>) -> Self {
        match cause.into().downcast::<Self>() {
            Ok(ours) => *ours,
            Err(cause) => {
                Self::new(ErrorKind::ToolError, "the tool failed").with_source(cause as Source)
            }
        }
    }

    /// Records what caused this error.
    #[must_use]
    pub fn with_source(mut self, source: impl Into<Source>) -> Self {
        Arc::make_mut(&mut self.0).source = Some(source.into().into());
        self
    }

    /// Puts `context` in front of the message, keeping the kind and the cause.
    #[must_use]
    pub fn context(mut self, context: impl fmt::Display) -> Self {
        let details = Arc::make_mut(&mut self.0);
        details.message = format!("{context}: {}", details.message);
        self
    }

    pub(crate) fn with_hint(mut self, hint: impl FnOnce() -> String + Send + 'static) -> Self {
        Arc::make_mut(&mut self.0).hint = Some(Arc::new(LazyLock::new(Box::new(hint))));
        self
    }

    /// Rewrites the message, a server's data, and the text of the causes, which keep nothing else.
    #[must_use]
    pub fn map_strings(self, rewrite: impl Fn(&str) -> String) -> Self {
        let causes = self.causes().map(|causes| rewrite(&causes));
        let mut rewritten = self.reworded(rewrite(&self.to_string()));
        if let Some((_, Some(data))) = &mut Arc::make_mut(&mut rewritten.0).rpc {
            *data = data.map_strings(&rewrite);
        }
        causes.into_iter().fold(rewritten, Self::with_source)
    }

    /// What sort of failure this is.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// The stable name of the [`kind`](Self::kind), such as `TOOL_NOT_FOUND`.
    pub fn code(&self) -> &'static str {
        self.0.kind.code()
    }

    /// Records the `code` and the `data` of the JSON-RPC error that a server answered with.
    #[must_use]
    pub fn with_rpc(mut self, code: i64, data: Option<Json>) -> Self {
        Arc::make_mut(&mut self.0).rpc = Some((code, data));
        self
    }

    /// The code of the JSON-RPC error that a server answered with.
    pub fn rpc_code(&self) -> Option<i64> {
        Some(self.0.rpc.as_ref()?.0)
    }

    /// The `data` of that error.
    pub fn rpc_data(&self) -> Option<&Json> {
        self.0.rpc.as_ref()?.1.as_ref()
    }

    /// The id of the [stored approval](crate::Approvals) that the call waits for, was denied by,
    /// or has kept because it did not run.
    pub fn approval_id(&self) -> Option<&str> {
        self.0.approval_id.as_deref()
    }

    pub(crate) fn with_approval_id(mut self, id: &str) -> Self {
        Arc::make_mut(&mut self.0).approval_id = Some(id.to_owned());
        self
    }

    /// This error without its causes, which may hold anything, such as a database's password. They
    /// are logged.
    #[must_use]
    pub fn without_causes(self) -> Self {
        if self.0.source.is_none() {
            return self;
        }
        tracing::warn!("{self:?}");
        self.reworded(self.to_string())
    }

    /// This error as someone other than the operator may see it.
    ///
    /// A failure to reach or authenticate to a server, a model, a credential provider or the store names
    /// hosts and settings, and the caller can do nothing with those. It is logged, and replaced by
    /// one of the same kind that leaves them out. Any other error, `LOGIN_REQUIRED` among them,
    /// [loses its causes](Self::without_causes).
    #[must_use]
    pub fn for_remote_caller(self) -> Self {
        use ErrorKind::*;
        let problem = match self.kind() {
            ServerUnavailable => "a server that this needs cannot be reached",
            AuthFailed | CredentialNotFound | CredentialNotDeclared => {
                "a credential that this needs is missing or refused"
            }
            StoreUnavailable => "the store cannot be reached",
            ModelError => "the model failed",
            // The message would suggest the name of another caller's agent.
            AgentNotFound => "an agent that this needs does not exist",
            _ => return self.without_causes(),
        };
        let done = match self.may_have_run() {
            true => "some work was done",
            false => "nothing ran",
        };
        let message = format!("{problem}; {done}, and the operator's log says why");
        // An error that has been here before has nothing more to log.
        if format!("{self:#}") != message {
            tracing::warn!("{self:?}");
        }
        self.reworded(message)
    }

    /// Whether the work may have been done in spite of this error, so that repeating it could do
    /// it twice. A cause counts too, so wrapping an error does not hide the risk.
    pub fn may_have_run(&self) -> bool {
        use ErrorKind::{Cancelled, InvalidOutput, OutcomeUnknown, Panicked, Timeout};
        self.own_chain().any(|error| {
            error.0.after_work
                || matches!(
                    error.kind(),
                    OutcomeUnknown | Timeout | Cancelled | Panicked | InvalidOutput
                )
        })
    }

    /// Says that work was done before this error, whatever its kind, so that
    /// [`may_have_run`](Self::may_have_run) holds and no hook repeats the run.
    #[must_use]
    pub fn after_work(mut self) -> Self {
        Arc::make_mut(&mut self.0).after_work = true;
        self
    }

    pub(crate) fn ending_call(mut self) -> Self {
        Arc::make_mut(&mut self.0).ended_call = true;
        self
    }

    /// This error as the failure of work that may have made calls of its own. That one of them did
    /// not run says nothing of what the work did before it.
    pub(crate) fn passed_on(self) -> Self {
        let is_from_call = self.own_chain().any(|error| error.0.ended_call);
        if is_from_call {
            self.after_work()
        } else {
            self
        }
    }

    /// The text of its causes, if it has any.
    pub(crate) fn causes(&self) -> Option<String> {
        let causes = self.chain().skip(1).map(ToString::to_string);
        causes.reduce(|all, cause| all + ": " + &cause)
    }

    /// The same failure with another message, and no cause.
    fn reworded(&self, message: String) -> Self {
        Self(Arc::new(Details {
            message,
            hint: None,
            source: None,
            after_work: self.may_have_run(),
            approval_id: self.0.approval_id.clone(),
            rpc: self.0.rpc.clone(),
            ..*self.0
        }))
    }

    /// This error, and those of its causes that are ours too.
    fn own_chain(&self) -> impl Iterator<Item = &Self> {
        self.chain().filter_map(|error| {
            // An I/O error leaves the error that it wraps out of the chain.
            let wrapped = error.downcast_ref().and_then(std::io::Error::get_ref);
            error.downcast_ref().or_else(|| wrapped?.downcast_ref())
        })
    }

    fn chain(&self) -> impl Iterator<Item = &(dyn StdError + 'static)> {
        std::iter::successors(Some(self as &dyn StdError), |&error| error.source())
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.message)?;
        if let Some(hint) = &self.0.hint {
            f.write_str(hint)?;
        }
        if f.alternate() {
            for cause in self.chain().skip(1) {
                write!(f, ": {cause}")?;
            }
        }
        Ok(())
    }
}

/// The code and the message on one line, for logs and `unwrap`. A message may quote a server, so
/// control characters are escaped.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: ", self.code())?;
        format!("{self:#}").chars().try_for_each(|letter| {
            if letter.is_control() {
                write!(f, "{}", letter.escape_debug())
            } else {
                write!(f, "{letter}")
            }
        })
    }
}

impl StdError for Error {
    fn source(&self) -> Option<&(dyn StdError + 'static)> {
        self.0.source.as_deref().map(|source| source as _)
    }
}

/// Serialises as `{"code", "message"}`, with the causes in the message, and with `approval_id`,
/// `rpc_code` and `rpc_data` where it has them.
impl Serialize for Error {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut map = serializer.serialize_map(None)?;
        map.serialize_entry("code", self.code())?;
        map.serialize_entry("message", &format_args!("{self:#}"))?;
        if let Some(id) = self.approval_id() {
            map.serialize_entry("approval_id", id)?;
        }
        if let Some(code) = self.rpc_code() {
            map.serialize_entry("rpc_code", &code)?;
        }
        if let Some(data) = self.rpc_data() {
            map.serialize_entry("rpc_data", &data.on_one_line())?;
        }
        map.end()
    }
}

impl From<std::io::Error> for Error {
    fn from(error: std::io::Error) -> Self {
        Self::new(ErrorKind::Other, "I/O failed").with_source(error)
    }
}

impl From<serde_json::Error> for Error {
    fn from(error: serde_json::Error) -> Self {
        Self::new(ErrorKind::InvalidJson, error.to_string())
    }
}
