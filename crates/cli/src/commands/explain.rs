//! `toolrack explain`

use toolrack_config::{Plan, Scope};
use toolrack_core::{CallContext, Explanation, Json, Result, Runtime, ToolSet};

use super::Invocation;
use super::request::with_request;
use crate::options::Explain;
use crate::render;
use crate::signals::unless_stopped;
use crate::terminal::{self, Level, Screen};

pub(super) async fn run(invocation: &Invocation<'_>, options: &Explain) -> Result<()> {
    let (mut request, caller) = (options.request.clone(), options.caller.as_deref());
    let context = &caller
        .into_iter()
        .fold(CallContext::new(), CallContext::with_caller);
    let select = match request.tool.split_once(':') {
        Some(("resource", place)) => return resource(invocation, place, context).await,
        Some(("prompt", name)) => {
            request.tool = name.to_owned();
            ToolSet::prompts
        }
        _ => ToolSet::clone,
    };
    let job = async |tools: &ToolSet, name: &str, arguments: Json| {
        show(invocation, tools.explain_with(name, arguments, context)).await
    };
    with_request(invocation, &request, select, Plan::without_audit, job).await
}

/// `place` is `SERVER/URI`.
async fn resource(invocation: &Invocation<'_>, place: &str, context: &CallContext) -> Result<()> {
    let agent = invocation.agent();
    let job = async |runtime: &Runtime| {
        let explaining = async {
            let resources = runtime.tools(agent).await?.resources();
            let uri = format!("toolrack://{place}");
            resources.explain_with(&uri, context).await
        };
        show(invocation, explaining).await
    };
    let server = place.split('/').next().unwrap_or_default();
    let plan = invocation.plan(&Scope::agent(agent).server(server)).await?;
    let plan = plan.wait_for_optional(true).without_audit();
    invocation.with_runtime(plan, job).await
}

async fn show(
    invocation: &Invocation<'_>,
    explaining: impl Future<Output = Result<Explanation>>,
) -> Result<()> {
    let explanation = &unless_stopped(invocation.stop, explaining).await?;
    if let Some(error) = explanation.invalid_arguments() {
        let warning = format!("a call would fail before any rule: {error:#}");
        terminal::report(Level::Warning, &warning);
    }
    #[cfg(unix)]
    if invocation.file().is_ok() {
        super::gateways::warn_if_behind(invocation.console()).await;
    }
    if invocation.options.json {
        return invocation.print_json(explanation).await;
    }
    let text = render::explanation(explanation, Screen::stdout());
    invocation.print(text).await
}
