//! A document's name within a skill, which comes from a model and must stay in the skill's folder.

use percent_encoding::{AsciiSet, CONTROLS, percent_decode_str, utf8_percent_encode};
use toolrack_core::{Error, ErrorKind, Result};

const MAX_BYTES: usize = 1024;

/// What cannot stand in a URI's path as it is. A `%` can, since a name may be encoded already.
const NOT_IN_PATH: &AsciiSet = &CONTROLS
    .add(b' ')
    .add(b'"')
    .add(b'#')
    .add(b'<')
    .add(b'>')
    .add(b'?')
    .add(b'`');

pub(super) struct Relative {
    written: String,
    decoded: String,
}

impl Relative {
    pub(super) fn parse(name: &str) -> Result<Self> {
        let refuse = |problem: &str| {
            let message = format!(
                "the resource name {name:.200?} {problem}; give a name within the skill's folder"
            );
            Err(Error::new(ErrorKind::InvalidArguments, message))
        };
        if name.len() > MAX_BYTES {
            return refuse("is too long");
        }
        let written = name
            .trim()
            .replace('\\', "/")
            .trim_start_matches("./")
            .to_owned();
        // We cannot know how often a server decodes a name, so it must be safe at every depth.
        let mut decoded = written.clone();
        loop {
            let first = decoded.split('/').next().unwrap_or_default();
            if first.trim().is_empty() {
                return refuse("is empty or absolute");
            } else if first.contains(':') {
                return refuse("has a scheme");
            } else if decoded
                .split(['/', '?', '#'])
                .any(|segment| segment.trim() == "..")
            {
                return refuse("has a `..` in it");
            } else if decoded.contains(char::is_control) {
                return refuse("has a control character in it");
            }
            match decode(&decoded).replace('\\', "/") {
                same if same == decoded => return Ok(Self { written, decoded }),
                deeper => decoded = deeper,
            }
        }
    }

    pub(super) fn encoded(&self) -> String {
        utf8_percent_encode(&self.written, NOT_IN_PATH).to_string()
    }

    pub(super) fn decoded(&self) -> &str {
        &self.decoded
    }
}

pub(super) fn decode(text: &str) -> String {
    percent_decode_str(text).decode_utf8_lossy().into_owned()
}
