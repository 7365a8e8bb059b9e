//! The agent's tools as its model knows them, for one step.

use std::time::Duration;

use toolrack_core::{CallContext, Json, Output, Result, Selector, ToolSet};
use toolrack_formats::{ModelView, ToolTable, ViewOptions, ViewPart};
use toolrack_search::{Menu, Paging};

use super::callers_tools::CallersTools;
use crate::{Message, Model, ModelTool, Part, Profile, ToolResult, ToolUse};

/// Long enough for a run that waits overnight for an approval.
const RESULT_LIFETIME: Duration = Duration::from_secs(24 * 60 * 60);

pub(super) struct Toolbox {
    tools: ToolSet,
    callers: CallersTools,
    menu: Menu,
    table: ToolTable,
    is_portable: bool,
    /// Without search, `read_result` is offered only once there is something to read.
    offers_reader: bool,
    max_tools: Option<usize>,
    view: ViewOptions,
}

/// A model's call, as the call path takes it.
pub(super) struct Resolved {
    pub(super) tool: String,
    pub(super) arguments: Result<Json>,
}

impl Toolbox {
    /// It is empty until it is [refreshed](Self::refresh).
    pub(super) fn new(tools: &ToolSet, callers: &[ModelTool], profile: &Profile) -> Result<Self> {
        let tools = match profile.is_task {
            true => tools.only(None::<String>),
            false => tools.clone(),
        };
        // The prompt names the skill tools.
        let skill_tools = Selector::parse("core:*?")?;
        let search = profile
            .search
            .clone()
            .map(|search| search.pinned([skill_tools]));
        let view = profile.limits.view.clone();
        let paging = Paging::new(view.text_limit()).result_lifetime(RESULT_LIFETIME);
        let offers_reader = search.is_some();
        let menu = Menu::new(&tools, search, Some(paging.shared("runs")));
        let is_taken = |name: &str| menu.is_own(name) || tools.list().get(name).is_some();
        Ok(Self {
            offers_reader,
            callers: CallersTools::new(callers, is_taken)?,
            menu,
            tools,
            table: ToolTable::new(None),
            is_portable: profile.limits.portable_schemas,
            max_tools: profile.model()?.max_tools(),
            view,
        })
    }

    /// Takes the tools as they are now, for a model that is sent `messages`.
    pub(super) fn refresh<'a>(
        &mut self,
        messages: impl IntoIterator<Item = &'a Message>,
    ) -> Result<()> {
        let mut tools = self.menu.list();
        if !self.callers.is_empty() {
            let callers = self.callers_set()?.list();
            let callers = callers.iter().filter(|it| self.is_callers(it.name()));
            tools.extend(callers.cloned());
        }
        self.offers_reader = self.offers_reader || messages.into_iter().any(has_pages);
        if !self.offers_reader || self.max_tools.is_some_and(|max| tools.len() > max) {
            tools.retain(|tool| !self.menu.is_reader(tool.name()));
        }
        self.table = match self.is_portable {
            true => ToolTable::portable(&tools),
            false => ToolTable::new(&tools),
        };
        Ok(())
    }

    /// Should a server add a tool of the same name in mid-run, that one is meant.
    pub(super) fn is_callers(&self, tool: &str) -> bool {
        self.callers.has(tool) && self.tools.list().get(tool).is_none()
    }

    fn callers_set(&self) -> Result<ToolSet> {
        self.tools.of_caller(&self.callers.feed)
    }

    /// The set that `tool` is in.
    pub(super) fn set_of(&self, tool: &str) -> Result<ToolSet> {
        match self.is_callers(tool) {
            true => self.callers_set(),
            false => Ok(self.tools.clone()),
        }
    }

    pub(super) async fn call(
        &self,
        tool: &str,
        arguments: Json,
        context: CallContext,
    ) -> Result<Output> {
        match self.is_callers(tool) {
            true => {
                self.callers_set()?
                    .call_with(tool, arguments, context)
                    .await
            }
            false => self.menu.call_with(tool, arguments, context).await,
        }
    }

    pub(super) fn check_fits(&self, model: &dyn Model) -> Result<()> {
        let Some(max) = self.max_tools else {
            return Ok(());
        };
        let taker = format!("the model `{}`", model.name());
        self.table.check_count(max, &taker)
    }

    pub(super) fn offered(&self) -> impl Iterator<Item = ModelTool> {
        let tools = self.table.iter();
        tools.map(|tool| ModelTool::new(tool.name(), tool.description(), tool.input_schema()))
    }

    pub(super) async fn resolve(&self, call: &ToolUse) -> Resolved {
        let outer = match self.table.get(call.name()) {
            Some(tool) => Resolved {
                tool: tool.listed().name().to_owned(),
                arguments: tool.arguments(call.arguments()),
            },
            None => self.resolve_unlisted(call.name(), call.arguments()),
        };
        let Ok(arguments) = &outer.arguments else {
            return outer;
        };
        match self.menu.inner_call(&outer.tool, arguments).await {
            Some((name, arguments)) => self.resolve_unlisted(&name, arguments.as_str()),
            None => outer,
        }
    }

    /// If the model knows this tool, it is from a search, which shows a tool as it is.
    fn resolve_unlisted(&self, name: &str, arguments: &str) -> Resolved {
        let table = ToolTable::new(self.tools.list().get(name));
        let offered = table.iter().next().map_or(name, |tool| tool.name());
        Resolved {
            tool: table.route(offered).to_owned(),
            arguments: table.arguments(offered, arguments),
        }
    }

    /// What the model gets of the `result` of `tool`. Of a long text, that is the first page.
    pub(super) async fn show(
        &self,
        call: &ToolUse,
        tool: &str,
        result: &Result<Output>,
        context: &CallContext,
    ) -> ToolResult {
        let result = result.clone().map_err(|it| self.menu.with_schema(tool, it));
        let view = ModelView::new(&result, &self.view);
        if view.is_truncated() {
            let whole = ModelView::new(&result, &self.view.clone().max_text_bytes(usize::MAX));
            // With a tiny limit, a page and its note are over it.
            if self.menu.is_reader(tool) {
                return ToolResult::new(call, whole.parts().iter().map(part), whole.is_error());
            }
            let (mut texts, mut images) = (Vec::new(), Vec::new());
            for piece in whole.parts() {
                match piece {
                    ViewPart::Text(text) => texts.push(text.as_str()),
                    image => images.push(part(image)),
                }
            }
            let text = Output::from_text(texts.join("\n"));
            let page = self.menu.page(tool, text.clone(), context).await;
            if page != text {
                let parts = [Part::Text(page.text())].into_iter().chain(images);
                return ToolResult::new(call, parts, whole.is_error());
            }
        }
        ToolResult::new(call, view.parts().iter().map(part), view.is_error())
    }
}

fn part(part: &ViewPart) -> Part {
    match part {
        ViewPart::Text(text) => Part::Text(text.clone()),
        ViewPart::Image(image) => Part::Image {
            mime_type: image.mime_type().to_owned(),
            base64: image.to_base64(),
        },
        _ => Part::Text("[content not shown]".to_owned()),
    }
}

fn has_pages(message: &Message) -> bool {
    let Message::ToolResults(results) = message else {
        return false;
    };
    let mut parts = results.iter().flat_map(ToolResult::parts);
    parts.any(|part| matches!(part, Part::Text(text) if Menu::is_paged(text)))
}
