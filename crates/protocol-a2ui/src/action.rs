//! What a person did on a surface.

use std::fmt;

use serde::Deserialize;
use serde_json::json;
use toolrack_core::{Json, JsonObject};

use crate::Surface;

/// The `action` of a client's message. It displays as the agent's next input.
///
/// It is the caller's word, like any input: nothing checks it against the form.
///
/// ```
/// let sent = r#"{"name": "order", "surfaceId": "s1", "context": {"city": "Oslo"}}"#;
/// let action: toolrack_protocol_a2ui::Action = serde_json::from_str(sent)?;
/// assert_eq!(action.to_string(), r#"I pressed "order" on "s1", with: {"city": "Oslo"}"#);
/// # Ok::<(), serde_json::Error>(())
/// ```
#[derive(Debug, Clone, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Action {
    name: String,
    surface_id: String,
    context: Option<Json>,
}

impl Action {
    /// The id of its surface, if that has the form of one of ours.
    pub fn own_surface(&self) -> Option<&str> {
        Some(&*self.surface_id).filter(|id| Surface::is_id(id))
    }
}

impl fmt::Display for Action {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (name, surface) = (json!(self.name), json!(self.surface_id));
        let values = self
            .context
            .clone()
            .unwrap_or_else(|| JsonObject::new().into());
        write!(f, "I pressed {name} on {surface}, with: {values}")
    }
}
