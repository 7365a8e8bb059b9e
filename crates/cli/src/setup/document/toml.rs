//! Codex's file, in TOML.

use toml_edit::{Array, DocumentMut, Item, RawString, Table, value};

use super::{Launch, Syntax};
use crate::options::Editor;

pub(super) struct Toml(pub(super) Editor);

impl Toml {
    /// Its list of servers becomes a table that later headers can add to.
    fn edit<T>(
        &self,
        text: &str,
        change: impl FnOnce(&mut Table) -> Result<T, String>,
    ) -> Result<(String, T), String> {
        // Its `Display` quotes the line, which may hold a secret.
        let mut document = text.parse::<DocumentMut>().map_err(|error| {
            let before = &text[..error.span().map_or(0, |it| it.start)];
            format!("line {}: {}", before.split('\n').count(), error.message())
        })?;
        let key = self.0.list();
        if let Some((mut name, item)) = document.get_key_value_mut(key)
            && let Some(inline) = item.as_inline_table()
        {
            let mut table = inline.clone().into_table();
            let comments = comments([name.leaf_decor().prefix(), inline.decor().suffix()]);
            table.decor_mut().set_prefix(comments);
            name.fmt();
            *item = Item::Table(table);
        }
        let item = document.entry(key).or_insert_with(implicit_table);
        let outcome = change(
            item.as_table_mut()
                .ok_or_else(|| format!("its `{key}` is no table"))?,
        )?;
        Ok((with_line_ends_of(text, &document.to_string()), outcome))
    }

    /// `entry` under a header of its own, to stand at the end of any file.
    fn alone(&self, key: &str, mut entry: Table) -> String {
        entry.set_dotted(false);
        entry.decor_mut().set_prefix("");
        let mut document = DocumentMut::new();
        document[self.0.list()] = implicit_table();
        document[self.0.list()][key] = Item::Table(entry);
        document.to_string()
    }
}

impl Syntax for Toml {
    fn keys(&self, text: &str) -> Result<Vec<String>, String> {
        let keys = |list: &mut Table| Ok(list.iter().map(|it| it.0.to_owned()).collect());
        Ok(self.edit(text, keys)?.1)
    }

    fn take(&self, text: &str, key: &str) -> Result<(String, String), String> {
        let (rest, (around, entry)) = self.edit(text, |list| {
            let (name, entry) = list
                .remove_entry(key)
                .ok_or("the entry is not in its list")?;
            let after = entry.as_value().and_then(|it| it.decor().suffix());
            let mut around = comments([name.leaf_decor().prefix(), after]);
            let mut entry = entry.into_table().map_err(|_| "the entry is no table")?;
            around += &comments([entry.decor().prefix()]);
            if entry.is_dotted()
                && let Some((mut first, _)) = entry.iter_mut().next()
            {
                around += &comments([first.leaf_decor().prefix()]);
                first.fmt();
            }
            Ok((around, self.alone(key, entry)))
        })?;
        // The comments above a header belong to its table, and would go with it.
        Ok((appended(&rest, around.trim(), text), entry))
    }

    fn put(&self, text: &str, _key: &str, entry: &str) -> Result<String, String> {
        Ok(appended(
            &self.edit(text, |_| Ok(()))?.0,
            entry.trim(),
            text,
        ))
    }

    fn shown(&self, _key: &str, entry: &str) -> String {
        entry.to_owned()
    }

    fn launch(&self, text: &str, key: &str, launch: &Launch) -> Result<String, String> {
        let mut text = text.to_owned();
        if !self.keys(&text)?.iter().any(|known| known == key) {
            let mut entry = Table::new();
            entry["command"] = value(&launch.command);
            entry["args"] = value(Array::from_iter(&launch.args));
            text = self.put(&text, key, &self.alone(key, entry))?;
        }
        let (edited, has_added) = self.edit(&text, |list| {
            let mut has_added = false;
            for name in &launch.variables {
                let entry = list[key]
                    .as_table_like_mut()
                    .ok_or("its entry is no table")?;
                let names = entry.entry("env_vars").or_insert(value(Array::new()));
                let names = names.as_array_mut().ok_or("its `env_vars` is no list")?;
                if names.iter().all(|known| known.as_str() != Some(name)) {
                    names.push(name);
                    has_added = true;
                }
            }
            Ok(has_added)
        })?;
        Ok(if has_added { edited } else { text })
    }
}

/// Each on lines of its own.
fn comments<const N: usize>(decors: [Option<&RawString>; N]) -> String {
    let texts = decors.into_iter().flatten().filter_map(RawString::as_str);
    let texts = texts.map(str::trim).filter(|it| !it.is_empty());
    texts.flat_map(|it| [it, "\n"]).collect()
}

fn implicit_table() -> Item {
    let mut table = Table::new();
    table.set_implicit(true);
    Item::Table(table)
}

fn appended(text: &str, more: &str, original: &str) -> String {
    let parts = [text.trim_end(), more]
        .into_iter()
        .filter(|it| !it.is_empty());
    with_line_ends_of(original, &(Vec::from_iter(parts).join("\n\n") + "\n"))
}

fn with_line_ends_of(original: &str, text: &str) -> String {
    match original.contains("\r\n") {
        true => text.replace("\r\n", "\n").replace('\n', "\r\n"),
        false => text.to_owned(),
    }
}
