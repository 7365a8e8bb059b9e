//! `toolrack login`, with a stand-in for the browser.

use std::process::Stdio;

use anyhow::{Context, Result, ensure};
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::time::timeout;

use crate::folder::Folder;
use crate::gateway::PATIENCE;
use crate::upstream::LOGIN;

pub(crate) async fn log_in(folder: &Folder) -> Result<()> {
    let mut command = folder.command(&["login", LOGIN, "--no-browser"]);
    let mut child = command.stdout(Stdio::null()).spawn()?;
    let mut lines = BufReader::new(child.stderr.take().context("no stderr")?).lines();
    let browser = reqwest::Client::builder().no_proxy().build()?;
    let browse = async {
        let mut said = String::new();
        while let Some(line) = lines.next_line().await? {
            if line.starts_with("  http://127.0.0.1:") {
                browser.get(line.trim()).send().await?;
            }
            said += &line;
        }
        ensure!(child.wait().await?.success(), "{said}");
        Ok(())
    };
    let outcome = timeout(PATIENCE, browse).await;
    (outcome.context("`toolrack login` hung")?).context("`toolrack login` failed")
}
