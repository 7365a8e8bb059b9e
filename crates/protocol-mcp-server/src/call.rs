//! `tools/call`, `prompts/get` and `resources/read`: raw arguments in, the raw result out.

use std::borrow::Cow;
use std::pin::pin;
use std::sync::Arc;

use toolrack_core::{CallContext, Output, Result};
use toolrack_mcp_wire::RpcError;
use toolrack_mcp_wire::names::{Era, meta};

use crate::ask::{live, rounds};
use crate::handler::Handler;
use crate::methods::invalid;
use crate::reply::Reply;
use crate::request::{Kind, Request, WITH_BATCHES};
use crate::{result, span};

impl Handler {
    pub(crate) async fn call(&self, request: &mut Request) -> Reply {
        if let Some(menu) = &self.view.menu
            && request.kind == Kind::Call
            && request.subject().is_some_and(|name| menu.is_own(&name))
        {
            Box::pin(request.unwrap_call(menu)).await;
        }
        let request = &*request;
        let run = pin!(async {
            let outcome = self.run(request).await;
            outcome.unwrap_or_else(|error| request.reply(Err(error)))
        });
        match span::start(self, request) {
            Some(span) => span::around(span, run).await,
            None => run.await,
        }
    }

    async fn run(&self, request: &Request) -> Result<Reply, RpcError> {
        let mut name = request.subject().ok_or_else(|| request.lacks_subject())?;
        let is_unlisted = || !name.contains("__") && self.view.tools.list().get(&name).is_none();
        if request.kind == Kind::Call
            && !request.was_wrapped
            && is_unlisted()
            && let Some(tool) = Box::pin(self.button(&name)).await?
        {
            name = Cow::Owned(tool);
        }
        let abilities = self.abilities_of(request);
        let mut context = self.with_approving(self.context(request)?, abilities);
        let has_rounds = || abilities.takes_questions() || request.state().is_some();
        let outcome = if request.era == Era::Modern && has_rounds() {
            match Box::pin(rounds::play(self, request, &name, context)).await? {
                rounds::Turn::Over(outcome) => outcome,
                rounds::Turn::Paused(result) => return Ok(request.reply(Ok(result))),
            }
        } else {
            if let Some(token) = request.progress_token() {
                let sink = self.sink.clone();
                context = context.on_progress(move |progress| sink.report(Some(&token), &progress));
            }
            if let Some(level) = context.log_level().filter(|_| request.era == Era::Modern) {
                let sink = self.sink.clone();
                context = context.on_notice(move |notice| sink.log(Some(level), notice));
            }
            let arguments = request.arguments();
            self.view
                .perform(request.kind, &name, arguments, context)
                .await
        };
        if request.kind == Kind::Read && outcome.is_ok() {
            Box::pin(self.note_page(&name)).await;
        }
        let mut reply = self.reply(request, &name, outcome);
        if let Some(menu) = &self.view.menu
            && let Some(output) = reply.tool_output()
            && !menu.surely_fits(output)
            && !(abilities.shows_apps() && self.may_reach_page(request, &name))
        {
            *output = Box::pin(menu.page(&name, output.clone(), &self.bare_context())).await;
        }
        Ok(reply)
    }

    fn context(&self, request: &Request) -> Result<CallContext, RpcError> {
        let level = || request.meta.as_ref()?.get(meta::LOG_LEVEL);
        let context = match request.era {
            Era::Legacy => {
                let mut known = self.legacy_context.lock();
                known
                    .get_or_insert_with(|| self.new_legacy_context())
                    .clone()
            }
            Era::Modern => {
                let name = request.client_name().into_iter();
                let context = name.fold(self.bare_context(), CallContext::with_client_name);
                match level().filter(|level| !level.is_null()) {
                    Some(level) => context.with_log_level(level.parse().map_err(invalid)?),
                    None => context,
                }
            }
        };
        Ok(match &request.meta {
            Some(all) if all.iter().any(|(key, _)| !meta::is_per_hop(&key)) => {
                context.with_meta(all.filter(|key| !meta::is_per_hop(key)))
            }
            _ => context,
        })
    }

    /// Only a session can bring an answer back, or has a log level.
    fn new_legacy_context(&self) -> CallContext {
        let (mut context, session) = (self.bare_context(), &self.session);
        if session.id.is_none() {
            return context;
        }
        if let Some(name) = session.client_name.lock().clone() {
            context = context.with_client_name(name);
        }
        let route = live::Route::new(Arc::clone(session), self.sink.clone());
        if session.abilities().takes_questions() {
            let view = Arc::clone(&self.view);
            context = context.with_answerer(live::LiveRequest(route.clone(), view));
        }
        let level = *session.log_level.lock();
        let context = level.into_iter().fold(context, CallContext::with_log_level);
        context.on_notice(move |notice| route.notify(notice))
    }

    fn reply(&self, request: &Request, name: &str, outcome: Result<Output>) -> Reply {
        let output = match outcome {
            Ok(output) => output,
            Err(error) => return self.failure(request, name, error),
        };
        // The specification has us assume the revision that had no version header.
        let revision = self.revision_of(request).unwrap_or(WITH_BATCHES);
        let (id, era) = (request.id.clone(), request.era);
        match request.kind {
            Kind::Get => Reply::document(id, result::prompt_for(&output, revision), era),
            Kind::Read => Reply::document(id, result::contents_for(&output, era), era),
            _ => Reply::output(id, result::for_revision(output, revision), era),
        }
    }
}
