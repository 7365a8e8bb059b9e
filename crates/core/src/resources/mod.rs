//! Servers' resources, under the policy.
//!
//! They are not in the feeds: a server may have a great many that change all the time, and can be
//! asked for URIs that it never listed. So each is judged when it is listed or read.

mod links;
mod owners;
mod results;
mod source;
mod uri;
mod watching;

use std::collections::HashMap;
use std::sync::Arc;

use serde_json::json;

pub(crate) use links::Links;
pub(crate) use results::may_have_uris;
pub use source::{ResourceList, ResourceSource};

use self::links::Holder;
use self::owners::Owners;
use crate::run::{self, Target};
use crate::text::excerpt;
use crate::{
    CallContext, Error, ErrorKind, Explanation, Json, JsonObject, ListedTool, Output, Result,
    ToolList, ToolSet, Verdict,
};

/// A URI goes into audit lines and approvals whole.
const MAX_URI_BYTES: usize = 16 << 10;

/// The resources of one agent's servers, from [`ToolSet::resources`].
///
/// A URI is the server's own, unless two servers claim it. Then it is `toolrack://SERVER/URI`, or
/// `ui://toolrack/SERVER/...` for an app's page. Those forms also reach a URI that no list has.
///
/// ```
/// # async fn example(tools: toolrack_core::ToolSet) -> toolrack_core::Result<()> {
/// let resources = tools.resources();
/// for resource in resources.list().await.iter().filter(|it| !it.is_template()) {
///     println!("{}", resources.read(resource.uri()).await?.as_object().as_json());
/// }
/// # Ok(())
/// # }
/// ```
#[derive(Debug, Clone)]
pub struct Resources(pub(crate) ToolSet);

/// A resource or a template, in the list of [`Resources`].
#[derive(Debug, Clone)]
pub struct Resource {
    server: Arc<str>,
    uri: String,
    verdict: Verdict,
    fields: JsonObject,
}

/// One server's own URI.
#[derive(Clone)]
pub(crate) struct Place {
    server: Arc<str>,
    uri: String,
    /// Whether it is a link that the caller was given, or the page of one of its tools.
    is_own: bool,
}

impl Place {
    pub(crate) fn entry(&self, tools: &ToolList) -> Option<ListedTool> {
        let server = tools.server(&self.server)?;
        server.resource(&self.uri, self.is_own, tools)
    }

    /// Its entry, unless that is denied.
    fn readable(&self, tools: &ToolList) -> Option<ListedTool> {
        self.entry(tools).filter(|it| it.verdict() != Verdict::Deny)
    }
}

impl Resources {
    /// Those that may be read, in their servers' order. It waits for servers that are starting, and
    /// asks those whose lists may have changed.
    pub async fn list(&self) -> Vec<Resource> {
        self.list_for(&CallContext::new()).await
    }

    /// The [`list`](Self::list) for the caller of `context`.
    pub async fn list_for(&self, context: &CallContext) -> Vec<Resource> {
        self.0.settled().await;
        let tools = self.0.list();
        let owners = Owners::of_pages(tools.clone());
        let owners = owners.with_lists(|server| server.lists_resources(&tools).then_some(true));
        let owners = owners.await;
        let (templates, mut all) = (owners.templates(), Vec::new());
        for (server, list) in &owners.lists {
            if server.resources.iter().any(|it| !it.is_for(context)) {
                continue;
            }
            let name = &*server.name;
            let resources = list.resources.iter();
            let resources = resources.map(|(uri, it)| ("uri", uri, owners.shown(name, uri), it));
            let templates = list.templates.iter().map(|(template, fields)| {
                let mut others = templates.iter().filter(|(other, _)| &*other.name != name);
                let is_contested = owners.named_in(&template.0).is_some()
                    || others.any(|(_, other)| other.overlaps(template));
                let shown = match is_contested {
                    true => uri::qualify(name, &template.0),
                    false => template.0.clone(),
                };
                ("uriTemplate", &template.0, shown, fields)
            });
            for (key, own_uri, uri, fields) in resources.chain(templates) {
                let entry = owners.place(server, own_uri).readable(&tools);
                all.extend(entry.map(|entry| Resource {
                    server: Arc::clone(&server.name),
                    fields: match uri == *own_uri {
                        true => fields.clone(),
                        false => fields.with(key, json!(uri)),
                    },
                    uri,
                    verdict: entry.verdict(),
                }));
            }
        }
        all
    }

    /// Reads a resource. The output is the server's result, with its `contents`.
    pub async fn read(&self, uri: &str) -> Result<Output> {
        self.read_with(uri, CallContext::new()).await
    }

    /// Reads a resource as a call with `context`: it takes the same path as a call to a tool. One
    /// that no server has fails with `TOOL_NOT_FOUND`.
    pub async fn read_with(&self, uri: &str, context: CallContext) -> Result<Output> {
        let place = self.locate(uri, &context).await?;
        let target = Target::Resource(uri, place.as_ref());
        let arguments = JsonObject::new().into();
        self.0.call_target(target, arguments, context).await
    }

    /// The verdict for a read and the rule that decides it, without reading.
    pub async fn explain(&self, uri: &str) -> Result<Explanation> {
        self.explain_with(uri, &CallContext::new()).await
    }

    /// The same, for the caller and the conversation of `context`.
    pub async fn explain_with(&self, uri: &str, context: &CallContext) -> Result<Explanation> {
        let place = self.locate(uri, context).await?;
        let target = Target::Resource(uri, place.as_ref());
        run::explain_with(&self.0, target, JsonObject::new().into(), context).await
    }

    /// The server from which the caller of `context` may read `uri`, at once or with an approval.
    pub async fn server_of(&self, uri: &str, context: &CallContext) -> Result<Option<String>> {
        let (place, tools) = (self.locate(uri, context).await?, self.0.list());
        let place = place.filter(|place| place.readable(&tools).is_some());
        Ok(place.map(|place| place.server.to_string()))
    }

    /// Suggests values for a variable of a listed `template`, as [`ToolSet::complete`] does. Those
    /// that would lead to a restricted resource are left out.
    pub async fn complete(
        &self,
        template: &str,
        request: &JsonObject,
        context: &CallContext,
    ) -> Result<JsonObject> {
        let place = self.locate(template, context).await?;
        let (place, tools) = (place.ok_or_else(|| not_found(template))?, self.0.list());
        let entry = place.readable(&tools).ok_or_else(|| not_found(template))?;
        let result = entry.complete(request, context).await?;

        let chosen = request.get_object("context");
        let chosen = chosen.and_then(|it| it.get_object("arguments"));
        let chosen = chosen.unwrap_or_default();
        let chosen = HashMap::<_, _>::from_iter(chosen.iter());
        let argument = request.get_object("argument").unwrap_or_default();
        let name = argument.get_string("name").unwrap_or_default();
        let is_readable = |suggested: &Json| {
            let uri = uri::fill(&place.uri, MAX_URI_BYTES, |variable| {
                let value = Some(suggested).filter(|_| variable == name);
                let value = value.or(chosen.get(variable))?;
                let is_short = value.as_str().len() <= MAX_URI_BYTES;
                is_short.then(|| value.as_string().map(String::from))?
            });
            let server = tools.server(&place.server).zip(uri);
            let entry = server.and_then(|(server, uri)| server.resource(&uri, false, &tools));
            entry.is_some_and(|it| it.standing().is_always_open())
        };
        let completion = result.get_object("completion").unwrap_or_default();
        let values = completion.get("values").and_then(|it| it.as_array());
        let values = values.unwrap_or_default();
        if values.iter().all(is_readable) {
            return Ok(result);
        }
        let values = Json::array(values.into_iter().filter(is_readable));
        let completion = completion.without("total").with("values", values);
        Ok(result.with("completion", completion))
    }

    /// The URI by which to read the [page](crate::ToolDefinition::page) of `tool`.
    pub fn page_of(&self, tool: &ListedTool) -> Option<String> {
        let (definition, owners) = (tool.definition(), Owners::of_pages(self.0.list()));
        let page = definition.page()?;
        Some(owners.shown(definition.server().unwrap_or_default(), &page))
    }

    /// Where `uri` leads for the caller of `context`, even if that is to a refusal.
    async fn locate(&self, uri: &str, context: &CallContext) -> Result<Option<Place>> {
        if uri.len() > MAX_URI_BYTES {
            let message = format!("a resource's URI may have {MAX_URI_BYTES} bytes at most");
            return Err(Error::new(ErrorKind::LimitExceeded, message));
        }
        context.unless_cancelled(self.0.settled()).await;
        let mut owners = Owners::of_pages(self.0.list());
        let is_page = |it: &Place| it.is_own;
        let needs_lists = owners.tools.servers().len() > 1
            && owners.named_in(uri).is_none()
            && !owners.claims(uri).iter().any(is_page);
        if needs_lists {
            owners = owners.with_lists(|_| Some(false)).await;
        }
        if let Some(place) = owners.readable(uri) {
            return Ok(Some(place));
        } else if let Some(place) = self.linked(&owners, uri, context).await? {
            return Ok(Some(place));
        } else if needs_lists && owners.claims(uri).is_empty() {
            owners = owners.with_lists(|_| Some(true)).await;
        }
        match &owners.claims(uri)[..] {
            [] => Ok(None),
            [only] => Ok(Some(only.clone())),
            several => {
                let uris = several.iter().map(|it| uri::qualify(&it.server, uri));
                let uris = Vec::from_iter(uris.map(|it| excerpt(&it))).join(" or ");
                let message = format!("several servers have this resource; ask for {uris}");
                Err(Error::new(ErrorKind::InvalidArguments, message))
            }
        }
    }

    /// Where `uri` leads, if the caller was given a link to it.
    async fn linked(
        &self,
        owners: &Owners,
        uri: &str,
        context: &CallContext,
    ) -> Result<Option<Place>> {
        let (holder, links) = (self.holder(context), self.0.links());
        let marks = Vec::from_iter(owners.servers().map(|it| holder.mark(&it.name, uri)));
        if !marks.iter().any(|&mark| links.is_known_here(mark)) {
            links.fetch(&holder, &marks).await?;
        }
        let mut known = owners.servers().zip(marks);
        let known = known.find(|(_, mark)| links.is_known_here(*mark));
        Ok(known.map(|(server, _)| {
            let named = owners.named_in(uri).filter(|it| it.server == server.name);
            Place {
                is_own: true,
                ..named.unwrap_or_else(|| owners.place(server, uri))
            }
        }))
    }

    fn holder(&self, context: &CallContext) -> Holder {
        let (scope, caller) = (self.0.scope(), context.caller());
        let instance = scope.services.instance().filter(|_| caller.is_none());
        let parts = json!([scope.agent, caller, instance.map(|it| it.to_string())]);
        Holder(Json::from(parts).digest())
    }
}

impl Resource {
    /// The server that has it.
    pub fn server(&self) -> &str {
        &self.server
    }

    /// What to read it by, or the template for that.
    pub fn uri(&self) -> &str {
        &self.uri
    }

    /// Whether it is a template.
    pub fn is_template(&self) -> bool {
        self.fields.get_string("uriTemplate").is_some()
    }

    /// Whether it is read at once or needs approval.
    pub fn verdict(&self) -> Verdict {
        self.verdict
    }

    /// All that its server says about it: `name`, `mimeType`, `icons` and the rest.
    pub fn as_object(&self) -> &JsonObject {
        &self.fields
    }
}

pub(crate) fn not_found(uri: &str) -> Error {
    let message = format!("there is no resource `{}`", excerpt(uri).escape_debug());
    Error::new(ErrorKind::ToolNotFound, message)
}
