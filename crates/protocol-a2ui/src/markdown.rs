//! A `Text` is read as Markdown, in which an image would send data to any host.

/// Markdown that shows `text` as it is, on one line. Plain prose is left unchanged, since a renderer
/// without Markdown shows the backslashes.
pub(crate) fn escape(text: &str) -> String {
    let line = Vec::from_iter(text.split_whitespace()).join(" ");
    let digits = line.bytes().take_while(u8::is_ascii_digit).count();
    let (last_semicolon, mut escaped) = (line.rfind(';'), String::new());
    for (place, letter) in line.char_indices() {
        let rest = &line[place + letter.len_utf8()..];
        let ends_word = rest.is_empty() || rest.starts_with(' ');
        let is_markup = match letter {
            '\\' | '`' | '*' | '_' | '[' | '<' | '~' => true,
            '&' => !ends_word && Some(place) < last_semicolon,
            // It would start a heading, or be dropped from the end of one.
            '#' => ends_word || rest.starts_with('#'),
            '>' | '-' | '+' => place == 0,
            '.' | ')' => digits > 0 && place == digits && ends_word,
            _ => false,
        };
        escaped.extend(is_markup.then_some('\\'));
        escaped.push(letter);
    }
    escaped
}
