//! What a build includes, and the families of crates that some builds must not include.

use std::collections::BTreeSet;
use std::process::Command;

use anyhow::{Context, Result};

use crate::process::Run;

pub(crate) struct Family {
    title: &'static str,
    /// Each is `CRATE/FEATURE`, or a word that counts anywhere in a crate's hyphenated name.
    signs: &'static str,
}

pub(crate) const MCP: Family = Family {
    title: "an MCP crate",
    signs: "mcp rmcp",
};

pub(crate) const HTTP: Family = Family {
    title: "an HTTP crate",
    signs: "actix axum curl eventsource h2 h3 http httparse hyper reqwest tonic ureq",
};

pub(crate) const HTTP_SERVER: Family = Family {
    title: "an HTTP server",
    signs: "actix axum poem rocket salvo tide warp hyper/server hyper-util/server rmcp/server \
        tonic/server toolrack-http/server",
};

pub(crate) const SQL: Family = Family {
    title: "an SQL crate",
    signs: "diesel libsqlite3 mysql postgres rusqlite sql sqlite sqlx",
};

pub(crate) const VAULT: Family = Family {
    title: "a Vault crate",
    signs: "rustify vault vaultrs",
};

pub(crate) const VENDOR: Family = Family {
    title: "a model vendor's crate",
    signs: "anthropic bedrock bedrockruntime gemini genai ollama openai rig",
};

/// The name of each crate in a build, and `CRATE/FEATURE` for each feature that is on.
pub(crate) struct Tree(BTreeSet<String>);

impl Tree {
    /// Runs a `cargo tree` command, for every platform and without dev-dependencies.
    pub(crate) fn read(command: &mut Command) -> Result<Self> {
        let text = command
            .args(["--edges=normal,build", "--target=all", "--prefix=none"])
            .args(["--color=never", "--format={f} {p}"])
            .read()?;
        let mut entries = BTreeSet::new();
        for line in text.lines() {
            let mut words = line.split(' ');
            let (features, name) = words.next().zip(words.next()).context("not a tree")?;
            entries.insert(name.to_owned());
            entries.extend(
                features
                    .split_terminator(',')
                    .map(|it| format!("{name}/{it}")),
            );
        }
        Ok(Self(entries))
    }

    pub(crate) fn has(&self, entry: &str) -> bool {
        self.0.contains(entry)
    }

    /// Describes each entry that belongs to one of these families.
    pub(crate) fn members_of(&self, families: &[Family]) -> Vec<String> {
        let describe = |entry: &String| {
            let family = families.iter().find(|family| family.includes(entry))?;
            Some(format!("{entry}, {}", family.title))
        };
        self.0.iter().filter_map(describe).collect()
    }
}

impl Family {
    fn includes(&self, entry: &str) -> bool {
        let is_crate = !entry.contains('/');
        self.signs.split(' ').any(|sign| {
            sign == entry || is_crate && entry.split(['-', '_']).any(|word| word == sign)
        })
    }
}
