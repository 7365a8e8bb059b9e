//! Which crate may depend on which. Dev-dependencies are free, since no user builds them.

use anyhow::Result;

use super::Subject;
use crate::crates::Crate;
use crate::tree::{Family, HTTP, HTTP_SERVER, MCP, SQL, Tree, VAULT, VENDOR};

enum MayUse {
    /// These, and core.
    Only(&'static [&'static str]),
    AllBut(&'static [&'static str]),
}
use MayUse::{AllBut, Only};

const ARROWS: &[(&str, MayUse)] = &[
    ("adapter-agentxchain", Only(&["protocol-mcp-client"])),
    ("agent", Only(&["formats", "search"])),
    ("auth-api-key", Only(&["http", "net"])),
    ("auth-jwt", Only(&["http", "net"])),
    ("auth-oauth2", Only(&["auth-jwt", "http", "net"])),
    ("cli", AllBut(&["testkit"])),
    ("config", AllBut(&["cli", "mcp-wire", "net", "testkit"])),
    ("core", Only(&[])),
    ("formats", Only(&[])),
    ("http", Only(&[])),
    ("mcp-wire", Only(&[])),
    ("model-genai", Only(&["agent", "formats", "net", "search"])),
    ("net", Only(&[])),
    ("otel", Only(&["net"])),
    (
        "protocol-a2a-server",
        Only(&["agent", "http", "protocol-a2ui"]),
    ),
    ("protocol-a2ui", Only(&[])),
    ("protocol-ag-ui", Only(&["agent", "http", "protocol-a2ui"])),
    ("protocol-mcp-client", Only(&["http", "mcp-wire", "net"])),
    ("protocol-mcp-server", Only(&["http", "mcp-wire", "search"])),
    ("provider-vault", Only(&["net"])),
    ("search", Only(&[])),
    ("store-sql", Only(&[])),
    ("testkit", Only(&["agent"])),
    ("toolrack", AllBut(&["cli", "mcp-wire", "net", "testkit"])),
];

/// What must be nowhere under a crate, with any of its features.
const KEPT_OUT: &[(&str, &[Family])] = &[
    ("core", &[MCP, HTTP, SQL, VAULT, VENDOR]),
    ("protocol-mcp-client", &[HTTP_SERVER, SQL, VAULT, VENDOR]),
];

pub(super) fn check(subject: &Subject) -> Result<Vec<String>> {
    let mut broken: Vec<_> = subject.crates.iter().flat_map(forbidden_arrows).collect();
    for (name, families) in KEPT_OUT {
        let package = format!("toolrack-{name}");
        let mut command = subject.cargo("tree");
        command.args(["--package", &package, "--all-features"]);
        let found = Tree::read(&mut command)?.members_of(families);
        broken.extend(found.iter().map(|it| format!("{package} builds {it}")));
    }
    Ok(broken)
}

fn forbidden_arrows(package: &Crate) -> Vec<String> {
    let from = package.short_name();
    let Some((_, may_use)) = ARROWS.iter().find(|(name, _)| *name == from) else {
        return vec![format!("{from} has no row in {}", file!())];
    };
    let is_allowed = |to: &str| match may_use {
        Only(these) => to == "core" || these.contains(&to),
        AllBut(these) => !these.contains(&to),
    };
    let used = package.local_dependencies().into_iter();
    used.map(|name| name.trim_start_matches("toolrack-"))
        .filter(|to| !is_allowed(to))
        .map(|to| format!("{from} may not depend on {to}"))
        .collect()
}
