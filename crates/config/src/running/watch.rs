//! Noticing that the file has been saved.

use std::convert::Infallible;
use std::time::Duration;

use tokio::time::{sleep, timeout};
use toolrack_core::{Result, Runtime};

use super::tighten::tighten;
use crate::Config;
use crate::file::in_time;

const POLL: Duration = Duration::from_millis(200);
/// An editor may save in several writes.
const SETTLING: Duration = Duration::from_millis(30);

impl Config {
    /// Watches the file for as long as it is polled, and applies to `runtime` whatever a save
    /// restricts. That holds until the next [`reload`](Self::reload), which all else waits for. So
    /// an agent that can edit the file gains nothing by it.
    ///
    /// It fails only if this config has not started `runtime`. A bad file is logged.
    pub async fn watch(&self, runtime: &Runtime) -> Result<Infallible> {
        let running = self.running(runtime)?;
        let stamp = async || {
            let path = self.expander.source.path();
            let found = in_time(move || path.metadata()).await.ok()?;
            found
                .is_file()
                .then_some((found.modified().ok()?, found.len()))
        };
        let (mut applied, mut reloads) = (None, running.loaded.subscribe());
        loop {
            let now = stamp().await;
            if now.is_some() && now != applied {
                sleep(SETTLING).await;
                let saved = running.loaded().config.saved().await;
                // Half a file may restrict what the whole one does not.
                if stamp().await != now {
                    continue;
                }
                if let Err(error) = async { tighten(&running, runtime, &saved?).await }.await {
                    tracing::warn!("the saved config is not applied: {error:#}");
                }
            }
            // A reload lifts the restrictions, and may have read the file before the last save.
            let has_reloaded = timeout(POLL, reloads.changed()).await.is_ok();
            applied = now.filter(|_| !has_reloaded);
        }
    }
}
