//! `cargo xtask real-model`: the tests in `xtask/interop` that need llama.cpp and a chat model.

use anyhow::Result;

use crate::process::Run;
use crate::workspace::Workspace;
use crate::{install, interop};

pub(crate) fn run(workspace: &Workspace) -> Result<()> {
    install::npm_packages(workspace)?;
    install::chat_model(workspace)?;
    install::LLAMA_CPP.install(workspace)?;
    workspace.build(["toolrack"])?;

    // Each test has a server of its own.
    interop::tests(&["real_model::", "--ignored", "--test-threads=1"]).run()
}
