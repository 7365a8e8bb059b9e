//! One page of a kept text, or its lines that match, with a note on how to go on.

use regex::RegexBuilder;
use serde_json::{Value, json};
use toolrack_core::{Content, Error, ErrorKind, Output, Result};

/// No note is longer.
pub(super) const NOTE_BYTES: usize = 500;
const NOTE_START: &str = "[Paged result: ";
/// The key in `_meta` that has the note's facts, for programs.
const META_KEY: &str = "toolrack/page";

const MAX_FIND_BYTES: usize = 1000;
/// How much of a long line is shown on each side of a match.
const REACH: usize = 500;

/// Whether `text` has the note that follows a page.
pub(crate) fn is_note(text: &str) -> bool {
    text.contains(NOTE_START)
}

pub(super) struct Reader<'a> {
    pub(super) id: &'a str,
    /// The name of the tool that reads on.
    pub(super) tool: &'a str,
    pub(super) total: usize,
    pub(super) page_bytes: usize,
}

pub(super) struct Page {
    text: String,
    note: String,
    facts: Value,
}

impl Reader<'_> {
    /// The first page of `rest`, which starts at `offset`. It leaves room for `taken` bytes.
    pub(super) fn page(&self, rest: &str, offset: usize, taken: usize) -> Page {
        let room = self.page_bytes.saturating_sub(taken).max(4);
        let mut text = &rest[..rest.floor_char_boundary(room)];
        if offset + text.len() < self.total
            && let Some(line_end) = text.rfind('\n').filter(|at| *at >= room / 4 * 3)
        {
            text = &text[..=line_end];
        }
        let (end, total) = (offset + text.len(), self.total);
        let next = (end < total).then_some(end);
        let place = format!("bytes {offset} to {end} of {total}.");
        let note = match next {
            Some(next) => {
                let way_on = self.way_on(next);
                format!("{place} {way_on} Add \"find\" to get only the lines with some text.")
            }
            None if offset == 0 => "that is all of its text.".to_owned(),
            None => format!("{place} That is the end."),
        };
        self.with_facts(text.to_owned(), note, offset, next)
    }

    /// The lines of `text` that have `wanted`, in any case, from `offset` on.
    pub(super) fn matches(&self, text: &str, wanted: &str, offset: usize) -> Result<Page> {
        let literal = Some(wanted).filter(|it| it.len() <= MAX_FIND_BYTES);
        let pattern = literal.and_then(|it| {
            let mut pattern = RegexBuilder::new(&regex::escape(it));
            pattern.case_insensitive(true).build().ok()
        });
        let pattern = pattern.ok_or_else(|| {
            let message = format!("`find` is over {MAX_FIND_BYTES} bytes");
            Error::new(ErrorKind::InvalidArguments, message)
        })?;
        let (from, reach) = (
            text.floor_char_boundary(offset),
            REACH.min(self.page_bytes / 4),
        );
        let (mut lines, mut next) = (String::new(), None);
        let (mut line, mut counted_to, mut shown_to) = (1, 0, 0);
        for found in pattern.find_iter(&text[from..]) {
            let (start, end) = (from + found.start(), from + found.end());
            if end <= shown_to {
                continue;
            }
            let before = &text[text.ceil_char_boundary(start.saturating_sub(reach))..start];
            let before = before.rsplit('\n').next().unwrap_or_default();
            let after = &text[end..text.floor_char_boundary(end + reach)];
            let after = after.split('\n').next().unwrap_or_default();
            let shown = start - before.len()..end + after.len();
            line += text[counted_to..start].matches('\n').count();
            (counted_to, shown_to) = (start, shown.end);
            let mark = |is_whole| if is_whole { "" } else { "…" };
            let entry = format!(
                "line {line}, offset {}: {}{}{}\n",
                shown.start,
                mark(shown.start == 0 || text[..shown.start].ends_with('\n')),
                &text[shown.clone()],
                mark(shown.end == text.len() || text[shown.end..].starts_with('\n')),
            );
            if !lines.is_empty() && lines.len() + entry.len() > self.page_bytes {
                next = Some(start);
                break;
            }
            lines += &entry;
        }
        let note = match next {
            Some(next) => format!("more lines match. {} Keep the \"find\".", self.way_on(next)),
            None if lines.is_empty() => "no line matches. \"find\" is plain text.".to_owned(),
            None => "no other line matches.".to_owned(),
        };
        Ok(self.with_facts(lines, note, from, next))
    }

    fn way_on(&self, offset: usize) -> String {
        let Self { id, tool, .. } = self;
        format!(r#"For more, call {tool} with {{"id":"{id}","offset":{offset}}}."#)
    }

    fn with_facts(&self, text: String, note: String, offset: usize, next: Option<usize>) -> Page {
        let Self { id, total, .. } = self;
        let facts = json!({"id": id, "offset": offset, "next_offset": next, "total_bytes": total});
        Page { text, note, facts }
    }
}

impl Page {
    pub(super) fn tell_of_json(&mut self, tool: &str, id: &str, bytes: usize) {
        self.note += &format!(
            " With the id \"{id}\", {tool} gives the result as {bytes} bytes of JSON, with its \
             blocks and structured content."
        );
        self.facts["json_id"] = id.into();
    }

    /// `base`, with the page, the note and then `others` as its blocks.
    pub(super) fn into_output(
        self,
        base: &Output,
        others: impl IntoIterator<Item = Content>,
    ) -> Output {
        let texts = [self.text, format!("{NOTE_START}{}]", self.note)];
        // Some vendors refuse an empty block.
        let texts = texts.into_iter().filter(|it| !it.is_empty());
        let meta = base
            .meta()
            .and_then(|it| it.as_object())
            .unwrap_or_default();
        base.clone()
            .with_meta(meta.with(META_KEY, self.facts))
            .with_content(texts.map(Content::from_text).chain(others))
    }
}
