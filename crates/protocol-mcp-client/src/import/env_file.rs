//! The `NAME=value` lines of an `envFile`.
//!
//! The editors take values as they stand. The dotenv crates would expand the `$` of a password
//! and refuse the backslashes of a Windows path.

use std::path::Path;

use super::file::{read_named, with_line_feeds};

pub(super) fn read(path: &Path) -> Result<Vec<(String, String)>, String> {
    let text = with_line_feeds(&read_named(path)?);
    let mut variables = Vec::new();
    let mut rest = text.trim_start();
    while !rest.is_empty() {
        let (variable, after) = next(rest).map_err(|cause| {
            let line = text[..text.len() - rest.len()].split('\n').count();
            format!("{}:{line}: {cause}", path.display())
        })?;
        variables.extend(variable);
        rest = after.trim_start();
    }
    Ok(variables)
}

type Variable = (String, String);

/// The variable that `text` starts with, unless that is a comment, and what follows it.
fn next(text: &str) -> Result<(Option<Variable>, &str), &'static str> {
    let (line, after_line) = first_line(text);
    if line.starts_with('#') {
        return Ok((None, after_line));
    }
    let (name, plain) = line.split_once('=').ok_or("expected NAME=value")?;
    let from_value = text[name.len() + 1..].trim_start_matches([' ', '\t']);
    let name = name.strip_prefix("export ").unwrap_or(name).trim();
    if name.is_empty() || name.contains(char::is_whitespace) {
        return Err("expected NAME=value");
    }
    let (value, after) = match from_value.chars().next() {
        Some(quote @ ('"' | '\'')) => quoted(&from_value[1..], quote)?,
        _ => (
            plain.split(" #").next().unwrap_or(plain).trim().to_owned(),
            after_line,
        ),
    };
    Ok((Some((name.to_owned(), value)), after))
}

fn quoted(text: &str, quote: char) -> Result<(String, &str), &'static str> {
    let mut ends = text.match_indices(quote).map(|(end, _)| end);
    let end = ends.find(|&end| quote == '\'' || !text[..end].ends_with('\\'));
    let end = end.ok_or("a quote is never closed")?;
    let (trailer, after) = first_line(&text[end + 1..]);
    if !matches!(trailer.trim().chars().next(), None | Some('#')) {
        return Err("there is text after the closing quote");
    }
    let value = match quote {
        '"' => text[..end].replace("\\n", "\n").replace("\\\"", "\""),
        _ => text[..end].to_owned(),
    };
    Ok((value, after))
}

fn first_line(text: &str) -> (&str, &str) {
    text.split_once('\n').unwrap_or((text, ""))
}
