//! JSON as people type it: with comments and trailing commas.

use jsonc_parser::tokens::Token;
use jsonc_parser::{Scanner, ScannerOptions};

/// `text` with spaces in place of those, so that every value keeps its spelling, and every
/// mistake its line and column.
pub(crate) fn to_strict(text: &str) -> String {
    let mut blanks = Vec::new();
    let (mut comma, mut follows_value) = (None, false);
    let mut scanner = Scanner::new(text, &ScannerOptions::default());
    while let Ok(Some(token)) = scanner.scan() {
        let range = scanner.token_start()..scanner.token_end();
        match token {
            Token::CommentLine(_) | Token::CommentBlock(_) => blanks.push(range),
            Token::Comma => comma = std::mem::take(&mut follows_value).then_some(range),
            Token::CloseBrace | Token::CloseBracket => {
                blanks.extend(comma.take());
                follows_value = true;
            }
            Token::OpenBrace | Token::OpenBracket | Token::Colon => {
                (comma, follows_value) = (None, false)
            }
            _ => (comma, follows_value) = (None, true),
        }
    }
    let mut bytes = text.as_bytes().to_vec();
    for range in blanks {
        let blanked = bytes.get_mut(range).unwrap_or_default().iter_mut();
        blanked
            .filter(|byte| **byte != b'\n')
            .for_each(|byte| *byte = b' ');
    }
    String::from_utf8_lossy(&bytes).into_owned()
}
