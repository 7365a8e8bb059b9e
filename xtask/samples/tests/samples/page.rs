//! The pages, and their code blocks and tables.

use pulldown_cmark::{CodeBlockKind, Event, Options, Parser, Tag, TagEnd};

pub(crate) const PAGES: &[Page] = include!(concat!(env!("OUT_DIR"), "/page_table.rs"));

pub(crate) struct Page {
    name: &'static str,
    pub(crate) text: &'static str,
}

pub(crate) struct Block {
    /// The file and line.
    pub(crate) place: String,
    /// What follows the opening fence, such as `rust,no_run`.
    pub(crate) label: String,
    pub(crate) text: String,
}

/// A row of a table's body. Its cells are plain text, with backticks around code.
pub(crate) struct Row {
    pub(crate) heading: String,
    pub(crate) cells: Vec<String>,
}

impl Page {
    pub(crate) fn named(name: &str) -> &'static Self {
        let page = PAGES.iter().find(|page| page.name == name);
        page.unwrap_or_else(|| panic!("there is no {name}"))
    }

    pub(crate) fn blocks(&self) -> Vec<Block> {
        let mut blocks = Vec::new();
        let mut events = Parser::new(self.text).into_offset_iter();
        while let Some((event, range)) = events.next() {
            let Event::Start(Tag::CodeBlock(kind)) = event else {
                continue;
            };
            let line = self.text[..range.start].matches('\n').count() + 1;
            blocks.push(Block {
                place: format!("{}:{line}", self.name),
                label: match kind {
                    CodeBlockKind::Fenced(label) => label.into_string(),
                    CodeBlockKind::Indented => String::new(),
                },
                text: text_within(events.by_ref().map(|(event, _)| event)),
            });
        }
        blocks
    }

    pub(crate) fn rows(&self) -> Vec<Row> {
        let (mut rows, mut heading, mut cells) = (Vec::new(), String::new(), Vec::new());
        let mut events = Parser::new_ext(self.text, Options::ENABLE_TABLES);
        while let Some(event) = events.next() {
            match event {
                Event::Start(Tag::Heading { .. }) => heading = text_within(&mut events),
                Event::Start(Tag::TableRow) => cells.clear(),
                Event::Start(Tag::TableCell) => cells.push(text_within(&mut events)),
                Event::End(TagEnd::TableRow) => rows.push(Row {
                    heading: heading.clone(),
                    cells: cells.clone(),
                }),
                _ => {}
            }
        }
        rows
    }
}

/// The text up to the end of the element that has just started.
fn text_within<'a>(events: impl Iterator<Item = Event<'a>>) -> String {
    let (mut text, mut depth) = (String::new(), 0);
    for event in events {
        match event {
            Event::Start(_) => depth += 1,
            Event::End(_) if depth == 0 => break,
            Event::End(_) => depth -= 1,
            Event::Text(part) => text.push_str(&part),
            Event::Code(code) => text.push_str(&format!("`{code}`")),
            _ => {}
        }
    }
    text
}

/// The pieces of code in `text`.
pub(crate) fn code_in(text: &str) -> impl Iterator<Item = &str> {
    text.split('`').skip(1).step_by(2)
}
