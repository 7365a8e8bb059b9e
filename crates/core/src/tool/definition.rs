//! What is known about a tool without calling it.

use std::path::PathBuf;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use serde_json::json;

use crate::{Json, JsonObject, Origin, Schema};

/// A tool's name, description and schemas, and how it may be run.
///
/// ```
/// use serde_json::json;
/// use toolrack_core::ToolDefinition;
///
/// let definition = ToolDefinition::new("get_order", "Looks up an order.")
///     .with_input_schema(json!({"type": "object", "required": ["id"]}))
///     .with_credential("shop_key")
///     .with_retry_safe(true);
/// assert_eq!(definition.name(), "get_order");
/// ```
#[derive(Debug, Clone, PartialEq)]
pub struct ToolDefinition {
    name: String,
    description: String,
    input: LazySchema,
    output: Option<LazySchema>,
    details: JsonObject,
    origin: Option<Origin>,
    remote: Option<(String, String)>,
    alias: Option<String>,
    former_name: Option<String>,
    asked_by: Option<Arc<str>>,
    address: Option<Arc<str>>,
    folders: Option<Arc<[PathBuf]>>,
    has_any_folder: bool,
    read_only: bool,
    credentials: Vec<String>,
    retry_safe: bool,
    max_duration: Duration,
}

/// A schema that is compiled by its first call, so that ten thousand tools start as fast as ten.
#[derive(Debug, Clone)]
struct LazySchema {
    json: Json,
    compiled: OnceLock<Option<Schema>>,
}

impl ToolDefinition {
    /// A tool that takes any object. The name must match `^[a-z][a-z0-9_]*$`, which is checked
    /// when the tool joins a set.
    pub fn new(name: impl Into<String>, description: impl Into<String>) -> Self {
        Self {
            name: name.into(),
            description: description.into(),
            input: LazySchema::new(Json::ANY_OBJECT),
            output: None,
            details: JsonObject::new(),
            origin: None,
            remote: None,
            alias: None,
            former_name: None,
            asked_by: None,
            address: None,
            folders: None,
            has_any_folder: false,
            read_only: false,
            credentials: Vec::new(),
            retry_safe: false,
            max_duration: Duration::from_secs(30 * 60),
        }
    }

    /// Sets the JSON Schema that arguments must fit. One that does not compile even when
    /// [mended](Schema::mend) costs a warning, and the tool is then called unchecked.
    #[must_use]
    pub fn with_input_schema(mut self, schema: impl Into<Json>) -> Self {
        self.input = LazySchema::new(schema.into());
        self
    }

    /// Sets the JSON Schema of the structured result.
    #[must_use]
    pub fn with_output_schema(mut self, schema: impl Into<Json>) -> Self {
        self.output = Some(LazySchema::new(schema.into()));
        self
    }

    /// Sets the other fields that are shown with the tool, such as `title`, `annotations` and
    /// `_meta`. They are passed on as they are. `annotations.readOnlyHint` is read for
    /// [`with_read_only`](Self::with_read_only), and `_meta.ui` for [`page`](Self::page).
    #[must_use]
    pub fn with_details(mut self, details: JsonObject) -> Self {
        let annotations = details.get_object("annotations");
        if let Some(hint) = annotations.and_then(|hints| hints.get("readOnlyHint")) {
            self.read_only = hint.as_str() == "true";
        }
        self.details = details;
        self
    }

    /// Says whether the tool changes nothing. Then its calls need no `STARTED` line in the audit
    /// trail, and may name [protected files](crate::RuntimeBuilder::protect).
    #[must_use]
    pub fn with_read_only(mut self, read_only: bool) -> Self {
        self.read_only = read_only;
        self
    }

    /// Sets the origin in the tool's id. By default it is the plugin that added the tool, or
    /// [`Origin::Tool`].
    #[must_use]
    pub fn with_origin(mut self, origin: Origin) -> Self {
        self.origin = Some(origin);
        self
    }

    /// Says that the tool stands for the one called `original_name` on `server`.
    #[must_use]
    pub fn with_server(
        mut self,
        server: impl Into<String>,
        original_name: impl Into<String>,
    ) -> Self {
        self.remote = Some((server.into(), original_name.into()));
        self
    }

    /// Sets the name that callers see, which may be any text. Its own name still reaches it, and is
    /// the one in selectors, the lock and the audit trail.
    #[must_use]
    pub fn with_alias(mut self, alias: impl Into<String>) -> Self {
        self.alias = Some(alias.into()).filter(|alias| *alias != self.name);
        self
    }

    /// Sets the name that the tool would have if it had not been renamed. What denies it, asks for
    /// it or has a rule on it under that name still holds.
    #[must_use]
    pub fn with_former_name(mut self, name: impl Into<String>) -> Self {
        self.former_name = Some(name.into());
        self
    }

    /// Makes every call need approval, even if the permissions allow it. `setting` is what
    /// [`explain`](crate::ToolSet::explain) gives as the reason.
    #[must_use]
    pub fn with_approval(mut self, setting: impl Into<Arc<str>>) -> Self {
        self.asked_by = Some(setting.into());
        self
    }

    /// Sets what tells the tool's server from another of the same name, as staging from production.
    /// A stored approval is bound to it, so it should not change when a secret does.
    #[must_use]
    pub fn with_address(mut self, address: impl Into<Arc<str>>) -> Self {
        self.address = Some(address.into());
        self
    }

    /// Sets where the tool's relative paths may start, if that is not the current folder.
    #[must_use]
    pub fn with_folders(mut self, folders: impl Into<Arc<[PathBuf]>>) -> Self {
        self.folders = Some(folders.into());
        self
    }

    /// Says that they may also start in a folder that its caller names.
    #[must_use]
    pub fn with_any_folder(mut self, has_any_folder: bool) -> Self {
        self.has_any_folder = has_any_folder;
        self
    }

    /// Declares a credential. A tool can read no others.
    #[must_use]
    pub fn with_credential(mut self, name: impl Into<String>) -> Self {
        self.credentials.push(name.into());
        self
    }

    /// Says whether running a call twice is harmless, so that one whose outcome is unknown may be
    /// repeated. By default it is not.
    #[must_use]
    pub fn with_retry_safe(mut self, retry_safe: bool) -> Self {
        self.retry_safe = retry_safe;
        self
    }

    /// Sets how long one attempt at a call may take. The default is 30 minutes.
    #[must_use]
    pub fn with_max_duration(mut self, max_duration: Duration) -> Self {
        self.max_duration = max_duration;
        self
    }

    /// The name that a model calls.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// What the tool does, for the model.
    pub fn description(&self) -> &str {
        &self.description
    }

    /// The JSON Schema of the arguments, as it was given.
    pub fn input_schema(&self) -> &Json {
        &self.input.json
    }

    /// The JSON Schema of the structured result, as it was given.
    pub fn output_schema(&self) -> Option<&Json> {
        self.output.as_ref().map(|schema| &schema.json)
    }

    /// The other fields that are shown with the tool.
    pub fn details(&self) -> &JsonObject {
        &self.details
    }

    /// The server that the tool lives on.
    pub fn server(&self) -> Option<&str> {
        self.remote.as_ref().map(|(server, _)| server.as_str())
    }

    /// The tool's name on its [`server`](Self::server).
    pub fn original_name(&self) -> Option<&str> {
        self.remote.as_ref().map(|(_, name)| name.as_str())
    }

    /// The `ui://` resource that shows the tool's results, if it is part of an app.
    pub fn page(&self) -> Option<String> {
        let meta = self.details.get_object("_meta")?;
        let ui = meta.get_object("ui").unwrap_or_default();
        let page = ui.get_string("resourceUri");
        let page = page.or_else(|| meta.get_string("ui/resourceUri"))?;
        page.starts_with("ui://").then(|| page.into_owned())
    }

    /// Whether `audience`, which is `model` or `app`, is meant to call it. Both are, unless
    /// `_meta.ui.visibility` lists those that are.
    pub fn is_visible_to(&self, audience: &str) -> bool {
        let ui = self.details.get_object("_meta");
        let listed = ui.and_then(|it| it.get_object("ui")?.get("visibility")?.items());
        listed.is_none_or(|mut it| it.any(|it| it.as_string().as_deref() == Some(audience)))
    }

    /// The names of the credentials that the tool may read.
    pub fn credentials(&self) -> impl Iterator<Item = &str> {
        self.credentials.iter().map(String::as_str)
    }

    /// Whether a call whose outcome is unknown may be repeated.
    pub fn is_retry_safe(&self) -> bool {
        self.retry_safe
    }

    /// Whether the tool is marked as changing nothing.
    pub fn is_read_only(&self) -> bool {
        self.read_only
    }

    /// How long one attempt at a call may take.
    pub fn max_duration(&self) -> Duration {
        self.max_duration
    }

    /// What a lock and an approval hold the tool to: all that tells a model or a person what it
    /// does. Both are stored, so these keys may never change.
    pub(crate) fn pinned(&self) -> JsonObject {
        let text = |text: Option<&str>| text.map(|text| Json::from(json!(text)));
        let fields = [
            ("server", text(self.server())),
            ("original_name", text(self.original_name())),
            ("title", self.details.get("title")),
            ("description", text(Some(&self.description))),
            ("input_schema", Some(self.input.json.clone())),
            ("output_schema", self.output_schema().cloned()),
            ("annotations", self.details.get("annotations")),
        ];
        fields
            .into_iter()
            .filter_map(|(key, value)| Some((key, value?)))
            .collect()
    }

    pub(crate) fn alias(&self) -> Option<&str> {
        self.alias.as_deref()
    }

    pub(crate) fn former_name(&self) -> Option<&str> {
        self.former_name.as_deref()
    }

    pub(crate) fn asked_by(&self) -> Option<&Arc<str>> {
        self.asked_by.as_ref()
    }

    pub(crate) fn address(&self) -> Option<&str> {
        self.address.as_deref()
    }

    pub(crate) fn has_any_folder(&self) -> bool {
        self.has_any_folder
    }

    pub(crate) fn folders(&self) -> Option<&[PathBuf]> {
        self.folders.as_deref()
    }

    pub(crate) fn origin(&self) -> Option<&Origin> {
        self.origin.as_ref()
    }

    pub(crate) fn input_validator(&self) -> Option<&Schema> {
        self.input.get(&self.name, "arguments")
    }

    pub(crate) fn output_validator(&self) -> Option<&Schema> {
        self.output.as_ref()?.get(&self.name, "results")
    }
}

impl LazySchema {
    fn new(json: Json) -> Self {
        Self {
            json,
            compiled: OnceLock::new(),
        }
    }

    fn get(&self, tool: &str, checks: &str) -> Option<&Schema> {
        let compile = || {
            let mended = |_| Schema::compile(Schema::mend(&self.json));
            let schema = Schema::compile(&self.json).or_else(mended);
            if let Err(error) = &schema {
                tracing::warn!(tool, ?error, "the tool's {checks} are not validated");
            }
            schema.ok()
        };
        // Each read of a resource has a definition of its own.
        static ANY_OBJECT: OnceLock<Option<Schema>> = OnceLock::new();
        let is_shared = self.json == Json::ANY_OBJECT;
        let compiled = if is_shared {
            &ANY_OBJECT
        } else {
            &self.compiled
        };
        compiled.get_or_init(compile).as_ref()
    }
}

impl PartialEq for LazySchema {
    fn eq(&self, other: &Self) -> bool {
        self.json == other.json
    }
}
