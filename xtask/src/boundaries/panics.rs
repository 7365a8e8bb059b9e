//! The product's code has no `unwrap`, `expect` or `panic!`.
//!
//! A manifest cannot say this: its lints cover every target, and Clippy's `allow-unwrap-in-tests`
//! does not reach the helper functions of an integration test.

use anyhow::Result;

use super::Subject;
use crate::process::Run;

const DENIED: [&str; 3] = ["unwrap_used", "expect_used", "panic"];

pub(super) fn check(subject: &Subject) -> Result<Vec<String>> {
    let mut clippy = subject.cargo("clippy");
    clippy
        .args(subject.product())
        .args([
            "--all-features",
            "--keep-going",
            "--",
            "--allow=clippy::all",
        ])
        .args(DENIED.map(|lint| format!("--deny=clippy::{lint}")));
    let failure = clippy.run().err();
    let broken = failure.map(|_| "Clippy did not pass the product's code; see above".into());
    Ok(broken.into_iter().collect())
}
