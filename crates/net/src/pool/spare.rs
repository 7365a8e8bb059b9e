//! Closes idle connections, and keeps one ready for a while after each request.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::{Instant, sleep, timeout};
use tokio_util::task::AbortOnDropHandle;

use super::connection::Connection;
use super::slots::Slots;

/// For how long after a request a connection is kept ready: a minute, and a little.
const WARM: Duration = Duration::from_secs(62);

/// How long before the last usable connection runs out that a spare is opened.
const LEAD: Duration = Duration::from_secs(1);

/// How long a spare may take to open.
const PATIENCE: Duration = Duration::from_millis(1500);

/// The least time between two spares.
const STAGGER: Duration = Duration::from_secs(2);

const TICK: Duration = Duration::from_millis(250);

/// The task that does so, which ends with its pool.
#[derive(Default)]
pub(super) struct Keeper(Mutex<Option<AbortOnDropHandle<()>>>);

impl Keeper {
    /// Starts the task, unless it runs. It may have ended with an earlier runtime.
    pub(super) fn watch(&self, slots: &Arc<Slots>) {
        let mut task = self.0.lock();
        if task.as_ref().is_none_or(|task| task.is_finished()) {
            let slots = Arc::clone(slots);
            *task = Some(AbortOnDropHandle::new(tokio::spawn(async move {
                loop {
                    slots.has_idle.notified().await;
                    keep(&slots).await;
                }
            })));
        }
    }
}

/// Returns once no connection is idle, and none is wanted.
async fn keep(slots: &Arc<Slots>) {
    // The last two spares, while neither has had a request.
    let (mut elder, mut spare) = (None::<Arc<Connection>>, None::<Arc<Connection>>);
    let (mut witness, mut next_spare) = (None, Instant::now());
    loop {
        sleep(TICK).await;
        let is_recent = slots.since_last_post().is_some_and(|it| it < WARM);
        let is_wanted = is_recent && slots.dialer.is_costly;
        spare.take_if(|it| !is_wanted || it.was_used());
        elder.take_if(|it| spare.is_none() || !it.is_open() || it.was_used());
        // A server that has not yet closed the elder is not about to close the younger. That saves
        // a handshake every few seconds.
        if let Some(spare) = spare.as_ref().filter(|_| elder.is_some()) {
            spare.vouch(STAGGER);
        }
        match slots.sweep(&mut witness) {
            None if !is_wanted => return,
            time_left if is_wanted && time_left < Some(LEAD) && next_spare < Instant::now() => {
                // A server that takes one connection at a time waits for us to close another.
                match timeout(PATIENCE, slots.add_spare()).await {
                    Ok(Ok(new)) => elder = spare.replace(new),
                    _ => slots.cool(),
                }
                next_spare = Instant::now() + STAGGER;
            }
            _ => {}
        }
    }
}
