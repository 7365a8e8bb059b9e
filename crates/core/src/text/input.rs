//! Text as people save and type it.

use std::borrow::Cow;
use std::io::{self, Read};

use encoding_rs::{Encoding, UTF_8};

/// The most that [`read`] takes.
pub const MAX_BYTES: usize = 16 << 20;

/// Reads and [decodes](decode) a file or a pipe. More than [`MAX_BYTES`] is refused with
/// [`io::ErrorKind::FileTooLarge`].
pub fn read(source: impl Read) -> io::Result<String> {
    decode(&read_bytes(source)?).map(Cow::into_owned)
}

/// As [`read`], for a caller that must keep the bytes as they are.
pub fn read_bytes(source: impl Read) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    source.take(MAX_BYTES as u64 + 1).read_to_end(&mut bytes)?;
    if bytes.len() > MAX_BYTES {
        let cause = "it is larger than 16 MiB";
        return Err(io::Error::new(io::ErrorKind::FileTooLarge, cause));
    }
    Ok(bytes)
}

/// The text in `bytes`: UTF-8, or what a byte order mark says. The error gives the line.
///
/// ```
/// assert_eq!(toolrack_core::text::decode(b"\xFF\xFEo\0k\0")?, "ok");
/// # std::io::Result::Ok(())
/// ```
pub fn decode(bytes: &[u8]) -> io::Result<Cow<'_, str>> {
    let (text, encoding, is_malformed) = UTF_8.decode(bytes);
    let is_fault = |letter| letter == '\0' || is_malformed && letter == char::REPLACEMENT_CHARACTER;
    let Some(fault) = text.find(is_fault) else {
        return Ok(text);
    };
    let (line, encoding) = (text[..fault].split('\n').count(), encoding.name());
    let cause = format!("line {line} is not {encoding} text; save it as UTF-8");
    Err(io::Error::new(io::ErrorKind::InvalidData, cause))
}

/// For text that someone else decoded, and that may still start with a byte order mark.
pub fn without_bom(text: &str) -> &str {
    &text[Encoding::for_bom(text.as_bytes()).map_or(0, |(_, length)| length)..]
}

/// `word` with the home folder in place of a leading `~`, as a shell would have it.
pub fn with_home(word: &str) -> Cow<'_, str> {
    shellexpand::tilde_with_context(word, || std::env::home_dir()?.to_str().map(str::to_owned))
}
