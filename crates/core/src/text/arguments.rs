//! A call's arguments, for the person who approves it.

use std::fmt::Write;

use super::is_invisible;
use crate::Json;

/// Deeper values stay JSON, so that the cost grows only with the size.
const MAX_DEPTH: usize = 8;

/// `arguments` with each on a line of its own, and multi-line text as lines that start with `|`.
/// Nothing is left out, and invisible characters are escaped.
///
/// ```
/// use serde_json::json;
/// use toolrack_core::text::readable;
///
/// let arguments = json!({"content": "one\ntwo", "path": "a.txt"}).into();
/// assert_eq!(readable(&arguments), "content:\n  | one\n  | two\npath: \"a.txt\"\n");
/// ```
pub fn readable(arguments: &Json) -> String {
    let mut text = String::new();
    write_members(&mut text, arguments, 0);
    text
}

fn write_members(out: &mut String, value: &Json, depth: usize) {
    for (key, member) in value.as_object().iter().flat_map(|it| it.iter()) {
        let is_plain = |letter: char| letter.is_alphanumeric() && !is_invisible(letter);
        match key.chars().all(|it| is_plain(it) || "_-.".contains(it)) && !key.is_empty() {
            true => write_member(out, &key, &member, depth),
            false => {
                let quoted = Json::from(serde_json::json!(key)).legible();
                write_member(out, quoted.as_str(), &member, depth);
            }
        }
    }
    for (place, item) in value.items().into_iter().flatten().enumerate() {
        write_member(out, &format!("[{place}]"), &item, depth);
    }
}

fn write_member(out: &mut String, label: &str, value: &Json, depth: usize) {
    let (indent, spelling) = ("  ".repeat(depth), value.legible());
    let _ = write!(out, "{indent}{label}:");
    let text = value.as_string();
    if let Some(text) = text.as_ref().filter(|text| text.contains('\n')) {
        for line in text.split('\n') {
            let _ = write!(out, "\n{indent}  | ");
            for letter in line.chars() {
                match is_invisible(letter) && letter != '\t' {
                    true => out.extend(letter.escape_default()),
                    false => out.push(letter),
                }
            }
        }
        out.push('\n');
    } else if text.is_none() && depth < MAX_DEPTH && has_lines(&spelling) {
        out.push('\n');
        write_members(out, value, depth + 1);
    } else {
        let _ = writeln!(out, " {spelling}");
    }
}

/// Whether some text in `value` seems to have several lines, and so reads badly as JSON.
pub fn has_lines(value: &Json) -> bool {
    value.as_str().contains("\\n") || value.as_str().contains("\\u000")
}
