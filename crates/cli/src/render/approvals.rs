//! Calls that wait for a decision, for the person who makes it.

use toolrack_core::{ApprovalState, Json, Result, StoredApproval, text};

use crate::terminal::{BAD, CAUTION, FAINT, GOOD, STRONG, Screen, escape_json, escape_line};

pub(crate) fn approvals(approvals: &[StoredApproval], screen: Screen) -> Result<String> {
    let entries = approvals.iter().map(|it| approval(it, screen));
    Ok(entries.collect::<Result<Vec<_>>>()?.join("\n"))
}

/// As JSON or, where they have multi-line text, as lines. Each but the first starts with `indent`.
pub(crate) fn arguments(arguments: &Json, indent: &str) -> String {
    match text::has_lines(arguments) {
        true => text::readable(arguments)
            .trim_end()
            .replace('\n', &format!("\n{indent}")),
        false => escape_json(arguments.as_str()),
    }
}

/// Nothing is cut short, since a yes covers all of it.
pub(crate) fn approval(approval: &StoredApproval, screen: Screen) -> Result<String> {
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
    let written = fields.get("arguments");
    for (label, value) in [
        (
            "arguments",
            written.map(|json| arguments(&json, "             ")),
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
