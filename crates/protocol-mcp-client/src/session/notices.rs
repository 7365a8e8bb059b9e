//! Keeps open the channels on which a server announces changes.

use std::convert::Infallible;
use std::pin::pin;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use rmcp::model::SubscriptionFilter;
use tokio::sync::{Notify, oneshot};
use tokio::time::{Instant, sleep};
use toolrack_core::{Backoff, CallContext, JsonObject};
use toolrack_mcp_wire::names::{Era, code};

use super::{Request, Session};
use crate::link::{Failure, Notices, Outcome, Outgoing};

const REOPEN: Backoff = Backoff::new(u32::MAX).first_delay(Duration::from_millis(500));

/// A channel that stayed open this long was working, even if it carried nothing.
const STABLE: Duration = Duration::from_secs(10);

impl Session {
    /// Opens the channel, and opens it again whenever it ends.
    ///
    /// `settled` is notified once the first try has an outcome. A server need not replay, so a
    /// channel that opens after `listed` is set marks the list as out of date.
    pub(crate) async fn follow_notices(&self, settled: &Notify, listed: &AtomicBool) -> Infallible {
        let (mut failures, mut worked_before) = (0, false);
        loop {
            let notices = match self.era {
                Era::Legacy => self.link.open_notices(worked_before).await,
                Era::Modern => self.subscribe().await,
            };
            settled.notify_one();
            match notices {
                Notices::NotNeeded => return std::future::pending().await,
                Notices::Failed if worked_before => self.check().await,
                Notices::Failed => {}
                Notices::Open(stream) => {
                    if listed.load(Ordering::Relaxed) {
                        self.state().freshness.mark_stale();
                        self.state().mark_resources_stale();
                    }
                    worked_before = true;
                    let opened = Instant::now();
                    if stream.await || opened.elapsed() >= STABLE {
                        failures = 0;
                    }
                }
            }
            let pause = REOPEN.delay(failures).max(self.link.notices_pause());
            sleep(pause.unwrap_or_default()).await;
            failures = failures.saturating_add(1).min(32);
        }
    }

    async fn subscribe(&self) -> Notices<'_> {
        let announces = |group| {
            self.capabilities
                .is_on(group, "listChanged")
                .then_some(true)
        };
        let mut wanted = SubscriptionFilter::new();
        wanted.tools_list_changed = announces("tools");
        wanted.prompts_list_changed = announces("prompts");
        wanted.resources_list_changed = announces("resources");
        if wanted == SubscriptionFilter::new() {
            return Notices::NotNeeded;
        }
        match self.listen(&wanted).await {
            Ok((granted, open)) if granted.iter().any(|(_, it)| it.as_str() == "true") => {
                Notices::Open(open.map(|()| false).boxed())
            }
            Err(failure) if failure.rpc_code() != Some(code::METHOD_NOT_FOUND) => Notices::Failed,
            _ => Notices::NotNeeded,
        }
    }

    /// Subscribes to changes of the resource `uri`. The future ends if the subscription does.
    pub(crate) async fn watch(
        &self,
        uri: &str,
        visitor: &CallContext,
    ) -> Result<BoxFuture<'_, ()>, Failure> {
        if self.era == Era::Legacy {
            self.send_about("resources/subscribe", uri, visitor).await?;
            return Ok(std::future::pending().boxed());
        }
        let mut wanted = SubscriptionFilter::new();
        wanted.resource_subscriptions = Some(vec![uri.to_owned()]);
        Ok(self.listen(&wanted).await?.1)
    }

    /// Ends what [`watch`](Self::watch) began, once its future has been dropped.
    pub(crate) async fn unwatch(&self, uri: &str, visitor: &CallContext) {
        if self.era == Era::Legacy && !self.liveness().is_retired() {
            drop(self.send_about("resources/unsubscribe", uri, visitor).await);
        }
    }

    async fn send_about(&self, method: &'static str, uri: &str, visitor: &CallContext) -> Outcome {
        let request = Request {
            subject: Some(("uri", uri)),
            visitor: Some(visitor),
            ..Request::new(method)
        };
        self.send(&request, self.settings().common.timeout).await
    }

    /// Opens a 2026-07-28 subscription, and gives what was granted. The inbox takes the notices
    /// themselves. The future only waits for the end, and dropping it brings that about.
    async fn listen(
        &self,
        wanted: &SubscriptionFilter,
    ) -> Result<(JsonObject, BoxFuture<'_, ()>), Failure> {
        let (state, patience) = (self.state(), self.settings().common.timeout);
        let params = format!(r#","notifications":{}"#, serde_json::json!(wanted));
        let params = state.settings.modern_params(&params);
        let (pending, (granted, acknowledged)) =
            (self.link.pending(None).await?, oneshot::channel());
        {
            let mut waiting = state.listeners.unacknowledged.lock();
            waiting.retain(|_, other| !other.is_closed());
            waiting.insert(pending.id, granted);
        }
        let mut listening = Box::pin(async move {
            let write = |out: &mut Vec<u8>| out.extend(params.as_bytes());
            let result = pin!(self.link.result(Outgoing {
                pending: &pending,
                method: "subscriptions/listen",
                params: &write,
                mirrored: &|| None,
            }));
            let cancel = |message| self.link.cancel(message);
            pending.follow(result, Duration::MAX, drop, cancel).await
        });
        let mut acknowledged = acknowledged.fuse();
        tokio::select! {
            biased;
            Ok(granted) = &mut acknowledged => Ok((granted, listening.map(drop).boxed())),
            ended = &mut listening => match (acknowledged.now_or_never(), ended) {
                (Some(Ok(granted)), _) => Ok((granted, async {}.boxed())),
                (_, Some(Err(failure))) => Err(failure),
                _ => Err(Failure::Garbled("it ended a subscription at once".to_owned())),
            },
            () = sleep(patience) => Err(Failure::Silent(patience)),
        }
    }
}
