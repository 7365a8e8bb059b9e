//! Keeps open the channel on which a server announces changes to its tools.

use std::convert::Infallible;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use futures_util::FutureExt;
use rmcp::model::SubscriptionFilter;
use tokio::sync::Notify;
use tokio::time::{Instant, sleep};
use toolrack_core::Backoff;
use toolrack_mcp_wire::names::{Era, code};

use super::Session;
use super::request::MODERN_META;
use crate::link::Notices;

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
        if !self.capabilities.announces_changes() {
            return Notices::NotNeeded;
        }
        let mut acknowledged = self.state().freshness.acknowledged.subscribe();
        let mut listening = Box::pin(async {
            let filter =
                serde_json::json!(SubscriptionFilter::builder().tools_list_changed().build());
            let params = format!(r#"{{"_meta":{{{MODERN_META}}},"notifications":{filter}}}"#);
            self.link.call("subscriptions/listen", &params).await
        });
        tokio::select! {
            biased;
            _ = acknowledged.changed() => match *acknowledged.borrow() {
                // The inbox takes the notices themselves. This only waits for the end.
                true => Notices::Open(listening.map(|_| false).boxed()),
                false => Notices::NotNeeded,
            },
            ended = &mut listening => match ended.err().and_then(|it| it.rpc_code()) {
                _ if acknowledged.has_changed().unwrap_or_default() => Notices::Open(Box::pin(async { false })),
                Some(code::METHOD_NOT_FOUND) => Notices::NotNeeded,
                _ => Notices::Failed,
            },
            () = sleep(self.settings().common.timeout) => Notices::Failed,
        }
    }
}
