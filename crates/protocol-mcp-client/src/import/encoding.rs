//! Text as editors and shells save it.

use std::io::{self, Read};

pub(super) const MAX_BYTES: usize = 16 * 1024 * 1024;

/// Reads up to 16 MiB of UTF-8 or UTF-16, with or without a byte order mark, as a config file is
/// read.
///
/// More is refused with [`io::ErrorKind::FileTooLarge`]. Any other encoding is refused rather than
/// guessed at, and the error gives the line.
///
/// ```
/// use toolrack_protocol_mcp_client::import::read_text;
///
/// assert_eq!(read_text(&b"\xFF\xFEo\0k\0"[..])?, "ok");
/// # std::io::Result::Ok(())
/// ```
pub fn read_text(source: impl Read) -> io::Result<String> {
    // The size is not asked for, since a pipe has none.
    let mut bytes = Vec::new();
    source.take(MAX_BYTES as u64 + 1).read_to_end(&mut bytes)?;
    if bytes.len() > MAX_BYTES {
        return Err(too_large());
    }
    decode(&bytes)
}

pub(super) fn too_large() -> io::Error {
    io::Error::new(io::ErrorKind::FileTooLarge, "it is larger than 16 MiB")
}

fn decode(bytes: &[u8]) -> io::Result<String> {
    let text = match bytes {
        [0xFF, 0xFE, 0, 0, ..] | [0, 0, 0xFE, 0xFF, ..] => {
            return Err(refusal("it is UTF-32"));
        }
        [0xFF, 0xFE, ..] | [1..0x80, 0, ..] => utf16(bytes, u16::from_le_bytes)?,
        [0xFE, 0xFF, ..] | [0, 1..0x80, ..] => utf16(bytes, u16::from_be_bytes)?,
        _ => utf8(bytes)?,
    };
    Ok(text.trim_start_matches('\u{feff}').to_owned())
}

fn utf8(bytes: &[u8]) -> io::Result<String> {
    str::from_utf8(bytes).map(str::to_owned).map_err(|error| {
        let valid = &bytes[..error.valid_up_to()];
        let line = valid.split(|&byte| byte == b'\n').count();
        refusal(&format!("line {line} is not UTF-8"))
    })
}

fn utf16(bytes: &[u8], unit: fn([u8; 2]) -> u16) -> io::Result<String> {
    let (pairs, odd_byte) = bytes.as_chunks();
    let mut text = String::with_capacity(pairs.len());
    let broken = |text: &str| refusal(&format!("line {} is not UTF-16", text.split('\n').count()));
    for letter in char::decode_utf16(pairs.iter().copied().map(unit)) {
        text.push(letter.map_err(|_| broken(&text))?);
    }
    if odd_byte.is_empty() {
        Ok(text)
    } else {
        Err(broken(&text))
    }
}

fn refusal(cause: &str) -> io::Error {
    io::Error::new(
        io::ErrorKind::InvalidData,
        format!("{cause}; save it as UTF-8"),
    )
}
