//! A tool set in one vendor's format.

use futures_util::{StreamExt, stream};
use serde_json::Value;
use toolrack_core::{CallContext, Json, ListedTool, Result, ToolSet};

use crate::vendor::ModelCall;
use crate::{Answer, AnsweredCall, ModelView, ToolTable, Vendor, ViewOptions};

/// A tool set in one vendor's format: definitions for the request, and dispatch for the reply.
///
/// The definitions are those of the moment it was made; make another to follow a set that changes.
/// Calls always go to the live set, under its policy.
///
/// ```
/// use serde_json::json;
/// use toolrack_core::{ErrorKind, ToolSet};
/// use toolrack_formats::{Vendor, VendorTools};
///
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> toolrack_core::Result<()> {
/// let tools = VendorTools::new(&ToolSet::builder().build()?, Vendor::Anthropic)?;
/// let call = json!({"type": "tool_use", "id": "t1", "name": "invented", "input": {}});
/// let answer = tools.dispatch(json!({"role": "assistant", "content": [call]})).await?;
///
/// assert_eq!(json!(answer.messages())[0]["content"][0]["is_error"], true);
/// assert_eq!(answer.calls()[0].outcome().unwrap_err().kind(), ErrorKind::ToolNotFound);
/// # Ok(())
/// # }
/// ```
#[derive(Debug, Clone)]
pub struct VendorTools {
    set: ToolSet,
    vendor: Vendor,
    model: Option<String>,
    table: ToolTable,
    definitions: Json,
    view: ViewOptions,
    max_concurrent_calls: usize,
}

impl VendorTools {
    /// Exports `set` with each input schema's text unchanged.
    ///
    /// More tools than [the vendor takes](Vendor::max_tools) are a
    /// [`LimitExceeded`](toolrack_core::ErrorKind::LimitExceeded) error that counts them by server.
    pub fn new(set: &ToolSet, vendor: Vendor) -> Result<Self> {
        Self::from_table(set, vendor, ToolTable::new(&set.list()))
    }

    /// Like [`new`](Self::new), but rewrites what `vendor` would refuse in a schema. Each tool in
    /// the [`table`](Self::table) has its [changes](crate::OfferedTool::changes).
    pub fn portable(set: &ToolSet, vendor: Vendor) -> Result<Self> {
        Self::from_table(set, vendor, ToolTable::portable_for(&set.list(), vendor))
    }

    fn from_table(set: &ToolSet, vendor: Vendor, table: ToolTable) -> Result<Self> {
        Ok(Self {
            set: set.clone(),
            vendor,
            model: None,
            definitions: vendor.definitions(&table)?,
            table,
            view: ViewOptions::new(),
            max_concurrent_calls: 16,
        })
    }

    /// Marks the tools for which `is_deferred` holds, so that the model sees one only once the
    /// vendor's own search has found it. That search tool is added to the definitions.
    ///
    /// It fails for a vendor that does not search: all but Anthropic and OpenAI's Responses.
    pub fn deferred(mut self, is_deferred: impl Fn(&ListedTool) -> bool) -> Result<Self> {
        self.definitions = self.vendor.deferring(&self.table, is_deferred)?;
        Ok(self)
    }

    /// Names the model. On Bedrock only some models take a result's `status` and images: with
    /// no name, results have images and no `status`.
    #[must_use]
    pub fn model(mut self, name: impl Into<String>) -> Self {
        self.model = Some(name.into());
        self
    }

    /// Sets what the model is shown of each result.
    #[must_use]
    pub fn view(mut self, options: ViewOptions) -> Self {
        self.view = options;
        self
    }

    /// Sets how many calls of one reply run at once. The default is 16. With 1, or 0, they run one
    /// after the other, in order.
    #[must_use]
    pub fn max_concurrent_calls(mut self, calls: usize) -> Self {
        self.max_concurrent_calls = calls.max(1);
        self
    }

    /// The array of definitions. The same tools give the same bytes, in any process.
    ///
    /// It goes in the request's `tools`; for Bedrock in `toolConfig.tools`, and for Gemini in
    /// `tools[0].functionDeclarations`.
    pub fn definitions(&self) -> &Json {
        &self.definitions
    }

    /// The tools that the definitions describe.
    pub fn table(&self) -> &ToolTable {
        &self.table
    }

    /// Runs the tool calls in a model's reply. Dropping the future cancels them.
    ///
    /// `reply` is the assistant's message, its list of blocks or calls, or a whole response with
    /// one choice. A call that fails becomes a flagged result. The only error is a reply that
    /// cannot be read, and then nothing has run.
    pub async fn dispatch(&self, reply: impl Into<Json>) -> Result<Answer> {
        self.dispatch_with(reply, CallContext::new()).await
    }

    /// Like [`dispatch`](Self::dispatch), passing `context` to every call.
    pub async fn dispatch_with(
        &self,
        reply: impl Into<Json>,
        context: CallContext,
    ) -> Result<Answer> {
        let calls = self.vendor.calls(&reply.into())?.into_iter().enumerate();
        let context = &context;
        // Unordered, so that a slow call holds one place and not the whole queue.
        let mut done: Vec<_> = stream::iter(calls)
            .map(|(index, call)| async move { (index, self.run(call, context).await) })
            .buffer_unordered(self.max_concurrent_calls)
            .collect()
            .await;
        done.sort_by_key(|(index, _)| *index);
        let calls: Vec<_> = done.into_iter().map(|(_, call)| call).collect();
        let mut messages = Value::from(self.vendor.messages(&calls));
        self.vendor.mend(self.model.as_deref(), &mut messages);
        let messages = Json::from(messages).as_array().unwrap_or_default();
        Ok(Answer { messages, calls })
    }

    async fn run(&self, call: ModelCall, context: &CallContext) -> AnsweredCall {
        let tool = self.table.route(&call.name).to_owned();
        let arguments = self.table.arguments(&call.name, &call.arguments);
        // The model's id stays out of the context. It would bind a stored approval to this one
        // call, and a model that tries again gives its call a new id.
        let outcome = match &arguments {
            Ok(arguments) => self.set.call_with(&tool, arguments, context.clone()).await,
            Err(error) => Err(error.clone()),
        };
        AnsweredCall {
            id: call.id,
            name: call.name,
            tool,
            arguments: arguments.ok(),
            view: ModelView::new(&outcome, &self.view),
            outcome,
        }
    }
}
