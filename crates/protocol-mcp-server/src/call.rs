//! `tools/call`: raw arguments in, the raw result out.

use std::sync::Arc;

use toolrack_core::{CallContext, ErrorKind, Output, Result};
use toolrack_http::Identity;
use toolrack_mcp_wire::names::{Era, code, meta};

use crate::ask::live::LiveRequest;
use crate::ask::rounds::Running;
use crate::reply::Reply;
use crate::request::{Request, WITH_BATCHES, excerpt};
use crate::session::Session;
use crate::{result, span};

impl Session {
    pub(crate) async fn call(self: &Arc<Self>, request: Request) -> Reply {
        match span::start(self, &request) {
            // On the heap, so that an untraced call's future stays small.
            Some(span) => Box::pin(span::around(span, self.run(&request))).await,
            None => self.run(&request).await,
        }
    }

    async fn run(self: &Arc<Self>, request: &Request) -> Reply {
        let Some(name) = request.params.get_string("name") else {
            let message = "`tools/call` needs the tool's `name` in its `params`";
            return request.refuse(code::INVALID_PARAMS, message);
        };
        let (mut context, takes_questions) = (self.context(request), self.takes_questions(request));
        if request.era == Era::Modern && (takes_questions || request.state().is_some()) {
            let start = || Running::new(&self.view.tools, request, context, &self.sink);
            let round = self
                .rounds
                .play(request, start, self.view.settings.max_in_flight);
            return match Box::pin(round).await {
                Ok(outcome) => self.reply(request, &name, outcome),
                Err(unfinished) => unfinished,
            };
        }
        if takes_questions {
            context = context.with_answerer(LiveRequest(Arc::clone(self)));
        }
        if let Some(token) = request.progress_token() {
            let sink = self.sink.clone();
            context = context.on_progress(move |progress| sink.report(Some(&token), &progress));
        }
        // Even a call that must fail takes the call path, so that the event stream tells of it.
        let calling = self
            .view
            .tools
            .call_with(&name, request.arguments(), context);
        self.reply(request, &name, calling.await)
    }

    fn context(&self, request: &Request) -> CallContext {
        let context = self.caller.as_ref().map(Identity::call_context);
        let context = context.unwrap_or_default();
        match &request.meta {
            Some(all) if all.iter().any(|(key, _)| !meta::is_per_hop(&key)) => {
                context.with_meta(all.filter(|key| !meta::is_per_hop(key)))
            }
            _ => context,
        }
    }

    fn reply(&self, request: &Request, name: &str, outcome: Result<Output>) -> Reply {
        use ErrorKind::{PermissionDenied, ToolNotFound};
        match outcome {
            Ok(output) => {
                // The specification has us assume the revision that had no version header.
                let revision = self.revision_of(request).unwrap_or(WITH_BATCHES);
                let output = result::for_revision(output, revision);
                Reply::output(request.id.clone(), output, request.era)
            }
            // A denied tool must look like one that does not exist. A listed tool can fail with these
            // kinds too, as when an approver says no, and that is for the model to read.
            Err(error)
                if matches!(error.kind(), ToolNotFound | PermissionDenied)
                    && self.view.tools.list().get(name).is_none() =>
            {
                let (kind, name) = (ToolNotFound.code(), excerpt(name).escape_debug());
                let message = format!("{kind}: there is no tool `{name}`");
                request.refuse(code::INVALID_PARAMS, message)
            }
            Err(error) if self.caller.is_some() => request.fail(&error.for_remote_caller()),
            Err(error) => request.fail(&error),
        }
    }
}
