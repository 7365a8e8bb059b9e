//! Bytes from a peer: as lines, as an event stream, as JSON, as a message and as a header.
#![no_main]

mod challenges;
mod envelopes;
mod framing;
mod outlines;
mod scanning;

#[allow(dead_code)]
#[path = "../../../../../crates/protocol-mcp-client/src/link/body.rs"]
mod body;
#[path = "../../../../../crates/auth-oauth2/src/challenge.rs"]
mod challenge;
#[allow(dead_code)]
#[path = "../../../../../crates/protocol-mcp-client/src/link/event_stream.rs"]
mod event_stream;
#[allow(dead_code, unused_imports)]
#[path = "../../../../../crates/protocol-mcp-client/src/link/failure.rs"]
mod failure;
#[allow(dead_code, unused_imports, clippy::wrong_self_convention)]
#[path = "../../../../../crates/core/src/json/mod.rs"]
mod json;

// What those files expect around them.
use toolrack_core::{Error, ErrorKind, Result};

mod text {
    pub(crate) use toolrack_core::text::{is_invisible, without_bom};

    pub(crate) fn excerpt(text: &str) -> String {
        text.to_owned()
    }
}

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    framing::check_lines(data);
    framing::check_events(data);
    outlines::check(data);
    scanning::check(data);
    envelopes::check_message(data);
    envelopes::check_header(data);
    challenges::check(data);
});
