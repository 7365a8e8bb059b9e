//! What a model is offered of a set, and where its calls go.

use std::sync::Arc;

use parking_lot::Mutex;
use toolrack_core::{CallContext, Error, ErrorKind, Json, ListedTool, Output, Result, ToolSet};

use crate::own_tools::{self, CALL, READ, SEARCH, name_in};
use crate::paging::{self, Pages};
use crate::{Index, Paging, Search};

/// JSON-RPC's code for parameters that a server refuses.
const INVALID_PARAMS: i64 = -32602;

/// A set's tools for a model with a small context.
///
/// With a [`Search`], it lists `search_tools` and `call_tool` in place of the tools that are not
/// pinned. With [`Paging`], it adds `read_result`. Where the set has a tool of such a name, the
/// menu's own starts with `toolrack_`.
///
/// ```
/// use serde_json::json;
/// use toolrack_core::{CallContext, FnTool, Json, ToolSet};
/// use toolrack_search::{Menu, Paging, Search};
///
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> toolrack_core::Result<()> {
/// let log = FnTool::new("log", "Reads the log.", |(), _call| async { Ok("line\n".repeat(9999)) });
/// let tools = ToolSet::builder().tool(log).build()?;
/// let menu = Menu::new(&tools, Some(Search::new()), Some(Paging::new(2000)));
/// assert_eq!(menu.list().len(), 3);
///
/// // The model calls `call_tool`.
/// let (name, arguments) = ("call_tool".to_owned(), Json::from(json!({"name": "log"})));
/// let (name, arguments) = menu.inner_call(&name, &arguments).await.unwrap_or((name, arguments));
/// let context = CallContext::new();
/// let output = menu.call_with(&name, arguments, context.clone()).await?;
/// assert!(menu.page(&name, output, &context).await.text().len() <= 2000);
/// # Ok(())
/// # }
/// ```
#[derive(Debug)]
pub struct Menu {
    tools: ToolSet,
    search: Option<(Search, Index)>,
    pages: Option<Arc<Pages>>,
    /// Its own tools, with the version of the list that they describe.
    own: Mutex<Option<(u64, ToolSet)>>,
}

impl Menu {
    /// The menu of `tools`, which follows their changes.
    pub fn new(tools: &ToolSet, search: Option<Search>, paging: Option<Paging>) -> Self {
        Self {
            tools: tools.clone(),
            search: search.map(|search| (search.clone(), search.index(tools))),
            pages: paging.map(|paging| Arc::new(Pages::new(paging, tools.clone()))),
            own: Mutex::default(),
        }
    }

    /// The tools to show the model: those of the set that are [shown](Self::shows), then its own.
    pub fn list(&self) -> Vec<ListedTool> {
        let (theirs, own) = (self.tools.list(), self.own_tools().map(|it| it.list()));
        if let Some((search, _)) = self.search.as_ref().filter(|_| self.tools.is_settled()) {
            search.check_pins(&theirs, self.tools.agent());
        }
        let shown = theirs.iter().filter(|tool| self.shows(tool));
        shown.chain(own.iter().flatten()).cloned().collect()
    }

    /// Whether it lists `tool`, one of the set's. The others can be called all the same.
    pub fn shows(&self, tool: &ListedTool) -> bool {
        self.search.as_ref().is_none_or(|it| it.0.is_pinned(tool))
    }

    /// Whether `name` is one of its own tools. They run nothing of the set's, so their calls reach
    /// none of its hooks and leave no audit line.
    pub fn is_own(&self, name: &str) -> bool {
        self.is_reader(name)
            || self.search.is_some() && (self.is(name, SEARCH) || self.is(name, CALL))
    }

    /// Whether `name` is its `read_result`.
    pub fn is_reader(&self, name: &str) -> bool {
        self.pages.is_some() && self.is(name, READ)
    }

    fn is(&self, name: &str, usual: &str) -> bool {
        name.ends_with(usual) && name == name_in(&self.tools.list(), usual)
    }

    /// If `name` is `call_tool`, the call that it stands for. Make that one in its place.
    pub async fn inner_call(&self, name: &str, arguments: &Json) -> Option<(String, Json)> {
        if self.search.is_none() || !self.is(name, CALL) {
            return None;
        }
        let (mut name, arguments) = own_tools::unwrap(arguments)?;
        self.tools.settled_for(&name).await;
        let list = self.tools.list();
        // No tool has such a name, so the call path refuses it and records that.
        if list
            .get(&name)
            .is_some_and(|it| !it.definition().is_visible_to("model"))
        {
            name += " (only for its app)";
        }
        Some((name, arguments))
    }

    /// Calls one of its own tools, or else one of the set's.
    pub async fn call_with(
        &self,
        name: &str,
        arguments: Json,
        context: CallContext,
    ) -> Result<Output> {
        if !self.is_own(name) {
            return self.tools.call_with(name, arguments, context).await;
        }
        if self.is(name, CALL) {
            return Err(own_tools::malformed_call());
        }
        // Models write `null` for what they leave out.
        let given = |_: &str, value: Json| Some(value).filter(|it| !it.is_null());
        let members = arguments.as_object().map(|it| it.filter_map(given));
        let arguments = members.map_or(arguments, Json::from);
        self.own_tools()?.call_with(name, arguments, context).await
    }

    /// `error`, from a call of `name`, for the model. If it is about the arguments of a tool that
    /// is not listed, it gains that tool's schema.
    pub fn with_schema(&self, name: &str, error: Error) -> Error {
        let is_misfit =
            error.kind() == ErrorKind::InvalidArguments || error.rpc_code() == Some(INVALID_PARAMS);
        match self.tools.list().get(name) {
            Some(tool) if is_misfit && !self.shows(tool) => {
                let schema = tool.definition().input_schema();
                Error::new(error.kind(), format!("{error}\nIts inputSchema: {schema}"))
            }
            _ => error,
        }
    }

    /// Whether [`page`](Self::page) is sure to leave `output` as it is. It reads none of it.
    pub fn surely_fits(&self, output: &Output) -> bool {
        self.pages.as_ref().is_none_or(|it| it.surely_fits(output))
    }

    /// `output`, from a call of `name`, or its first page if it is too long. The rest is kept for
    /// the caller of `context`.
    ///
    /// A page is a text block. A second one says how to go on, as `_meta` does under
    /// `toolrack/page`. Large structured content is paged too, so list no output schema.
    pub async fn page(&self, name: &str, output: Output, context: &CallContext) -> Output {
        match &self.pages {
            Some(pages) if !pages.surely_fits(&output) && !self.is_reader(name) => {
                let reader = name_in(&self.tools.list(), READ);
                pages.first(output, &reader, context).await
            }
            _ => output,
        }
    }

    /// Whether `text`, from a result, tells its reader of more pages.
    pub fn is_paged(text: &str) -> bool {
        paging::is_note(text)
    }

    fn own_tools(&self) -> Result<ToolSet> {
        let (mut own, list) = (self.own.lock(), self.tools.list());
        if let Some((_, tools)) = own.as_ref().filter(|it| it.0 == list.version()) {
            return Ok(tools.clone());
        }
        let mut tools = ToolSet::builder();
        if let Some((_, index)) = &self.search {
            tools = tools
                .tool(own_tools::search_tools(&list, index.clone()))
                .tool(own_tools::call_tool(&list));
        }
        if let Some(pages) = &self.pages {
            tools = tools.tool(own_tools::read_result(&list, Arc::clone(pages)));
        }
        Ok(own.insert((list.version(), tools.build()?)).1.clone())
    }
}
