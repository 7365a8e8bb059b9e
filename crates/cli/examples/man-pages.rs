//! Writes a man page for each command into the current folder, for `cargo xtask dist`. It is an
//! example so that installing the command does not build it.

#[path = "../src/options.rs"]
#[expect(dead_code, reason = "only the help texts are read")]
mod options;

use clap::CommandFactory;

fn main() -> std::io::Result<()> {
    clap_mangen::generate_to(options::Options::command(), ".")
}
