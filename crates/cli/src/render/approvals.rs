//! Calls that wait for a decision, for the person who makes it.

use toolrack_core::{ApprovalState, Json, Result, StoredApproval};

use crate::terminal::{BAD, CAUTION, FAINT, GOOD, STRONG, Screen, escape_json, escape_line};

pub(crate) fn approvals(approvals: &[StoredApproval], screen: Screen) -> Result<String> {
    let entries = approvals.iter().map(|approval| entry(approval, screen));
    Ok(entries.collect::<Result<Vec<_>>>()?.join("\n"))
}

/// Nothing is cut short, since a yes covers all of it.
fn entry(approval: &StoredApproval, screen: Screen) -> Result<String> {
    // This form has the times as text, and the arguments without the caller's own layout.
    let fields = Json::new(approval)?.as_object().unwrap_or_default();
    let style = match approval.state() {
        ApprovalState::Approved => GOOD,
        ApprovalState::Denied => BAD,
        _ => CAUTION,
    };
    let mut text = format!(
        "{}  {}  {}\n",
        escape_line(approval.id()),
        screen.paint(style, &approval.state().to_string()),
        screen.paint(STRONG, &escape_line(approval.tool())),
    );
    let plain = |key| fields.get_string(key).map(|value| escape_line(&value));
    let arguments = fields.get("arguments");
    for (label, value) in [
        (
            "arguments",
            arguments.map(|json| escape_json(json.as_str())),
        ),
        ("config", plain("label")),
        ("agent", plain("agent")),
        ("caller", plain("caller")),
        ("run", plain("run_id")),
        ("rule", plain("rule")),
        (
            "decided",
            plain("decided_by").map(|name| format!("by {name}")),
        ),
        ("asked", plain("requested_at")),
        ("expires", plain("expires_at")),
    ] {
        if let Some(value) = value {
            text += &format!(
                "  {}  {value}\n",
                screen.paint(FAINT, &format!("{label:9}"))
            );
        }
    }
    Ok(text)
}
