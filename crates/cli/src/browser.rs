//! Opening a page in the user's browser, with no shell.

use std::path::Path;
use std::process::{Command, Stdio};

use toolrack_protocol_mcp_client::import::split_command;

use crate::terminal::on_own_thread;

const SYSTEM: &[&str] = cfg_select! {
    windows => { &["rundll32", "url.dll,FileProtocolHandler"] }
    target_os = "macos" => { &["open"] }
    _ => { &["xdg-open"] }
};

/// Says whether a browser took `url`. Some answer only when their window is closed.
pub(crate) async fn open(url: &str) -> bool {
    let mut commands = commands(&std::env::var("BROWSER").unwrap_or_default(), url);
    let opened = move || {
        Ok(commands
            .iter_mut()
            .any(|it| it.status().is_ok_and(|it| it.success())))
    };
    on_own_thread(opened).await.unwrap_or(false)
}

/// `browser` is a list like `PATH` of programs or command lines, where `%s` stands for the address.
fn commands(browser: &str, url: &str) -> Vec<Command> {
    let lines = std::env::split_paths(browser).map(|line| line.to_string_lossy().into_owned());
    let words = lines.filter_map(|line| match Path::new(&line).is_file() {
        true => Some(vec![line]),
        false => split_command(&line).filter(|words| !words.is_empty()),
    });
    let mut choices = Vec::from_iter(words);
    if choices.is_empty() {
        choices.push(Vec::from_iter(SYSTEM.iter().map(|word| word.to_string())));
    }
    let command = |words: &Vec<String>| {
        let (program, args) = words.split_first()?;
        let mut command = Command::new(program);
        command.args(args.iter().map(|arg| arg.replace("%s", url)));
        if !args.iter().any(|arg| arg.contains("%s")) {
            command.arg(url);
        }
        command
            .stdin(Stdio::null())
            .stdout(Stdio::null())
            .stderr(Stdio::null());
        // Ctrl-C is for the log-in, and must not close a browser that this has started.
        #[cfg(unix)]
        std::os::unix::process::CommandExt::process_group(&mut command, 0);
        Some(command)
    };
    choices.iter().filter_map(command).collect()
}
