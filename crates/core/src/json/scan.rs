//! Checks JSON text and finds where its parts lie, in one pass and without building anything.
//!
//! serde_json can skip a value too, but it gives no positions, limits no depth while it skips, and
//! would need one pass for each level of envelope around a result.

use std::ops::Range;

use smallvec::SmallVec;
use wide::u8x16;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Fault {
    Syntax,
    TooDeep,
}

type Scanned<T> = Result<T, Fault>;

/// An inner object that would bring an index to this length is left out of it, so that a wide one
/// is not indexed once for each envelope around it.
const MAX_WITH_NESTED: usize = 1024;

/// How many bytes of a text are searched at once.
const BLOCK: usize = u64::BITS as usize;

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
    let end = Scanner::new(text).value_end(start, usize::MAX)?;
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
    if Scanner::new(text).object_end(0, max_depth, false, &mut found)? == text.len() {
        Ok(found)
    } else {
        Err(Fault::Syntax)
    }
}

/// The item of a well-formed array that follows the bracket or comma which is next from `at`.
pub(super) fn item_after(text: &[u8], at: usize) -> Option<Range<usize>> {
    let start = skip_space(text, skip_space(text, at) + 1);
    Some(start..Scanner::new(text).value_end(start, usize::MAX).ok()?)
}

/// How many values well-formed `text` holds, itself included. Keys are not counted.
pub(super) fn value_count(text: &[u8]) -> usize {
    let (mut scanner, mut at, mut count) = (Scanner::new(text), 0, 1);
    while let Some(&byte) = text.get(at) {
        at = match byte {
            b'"' => scanner.string_end(at).unwrap_or(text.len()),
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

/// Finds the ends of values, at any place in one text.
pub(super) struct Scanner<'a> {
    text: &'a [u8],
    /// Where the block ends that was last looked at. Short strings share one look.
    block_end: usize,
    /// What [`stops_in`] gave for it.
    stops: u64,
}

impl<'a> Scanner<'a> {
    pub(super) fn new(text: &'a [u8]) -> Self {
        let (block_end, stops) = (0, 0);
        Self {
            text,
            block_end,
            stops,
        }
    }

    fn object_end(
        &mut self,
        at: usize,
        max_depth: usize,
        nested: bool,
        found: &mut Vec<Member>,
    ) -> Scanned<usize> {
        let depth_left = max_depth.checked_sub(1).ok_or(Fault::TooDeep)?;
        let text = self.text;
        sequence_end(text, at, *b"{}", |key_start| {
            let (key_end, has_plain_key) = self.string(key_start)?;
            let (start, before) = (after_colon(text, key_end)?, found.len());
            let (end, is_plain_string) = match text.get(start) {
                Some(b'"') => self.string(start)?,
                Some(b'{') if !nested => (self.object_end(start, depth_left, true, found)?, false),
                _ => (self.value_end(start, depth_left)?, false),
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

    /// The end of the next value from `at`, past any white space. It loops rather than recurses, so
    /// depth costs no stack.
    pub(super) fn value_end(&mut self, mut at: usize, max_depth: usize) -> Scanned<usize> {
        let text = self.text;
        // The bracket that closes the innermost open value, or 0, and the same for those around it.
        let (mut close, mut outer) = (0, SmallVec::<[u8; 32]>::new());
        loop {
            at = match *text.get(at).ok_or(Fault::Syntax)? {
                b'"' => self.string_end(at)?,
                open @ (b'{' | b'[') => {
                    if outer.len() >= max_depth {
                        return Err(Fault::TooDeep);
                    }
                    let closer = if open == b'{' { b'}' } else { b']' };
                    let first = skip_space(text, at + 1);
                    if text.get(first) != Some(&closer) {
                        outer.push(std::mem::replace(&mut close, closer));
                        at = self.past_key(first, close)?;
                        continue;
                    }
                    first + 1
                }
                b't' => word_end(text, at, b"true")?,
                b'f' => word_end(text, at, b"false")?,
                b'n' => word_end(text, at, b"null")?,
                byte if is_space(byte) => {
                    at += 1;
                    continue;
                }
                _ => number_end(text, at)?,
            };
            loop {
                if close == 0 {
                    return Ok(at);
                }
                let byte = *text.get(at).ok_or(Fault::Syntax)?;
                at += 1;
                if byte == b',' {
                    at = self.past_key(at, close)?;
                    break;
                } else if byte == close {
                    close = outer.pop().unwrap_or(0);
                } else if !is_space(byte) {
                    return Err(Fault::Syntax);
                }
            }
        }
    }

    /// Passes `"key":`, if the bracket `close` is an object's.
    #[inline(always)]
    fn past_key(&mut self, at: usize, close: u8) -> Scanned<usize> {
        if close != b'}' {
            return Ok(at);
        }
        if let Some(length) = short_key(&self.text[at..]) {
            return Ok(at + length);
        }
        let (end, _) = self.rest_of_string(past(self.text, at, b'"')?)?;
        past(self.text, end, b':')
    }

    /// Passes `"key":`, and returns where the key ends and the value starts.
    pub(super) fn key(&mut self, at: usize) -> Scanned<(usize, usize)> {
        let end = self.string_end(at)?;
        Ok((end, after_colon(self.text, end)?))
    }

    #[inline(always)]
    pub(super) fn string_end(&mut self, quote: usize) -> Scanned<usize> {
        self.string(quote).map(|(end, _)| end)
    }

    /// The end of a string, and whether it has no escape.
    #[inline(always)]
    fn string(&mut self, quote: usize) -> Scanned<(usize, bool)> {
        match self.text.get(quote) {
            Some(b'"') => self.rest_of_string(quote + 1),
            _ => Err(Fault::Syntax),
        }
    }

    #[inline(always)]
    fn rest_of_string(&mut self, mut at: usize) -> Scanned<(usize, bool)> {
        let mut is_plain = true;
        loop {
            at = self.next_stop(at);
            match self.text.get(at) {
                Some(b'"') => return Ok((at + 1, is_plain)),
                Some(b'\\') => at += escape_length(&self.text[at + 1..])?,
                _ => return Err(Fault::Syntax),
            }
            is_plain = false;
        }
    }

    /// The next quote, backslash or control character from `at`, or else the end of the text.
    #[inline(always)]
    fn next_stop(&mut self, mut at: usize) -> usize {
        loop {
            // For a place before the block, this wraps to more than its size.
            let offset = (at + BLOCK).wrapping_sub(self.block_end);
            if offset < BLOCK {
                match self.stops >> offset {
                    0 => at = self.block_end,
                    stops => return at + stops.trailing_zeros() as usize,
                }
            }
            (self.stops, self.block_end) = (stops_in(&self.text[at..]), at + BLOCK);
        }
    }
}

/// A bit for each quote, backslash or control character in the first block of `text`, and for each
/// place past its end.
#[inline(never)]
fn stops_in(text: &[u8]) -> u64 {
    let mut padded;
    let block: &[u8; BLOCK] = match text.first_chunk() {
        Some(block) => block,
        None => {
            padded = [0; BLOCK];
            padded[..text.len()].copy_from_slice(text);
            &padded
        }
    };
    let lanes = block.as_chunks().0.iter().rev();
    lanes.fold(0, |stops, &lane| {
        let lane = u8x16::from_array(lane);
        let is = |byte| lane.simd_eq(u8x16::splat(byte));
        let is_control = lane.min(u8x16::splat(0x1f)).simd_eq(lane);
        stops << 16 | u64::from((is(b'"') | is(b'\\') | is_control).to_bitmask())
    })
}

/// The length of a short and plain `"key":` that starts `text`. It goes byte by byte: keys repeat
/// from row to row, so the processor guesses their ends and runs ahead.
#[inline(always)]
fn short_key(text: &[u8]) -> Option<usize> {
    const IS_STOP: [bool; 256] = {
        let mut table = [false; 256];
        *table.first_chunk_mut().unwrap() = [true; 0x20];
        (table[b'"' as usize], table[b'\\' as usize]) = (true, true);
        table
    };
    let [b'"', rest @ ..] = text.first_chunk::<18>()? else {
        return None;
    };
    let length = rest[..16].iter().position(|&it| IS_STOP[usize::from(it)])?;
    rest[length..].starts_with(b"\":").then_some(length + 3)
}

#[inline(always)]
fn after_colon(text: &[u8], key_end: usize) -> Scanned<usize> {
    Ok(skip_space(text, past(text, key_end, b':')?))
}

/// The place after `byte`, which must be next but for white space.
#[inline(always)]
fn past(text: &[u8], mut at: usize, byte: u8) -> Scanned<usize> {
    loop {
        match text.get(at) {
            Some(&next) if next == byte => return Ok(at + 1),
            Some(&next) if is_space(next) => at += 1,
            _ => return Err(Fault::Syntax),
        }
    }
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
    while text.get(at).is_some_and(|&byte| is_space(byte)) {
        at += 1;
    }
    at
}

#[inline(always)]
fn is_space(byte: u8) -> bool {
    matches!(byte, b' ' | b'\n' | b'\r' | b'\t')
}
