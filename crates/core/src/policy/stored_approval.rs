//! One approval, as it is stored and as it is shown.

use std::fmt;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use serde::{Deserialize, Serialize, Serializer};
use serde_json::json;

use crate::audit::ApprovalNote;
use crate::{Error, ErrorKind, Json, Record, Result};

/// How much of the binding's digest is the key. The whole digest is kept and compared too.
pub(super) const KEY_DIGITS: usize = 16;

/// Whether a [`StoredApproval`] has been decided.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum ApprovalState {
    /// Nobody has decided yet.
    Pending,
    /// The next such call runs, and spends it.
    Approved,
    /// Such calls fail with `PERMISSION_DENIED` until it expires.
    Denied,
}

/// One approval that is neither spent nor expired.
///
/// It serialises as `{"id", "agent", "caller", "tool", "arguments", "rule", "state",
/// "requested_at", "expires_at"}`, with RFC 3339 times, with `run_id` and `call_id` if it is
/// bound to them, and with `decided_by`, `reason` and the runtime's
/// [`label`](crate::RuntimeBuilder::label) if those are known.
#[derive(Debug, Clone)]
pub struct StoredApproval {
    pub(super) fields: Box<Fields>,
    pub(super) revision: i64,
}

/// The stored form. A later release must read it, so fields may be added with defaults and none
/// may change.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct Fields {
    pub(super) id: String,
    pub(super) binding: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) label: Option<String>,
    pub(super) agent: String,
    pub(super) caller: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) run_id: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) call_id: Option<String>,
    pub(super) tool: String,
    pub(super) arguments: Json,
    pub(super) rule: String,
    pub(super) state: ApprovalState,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) decided_by: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) reason: Option<String>,
    pub(super) requested_at_ms: u64,
    pub(super) expires_at_ms: u64,
    /// How long each state lasts, as the process that asked had it set.
    pub(super) lifetime_ms: u64,
}

fn time(millis: u64) -> SystemTime {
    /// The end of the year 9999, past which RFC 3339 has no spelling.
    const LATEST: u64 = 253_402_300_799_000;
    UNIX_EPOCH + Duration::from_millis(millis.min(LATEST))
}

impl Fields {
    pub(super) fn key(&self) -> &str {
        self.id.get(..KEY_DIGITS).unwrap_or_default()
    }

    pub(super) fn to_record(&self) -> Result<Record> {
        // Only pending ones count toward a caller's cap.
        let group = match self.state {
            ApprovalState::Pending => Json::from(json!(self.caller)).digest(),
            _ => String::new(),
        };
        let record = Record::new(self.key(), Json::new(self)?);
        Ok(record
            .with_group(group)
            .with_expiry(time(self.expires_at_ms)))
    }
}

impl StoredApproval {
    pub(super) fn read(record: &Record) -> Result<Self> {
        let fields = record.value().parse().map_err(|error| {
            let message = format!(
                "the stored approval {:?} cannot be read: {error}",
                record.key()
            );
            Error::new(ErrorKind::StoreUnavailable, message)
        })?;
        let revision = record.revision();
        Ok(Self { fields, revision })
    }

    pub(crate) fn note(&self) -> ApprovalNote {
        ApprovalNote {
            id: Some(self.id().to_owned()),
            state: self.state(),
            by: self.fields.decided_by.clone(),
            reason: self.fields.reason.clone(),
        }
    }

    /// The id that the caller was told.
    pub fn id(&self) -> &str {
        &self.fields.id
    }

    /// The agent that made the call.
    pub fn agent(&self) -> &str {
        &self.fields.agent
    }

    /// Who made the call.
    pub fn caller(&self) -> Option<&str> {
        self.fields.caller.as_deref()
    }

    /// The run that it is bound to, if the call had a call id.
    pub fn run_id(&self) -> Option<&str> {
        self.fields.run_id.as_deref()
    }

    /// The [call id](crate::CallContext::with_call_id) that it is bound to.
    pub fn call_id(&self) -> Option<&str> {
        self.fields.call_id.as_deref()
    }

    /// The tool's name.
    pub fn tool(&self) -> &str {
        &self.fields.tool
    }

    /// The arguments, as they would be sent.
    pub fn arguments(&self) -> &Json {
        &self.fields.arguments
    }

    /// The rule that asked.
    pub fn rule(&self) -> &str {
        &self.fields.rule
    }

    /// Whether it has been decided.
    pub fn state(&self) -> ApprovalState {
        self.fields.state
    }

    /// Who made the last decision.
    pub fn decided_by(&self) -> Option<&str> {
        self.fields.decided_by.as_deref()
    }

    /// [Why](crate::Approvals::because) the last decision was made.
    pub fn reason(&self) -> Option<&str> {
        self.fields.reason.as_deref()
    }

    /// When the call was first made.
    pub fn requested_at(&self) -> SystemTime {
        time(self.fields.requested_at_ms)
    }

    /// When it ceases to exist.
    pub fn expires_at(&self) -> SystemTime {
        time(self.fields.expires_at_ms)
    }

    /// An [`ErrorKind::ApprovalRequired`] with this approval's [id](Error::approval_id), for
    /// something larger than a call that waits for it, such as an agent's run.
    pub fn required(&self, message: impl Into<String>) -> Error {
        Error::new(ErrorKind::ApprovalRequired, message).with_approval_id(self.id())
    }
}

impl Serialize for StoredApproval {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        use serde::ser::SerializeMap;
        let rfc3339 = |time| humantime::format_rfc3339_seconds(time).to_string();
        let mut map = serializer.serialize_map(None)?;
        map.serialize_entry("id", self.id())?;
        if let Some(label) = &self.fields.label {
            map.serialize_entry("label", label)?;
        }
        map.serialize_entry("agent", self.agent())?;
        map.serialize_entry("caller", &self.caller())?;
        if let Some(call_id) = self.call_id() {
            map.serialize_entry("run_id", &self.run_id())?;
            map.serialize_entry("call_id", call_id)?;
        }
        map.serialize_entry("tool", self.tool())?;
        map.serialize_entry(
            "arguments",
            &self.arguments().canonical(crate::json::Layout::Compact),
        )?;
        map.serialize_entry("rule", self.rule())?;
        map.serialize_entry("state", &self.state())?;
        if let Some(name) = self.decided_by() {
            map.serialize_entry("decided_by", name)?;
        }
        if let Some(reason) = self.reason() {
            map.serialize_entry("reason", reason)?;
        }
        map.serialize_entry("requested_at", &rfc3339(self.requested_at()))?;
        map.serialize_entry("expires_at", &rfc3339(self.expires_at()))?;
        map.end()
    }
}

impl fmt::Display for ApprovalState {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Pending => "pending",
            Self::Approved => "approved",
            Self::Denied => "denied",
        })
    }
}
