//! The agent's tools as its model knows them, for one step.

use toolrack_core::{Json, Output, Result, ToolSet};
use toolrack_formats::{ModelView, ToolTable, ViewOptions};

use crate::{Model, ModelTool, Part, Profile, ToolResult, ToolUse};

pub(super) struct Toolbox {
    table: ToolTable,
    view: ViewOptions,
}

/// A model's call, as the call path takes it.
pub(super) struct Routed {
    pub(super) tool: String,
    pub(super) arguments: Result<Json>,
}

impl Toolbox {
    pub(super) fn new(tools: &ToolSet, profile: &Profile) -> Self {
        let list = match profile.is_task {
            true => tools.only(None::<String>).list(),
            false => tools.list(),
        };
        let table = match profile.limits.portable_schemas {
            true => ToolTable::portable(&list),
            false => ToolTable::new(&list),
        };
        let view = profile.limits.view.clone();
        Self { table, view }
    }

    pub(super) fn check_fits(&self, model: &dyn Model) -> Result<()> {
        let Some(max) = model.max_tools() else {
            return Ok(());
        };
        let taker = format!("the model `{}`", model.name());
        self.table.check_count(max, &taker)
    }

    pub(super) fn offered(&self) -> impl Iterator<Item = ModelTool> {
        let tools = self.table.iter();
        tools.map(|tool| ModelTool::new(tool.name(), tool.description(), tool.input_schema()))
    }

    pub(super) fn route(&self, call: &ToolUse) -> Routed {
        Routed {
            tool: self.table.route(call.name()).to_owned(),
            arguments: self.table.arguments(call.name(), call.arguments()),
        }
    }

    pub(super) fn show(&self, call: &ToolUse, result: &Result<Output>) -> ToolResult {
        let view = ModelView::new(result, &self.view);
        let parts = view.parts().iter().map(|part| match part {
            toolrack_formats::ViewPart::Text(text) => Part::Text(text.clone()),
            toolrack_formats::ViewPart::Image(image) => Part::Image {
                mime_type: image.mime_type().to_owned(),
                base64: image.to_base64(),
            },
            _ => Part::Text("[content not shown]".to_owned()),
        });
        ToolResult::new(call, parts, view.is_error())
    }
}
