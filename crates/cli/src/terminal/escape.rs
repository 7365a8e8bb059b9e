//! Keeping a server's text from steering the terminal or fooling its reader.

use std::fmt::Write;

/// Control characters, and the invisible ones that reorder, break or hide text.
fn is_unsafe(letter: char) -> bool {
    letter.is_control()
        || matches!(
            letter,
            '\u{061c}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}'
        )
}

/// Characters that show as nothing. Prose needs some of them, but they can also carry a message
/// past a reviewer.
fn is_invisible(letter: char) -> bool {
    matches!(
        letter,
        '\u{ad}' | '\u{34f}' | '\u{115f}' | '\u{1160}' | '\u{180e}' | '\u{200b}'..='\u{200d}'
            | '\u{2060}'..='\u{206f}' | '\u{3164}' | '\u{fe00}'..='\u{fe0f}' | '\u{feff}' | '\u{ffa0}'
            | '\u{e0000}'..='\u{e0fff}'
    )
}

/// Text that keeps its line breaks and tabs.
pub(crate) fn escape_text(text: &str) -> String {
    escape(&text.replace("\r\n", "\n"), |letter| {
        matches!(letter, '\n' | '\t')
    })
}

/// Text that must stay on one line.
pub(crate) fn escape_line(text: &str) -> String {
    escape(text, |_| false)
}

fn escape(text: &str, keep: fn(char) -> bool) -> String {
    let mut escaped = String::with_capacity(text.len());
    for letter in text.chars() {
        if is_unsafe(letter) && !keep(letter) {
            escaped.extend(letter.escape_default());
        } else {
            escaped.push(letter);
        }
    }
    escaped
}

/// The same JSON value on one line, with nothing hidden. Well-formed JSON has white space controls
/// only between its tokens, and the other unsafe characters only in strings.
pub(crate) fn escape_json(json: &str) -> String {
    let mut escaped = String::with_capacity(json.len());
    for letter in json.chars() {
        match letter {
            '\n' | '\r' | '\t' => escaped.push(' '),
            _ if is_unsafe(letter) || is_invisible(letter) => {
                for unit in letter.encode_utf16(&mut [0; 2]) {
                    let _ = write!(escaped, "\\u{unit:04x}");
                }
            }
            _ => escaped.push(letter),
        }
    }
    escaped
}
