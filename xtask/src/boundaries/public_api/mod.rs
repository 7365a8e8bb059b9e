//! Fast-moving crates stay private: public items name only the foreign crates listed here.

mod mentions;

use std::process::Command;
use std::{env, fs};

use anyhow::{Context, Result, ensure};

use self::mentions::Mention;
use super::Subject;
use crate::process::Run;

/// By the crate that defines an item, which for serde and tracing is often their `_core`.
const MAY_BE_NAMED: &[&str] = &[
    "alloc",
    "bytes",
    "core",
    "futures_core",
    "http",
    "http_body",
    "schemars",
    "serde",
    "serde_core",
    "serde_json",
    "std",
    "tokio",
    "tower_layer",
    "tower_service",
    "tracing",
    "tracing_core",
    "url",
];

/// A library, and an item beyond that list which it alone may name.
const EXCEPTIONS: &[(&str, &str)] = &[
    // Whoever implements one of our traits needs the macro. It puts no type in a signature.
    ("toolrack_core", "async_trait::async_trait"),
    // A layer is the only way into a program's own subscriber.
    ("toolrack_otel", "tracing_subscriber::layer::Layer"),
    ("toolrack_otel", "tracing_subscriber::registry::LookupSpan"),
];

/// Exempt from the rule, and so not to be named by the others.
const INTERNAL: [&str; 2] = ["toolrack_mcp_wire", "toolrack_net"];

/// Hidden and private items too, since a user can reach some of them through public ones.
const RUSTDOC_FLAGS: &str = "-Zunstable-options --output-format=json \
    --document-hidden-items --document-private-items --cap-lints=allow";

/// Set where Cargo runs this program in rustdoc's place.
pub(crate) const AS_RUSTDOC: &str = "XTASK_AS_RUSTDOC";

/// Runs rustdoc with its unstable JSON allowed. Cargo itself must not see that variable: build
/// scripts watch it, so every dependency would be built again.
pub(crate) fn rustdoc(arguments: &[&str]) -> Result<()> {
    Command::new("rustdoc")
        .args(arguments)
        .env("RUSTC_BOOTSTRAP", "1")
        .run()
}

pub(super) fn check(subject: &Subject) -> Result<Vec<String>> {
    subject
        .cargo("doc")
        .args(["--workspace", "--lib", "--no-deps", "--all-features"])
        .env("RUSTDOC", env::current_exe()?)
        .env(AS_RUSTDOC, "1")
        .env("RUSTDOCFLAGS", RUSTDOC_FLAGS)
        .run()?;

    let libraries = subject.crates.iter().filter(|it| it.has_library());
    let public: Vec<_> = libraries
        .map(|it| it.library_name())
        .filter(|name| !INTERNAL.contains(&name.as_str()))
        .collect();
    let is_allowed = |library: &str, mention: &Mention| {
        MAY_BE_NAMED.contains(&mention.origin.as_str())
            || public.contains(&mention.origin)
            || EXCEPTIONS.contains(&(library, &mention.path))
    };

    let mut broken = Vec::new();
    for library in &public {
        let file = subject.workspace.target.join(format!("doc/{library}.json"));
        let text = fs::read(&file).with_context(|| format!("cannot read {}", file.display()))?;
        let mentions = mentions::in_public_items(&serde_json::from_slice(&text)?)?;
        // A crate of re-exports has no signatures, but it names our core.
        let is_core = |it: &Mention| matches!(&*it.origin, "core" | "toolrack_core");
        ensure!(
            mentions.iter().any(is_core),
            "{library} seems not even to name the standard library; has rustdoc's JSON changed?"
        );
        let leaks = mentions.iter().filter(|it| !is_allowed(library, it));
        broken.extend(leaks.map(|it| format!("{}: {} names {}", it.place, it.item, it.path)));
    }
    Ok(broken)
}
