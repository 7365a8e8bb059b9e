//! Runs jobs side by side, on tasks that stay for the next job.
//!
//! A call's future is large, which makes a new task costly. And tokio runs the newest task first,
//! while these take their jobs in order.

use std::collections::VecDeque;
use std::panic::AssertUnwindSafe;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use futures_util::FutureExt;
use parking_lot::Mutex;
use tokio::sync::{Notify, Semaphore};
use tokio::task::JoinSet;

/// How many workers stay without a job. Each holds about 4 KB.
const MAX_IDLE: usize = 128;

pub(super) trait Job: Send + 'static {
    fn run(self) -> impl Future<Output = ()> + Send;
}

/// Each job has a worker of its own, so none waits for another. Dropping this cancels the jobs.
pub(super) struct Workers<J> {
    tasks: JoinSet<()>,
    queue: Arc<Queue<J>>,
    /// The jobs that have been started, less those that have been seen to end.
    busy: usize,
}

struct Queue<J> {
    jobs: Mutex<VecDeque<J>>,
    /// Has a permit for each of `jobs`.
    filled: Semaphore,
    /// How many workers there are beyond one for each job.
    idle: AtomicUsize,
    /// How many jobs have ended since the last look.
    ended: AtomicUsize,
    has_ended: Notify,
}

impl<J: Job> Workers<J> {
    pub(super) fn new() -> Self {
        let queue = Arc::new(Queue {
            jobs: Mutex::default(),
            filled: Semaphore::new(0),
            idle: AtomicUsize::new(0),
            ended: AtomicUsize::new(0),
            has_ended: Notify::new(),
        });
        let (tasks, busy) = (JoinSet::new(), 0);
        Self { tasks, queue, busy }
    }

    pub(super) fn start(&mut self, job: J) {
        self.queue.jobs.lock().push_back(job);
        self.queue.filled.add_permits(1);
        self.busy += 1;
        if !self.queue.change_idle(|idle| idle.checked_sub(1)) {
            while self.tasks.try_join_next().is_some() {}
            // Boxed, so that a worker which has left holds little until it is joined.
            self.tasks.spawn(Box::pin(Arc::clone(&self.queue).work()));
        }
    }

    pub(super) fn busy(&self) -> usize {
        self.busy
    }

    /// Takes note of the jobs that have ended, and says whether any have.
    pub(super) fn note_ended(&mut self) -> bool {
        let ended = self.queue.ended.swap(0, Ordering::Acquire);
        self.busy -= ended;
        ended > 0
    }

    /// Waits for a job to end, if any is busy, and says whether one has.
    pub(super) async fn next_ended(&mut self) -> bool {
        while self.busy > 0 {
            if self.note_ended() {
                return true;
            }
            self.queue.has_ended.notified().await;
        }
        false
    }
}

impl<J: Job> Queue<J> {
    async fn work(self: Arc<Self>) {
        while let Ok(permit) = self.filled.acquire().await {
            permit.forget();
            let run = pin!(async {
                let job = self.jobs.lock().pop_front()?;
                job.run().await;
                Some(())
            });
            // A job that panics must still be counted, or the stream would wait for it for ever.
            drop(AssertUnwindSafe(run).catch_unwind().await);
            let stays = self.change_idle(|idle| (idle < MAX_IDLE).then_some(idle + 1));
            self.ended.fetch_add(1, Ordering::Release);
            self.has_ended.notify_one();
            if !stays {
                break;
            }
        }
    }

    fn change_idle(&self, change: impl Fn(usize) -> Option<usize>) -> bool {
        let order = Ordering::Relaxed;
        self.idle.fetch_update(order, order, change).is_ok()
    }
}

#[cfg(test)]
mod tests {
    use futures_util::future::BoxFuture;
    use tokio::sync::Barrier;

    use super::*;

    impl Job for BoxFuture<'static, ()> {
        async fn run(self) {
            self.await;
        }
    }

    #[tokio::test(flavor = "multi_thread")]
    async fn no_job_waits_for_another_and_a_few_workers_stay_even_after_a_panic() {
        let mut workers = Workers::new();
        for (round, jobs) in [8, 8, 8, 3 * MAX_IDLE, 3 * MAX_IDLE]
            .into_iter()
            .enumerate()
        {
            let together = Arc::new(Barrier::new(jobs));
            for _ in 0..jobs {
                let together = Arc::clone(&together);
                let job = async move {
                    let is_leader = together.wait().await.is_leader();
                    assert!(round != 1 || !is_leader, "a job panics");
                };
                workers.start(job.boxed());
            }
            while workers.next_ended().await {}
            while workers.tasks.len() > MAX_IDLE {
                workers.tasks.join_next().await;
            }
            assert_eq!(
                (workers.busy(), workers.tasks.len()),
                (0, jobs.min(MAX_IDLE))
            );
        }
    }
}
