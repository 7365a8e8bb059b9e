//! One spelling for values that differ only in key order, white space and escapes.
//!
//! Stored approvals hold digests of this spelling, so it may never change.

use std::fmt::Write;

use sha2::{Digest, Sha256};

use super::Json;
use super::scan::Scanner;
use crate::text::is_invisible;

/// Anything deeper keeps its key order, which bounds the recursion.
const MAX_DEPTH: usize = 128;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Layout {
    Compact,
    /// One member or item a line, as people read it in a diff.
    Indented,
}

impl Json {
    /// This value with its keys sorted. Numbers stay as written, since `1.0` may mean something
    /// other than `1` to a server.
    pub(crate) fn canonical(&self, layout: Layout) -> Self {
        let mut text = String::with_capacity(self.as_str().len());
        write_value(&mut text, self, layout, 0);
        Self::trusted(text)
    }

    /// This value on one line and with nothing invisible in it, in the order that it was written.
    pub(crate) fn legible(&self) -> Self {
        let mut text = String::with_capacity(self.as_str().len());
        write_unsorted(&mut text, self.as_str());
        Self::trusted(text)
    }

    /// The SHA-256 of the compact canonical text, in hex.
    pub(crate) fn digest(&self) -> String {
        let digest = Sha256::digest(self.canonical(Layout::Compact).as_str());
        digest.iter().map(|byte| format!("{byte:02x}")).collect()
    }
}

fn write_value(out: &mut String, value: &Json, layout: Layout, depth: usize) {
    let text = value.as_str();
    if depth >= MAX_DEPTH {
        write_unsorted(out, text);
    } else if let Some(object) = value.as_object() {
        let members = object.written_members();
        let mut members: Vec<_> = members
            .map(|(key, value)| (Some(key.legible().to_string()), value))
            .collect();
        members.sort_by(|a, b| a.0.cmp(&b.0));
        write_sequence(out, ['{', '}'], members.into_iter(), layout, depth);
    } else if let Some(items) = value.items() {
        write_sequence(
            out,
            ['[', ']'],
            items.map(|item| (None, item)),
            layout,
            depth,
        );
    } else {
        write_unsorted(out, text);
    }
}

/// Writes well-formed `text` without its white space, and with its strings respelt.
fn write_unsorted(out: &mut String, mut text: &str) {
    while let Some(quote) = text.find('"') {
        let Ok(end) = Scanner::new(text.as_bytes()).string_end(quote) else {
            break;
        };
        out.extend(text[..quote].split_ascii_whitespace());
        write_string(out, &text[quote + 1..end - 1]);
        text = &text[end..];
    }
    out.extend(text.split_ascii_whitespace());
}

fn write_sequence(
    out: &mut String,
    [open, close]: [char; 2],
    elements: impl Iterator<Item = (Option<String>, Json)>,
    layout: Layout,
    depth: usize,
) {
    let indented = layout == Layout::Indented;
    let new_line = |out: &mut String, depth| {
        if indented {
            out.push('\n');
            out.extend(std::iter::repeat_n("  ", depth));
        }
    };
    out.push(open);
    let mut is_empty = true;
    for (key, value) in elements {
        if !std::mem::take(&mut is_empty) {
            out.push(',');
        }
        new_line(out, depth + 1);
        if let Some(key) = key {
            out.extend([key.as_str(), if indented { ": " } else { ":" }]);
        }
        write_value(out, &value, layout, depth + 1);
    }
    if !is_empty {
        new_line(out, depth);
    }
    out.push(close);
}

/// Writes a literal in which only what must be escaped, and what a reader could not see, is.
fn write_string(out: &mut String, written: &str) {
    let escape = |out: &mut String, units: &[u16]| {
        for unit in units {
            let _ = write!(out, "\\u{unit:04x}");
        }
    };
    out.push('"');
    if written.contains(|letter| letter == '\\' || is_invisible(letter)) {
        for letter in char::decode_utf16(code_units(written)) {
            match letter {
                Ok(letter @ ('"' | '\\')) => out.extend(['\\', letter]),
                Ok('\n') => out.push_str("\\n"),
                Ok('\t') => out.push_str("\\t"),
                Ok(letter) if is_invisible(letter) => escape(out, letter.encode_utf16(&mut [0; 2])),
                Ok(letter) => out.push(letter),
                Err(half) => escape(out, &[half.unpaired_surrogate()]),
            }
        }
    } else {
        out.push_str(written);
    }
    out.push('"');
}

/// What stands between a well-formed literal's quotes, as UTF-16. A `String` could not tell one
/// half of a surrogate pair from another.
fn code_units(mut written: &str) -> Vec<u16> {
    let mut units = Vec::with_capacity(written.len());
    while let Some((plain, escape)) = written.split_once('\\') {
        units.extend(plain.encode_utf16());
        let (unit, length) = match escape.as_bytes()[0] {
            b'b' => (0x08, 1),
            b'f' => (0x0c, 1),
            b'n' => (0x0a, 1),
            b'r' => (0x0d, 1),
            b't' => (0x09, 1),
            b'u' => (u16::from_str_radix(&escape[1..5], 16).unwrap_or(0xfffd), 5),
            itself => (itself.into(), 1),
        };
        units.push(unit);
        written = &escape[length..];
    }
    units.extend(written.encode_utf16());
    units
}
