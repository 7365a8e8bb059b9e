//! A record as JSON.

use std::sync::LazyLock;
use std::time::SystemTime;

use serde::{Serialize, Serializer};

use super::{ApprovalNote, AuditRecord};
use crate::{Json, Verdict};

#[derive(Serialize)]
#[serde(untagged)]
enum Field<'a> {
    Text(Option<&'a str>),
    Approval(Option<&'a ApprovalNote>),
    Millis(f64),
    Count(u64),
    Arguments(&'a Json),
}

impl AuditRecord<'_> {
    /// The record as one line of JSON, in which every control or invisible character is escaped.
    pub fn to_line(&self, with_arguments: bool) -> String {
        let mut line = String::with_capacity(384);
        self.each_field(with_arguments, |key, field| {
            line.push(if line.is_empty() { '{' } else { ',' });
            push_quoted(&mut line, key);
            line.push(':');
            // serde takes several times as long over the common fields.
            match field {
                Field::Text(Some(text)) if is_plain(text) => push_quoted(&mut line, text),
                Field::Text(None) | Field::Approval(None) => line.push_str("null"),
                Field::Millis(millis) => line.push_str(zmij::Buffer::new().format(millis)),
                // Only text, numbers and well-formed JSON go in, so it always serialises.
                other => line.push_str(Json::new(&other).unwrap_or(Json::NULL).legible().as_str()),
            }
        });
        line + "}"
    }

    #[inline(always)]
    fn each_field<'a>(
        &'a self,
        with_arguments: bool,
        mut take: impl FnMut(&'static str, Field<'a>),
    ) {
        let (run, trail, context) = (self.run, self.trail, self.run.context());
        let [time, call] = trail.stamp.get_or_init(|| {
            // Serial numbers start over in each process, and several may share a file.
            static PROCESS: LazyLock<String> =
                LazyLock::new(|| format!("{:08x}", fastrand::u32(..)));
            let time = humantime::format_rfc3339_millis(trail.time.max(SystemTime::UNIX_EPOCH));
            [
                time.to_string(),
                [&**PROCESS, &run.serial().to_string()].join("-"),
            ]
        });
        let rule = trail.decision.as_ref().and_then(|it| it.rule.as_deref());
        // With whether it is there even as `null`.
        for (key, text, is_always_there) in [
            ("time", Some(&**time), true),
            ("call", Some(call), true),
            ("caller", context.caller(), true),
            ("client", context.client_name(), false),
            ("agent", Some(run.agent()), true),
            ("run_id", context.run_id(), false),
            ("call_id", context.call_id(), false),
            ("kind", run.kind().label(), false),
            ("tool", Some(run.id().name()), true),
            ("id", run.tool().map(|it| it.id().as_str()), true),
            ("verdict", self.verdict().map(Verdict::name), true),
            ("rule", rule, true),
        ] {
            if is_always_there || text.is_some() {
                take(key, Field::Text(text));
            }
        }
        take("approval", Field::Approval(trail.approval.as_ref()));
        take("outcome", Field::Text(Some(self.outcome)));
        take(
            "duration_ms",
            Field::Millis(self.duration.as_micros() as f64 / 1000.0),
        );
        if self.lost > 0 {
            take("lost", Field::Count(self.lost));
        }
        if with_arguments {
            take("arguments", Field::Arguments(self.arguments()));
        }
    }
}

fn push_quoted(line: &mut String, text: &str) {
    line.push('"');
    line.push_str(text);
    line.push('"');
}

/// Whether `text` needs no escape.
fn is_plain(text: &str) -> bool {
    // With no early exit, many bytes are checked at once.
    let is_plain = |byte| (b' '..=b'~').contains(&byte) & (byte != b'"') & (byte != b'\\');
    text.bytes().fold(true, |all, byte| all & is_plain(byte))
}

impl Serialize for AuditRecord<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut fields = Vec::new();
        self.each_field(false, |key, field| fields.push((key, field)));
        serializer.collect_map(fields)
    }
}
