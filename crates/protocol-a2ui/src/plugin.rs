//! The plugin, and its one tool.

use std::sync::Arc;

use serde::Deserialize;
use toolrack_core::{
    AgentView, Error, ErrorKind, FnTool, Handle, Json, JsonObject, Plugin, PluginConfig, Result,
    Setup, Tool, ToolCall, ToolFeed, async_trait,
};

use crate::view::View;
use crate::{Screen, Surface};

const NAME: &str = "a2ui";

const DESCRIPTION: &str = "Shows the person a card, a list or a form. All text is plain text. Never \
    ask for a password or another secret. If the person presses a button, its action and the form's \
    values come as their next message, so end your answer after showing a form.";

/// The plugin `a2ui`, and the setting with which an agent opts in: `Agent::new("clerk").with(A2ui)`.
#[derive(Debug, Clone, Copy, Default)]
pub struct A2ui;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Settings {}

impl A2ui {
    /// The id of its tool, for permissions.
    pub const TOOL_ID: &str = "plugin:a2ui/show_ui";

    /// Whether any agent of `runtime` has opted in.
    pub fn is_used_in(runtime: &Handle) -> bool {
        let has_opted_in = |agent: &AgentView| matches!(settings(agent), Ok(Some(_)));
        runtime.agents().iter().any(has_opted_in)
    }
}

fn settings(agent: &AgentView) -> Result<Option<Settings>> {
    agent.plugin_config(NAME)
}

impl PluginConfig for A2ui {
    fn plugin(&self) -> &str {
        NAME
    }

    fn to_json(&self) -> Json {
        JsonObject::new().into()
    }
}

#[async_trait]
impl Plugin for A2ui {
    fn name(&self) -> &str {
        NAME
    }

    async fn init(&mut self, setup: &mut Setup) -> Result<()> {
        setup.announce_feed(feed());
        Ok(())
    }

    fn check_agent(&self, agent: &AgentView) -> Result<()> {
        settings(agent).map(drop)
    }

    async fn resolve_agent_tools(&self, agent: &AgentView) -> Result<Vec<ToolFeed>> {
        Ok(settings(agent)?.map(|_| feed()).into_iter().collect())
    }
}

fn feed() -> ToolFeed {
    let tool = FnTool::new("show_ui", DESCRIPTION, show).with_read_only(true);
    [Arc::new(tool) as Arc<dyn Tool>].into_iter().collect()
}

async fn show(view: View, call: ToolCall) -> Result<String> {
    let screen = call.run().context().extension::<Screen>().ok_or_else(|| {
        let message = "nothing was shown, since this caller takes no A2UI; say it in text";
        Error::new(ErrorKind::ToolError, message)
    })?;
    view.check()?;
    let surface = Surface::of(&view);
    // With the id in its thread, a router finds the agent that an action is for.
    let result = format!("The person sees it, as {}.", surface.id());
    screen.put(surface)?;
    Ok(result)
}
