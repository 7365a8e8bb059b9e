//! What to try next, after a failure.

use toolrack_core::text::shell_word;
use toolrack_core::{Error, ErrorKind};
use toolrack_protocol_mcp_client::Transport;

use crate::options::{Command, Options};

/// The start of a command line that uses the same file.
pub(crate) fn command(options: &Options) -> String {
    match &options.config {
        Some(file) => format!("toolrack -c {}", shell_word(&file.to_string_lossy())),
        None => "toolrack".to_owned(),
    }
}

#[cfg(unix)]
pub(crate) fn to_reload(options: &Options) -> String {
    let toolrack = command(options);
    format!("a running gateway is behind the config or its lock file, until `{toolrack} reload`")
}

pub(crate) fn after(error: &Error, options: &Options) -> Option<String> {
    let toolrack = command(options);
    match (error.kind(), &options.command) {
        (ErrorKind::ApprovalRequired, Command::Run(_) | Command::Resume(_)) => Some(format!(
            "To go on, run `{toolrack} approvals approve {id}` (or `deny`), and then \
             `{toolrack} resume {id}`.",
            id = error.approval_id()?
        )),
        (ErrorKind::ApprovalRequired, _) => Some(format!(
            "To approve it, run `{toolrack} approvals approve {}`, or call with `--yes`.",
            error.approval_id()?
        )),
        (ErrorKind::ApprovalNotFound, _) => Some(format!(
            "`{toolrack} approvals list` shows those that there are."
        )),
        (ErrorKind::DefinitionChanged, Command::Lock(_)) => {
            Some(format!("`{toolrack} lock` accepts them as they are."))
        }
        (ErrorKind::DefinitionChanged, _) => Some(format!(
            "`{toolrack} lock --check` shows the difference, and `{toolrack} lock` accepts it."
        )),
        _ => None,
    }
}

/// `None` where the error itself says what to change.
pub(crate) fn for_server(error: &Error, transport: Transport) -> Option<&'static str> {
    // A server that never started has no code of its own. Later lines are the server's stderr.
    let message = error.to_string();
    let says = |part| {
        message
            .lines()
            .next()
            .is_some_and(|line| line.contains(part))
    };
    Some(match (error.kind(), transport) {
        (
            ErrorKind::InvalidConfig
            | ErrorKind::InvalidPermission
            | ErrorKind::ToolNameCollision
            | ErrorKind::LoginRequired
            | ErrorKind::LimitExceeded,
            _,
        ) => {
            return None;
        }
        (ErrorKind::CredentialNotFound, _) => "store the secret there, or correct the reference",
        (ErrorKind::AuthFailed, _) => "check the credentials in `headers` or `oauth2`",
        _ if says("signing for") || says("sandbox") => return None,
        _ if says("`server/discover` failed") && says("JSON-RPC error") => {
            "it may not speak 2026-07-28; leave `protocol` out, or set it to \"auto\""
        }
        (_, Transport::Stdio) if says("its `cwd`") => "make that folder, or correct `cwd`",
        (_, Transport::Stdio) if says("is not executable") => {
            "`chmod +x` it, or put its interpreter in `command` and the file in `args`"
        }
        (_, Transport::Stdio) if says("the command") && says("was not found") => {
            "install the program, or give its full path in `command` and the rest in `args`"
        }
        (_, Transport::Stdio) => {
            "it gets only basic variables such as PATH, so name others that it needs in `pass_env` or \
             set them in `env`; run its `command` by hand; `-v` shows its stderr"
        }
        _ => "check that it is running, and that `url` has its port and path, often /mcp or /sse",
    })
}
