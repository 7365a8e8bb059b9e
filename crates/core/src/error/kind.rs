//! The kinds of failure, and their stable codes.

macro_rules! kinds {
    ($($(#[$doc:meta])+ $kind:ident = $code:literal,)+) => {
        /// What sort of failure an [`Error`](crate::Error) is.
        #[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        pub enum ErrorKind {
            $($(#[$doc])+ $kind,)+
        }

        impl ErrorKind {
            /// The stable name of this kind, such as `TOOL_NOT_FOUND`.
            pub fn code(self) -> &'static str {
                match self {
                    $(Self::$kind => $code,)+
                }
            }

            /// The kind that has this [code](Self::code).
            pub fn from_code(code: &str) -> Option<Self> {
                match code {
                    $($code => Some(Self::$kind),)+
                    _ => None,
                }
            }
        }
    };
}

kinds! {
    /// A setting is missing, unknown or contradicts another.
    InvalidConfig = "INVALID_CONFIG",
    /// A tool, agent, plugin or server has a name that is not allowed.
    InvalidName = "INVALID_NAME",
    /// A permission selector or rule is malformed, or misses the tools that it is written for.
    InvalidPermission = "INVALID_PERMISSION",
    /// The arguments do not fit the tool's schema. Nothing ran.
    InvalidArguments = "INVALID_ARGUMENTS",
    /// Text is not JSON, or not the JSON that was asked for.
    InvalidJson = "INVALID_JSON",
    /// The tool ran, but its result is malformed or does not fit its schema.
    InvalidOutput = "INVALID_OUTPUT",
    /// No agent has that name.
    AgentNotFound = "AGENT_NOT_FOUND",
    /// None of a router's agents fits the input, and it has no default. Nothing ran.
    NoAgentFits = "NO_AGENT_FITS",
    /// No tool has that name.
    ToolNotFound = "TOOL_NOT_FOUND",
    /// No skill, or no document of a skill, has that name.
    SkillNotFound = "SKILL_NOT_FOUND",
    /// Two tools have the same name.
    ToolNameCollision = "TOOL_NAME_COLLISION",
    /// A server refused our credentials, or we refused a caller's.
    AuthFailed = "AUTH_FAILED",
    /// A server needs a person to log in, again or with more scope. Nothing ran.
    LoginRequired = "LOGIN_REQUIRED",
    /// No provider has the credential.
    CredentialNotFound = "CREDENTIAL_NOT_FOUND",
    /// A tool asked for a credential that it did not declare.
    CredentialNotDeclared = "CREDENTIAL_NOT_DECLARED",
    /// A server was not reached. Nothing ran.
    ServerUnavailable = "SERVER_UNAVAILABLE",
    /// The tool reported a failure.
    ToolError = "TOOL_ERROR",
    /// A model could not be reached, or its answer could not be used.
    ModelError = "MODEL_ERROR",
    /// The policy or an approver said no. Nothing ran.
    PermissionDenied = "PERMISSION_DENIED",
    /// The call needs an approval that nobody has given yet. Nothing ran.
    ApprovalRequired = "APPROVAL_REQUIRED",
    /// No stored approval has that id.
    ApprovalNotFound = "APPROVAL_NOT_FOUND",
    /// The tool is new or has changed since the lock was made. Nothing ran.
    DefinitionChanged = "DEFINITION_CHANGED",
    /// The store cannot be reached or read. Nothing ran.
    StoreUnavailable = "STORE_UNAVAILABLE",
    /// An audit line could not be written.
    AuditFailed = "AUDIT_FAILED",
    /// The call was sent and no usable answer came. It may have run.
    OutcomeUnknown = "OUTCOME_UNKNOWN",
    /// A deadline passed. The call may have run.
    Timeout = "TIMEOUT",
    /// The caller, or a runtime that is stopping, gave up on the call. It may have run.
    Cancelled = "CANCELLED",
    /// A tool or hook panicked, perhaps halfway through its work.
    Panicked = "PANICKED",
    /// Input is past a size or depth limit.
    LimitExceeded = "LIMIT_EXCEEDED",
    /// The runtime has not started, or has stopped. Nothing ran.
    NotRunning = "NOT_RUNNING",
    /// Anything else.
    Other = "OTHER",
}
