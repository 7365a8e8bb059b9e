//! A request of ours, and how its `params` are written.

use std::sync::atomic::AtomicBool;

use toolrack_core::{Json, JsonObject, Run};
use toolrack_mcp_wire::encode;
use toolrack_mcp_wire::names::{Era, meta};

use crate::span::CallSpan;

/// What every 2026-07-28 request says about us, as members of its `_meta`.
pub(super) const MODERN_META: &str = concat!(
    r#""io.modelcontextprotocol/protocolVersion":"2026-07-28""#,
    r#","io.modelcontextprotocol/clientCapabilities":{}"#,
    r#","io.modelcontextprotocol/clientInfo":{"name":"toolrack","version":""#,
    env!("CARGO_PKG_VERSION"),
    r#""}"#,
);

#[derive(Clone, Copy)]
pub(crate) struct Request<'a> {
    pub(crate) method: &'static str,
    /// The key and text of what is asked for: `name` for a tool, `uri` for a resource.
    pub(crate) subject: Option<(&'static str, &'a str)>,
    pub(crate) arguments: Option<&'a Json>,
    /// One more parameter: a cursor, or the state of an earlier round.
    pub(crate) extra: Option<(&'static str, &'a Json)>,
    /// The call that supplies `_meta` and hears of progress.
    pub(crate) run: Option<&'a Run>,
    /// For a pinned call, the flag that is set once its tool's definition has been replaced.
    pub(crate) superseded: Option<&'a AtomicBool>,
    /// The span of this attempt, if anybody subscribes.
    pub(crate) span: Option<&'a CallSpan>,
}

impl Request<'_> {
    pub(crate) const fn new(method: &'static str) -> Self {
        Self {
            method,
            subject: None,
            arguments: None,
            extra: None,
            run: None,
            superseded: None,
            span: None,
        }
    }

    pub(super) fn write_params(&self, out: &mut Vec<u8>, id: u64, era: Era) {
        out.push(b'{');
        if let Some((key, text)) = self.subject {
            encode::raw(out, &["\"", key, "\":"]);
            encode::string(out, text);
            out.push(b',');
        }
        let arguments = self.arguments.map(|arguments| ("arguments", arguments));
        for (key, value) in arguments.into_iter().chain(self.extra) {
            encode::raw(out, &["\"", key, "\":", value.as_str(), ","]);
        }
        // Progress is always asked for, since it is what keeps a long call from timing out.
        encode::raw(out, &[r#""_meta":{"progressToken":"#]);
        encode::number(out, id);
        if era == Era::Modern {
            encode::raw(out, &[",", MODERN_META]);
        }
        let traced = self.span.and_then(CallSpan::meta);
        let passed_on = traced.or_else(|| self.run?.context().meta());
        for (key, value) in passed_on.into_iter().flat_map(JsonObject::iter) {
            if !meta::is_per_hop(&key) {
                out.push(b',');
                encode::string(out, &key);
                encode::raw(out, &[":", value.as_str()]);
            }
        }
        encode::raw(out, &["}}"]);
    }
}
