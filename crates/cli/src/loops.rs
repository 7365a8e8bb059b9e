//! Keeps a gateway from being one of its own servers.

use std::path::{Path, PathBuf};

use clap::Parser;
use sysinfo::{Process, ProcessRefreshKind, ProcessesToUpdate, System, UpdateKind};
use toolrack_config::DEFAULT_AGENT;
use toolrack_core::{Error, ErrorKind, Result};

use crate::commands::config_path;
use crate::options::Options;

/// A process id can be used again, so a chain of parents need not end.
const MAX_ANCESTORS: usize = 64;

/// Fails if a toolrack with the same config and agent started this one, through whatever programs.
/// A variable could not tell that, since many of them give their children a fresh environment.
pub(crate) fn refuse(options: &Options) -> Result<()> {
    let ours = job(options, Path::new("."));
    let (Some(ours), Ok(mut pid), Ok(mut system)) =
        (ours, sysinfo::get_current_pid(), System::new())
    else {
        return Ok(());
    };
    let wanted = ProcessRefreshKind::nothing().without_tasks();
    let wanted = wanted
        .with_cmd(UpdateKind::Always)
        .with_cwd(UpdateKind::Always);
    let mut own_name = None;
    for _ in 0..MAX_ANCESTORS {
        system.refresh_processes_specifics(ProcessesToUpdate::Some(&[pid]), false, wanted);
        let Some(process) = system.process(pid) else {
            break;
        };
        if own_name.as_deref() == Some(process.name()) && job_of(process).as_ref() == Some(&ours) {
            let message = format!(
                "this is a loop: {} names a server that starts toolrack on that same file; remove \
                 that server, or give its toolrack another file with `-c`",
                ours.0.display()
            );
            return Err(Error::new(ErrorKind::InvalidConfig, message));
        }
        own_name.get_or_insert_with(|| process.name().to_owned());
        let Some(parent) = process.parent() else {
            break;
        };
        pid = parent;
    }
    Ok(())
}

fn job_of(process: &Process) -> Option<(PathBuf, String)> {
    job(
        &Options::try_parse_from(process.cmd()).ok()?,
        process.cwd()?,
    )
}

/// The config file and the agent of a command that was started in `folder`.
fn job(options: &Options, folder: &Path) -> Option<(PathBuf, String)> {
    if options.url.is_some() || !options.command.program().is_empty() {
        return None;
    }
    let file = config_path(options);
    let agent = options.agent.as_deref().unwrap_or(DEFAULT_AGENT);
    Some((folder.join(file).canonicalize().ok()?, agent.to_owned()))
}
