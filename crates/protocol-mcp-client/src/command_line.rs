//! A whole command line, written where a program's name belongs.

/// The words of `line`, or `None` if a quote is left open.
///
/// Unlike a shell, this keeps a backslash unless it escapes a space or a double quote, so that
/// Windows paths survive, and it gives no meaning to `#`, `$`, `|` or `;`.
///
/// ```
/// use toolrack_protocol_mcp_client::import::split_command;
///
/// assert_eq!(split_command("node 'my server.js'").unwrap(), ["node", "my server.js"]);
/// ```
#[cfg_attr(not(feature = "import"), allow(unreachable_pub))]
pub fn split_command(line: &str) -> Option<Vec<String>> {
    let mut words = Vec::new();
    let mut word: Option<String> = None;
    let mut quote = None;
    let mut letters = line.chars().peekable();
    while let Some(letter) = letters.next() {
        match (quote, letter) {
            (Some(open), _) if letter == open => quote = None,
            (None, '"' | '\'') => {
                quote = Some(letter);
                word.get_or_insert_default();
            }
            (None, _) if letter.is_whitespace() => words.extend(word.take()),
            (None | Some('"'), '\\') if !cfg!(windows) => {
                let escaped =
                    letters.next_if(|&next| next == '"' || next == ' ' && quote.is_none());
                word.get_or_insert_default().push(escaped.unwrap_or('\\'));
            }
            _ => word.get_or_insert_default().push(letter),
        }
    }
    words.extend(word);
    quote.is_none().then_some(words)
}
