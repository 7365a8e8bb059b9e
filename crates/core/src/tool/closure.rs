//! Tools made from closures.

use std::fmt;
use std::time::Duration;

use async_trait::async_trait;
use futures_core::future::BoxFuture;
use futures_util::TryFutureExt;
use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::{
    CredentialProvider, Error, ErrorKind, Hook, Json, Output, Result, Tool, ToolCall,
    ToolDefinition,
};

type AnyError = Box<dyn std::error::Error + Send + Sync>;
type Body = Box<dyn Fn(ToolCall) -> BoxFuture<'static, Result<Output>> + Send + Sync>;

/// A [`Tool`] made from a closure.
///
/// ```
/// use schemars::JsonSchema;
/// use serde::{Deserialize, Serialize};
/// use serde_json::json;
/// use toolrack_core::{FnTool, ToolSet};
///
/// #[derive(Deserialize, JsonSchema)]
/// struct Add {
///     /// Doc comments become descriptions for the model.
///     a: i32,
///     b: i32,
/// }
///
/// #[derive(Serialize, Deserialize, JsonSchema)]
/// struct Sum {
///     sum: i64,
/// }
///
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> toolrack_core::Result<()> {
/// let add = FnTool::new("add", "Adds two numbers.", |Add { a, b }, _call| async move {
///     Ok(Sum { sum: i64::from(a) + i64::from(b) })
/// });
///
/// let tools = ToolSet::builder().tool(add).build()?;
/// let output = tools.call("add", json!({"a": 2, "b": 3})).await?;
/// assert_eq!(output.parse::<Sum>()?.sum, 5);
/// # Ok(())
/// # }
/// ```
#[must_use]
pub struct FnTool {
    definition: ToolDefinition,
    body: Body,
    hook: Option<Box<dyn Hook>>,
    credentials: Option<Box<dyn CredentialProvider>>,
}

impl FnTool {
    /// A tool whose schemas come from the closure's types. `A` is a struct or a map, or `()` for
    /// a tool without arguments. See [`IntoOutput`] for what it may return.
    pub fn new<A, O, F, Fut>(
        name: impl Into<String>,
        description: impl Into<String>,
        body: F,
    ) -> Self
    where
        A: DeserializeOwned + JsonSchema,
        O: IntoOutput,
        F: Fn(A, ToolCall) -> Fut + Send + Sync + 'static,
        Fut: Future<Output = Result<O>> + Send + 'static,
    {
        let mut definition = ToolDefinition::new(name, description);
        let mut input = schema_for::<A>(SchemaSettings::draft2020_12().for_deserialize());
        let takes_nothing = input["type"] == "null";
        if !takes_nothing {
            // Clients refuse a schema that does not say so. In one that refers to its own root,
            // it would bind the inner values too.
            if !input["type"].is_string() && !input.to_string().contains(r##""$ref":"#""##) {
                input["type"] = "object".into();
            }
            definition = definition.with_input_schema(input);
        }
        if let Some(output) = O::schema() {
            definition = definition.with_output_schema(output);
        }
        Self::from_definition(definition, move |call| {
            let arguments = if takes_nothing {
                Json::NULL.parse()
            } else {
                call.parse()
            };
            let running = arguments.map(|arguments| body(arguments, call));
            async move { running?.await?.into_output() }
        })
    }

    /// As [`new`](Self::new), for a tool with application state, of which each call gets a clone.
    ///
    /// In `body`, `?` takes any error. One that is not an [`Error`] fails the call as
    /// [`Error::tool`] does, but counts as [work done](Error::after_work), so no hook repeats it.
    ///
    /// ```
    /// use std::path::PathBuf;
    /// use toolrack_core::FnTool;
    ///
    /// let folder = PathBuf::from("/srv/shop");
    /// let stock = FnTool::with_state("stock", "Counts.", &folder, |folder, (), _call| async move {
    ///     Ok(std::fs::read_to_string(folder.join("stock"))?.trim().parse::<u32>()?)
    /// });
    /// ```
    pub fn with_state<S, A, O, F, Fut>(
        name: impl Into<String>,
        description: impl Into<String>,
        state: &S,
        body: F,
    ) -> Self
    where
        S: Clone + Send + Sync + 'static,
        A: DeserializeOwned + JsonSchema,
        O: IntoOutput,
        F: Fn(S, A, ToolCall) -> Fut + Send + Sync + 'static,
        Fut: Future<Output = Result<O, AnyError>> + Send + 'static,
    {
        let state = state.clone();
        Self::new(name, description, move |arguments, call| {
            body(state.clone(), arguments, call).map_err(|cause| match cause.downcast() {
                Ok(ours) => *ours,
                Err(cause) => Error::tool(cause).after_work(),
            })
        })
    }

    /// A tool whose definition is written out, for schemas that are only known at run time.
    pub fn from_definition<F, Fut>(definition: ToolDefinition, body: F) -> Self
    where
        F: Fn(ToolCall) -> Fut + Send + Sync + 'static,
        Fut: Future<Output = Result<Output>> + Send + 'static,
    {
        Self {
            definition,
            body: Box::new(move |call| Box::pin(body(call))),
            hook: None,
            credentials: None,
        }
    }

    /// Sets the tool's own hook, which runs before all others.
    pub fn with_hook(mut self, hook: impl Hook) -> Self {
        self.hook = Some(Box::new(hook));
        self
    }

    /// Declares a credential. A tool can read no others.
    pub fn with_credential(mut self, name: impl Into<String>) -> Self {
        self.definition = self.definition.with_credential(name);
        self
    }

    /// Takes the tool's credentials from `provider`, in place of the runtime's.
    pub fn with_credential_provider(mut self, provider: impl CredentialProvider) -> Self {
        self.credentials = Some(Box::new(provider));
        self
    }

    /// Says whether running a call twice is harmless. By default it is not.
    pub fn with_retry_safe(mut self, retry_safe: bool) -> Self {
        self.definition = self.definition.with_retry_safe(retry_safe);
        self
    }

    /// Says whether the tool [changes nothing](ToolDefinition::with_read_only). By default it may.
    pub fn with_read_only(mut self, read_only: bool) -> Self {
        self.definition = self.definition.with_read_only(read_only);
        self
    }

    /// Sets how long one attempt at a call may take. The default is 30 minutes.
    pub fn with_max_duration(mut self, max_duration: Duration) -> Self {
        self.definition = self.definition.with_max_duration(max_duration);
        self
    }
}

#[async_trait]
impl Tool for FnTool {
    fn definition(&self) -> &ToolDefinition {
        &self.definition
    }

    async fn call(&self, call: ToolCall) -> Result<Output> {
        (self.body)(call).await
    }

    fn hook(&self) -> Option<&dyn Hook> {
        self.hook.as_deref()
    }

    fn credential_provider(&self) -> Option<&dyn CredentialProvider> {
        self.credentials.as_deref()
    }
}

impl fmt::Debug for FnTool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("FnTool").field(&self.definition).finish()
    }
}

/// What an [`FnTool`]'s closure may return.
///
/// | Type | Result |
/// |---|---|
/// | [`Output`] | itself |
/// | a struct or map | structured content, with an output schema |
/// | a string | its text |
/// | `()` or `None` | no content |
/// | anything else that serialises | its JSON, as text |
pub trait IntoOutput {
    /// Converts the value.
    fn into_output(self) -> Result<Output>;

    /// The JSON Schema of the structured content, if every value has some.
    fn schema() -> Option<Json> {
        None
    }
}

impl IntoOutput for Output {
    fn into_output(self) -> Result<Output> {
        Ok(self)
    }
}

impl<T: Serialize + JsonSchema> IntoOutput for T {
    fn into_output(self) -> Result<Output> {
        let json = Json::new(&self).map_err(|error| {
            let message = format!("the tool's result does not serialise: {error}");
            Error::new(ErrorKind::InvalidOutput, message)
        })?;
        Ok(match json.as_string() {
            Some(text) => Output::from_text(text),
            None if json.is_null() => Output::empty(),
            None if json.as_str().starts_with('{') => Output::from_structured_json(json),
            None => Output::from_text(json.as_str()),
        })
    }

    fn schema() -> Option<Json> {
        let schema = schema_for::<T>(SchemaSettings::draft2020_12().for_serialize());
        (schema["type"] == "object").then(|| schema.into())
    }
}

fn schema_for<T: JsonSchema>(mut settings: SchemaSettings) -> Value {
    // Neither the draft's address nor the Rust type's name tells a model anything.
    settings.meta_schema = None;
    let mut schema = settings.into_generator().into_root_schema_for::<T>();
    schema.remove("title");
    schema.to_value()
}
