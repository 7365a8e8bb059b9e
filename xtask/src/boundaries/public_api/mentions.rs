//! Finds, in rustdoc's JSON, every item of another crate that a crate's users can see.

use std::collections::BTreeSet;

use anyhow::{Context, Result};
use serde_json::{Map, Value};

type Id = u64;

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Mention {
    /// The file and line of `item`.
    pub(super) place: String,
    /// The public item that names it.
    pub(super) item: String,
    /// The crate that defines it.
    pub(super) origin: String,
    pub(super) path: String,
}

pub(super) fn in_public_items(docs: &Value) -> Result<BTreeSet<Mention>> {
    let docs = Docs {
        index: docs["index"].as_object().context("no index")?,
        paths: docs["paths"].as_object().context("no paths")?,
        root: docs["root"].as_u64().context("no root")?,
    };
    let mut mentions = BTreeSet::new();
    for item in docs.reachable().into_iter().filter_map(|id| docs.own(id)) {
        for id in named_in(&item["inner"]) {
            if docs.own(id).is_none() {
                mentions.insert(docs.mention(item, id)?);
            }
        }
    }
    Ok(mentions)
}

struct Docs<'a> {
    index: &'a Map<String, Value>,
    paths: &'a Map<String, Value>,
    root: Id,
}

impl Docs<'_> {
    /// The item, if this crate defines it.
    fn own(&self, id: Id) -> Option<&Value> {
        let item = self.index.get(&id.to_string())?;
        (item["crate_id"] == 0).then_some(item)
    }

    /// The items that a user can name, or come by through one that they can name.
    fn reachable(&self) -> BTreeSet<Id> {
        let mut reached = BTreeSet::new();
        let mut pending = vec![self.root];
        while !pending.is_empty() {
            while let Some(id) = pending.pop() {
                if let Some(item) = self.own(id)
                    && reached.insert(id)
                {
                    pending.extend(named_in(&item["inner"]));
                    pending.extend(self.visible_members(item));
                }
            }
            let impls = self.index.values().filter(|it| self.applies(it, &reached));
            let impls = impls.filter_map(|it| it["id"].as_u64());
            pending.extend(impls.filter(|id| !reached.contains(id)));
        }
        reached
    }

    /// Whether this is an impl, written in this crate, whose trait and type users can both reach.
    fn applies(&self, item: &Value, reached: &BTreeSet<Id>) -> bool {
        let block = &item["inner"]["impl"];
        let is_written = block["is_synthetic"] == false && block["blanket_impl"].is_null();
        let mut header = ["trait", "for"]
            .into_iter()
            .flat_map(|it| named_in(&block[it]));
        item["crate_id"] == 0
            && is_written
            && header.all(|id| reached.contains(&id) || self.own(id).is_none())
    }

    fn visible_members(&self, item: &Value) -> Vec<Id> {
        const LISTS: [&str; 9] = [
            "/module/items",
            "/struct/kind/plain/fields",
            "/struct/kind/tuple",
            "/union/fields",
            "/enum/variants",
            "/variant/kind/struct/fields",
            "/variant/kind/tuple",
            "/trait/items",
            "/impl/items",
        ];
        let lists = LISTS
            .iter()
            .filter_map(|it| item["inner"].pointer(it)?.as_array());
        let members = lists.flatten().filter_map(Value::as_u64);
        // "default" is for what has its parent's visibility, such as a variant or a trait's method.
        let is_visible = |it: &Value| {
            matches!(it["visibility"].as_str(), Some("public" | "default"))
                && it["inner"]["impl"].is_null()
        };
        members
            .filter(|id| self.own(*id).is_some_and(is_visible))
            .collect()
    }

    fn mention(&self, item: &Value, id: Id) -> Result<Mention> {
        let span = &item["span"];
        let file = span["filename"].as_str().unwrap_or("?");
        let place = format!("{file}:{}", span["begin"][0]);
        let kind = item["inner"].as_object().and_then(|it| it.keys().next());
        let name = item["name"].as_str().or(kind.map(String::as_str));

        let summary = self.paths.get(&id.to_string());
        let summary = summary.with_context(|| format!("{place} names an unknown item"))?;
        let path = summary["path"].as_array().into_iter().flatten();
        let path: Vec<_> = path.filter_map(Value::as_str).collect();
        Ok(Mention {
            place,
            item: format!("`{}`", name.unwrap_or("?")),
            origin: path.first().copied().unwrap_or("?").into(),
            path: path.join("::"),
        })
    }
}

/// The items named in a signature. Types, traits and re-exports all refer to theirs by an `id`.
fn named_in(signature: &Value) -> Vec<Id> {
    match signature {
        Value::Array(parts) => parts.iter().flat_map(named_in).collect(),
        Value::Object(parts) => {
            let own = parts.get("id").and_then(Value::as_u64);
            own.into_iter()
                .chain(parts.values().flat_map(named_in))
                .collect()
        }
        _ => Vec::new(),
    }
}

#[cfg(test)]
mod tests {
    use std::fs;
    use std::process::Command;

    use super::*;
    use crate::process::Run;

    const FOREIGN: &str = "
        pub struct Argument; pub struct Returned; pub struct Field; pub struct Variant;
        pub struct Reexported; pub struct From; pub struct Into; pub struct Aliased;
        pub struct Associated; pub struct Hidden; pub struct Unnameable; pub struct Constant;
        pub struct Required; pub struct Private; pub mod glob {}
        pub trait Bound {} pub trait Super {} pub trait Implemented {} pub trait Opaque {}
        pub trait Blanket {} impl<T> Blanket for T {} impl Opaque for () {}";

    const SUBJECT: &str = "
        pub use foreign::Reexported;
        pub use foreign::glob::*;
        pub struct Ours { pub shown: foreign::Field, kept: foreign::Private }
        pub enum Choice { One(foreign::Variant) }
        pub trait Open: foreign::Super { fn required(_: foreign::Required); }
        pub const CONSTANT: foreign::Constant = foreign::Constant;
        type Alias = foreign::Aliased;
        impl Ours {
            pub fn takes<T>(_: &[foreign::Argument], _: Alias) where T: foreign::Bound {}
            pub async fn gives() -> Option<foreign::Returned> { None }
            pub fn opaque() -> impl foreign::Opaque {}
            pub fn unnameable(_: inner::Unnameable) {}
            #[doc(hidden)] pub fn hidden(_: foreign::Hidden) {}
            pub(crate) fn internal(_: foreign::Private) {}
        }
        impl foreign::Implemented for Ours {}
        impl From<foreign::From> for Ours { fn from(_: foreign::From) -> Self { loop {} } }
        impl From<Ours> for foreign::Into { fn from(_: Ours) -> Self { loop {} } }
        impl Iterator for Ours {
            type Item = foreign::Associated;
            fn next(&mut self) -> Option<Self::Item> { None }
        }
        mod inner {
            pub struct Unnameable(pub foreign::Unnameable);
            pub struct Unused(pub foreign::Private);
            impl From<Unused> for foreign::Private { fn from(it: Unused) -> Self { it.0 } }
            trait Own { fn get(_: foreign::Private) {} }
            impl Own for super::Ours { fn get(_: foreign::Private) {} }
        }";

    #[test]
    fn every_way_to_show_a_foreign_item_is_found_and_private_uses_are_not() -> Result<()> {
        let folder = tempfile::tempdir()?;
        fs::write(folder.path().join("foreign.rs"), FOREIGN)?;
        fs::write(folder.path().join("subject.rs"), SUBJECT)?;
        Command::new("rustc")
            .args(["foreign.rs", "--edition=2024", "--crate-type=lib"])
            .current_dir(&folder)
            .run()?;
        Command::new("rustdoc")
            .args([
                "subject.rs",
                "--edition=2024",
                "--extern=foreign=libforeign.rlib",
            ])
            .args(super::super::RUSTDOC_FLAGS.split_whitespace())
            .env("RUSTC_BOOTSTRAP", "1")
            .current_dir(&folder)
            .run()?;

        let docs = serde_json::from_slice(&fs::read(folder.path().join("doc/subject.json"))?)?;
        let mentions = in_public_items(&docs)?;
        let found = mentions
            .iter()
            .filter_map(|it| it.path.strip_prefix("foreign::"));
        let expected = "Aliased Argument Associated Bound Constant Field From Hidden Implemented \
            Into Opaque Reexported Required Returned Super Unnameable Variant glob";
        assert_eq!(
            found.collect::<BTreeSet<_>>(),
            expected.split(' ').collect()
        );
        Ok(())
    }
}
