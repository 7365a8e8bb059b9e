//! What the gateway holds: memory, descriptors, threads, tasks and processes.

use std::time::Duration;

use anyhow::{Context, Result};

use crate::gateway::Gateway;
use crate::procfs;
use crate::upstream::Upstream;

pub(crate) struct Resource {
    pub(crate) name: &'static str,
    /// How much it may grow from the first rest to the last.
    pub(crate) slack_at_rest: u64,
    /// The same for its median under load, which depends on the calls in flight.
    pub(crate) slack_under_load: u64,
    pub(crate) is_memory: bool,
}

const fn count(name: &'static str, slack_at_rest: u64, slack_under_load: u64) -> Resource {
    Resource {
        name,
        slack_at_rest,
        slack_under_load,
        is_memory: false,
    }
}

const fn memory(name: &'static str, slack: u64) -> Resource {
    Resource {
        is_memory: true,
        ..count(name, slack, slack)
    }
}

pub(crate) const RESOURCES: [Resource; 6] = [
    memory("resident KiB", 8 << 10),
    memory("anonymous KiB", 8 << 10),
    count("descriptors", 8, 100),
    count("threads", 4, 6),
    count("tasks", 8, 150),
    count("child processes", 0, 2),
];

/// A reading of each of [`RESOURCES`].
pub(crate) type Usage = [u64; RESOURCES.len()];

/// One reading a second of each stretch of a run.
#[derive(Debug, Default)]
pub(crate) struct Readings {
    pub(crate) first_rest: Vec<Usage>,
    /// The load between the two rests.
    pub(crate) load: Vec<Usage>,
    pub(crate) last_rest: Vec<Usage>,
}

/// Waits for the gateway's next count of its tasks, which comes each second, and reads the rest.
pub(crate) async fn read(gateway: &Gateway, upstreams: &[Upstream]) -> Result<Usage> {
    let (id, mut log) = (gateway.id, gateway.log.clone());
    log.mark_unchanged();
    let counted = tokio::time::timeout(Duration::from_secs(30), log.changed()).await;
    (counted.context("the gateway has stopped logging")?).context("the gateway has exited")?;
    let tasks = log.borrow().tasks.context("no count of tasks")?;
    // A zombie is known only by its parent, and an orphan only by its command.
    let children = procfs::processes().into_iter().filter(|process| {
        process.parent == id || upstreams.iter().any(|it| it.is_stdio() && it.is(process))
    });
    Ok([
        procfs::status(id, "VmRSS:")?,
        procfs::status(id, "RssAnon:")?,
        procfs::descriptors(id)?,
        procfs::status(id, "Threads:")?,
        tasks,
        children.count() as u64,
    ])
}

impl Readings {
    /// A resource in the first rest, and in the last. For a count, that is the lowest reading. For
    /// memory it is the highest, since an idle process loses pages at unforeseeable moments.
    pub(crate) fn at_rest(&self, resource: usize) -> Option<(u64, u64)> {
        let level = |rest: &[Usage]| {
            let readings = rest.iter().map(|usage| usage[resource]);
            match RESOURCES[resource].is_memory {
                true => readings.max(),
                false => readings.min(),
            }
        };
        level(&self.first_rest).zip(level(&self.last_rest))
    }

    /// Its median in the first quarter of the load, and in the last. A quarter of under half a
    /// minute gives none, since a single stall can fill it.
    pub(crate) fn under_load(&self, resource: usize) -> Option<(u64, u64)> {
        let median = |window: &[Usage]| {
            let mut values = Vec::from_iter(window.iter().map(|usage| usage[resource]));
            values.sort_unstable();
            values[values.len() / 2]
        };
        let (load, quarter) = (&self.load, self.load.len() / 4);
        (quarter >= 30).then(|| {
            (
                median(&load[..quarter]),
                median(&load[load.len() - quarter..]),
            )
        })
    }

    pub(crate) fn peak(&self, resource: usize) -> Option<u64> {
        self.load.iter().map(|usage| usage[resource]).max()
    }
}
