//! The likely cause of a syntax error, where the parser's own words would not help.

use toml_parser::lexer::TokenKind;

use super::reader::{MAX_DEPTH, TOO_DEEP};

/// The first bracket or dot that nests too deep. The parser would object too, but only after it has
/// turned the whole file into tokens, which for one of nothing but those takes seconds.
pub(super) fn too_deep(text: &str) -> Option<usize> {
    let (mut depth, mut dots) = (0_usize, 0);
    let found = toml_parser::Source::new(text).lex().find(|token| {
        match token.kind() {
            TokenKind::LeftSquareBracket | TokenKind::LeftCurlyBracket => depth += 1,
            TokenKind::RightSquareBracket | TokenKind::RightCurlyBracket => {
                depth = depth.saturating_sub(1);
            }
            TokenKind::Dot => dots += 1,
            TokenKind::Equals | TokenKind::Comma | TokenKind::Newline => dots = 0,
            _ => {}
        }
        depth.max(dots) > MAX_DEPTH
    });
    found.map(|token| token.span().start())
}

/// Adds to the parser's `message` about the byte at `offset` of `text`.
pub(super) fn explain(message: &str, text: &str, offset: Option<usize>) -> String {
    let line = offset.map_or("", |offset| line_at(text, offset));
    let is_invisible =
        |c: char| !c.is_ascii() && c.is_whitespace() || matches!(c, '\u{200b}' | '\u{feff}');
    if message.contains("recurs") {
        TOO_DEEP.to_owned()
    } else if line.trim_start().starts_with("```") {
        "this line is a Markdown code fence; remove it".to_owned()
    } else if let Some(space) = line.chars().find(|&c| is_invisible(c)) {
        let code = u32::from(space);
        format!(
            "{message}; the line has the invisible character U+{code:04X}, so retype its spaces"
        )
    } else if line.contains(['“', '”', '‘', '’']) {
        format!("{message}; the line has curly quotes, and TOML needs straight ones")
    } else if message.contains("escape") || message.contains("unicode") {
        format!("{message}; put text with backslashes in 'single quotes'")
    } else if line.trim_start().starts_with('"') && line.contains("\":") {
        "this is a piece of JSON; put `{` and `}` around it".to_owned()
    } else {
        message.to_owned()
    }
}

fn line_at(text: &str, offset: usize) -> &str {
    let before = &text[..text.floor_char_boundary(offset)];
    let start = before.rfind('\n').map_or(0, |end| end + 1);
    text[start..].lines().next().unwrap_or_default()
}
