//! Files in JSON with comments.

use std::ops::Range;

use jsonc_parser::common::Ranged;
use jsonc_parser::cst::{CstInputValue as Input, CstObject, CstRootNode};
use jsonc_parser::tokens::Token;
use jsonc_parser::{CollectOptions, ParseOptions, parse_to_ast};
use toolrack_protocol_mcp_client::import::input_variable;

use super::{Launch, Syntax};
use crate::options::Editor;

pub(super) struct Jsonc(pub(super) Editor);

impl Jsonc {
    /// The document, and its list of servers, which is added if it has none.
    fn open(&self, text: &str) -> Result<(CstRootNode, CstObject), String> {
        let root =
            CstRootNode::parse(text, &ParseOptions::default()).map_err(|it| it.to_string())?;
        let (key, top) = (self.0.list(), root.object_value_or_create());
        let list = top
            .ok_or("it is not an object")?
            .object_value_or_create(key);
        Ok((
            root,
            list.ok_or_else(|| format!("its `{key}` is not an object"))?,
        ))
    }

    /// An input that the editor asks for comes before a variable of its environment.
    fn reference(&self, root: &CstRootNode, variable: &str) -> Option<String> {
        let inputs = root.object_value()?.array_value("inputs");
        let mut ids = inputs
            .iter()
            .flat_map(|it| it.elements())
            .filter_map(|input| {
                let id = input.as_object()?.get("id")?.value()?;
                id.as_string_lit()?.decoded_value().ok()
            });
        let id = ids.find(|id| input_variable(id) == variable);
        id.map(|id| format!("${{input:{id}}}"))
            .or(self.0.variable(variable))
    }
}

impl Syntax for Jsonc {
    fn keys(&self, text: &str) -> Result<Vec<String>, String> {
        let (_root, list) = self.open(text)?;
        Ok(list
            .properties()
            .iter()
            .filter_map(|it| it.decoded_name())
            .collect())
    }

    /// The tree that edits would also remove the comments on the entry's lines.
    fn take(&self, text: &str, key: &str) -> Result<(String, String), String> {
        let collect = CollectOptions {
            tokens: true,
            ..Default::default()
        };
        let parsed = parse_to_ast(text, &collect, &ParseOptions::default());
        let parsed = parsed.map_err(|it| it.to_string())?;
        let top = parsed.value.as_ref().and_then(|it| it.as_object());
        let entry = top.and_then(|it| it.get_object(self.0.list())?.get(key));
        let entry = entry.ok_or("the entry is not in its list of servers")?;

        let tokens = parsed.tokens.iter().flatten();
        let tokens =
            tokens.filter(|it| !matches!(it.token, Token::CommentLine(_) | Token::CommentBlock(_)));
        let after = tokens.clone().find(|it| it.start() >= entry.end());
        let before = tokens.take_while(|it| it.end() <= entry.start()).last();
        let comma = after
            .into_iter()
            .chain(before)
            .find(|it| it.token == Token::Comma);
        let (mut rest, mut place) = (text.to_owned(), entry.start()..entry.end());
        if let Some(comma) = comma {
            rest.remove(comma.start());
            let shift = usize::from(comma.start() < place.start);
            place = place.start - shift..place.end - shift;
        }
        rest.replace_range(with_empty_line(&rest, place), "");
        Ok((
            rest,
            text[entry.value.start()..entry.value.end()].to_owned(),
        ))
    }

    fn put(&self, text: &str, key: &str, entry: &str) -> Result<String, String> {
        let (root, list) = self.open(text)?;
        let place = list.append(key, Input::String(String::new())).value();
        if let Some(place) = place.and_then(|it| it.as_string_lit()) {
            place.set_raw_value(entry.to_owned());
        }
        Ok(root.to_string())
    }

    fn shown(&self, key: &str, entry: &str) -> String {
        let last_line = entry.rsplit_once('\n').map_or("", |it| it.1);
        let indent = &last_line[..last_line.len() - last_line.trim_start().len()];
        format!("{indent}{}: {entry}\n", serde_json::Value::from(key))
    }

    fn launch(&self, text: &str, key: &str, launch: &Launch) -> Result<String, String> {
        let (root, list) = self.open(text)?;
        let entry = list.get(key).unwrap_or_else(|| {
            let args = launch.args.iter().cloned().map(Input::String);
            let fields = [
                ("type", Input::String("stdio".into())),
                ("command", Input::String(launch.command.clone())),
                ("args", Input::Array(args.collect())),
            ];
            let has_type = matches!(self.0, Editor::Vscode | Editor::Cursor | Editor::ClaudeCode);
            let fields = fields.into_iter().skip(usize::from(!has_type));
            list.append(
                key,
                Input::Object(fields.map(|(key, it)| (key.into(), it)).collect()),
            )
        });
        let entry = entry.object_value().ok_or("its entry is not an object")?;
        for name in &launch.variables {
            if let Some(reference) = self.reference(&root, name) {
                let env = entry
                    .object_value_or_create("env")
                    .ok_or("its `env` is not an object")?;
                if env.get(name).is_none() {
                    env.append(name, Input::String(reference));
                }
            }
        }
        Ok(root.to_string())
    }
}

/// `place` with its lines, if they hold nothing else.
fn with_empty_line(text: &str, place: Range<usize>) -> Range<usize> {
    let before = text[..place.start].trim_end_matches([' ', '\t']);
    let after = text[place.end..].trim_start_matches([' ', '\t', '\r']);
    match before.ends_with('\n') && after.starts_with('\n') {
        true => before.len()..text.len() - after.len() + 1,
        false => place,
    }
}
