//! The project's chores, as `cargo xtask TASK`. Each task is one module.

mod bench;
mod boundaries;
mod crates;
mod dist;
mod docs;
mod e2e;
mod fuzz;
mod install;
mod interop;
mod lint;
mod package;
mod process;
mod real_model;
mod soak;
mod tree;
mod workspace;

use std::process::ExitCode;

use crate::workspace::Workspace;

const USAGE: &str = "\
Usage: cargo xtask TASK

  e2e               run the example server and client over stdio and HTTP (needs only Rust)
  docs              build the docs site under target/ and check its links
  interop [FILTER]  install real MCP peers under target/ and test against them
  real-model        install llama.cpp and a small model under target/ and run agents on them
  bench [SUITE]...  measure release builds beside their rivals; `bench --help` has more
  boundaries        check the crates' dependency arrows, public APIs and metadata
  package           install the command and use the crates from outside the checkout
  dist              make a release archive of the command for this platform
  fuzz [TARGET]...  fuzz the parsers, five minutes each; `fuzz --help` has more
  soak              ten minutes of mixed load while peers fail; `soak --help` has more
  lint              lint the shell, Python and TypeScript scripts
  install PROGRAM   install a pinned program under target/, if needed, and print its path";

fn main() -> ExitCode {
    let arguments: Vec<String> = std::env::args_os()
        .skip(1)
        .map(|argument| argument.to_string_lossy().into_owned())
        .collect();
    let arguments: Vec<&str> = arguments.iter().map(String::as_str).collect();

    let workspace = Workspace::locate();
    let outcome = match arguments[..] {
        _ if std::env::var_os(boundaries::AS_RUSTDOC).is_some() => boundaries::rustdoc(&arguments),
        ["e2e"] => workspace.and_then(|it| e2e::run(&it)),
        ["docs"] => workspace.and_then(|it| docs::run(&it)),
        ["interop", ref filters @ ..] => workspace.and_then(|it| interop::run(&it, filters)),
        ["real-model"] => workspace.and_then(|it| real_model::run(&it)),
        ["bench", ref arguments @ ..] => workspace.and_then(|it| bench::run(&it, arguments)),
        ["boundaries", ref arguments @ ..] => {
            workspace.and_then(|it| boundaries::run(&it, arguments))
        }
        ["package", ref arguments @ ..] => workspace.and_then(|it| package::run(&it, arguments)),
        ["dist"] => workspace.and_then(|it| dist::run(&it)),
        ["fuzz", ref arguments @ ..] => workspace.and_then(|it| fuzz::run(&it, arguments)),
        ["soak", ref arguments @ ..] => workspace.and_then(|it| soak::run(&it, arguments)),
        ["lint"] => workspace.and_then(|it| lint::run(&it)),
        ["install", program] => workspace.and_then(|it| install::run(&it, program)),
        ["help" | "--help" | "-h"] => {
            println!("{USAGE}");
            Ok(())
        }
        _ => {
            eprintln!("{USAGE}");
            return ExitCode::from(2);
        }
    };
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}
