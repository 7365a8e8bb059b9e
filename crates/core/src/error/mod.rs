//! The one error type.

mod kind;
mod wording;

use std::error::Error as StdError;
use std::fmt;
use std::sync::Arc;

use serde::ser::{Serialize, SerializeMap, Serializer};

pub use kind::ErrorKind;
pub(crate) use wording::{excerpt, suggestion};

/// A result whose error is [`Error`] unless another is named.
pub type Result<T, E = Error> = std::result::Result<T, E>;

type Source = Box<dyn StdError + Send + Sync>;

/// Anything that goes wrong in toolrack.
///
/// Programs branch on [`kind`](Self::kind) or [`code`](Self::code), which are stable. The message
/// is for people and models, and may change. `{:#}` prints it with its causes.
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
    source: Option<Arc<dyn StdError + Send + Sync>>,
    /// Whether work came before the failure, whatever the kind says.
    after_work: bool,
    approval_id: Option<String>,
}

impl Error {
    /// An error of `kind`. A good message names the thing at fault and the way out.
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self(Arc::new(Details {
            kind,
            message: message.into(),
            source: None,
            after_work: false,
            approval_id: None,
        }))
    }

    /// A failure inside a tool, from any error or message: `.map_err(Error::tool)?`.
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

    /// What sort of failure this is.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// The stable name of the [`kind`](Self::kind), such as `TOOL_NOT_FOUND`.
    pub fn code(&self) -> &'static str {
        self.0.kind.code()
    }

    /// The id of the [stored approval](crate::Approvals) that the call waits for, or was denied by.
    pub fn approval_id(&self) -> Option<&str> {
        self.0.approval_id.as_deref()
    }

    pub(crate) fn with_approval_id(mut self, id: &str) -> Self {
        Arc::make_mut(&mut self.0).approval_id = Some(id.to_owned());
        self
    }

    /// This error as someone other than the operator may see it.
    ///
    /// A failure to reach or log in to a server, a model, a credential provider or the store names
    /// hosts and settings, and the caller can do nothing with those. It is logged, and replaced by
    /// one of the same kind that leaves them out. Any other error is given back as it is.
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
            _ => return self,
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
        let plain = Self::new(self.kind(), message);
        match self.may_have_run() {
            true => plain.after_work(),
            false => plain,
        }
    }

    /// Whether the work may have been done in spite of this error, so that repeating it could do
    /// it twice. A cause counts too, so wrapping an error does not hide the risk.
    pub fn may_have_run(&self) -> bool {
        use ErrorKind::{Cancelled, InvalidOutput, OutcomeUnknown, Panicked, Timeout};
        self.chain().any(|error| {
            // An I/O error leaves the error that it wraps out of the chain.
            let wrapped = error.downcast_ref().and_then(std::io::Error::get_ref);
            let ours = (error.downcast_ref::<Self>()).or_else(|| wrapped?.downcast_ref());
            ours.is_some_and(|error| {
                error.0.after_work
                    || matches!(
                        error.kind(),
                        OutcomeUnknown | Timeout | Cancelled | Panicked | InvalidOutput
                    )
            })
        })
    }

    /// Says that work was done before this error, whatever its kind, so that
    /// [`may_have_run`](Self::may_have_run) holds and no hook repeats the run.
    #[must_use]
    pub fn after_work(mut self) -> Self {
        Arc::make_mut(&mut self.0).after_work = true;
        self
    }

    fn chain(&self) -> impl Iterator<Item = &(dyn StdError + 'static)> {
        std::iter::successors(Some(self as &dyn StdError), |&error| error.source())
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.message)?;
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

/// Serialises as `{"code", "message"}`, with the causes in the message, and an `approval_id` if
/// there is one.
impl Serialize for Error {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut map = serializer.serialize_map(None)?;
        map.serialize_entry("code", self.code())?;
        map.serialize_entry("message", &format_args!("{self:#}"))?;
        if let Some(id) = self.approval_id() {
            map.serialize_entry("approval_id", id)?;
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
