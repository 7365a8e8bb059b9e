//! `toolrack completions` and `toolrack schema`

use clap::CommandFactory;
use clap_complete::Shell;
use toolrack_config::Config;
use toolrack_core::Result;

use super::Console;
use crate::options::Options;

pub(super) async fn completions(console: Console<'_>, shell: Shell) -> Result<()> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Options::command(), "toolrack", &mut script);
    // The generator gives fish no values for an argument without a flag.
    if shell == Shell::Fish {
        script.extend(b"complete -c toolrack -n '__fish_seen_subcommand_from completions' -f -a 'bash zsh fish'\n");
    }
    console.print(String::from_utf8_lossy(&script).into()).await
}

pub(super) async fn schema(console: Console<'_>) -> Result<()> {
    let schema: serde_json::Value = Config::json_schema().parse()?;
    console.print(format!("{schema:#}\n")).await
}
