//! A record as JSON.

use std::fmt::Write;
use std::sync::LazyLock;
use std::time::SystemTime;

use serde::{Serialize, Serializer};
use serde_json::Value;

use super::AuditRecord;
use crate::{Json, Verdict};

impl AuditRecord<'_> {
    /// The record as one line of JSON, in which every control or invisible character is escaped.
    pub fn to_line(&self, with_arguments: bool) -> String {
        let (trail, mut line) = (self.trail, Line(String::with_capacity(384)));
        line.0.push_str(trail.head.get_or_init(|| self.head()));
        line.text("verdict", self.verdict().map(Verdict::name));
        let decision = trail.decision.as_ref();
        line.text("rule", decision.and_then(|it| it.rule.as_deref()));
        match &trail.approval {
            Some(approval) => line.value("approval", approval),
            None => line.text("approval", None),
        }
        line.text("outcome", Some(self.outcome));
        let millis = self.duration.as_micros() as f64 / 1000.0;
        line.key("duration_ms")
            .push_str(zmij::Buffer::new().format(millis));
        if self.lost > 0 {
            line.value("lost", &self.lost);
        }
        if with_arguments {
            line.value("arguments", self.arguments());
        }
        line.0 + "}"
    }

    /// The opening brace, and the members that are known when the call begins.
    fn head(&self) -> String {
        // Serial numbers start over in each process, and several may share a file.
        static PROCESS: LazyLock<String> = LazyLock::new(|| format!("{:08x}", fastrand::u32(..)));
        let (run, context) = (self.run, self.run.context());
        let time = humantime::format_rfc3339_millis(self.trail.time.max(SystemTime::UNIX_EPOCH));
        let (process, serial) = (&*PROCESS, run.serial());
        let mut line = Line(String::with_capacity(256));
        let _ = write!(line.0, r#"{{"time":"{time}","call":"{process}-{serial}""#);
        line.text("caller", context.caller());
        line.text_if_any("client", context.client_name());
        line.text("agent", Some(run.agent()));
        line.text_if_any("run_id", context.run_id());
        line.text_if_any("call_id", context.call_id());
        line.text_if_any("kind", run.kind().label());
        line.text("tool", Some(run.id().name()));
        line.text("id", run.tool().map(|it| it.id().as_str()));
        line.0
    }
}

/// An open object with at least one member. serde takes several times as long over the common ones.
struct Line(String);

impl Line {
    /// Begins a member, and gives the place for its value.
    #[inline(always)]
    fn key(&mut self, key: &str) -> &mut String {
        self.0.push_str(",\"");
        self.0.push_str(key);
        self.0.push_str("\":");
        &mut self.0
    }

    #[inline(always)]
    fn text(&mut self, key: &str, text: Option<&str>) {
        match text {
            None => self.key(key).push_str("null"),
            Some(text) if is_plain(text) => {
                self.key(key).push('"');
                self.0.push_str(text);
                self.0.push('"');
            }
            Some(text) => self.value(key, &text),
        }
    }

    #[inline(always)]
    fn text_if_any(&mut self, key: &str, text: Option<&str>) {
        if text.is_some() {
            self.text(key, text);
        }
    }

    fn value(&mut self, key: &str, value: &impl Serialize) {
        // Only text, numbers and well-formed JSON go in, so it always serialises.
        let json = Json::new(value).unwrap_or(Json::NULL).legible();
        self.key(key).push_str(json.as_str());
    }
}

/// Whether `text` needs no escape.
fn is_plain(text: &str) -> bool {
    text.bytes()
        .all(|byte| matches!(byte, b' '..=b'~') && byte != b'"' && byte != b'\\')
}

impl Serialize for AuditRecord<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let line = Json::trusted(self.to_line(false)).as_object();
        let line = line.unwrap_or_default();
        let tree = |json: Json| json.parse::<Option<Value>>().unwrap_or_default();
        let members = line.iter().map(|(key, value)| (key, tree(value)));
        // Collected, since some formats need the length first.
        serializer.collect_map(Vec::from_iter(members))
    }
}
