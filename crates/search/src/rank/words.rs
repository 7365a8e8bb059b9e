//! Splits prose and identifiers into words.

pub(super) struct Word<'a> {
    pub(super) text: &'a str,
    /// Whether it touches another, as both halves of `YouTube` do.
    pub(super) is_part: bool,
    /// For `Tube`, that is `YouTube`: the word with the one before, if only a capital parts them.
    pub(super) joined: Option<&'a str>,
}

#[derive(Clone, Copy, PartialEq)]
enum Class {
    Lower,
    Upper,
    Digit,
    Unspaced,
    Gap,
}

/// Whether `letter` is of a script such as Chinese or Thai, in which no space shows where a word
/// ends. Each such letter counts as a word.
pub(super) fn is_unspaced(letter: char) -> bool {
    class(letter) == Class::Unspaced
}

#[inline]
fn class(letter: char) -> Class {
    match letter {
        'a'..='z' => Class::Lower,
        'A'..='Z' => Class::Upper,
        '0'..='9' => Class::Digit,
        _ if letter.is_ascii() => Class::Gap,
        _ => class_beyond_ascii(letter),
    }
}

#[cold]
fn class_beyond_ascii(letter: char) -> Class {
    match letter {
        _ if !letter.is_alphanumeric() => Class::Gap,
        _ if letter.is_uppercase() => Class::Upper,
        // From Thai on, the scripts without case.
        '\u{e00}'.. if !letter.is_lowercase() => Class::Unspaced,
        _ => Class::Lower,
    }
}

pub(super) fn split(text: &str) -> impl Iterator<Item = Word<'_>> {
    // The start of the last word, if the next one touches it.
    let (mut rest, mut touching) = (text, None);
    std::iter::from_fn(move || {
        rest = rest.trim_start_matches(|it| class(it) == Class::Gap);
        let (start, word) = (text.len() - rest.len(), &rest[..first_word_len(rest)?]);
        rest = &rest[word.len()..];
        let touches_next = rest.starts_with(|it| class(it) != Class::Gap);
        let before = std::mem::replace(&mut touching, touches_next.then_some(start));
        let camel_case = before.filter(|_| word.starts_with(char::is_uppercase));
        Some(Word {
            text: word,
            is_part: before.is_some() || touches_next,
            joined: camel_case.map(|from| &text[from..start + word.len()]),
        })
    })
}

fn first_word_len(text: &str) -> Option<usize> {
    let first = text.chars().next()?;
    let end_of = |wanted, from: usize| {
        let other = text[from..].find(|it| class(it) != wanted);
        other.map_or(text.len(), |at| from + at)
    };
    Some(match class(first) {
        Class::Unspaced => first.len_utf8(),
        Class::Upper => {
            let capitals = end_of(Class::Upper, 0);
            let end = end_of(Class::Lower, capitals);
            let last_capital = text.floor_char_boundary(capitals - 1);
            // `HTTPServer` is two words, and `URLs` is one.
            let is_two = last_capital > 0 && !matches!(&text[capitals..end], "" | "s");
            if is_two { last_capital } else { end }
        }
        other => end_of(other, 0),
    })
}

#[cfg(test)]
mod tests {
    #[test]
    fn identifiers_and_unspaced_text_are_split() {
        let words = |text| Vec::from_iter(super::split(text).map(|it| it.text)).join(" ");
        assert_eq!(words("files__read-text.file"), "files read text file");
        assert_eq!(words("getHTTPServerURLs2"), "get HTTP Server URLs 2");
        assert_eq!(words("ÜberGröße читатьФайл"), "Über Größe читать Файл");
        assert_eq!(words("查询API天气。"), "查 询 API 天 气");
        assert_eq!(words(" _ 🙂 "), "");
    }
}
