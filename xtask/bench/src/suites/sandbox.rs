//! What a sandbox adds to a server's start.

use anyhow::Result;

use crate::peers::gateway::Toolrack;
use crate::stats::Spread;
use crate::{Options, report};

const TOOLS: usize = 25;

/// The last has the config inside its `write` path, and so needs every kind of mount.
const SANDBOXES: [&str; 3] = ["", "sandbox = {}", "sandbox.write = [\".\"]"];

pub(super) fn run(options: &Options) -> Result<String> {
    report::progress("Starts in a sandbox");
    let (tools, mut millis) = (TOOLS.to_string(), SANDBOXES.map(|_| Vec::new()));
    for _ in 0..options.rounds * 20 {
        for (setting, millis) in SANDBOXES.iter().zip(&mut millis) {
            let gateway = Toolrack::with(&options.toolrack, 1, &["--tools", &tools], setting)?;
            millis.push(gateway.first_list("serve", 1, TOOLS)?.0);
        }
    }
    let rows = SANDBOXES.iter().zip(millis).map(|(setting, millis)| {
        let name = match *setting {
            "" => "none".to_owned(),
            setting => format!("`{setting}`"),
        };
        vec![name, Spread::from_iter(millis).to_string()]
    });
    let title = "From launch to the first list, one server in a sandbox";
    Ok(report::table(
        title,
        &["Sandbox", "ms"],
        &Vec::from_iter(rows),
    ))
}
