//! Keeping a server's text from steering the terminal or fooling its reader.

use std::fmt::Write;

use toolrack_core::text::is_invisible;

/// Some scripts and emoji cannot be written without the joiners and the two presentation selectors.
fn shapes_prose(letter: char) -> bool {
    matches!(letter, '\u{200c}' | '\u{200d}' | '\u{fe0e}' | '\u{fe0f}')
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
        if is_invisible(letter) && !shapes_prose(letter) && !keep(letter) {
            escaped.extend(letter.escape_default());
        } else {
            escaped.push(letter);
        }
    }
    escaped
}

/// The same JSON value on one line, with nothing hidden. Well-formed JSON has white space controls
/// only between its tokens, and the other invisible characters only in strings.
pub(crate) fn escape_json(json: &str) -> String {
    let mut escaped = String::with_capacity(json.len());
    for letter in json.chars() {
        match letter {
            '\n' | '\r' | '\t' => escaped.push(' '),
            _ if is_invisible(letter) => {
                for unit in letter.encode_utf16(&mut [0; 2]) {
                    let _ = write!(escaped, "\\u{unit:04x}");
                }
            }
            _ => escaped.push(letter),
        }
    }
    escaped
}
