//! What follows, and what does not, from a call that was not sent.

use std::sync::{Arc, OnceLock};

use toolrack_core::ErrorKind::{DefinitionChanged, ServerUnavailable};
use toolrack_core::*;

use crate::fixtures::*;

#[tokio::test(start_paused = true)]
async fn a_tool_is_not_run_again_for_a_call_inside_it_that_did_not_run() {
    for (kind, rewrap) in [
        (DefinitionChanged, false),
        (DefinitionChanged, true),
        (ServerUnavailable, false),
    ] {
        let (journal, feed) = (Journal::default(), ToolFeed::new());
        let set = Arc::new(OnceLock::<ToolSet>::new());
        let changing = feed.clone();
        let inner = FnTool::new("inner", "", move |(), call| {
            changing.replace(tools_named(&[&format!("t{}", call.run().serial())], ""));
            async move { Err::<(), _>(Error::new(kind, "not sent")) }
        });
        let (tools, writes) = (Arc::clone(&set), journal.clone());
        let outer = FnTool::new("outer", "", move |(), call| {
            writes.note("wrote");
            let tools = tools.get().unwrap().clone();
            async move {
                let nested = tools.call_with("inner", no_arguments(), call.run().nested_context());
                nested.await.map_err(|error| {
                    if rewrap {
                        Error::new(kind, "inner")
                    } else {
                        error
                    }
                })
            }
        });
        let retry = OnError::Retry(Backoff::new(if kind == ServerUnavailable { 3 } else { 0 }));
        let tools = ToolSet::builder().tool(inner).tool(outer).feed(feed);
        let tools = set.get_or_init(|| {
            tools
                .hook(Journal::default().hook("h").erring(retry))
                .build()
                .unwrap()
        });

        fails(tools.call("outer", no_arguments()).await, kind, &[]);
        assert_eq!(journal.take(), ["wrote"], "{kind:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn an_approval_is_kept_only_if_every_attempt_was_unsent() {
    for (unsent, is_kept) in [
        ([true, true], true),
        ([false, true], false),
        ([true, false], false),
    ] {
        let attempts = parking_lot::Mutex::new(unsent.into_iter());
        let tool = FnTool::new("t", "", move |(), call| {
            if attempts.lock().next().unwrap() {
                call.mark_unsent();
            }
            async { Err::<(), _>(Error::new(ServerUnavailable, "down")) }
        });
        let store = MemoryStore::new();
        let tools = ToolSet::builder()
            .tool(
                tool.with_hook(
                    Journal::default()
                        .hook("h")
                        .erring(OnError::Retry(Backoff::new(1))),
                ),
            )
            .permissions(Permissions::new().ask("tool:t"))
            .store(store.clone())
            .build()
            .unwrap();
        let waiting = tools.call("t", no_arguments()).await.unwrap_err();
        let (approvals, id) = (Approvals::new(store), waiting.approval_id().unwrap());
        let approved = approvals.approve(id).await.unwrap();

        let error = fails(
            tools.call("t", no_arguments()).await,
            ServerUnavailable,
            &[],
        );
        let left = approvals
            .get(id)
            .await
            .ok()
            .map(|it| (it.state(), it.expires_at()));
        assert_eq!(
            left,
            is_kept.then(|| (ApprovalState::Approved, approved.expires_at()))
        );
        assert_eq!(error.approval_id(), is_kept.then_some(id));
    }
}

#[tokio::test]
async fn a_denial_that_comes_while_the_call_waits_for_its_server_holds() {
    let store = MemoryStore::new();
    let (approvals, id) = (
        Approvals::new(store.clone()),
        Arc::new(OnceLock::<String>::new()),
    );
    let (operator, spent) = (approvals.clone(), Arc::clone(&id));
    let tool = FnTool::new("t", "", move |(), call| {
        let (operator, spent) = (operator.clone(), Arc::clone(&spent));
        async move {
            operator.deny(spent.get().unwrap()).await.unwrap_err();
            call.mark_unsent();
            Err::<(), _>(Error::new(ServerUnavailable, "down"))
        }
    });
    let tools = ToolSet::builder().tool(tool).store(store);
    let tools = tools
        .permissions(Permissions::new().ask("tool:t"))
        .build()
        .unwrap();
    let waiting = tools.call("t", no_arguments()).await.unwrap_err();
    let id = id.get_or_init(|| waiting.approval_id().unwrap().to_owned());
    approvals.approve(id).await.unwrap();
    fails(
        tools.call("t", no_arguments()).await,
        ServerUnavailable,
        &[],
    );
    fails(
        tools.call("t", no_arguments()).await,
        ErrorKind::PermissionDenied,
        &[id],
    );
}
