//! Checks JSON text and finds where its parts lie, in one pass and without building anything.
//!
//! serde_json can skip a value too, but it gives no positions, limits no depth while it skips, and
//! would need one pass for each level of envelope around a result.

use std::ops::Range;

use smallvec::SmallVec;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Fault {
    Syntax,
    TooDeep,
}

type Scanned<T> = Result<T, Fault>;

/// An inner object that would bring an index to this length is left out of it, so that a wide one
/// is not indexed once for each envelope around it.
const MAX_WITH_NESTED: usize = 1024;

/// Where one member of an object lies. Positions are 32-bit to keep the index of a hostile
/// object within a few times its size.
#[derive(Debug, Clone, Copy)]
pub(super) struct Member {
    key: (u32, u32),
    value: (u32, u32),
    /// Whether it belongs to an object that is itself a member of the indexed one.
    pub(super) nested: bool,
    /// Whether its key surely has no escape, and so reads as it is written.
    pub(super) has_plain_key: bool,
    /// Whether its value is a string with no escape.
    pub(super) is_plain_string: bool,
}

impl Member {
    /// The same member, `offset` bytes further on.
    pub(super) fn moved(self, offset: u32) -> Member {
        Member {
            key: (self.key.0 + offset, self.key.1 + offset),
            value: (self.value.0 + offset, self.value.1 + offset),
            ..self
        }
    }

    /// The key, with its quotes.
    pub(super) fn key(&self) -> Range<usize> {
        self.key.0 as usize..self.key.1 as usize
    }

    pub(super) fn value(&self) -> Range<usize> {
        self.value.0 as usize..self.value.1 as usize
    }

    /// This member as one of the object that is `parent`'s value, if it lies inside that.
    pub(super) fn within(&self, parent: &Member) -> Option<Member> {
        let (start, end) = parent.value;
        (self.nested && self.key.0 > start && self.value.1 < end).then(|| Member {
            key: (self.key.0 - start, self.key.1 - start),
            value: (self.value.0 - start, self.value.1 - start),
            nested: false,
            ..*self
        })
    }
}

/// The span of the one value in `text`.
pub(super) fn document(text: &[u8]) -> Scanned<Range<usize>> {
    let start = skip_space(text, 0);
    let end = value_end(text, start, usize::MAX)?;
    if skip_space(text, end) == text.len() {
        Ok(start..end)
    } else {
        Err(Fault::Syntax)
    }
}

/// The members of the object that is all of `text`, and those of small objects directly in it.
pub(super) fn members(text: &[u8], max_depth: usize) -> Scanned<Vec<Member>> {
    if u32::try_from(text.len()).is_err() {
        return Err(Fault::Syntax);
    }
    // Enough for a plain call, and small enough for the allocator to free without a lock.
    let mut found = Vec::with_capacity(6);
    if object_end(text, 0, max_depth, false, &mut found)? == text.len() {
        Ok(found)
    } else {
        Err(Fault::Syntax)
    }
}

/// The item of a well-formed array that follows the bracket or comma which is next from `at`.
pub(super) fn item_after(text: &[u8], at: usize) -> Option<Range<usize>> {
    let start = skip_space(text, skip_space(text, at) + 1);
    Some(start..value_end(text, start, usize::MAX).ok()?)
}

/// How many values well-formed `text` holds, itself included. Keys are not counted.
pub(super) fn value_count(text: &[u8]) -> usize {
    let (mut at, mut count) = (0, 1);
    while let Some(&byte) = text.get(at) {
        at = match byte {
            b'"' => string_end(text, at).unwrap_or(text.len()),
            // A value follows each of these, unless the bracket closes at once.
            b',' | b'[' | b'{' => {
                let next = skip_space(text, at + 1);
                count += usize::from(!matches!(text.get(next), Some(b']' | b'}')));
                next
            }
            _ => at + 1,
        };
    }
    count
}

fn object_end(
    text: &[u8],
    at: usize,
    max_depth: usize,
    nested: bool,
    found: &mut Vec<Member>,
) -> Scanned<usize> {
    let depth_left = max_depth.checked_sub(1).ok_or(Fault::TooDeep)?;
    sequence_end(text, at, *b"{}", |key_start| {
        let (key_end, has_plain_key) = string(text, key_start)?;
        let (start, before) = (after_colon(text, key_end)?, found.len());
        let (end, is_plain_string) = match text.get(start) {
            Some(b'"') => string(text, start)?,
            Some(b'{') if !nested => (object_end(text, start, depth_left, true, found)?, false),
            _ => (value_end(text, start, depth_left)?, false),
        };
        if found.len() >= MAX_WITH_NESTED {
            found.truncate(before);
            if nested {
                return Ok(end);
            }
        }
        found.push(Member {
            key: (key_start as u32, key_end as u32),
            value: (start as u32, end as u32),
            nested,
            has_plain_key,
            is_plain_string,
        });
        Ok(end)
    })
}

/// Walks a bracketed, comma-separated list. `element` gets each start and returns that end.
pub(super) fn sequence_end<E: From<Fault>>(
    text: &[u8],
    at: usize,
    [open, close]: [u8; 2],
    mut element: impl FnMut(usize) -> Result<usize, E>,
) -> Result<usize, E> {
    if text.get(at) != Some(&open) {
        return Err(Fault::Syntax.into());
    }
    let mut at = skip_space(text, at + 1);
    if text.get(at) == Some(&close) {
        return Ok(at + 1);
    }
    loop {
        at = skip_space(text, element(at)?);
        match text.get(at) {
            Some(b',') => at = skip_space(text, at + 1),
            Some(&byte) if byte == close => return Ok(at + 1),
            _ => return Err(Fault::Syntax.into()),
        }
    }
}

/// The end of the value that starts at `at`. It loops rather than recurses, so depth costs no stack.
pub(super) fn value_end(text: &[u8], mut at: usize, max_depth: usize) -> Scanned<usize> {
    let mut closers = SmallVec::<[u8; 32]>::new();
    loop {
        at = match *text.get(at).ok_or(Fault::Syntax)? {
            b'"' => string_end(text, at)?,
            open @ (b'{' | b'[') => {
                if closers.len() >= max_depth {
                    return Err(Fault::TooDeep);
                }
                let close = if open == b'{' { b'}' } else { b']' };
                let first = skip_space(text, at + 1);
                if text.get(first) != Some(&close) {
                    closers.push(close);
                    at = element_start(text, first, close)?;
                    continue;
                }
                first + 1
            }
            b't' => word_end(text, at, b"true")?,
            b'f' => word_end(text, at, b"false")?,
            b'n' => word_end(text, at, b"null")?,
            _ => number_end(text, at)?,
        };
        loop {
            let Some(&close) = closers.last() else {
                return Ok(at);
            };
            at = skip_space(text, at);
            match text.get(at) {
                Some(b',') => {
                    at = element_start(text, skip_space(text, at + 1), close)?;
                    break;
                }
                Some(&byte) if byte == close => {
                    closers.pop();
                    at += 1;
                }
                _ => return Err(Fault::Syntax),
            }
        }
    }
}

#[inline(always)]
fn element_start(text: &[u8], at: usize, close: u8) -> Scanned<usize> {
    if close == b'}' {
        key(text, at).map(|(_, value_start)| value_start)
    } else {
        Ok(at)
    }
}

/// Passes `"key":`, and returns where the key ends and the value starts.
#[inline(always)]
pub(super) fn key(text: &[u8], at: usize) -> Scanned<(usize, usize)> {
    let end = string_end(text, at)?;
    Ok((end, after_colon(text, end)?))
}

#[inline(always)]
fn after_colon(text: &[u8], key_end: usize) -> Scanned<usize> {
    let colon = skip_space(text, key_end);
    if text.get(colon) != Some(&b':') {
        return Err(Fault::Syntax);
    }
    Ok(skip_space(text, colon + 1))
}

#[inline(always)]
pub(super) fn string_end(text: &[u8], quote: usize) -> Scanned<usize> {
    string(text, quote).map(|(end, _)| end)
}

/// The end of a string, and whether it has no escape.
#[inline(always)]
fn string(text: &[u8], quote: usize) -> Scanned<(usize, bool)> {
    if text.get(quote) != Some(&b'"') {
        return Err(Fault::Syntax);
    }
    let (mut at, mut is_plain) = (quote + 1, true);
    loop {
        at = skip_plain(text, at);
        at += match *text.get(at).ok_or(Fault::Syntax)? {
            b'"' => return Ok((at + 1, is_plain)),
            b'\\' => {
                is_plain = false;
                escape_length(&text[at + 1..])?
            }
            0..0x20 => return Err(Fault::Syntax),
            _ => 1,
        };
    }
}

/// Passes bytes that are no quote, backslash or control character, eight at a time. It may stop
/// short within the last eight bytes of `text`.
#[inline(always)]
fn skip_plain(text: &[u8], mut at: usize) -> usize {
    const ONES: u64 = u64::MAX / 0xff;
    // Sets the high bit of the first byte that is below `limit`; later bytes may be wrong.
    let below = |word: u64, limit: u64| word.wrapping_sub(ONES * limit) & !word;
    while let Some(chunk) = text.get(at..).and_then(|rest| rest.first_chunk()) {
        let word = u64::from_le_bytes(*chunk);
        let quote = below(word ^ (ONES * b'"' as u64), 1);
        let backslash = below(word ^ (ONES * b'\\' as u64), 1);
        let special = (quote | backslash | below(word, 0x20)) & (ONES << 7);
        if special != 0 {
            return at + special.trailing_zeros() as usize / 8;
        }
        at += 8;
    }
    at
}

fn escape_length(after_backslash: &[u8]) -> Scanned<usize> {
    match after_backslash {
        [b'"' | b'\\' | b'/' | b'b' | b'f' | b'n' | b'r' | b't', ..] => Ok(2),
        [b'u', a, b, c, d, ..] if [a, b, c, d].iter().all(|digit| digit.is_ascii_hexdigit()) => {
            Ok(6)
        }
        _ => Err(Fault::Syntax),
    }
}

#[inline(always)]
fn number_end(text: &[u8], mut at: usize) -> Scanned<usize> {
    at += usize::from(text.get(at) == Some(&b'-'));
    at = match text.get(at) {
        Some(b'0') => at + 1,
        _ => digits_end(text, at)?,
    };
    if text.get(at) == Some(&b'.') {
        at = digits_end(text, at + 1)?;
    }
    if matches!(text.get(at), Some(b'e' | b'E')) {
        let sign = usize::from(matches!(text.get(at + 1), Some(b'+' | b'-')));
        at = digits_end(text, at + 1 + sign)?;
    }
    Ok(at)
}

#[inline(always)]
fn digits_end(text: &[u8], start: usize) -> Scanned<usize> {
    let mut at = start;
    while text.get(at).is_some_and(u8::is_ascii_digit) {
        at += 1;
    }
    if at > start {
        Ok(at)
    } else {
        Err(Fault::Syntax)
    }
}

#[inline(always)]
fn word_end(text: &[u8], at: usize, word: &[u8]) -> Scanned<usize> {
    if text[at..].starts_with(word) {
        Ok(at + word.len())
    } else {
        Err(Fault::Syntax)
    }
}

#[inline(always)]
fn skip_space(text: &[u8], mut at: usize) -> usize {
    while matches!(text.get(at), Some(b' ' | b'\n' | b'\r' | b'\t')) {
        at += 1;
    }
    at
}
