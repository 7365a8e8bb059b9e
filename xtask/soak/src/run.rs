//! The course of a run: warm-up, rest, load, rest, SIGTERM.

use std::cell::{Cell, RefCell};
use std::fs::File;
use std::io::Write;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use fastrand::Rng;
use futures_util::future::{join_all, try_join_all};
use parking_lot::Mutex;
use tokio::time::{MissedTickBehavior, interval, sleep};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use toolrack_testkit::vendor::{MockVendor, Wire};

use crate::calls::{Call, Kind, MIX};
use crate::chaos::{self, Incident};
use crate::client::Client;
use crate::config::Config;
use crate::folder::Folder;
use crate::gateway::Gateway;
use crate::login::log_in;
use crate::questions::Reply;
use crate::records::Records;
use crate::reload::Change;
use crate::scene::Scene;
use crate::tally::Outcome;
use crate::upstream::{self, LOGIN};
use crate::usage::{self, RESOURCES, Readings, Usage};
use crate::verdict::Evidence;
use crate::{Options, agents};

/// Long enough for idle connections to close, and for a replaced child to be killed.
const REST_SECONDS: usize = 12;
/// The fewest requests that are sent at each tick.
const MIN_BATCH: u32 = 5;

/// A stretch of load, which lasts until it has had both its time and its calls.
pub(crate) struct Stretch {
    began: Instant,
    pub(crate) length: Duration,
    /// Counted from the start of the run.
    calls: u64,
}

impl Stretch {
    /// From now until so many fifths of the load are done, of which `spent` has passed.
    fn until(fifths: u32, options: &Options, spent: Duration) -> Self {
        let by_calls = options.calls.map(|calls| calls / u64::from(options.rate));
        let whole = Duration::from_secs(by_calls.unwrap_or(options.seconds));
        Self {
            began: Instant::now(),
            length: (whole * fifths / 5).saturating_sub(spent),
            calls: options.calls.unwrap_or_default() * u64::from(fifths) / 5,
        }
    }

    pub(crate) fn is_over(&self, scene: &Scene) -> bool {
        self.began.elapsed() >= self.length && scene.tally.lock().calls >= self.calls
    }
}

struct Run {
    scene: Arc<Scene>,
    gateway: Gateway,
    rate: u32,
    began: Instant,
    minutes_reported: Cell<u64>,
    csv: File,
    records: RefCell<Records>,
}

pub(crate) async fn soak(options: &Options, folder: &Arc<Folder>) -> Result<Evidence> {
    let mut run = Run::start(options, folder).await?;
    let mut random = Rng::with_seed(options.seed);

    let warm_up = Stretch::until(1, options, Duration::ZERO);
    let (mut incidents, _) = run.load(&warm_up, &mut random).await?;
    let spent = warm_up.began.elapsed();
    let first_rest = run.rest().await?;
    let remainder = Stretch::until(5, options, spent);
    let (more, load) = run.load(&remainder, &mut random).await?;
    incidents.extend(more);
    let last_rest = run.rest().await?;
    run.abandon_questions(&mut random).await;

    let exit = run.gateway.terminate().await;
    let login = run.scene.upstreams.iter().find(|it| it.name == LOGIN);
    let issuer = login.context("no log-in")?.issuer()?;
    Ok(Evidence {
        left_behind: run.left_behind(folder).await,
        tally: std::mem::take(&mut run.scene.tally.lock()),
        records: run
            .records
            .take()
            .finish(&run.scene.upstreams, &folder.audit())?,
        readings: Readings {
            first_rest,
            load,
            last_rest,
        },
        refresh_tokens: std::mem::take(&mut issuer.refresh_tokens.lock()),
        panics: run.gateway.log.borrow().panics.clone(),
        rate: options.rate,
        incidents,
        exit,
    })
}

impl Run {
    async fn start(options: &Options, folder: &Arc<Folder>) -> Result<Self> {
        let upstreams = upstream::start_all(folder).await?;
        let vendor = MockVendor::listen(Wire::OpenAi, []).await?;
        let config = Config {
            vendor_url: vendor.url().into(),
            ..Config::default()
        };
        config.save(folder, &upstreams)?;
        log_in(folder).await?;
        let gateway = Gateway::start(folder).await?;
        let mut csv = File::create(options.out.join("usage.csv"))?;
        writeln!(csv, "second,{}", RESOURCES.map(|it| it.name).join(","))?;
        let scene = Arc::new(Scene {
            folder: Arc::clone(folder),
            config: config.into(),
            client: Client::connect(&gateway.address).await?,
            upstreams,
            vendor,
            vendor_is_out_of_step: AtomicBool::new(false),
            tally: Mutex::default(),
            numbers: AtomicU64::new(0),
        });
        Ok(Self {
            scene,
            gateway,
            rate: options.rate,
            began: Instant::now(),
            minutes_reported: Cell::new(0),
            csv,
            records: RefCell::default(),
        })
    }

    /// Load and faults. It returns when the last request has ended.
    async fn load(
        &self,
        stretch: &Stretch,
        random: &mut Rng,
    ) -> Result<(Vec<Incident>, Vec<Usage>)> {
        let (scene, stop) = (&self.scene, CancellationToken::new());
        let lanes = scene
            .upstreams
            .iter()
            .zip(random.usize(..Change::ALL.len())..);
        let harass = |(it, lane)| chaos::harass(scene, it, lane, random.fork(), stretch);
        let faults = try_join_all(lanes.map(harass));
        let faults = async {
            let incidents = faults.await?;
            stop.cancel();
            Ok(incidents.concat())
        };
        let readings = async {
            let mut readings = Vec::new();
            while !stop.is_cancelled() {
                readings.push(self.read_usage().await?);
                self.records.borrow_mut().rotate(&scene.folder.audit())?;
            }
            anyhow::Ok(readings)
        };
        let clients = async {
            tokio::join!(
                self.keep_calling(random.fork(), &stop),
                agents::keep_running(scene, random.fork(), &stop)
            );
            Ok(())
        };
        let (incidents, readings, ()) = tokio::try_join!(faults, readings, clients)?;
        Ok((incidents, readings))
    }

    /// Keeps its pace while a fault holds up one upstream's calls, as independent clients would. It slows
    /// down for a gateway that is short of CPU, whose queue would otherwise grow without end.
    async fn keep_calling(&self, mut random: Rng, stop: &CancellationToken) {
        let (upstreams, batch) = (&self.scene.upstreams, MIN_BATCH.max(self.rate / 100));
        let mut ticks = interval(Duration::from_secs(batch.into()) / self.rate);
        ticks.set_missed_tick_behavior(MissedTickBehavior::Skip);
        let shares = MIX.map(|(kind, share)| vec![kind; share as usize]);
        let (mut hundred, calls) = (shares.concat(), TaskTracker::new());
        while !stop.is_cancelled() {
            random.shuffle(&mut hundred);
            for batch in hundred.chunks(batch as usize) {
                ticks.tick().await;
                self.wait_for_gateway().await;
                for &kind in batch {
                    let suited = (0..upstreams.len()).filter(|&it| kind.suits(&upstreams[it]));
                    if let Some(index) = random.choice(Vec::from_iter(suited))
                        && let call = Call::new(kind, &upstreams[index], &mut random)
                        && let Ok(place) = Arc::clone(&upstreams[index].room).try_acquire_owned()
                    {
                        let scene = Arc::clone(&self.scene);
                        calls.spawn(async move {
                            call.make(&scene, &scene.upstreams[index]).await;
                            drop(place);
                        });
                    }
                }
            }
        }
        calls.close();
        calls.wait().await;
    }

    /// Leaves calls of 2026-07-28 waiting for their next round, for SIGTERM to end.
    async fn abandon_questions(&self, random: &mut Rng) {
        let (scene, kind) = (&self.scene, Kind::Ask(Reply::Vanish));
        let suited = scene.upstreams.iter().filter(|it| kind.suits(it));
        let calls = suited.map(|upstream| {
            let mut call = Call::new(kind, upstream, random);
            call.is_modern = true;
            call.make(scene, upstream)
        });
        join_all(calls).await;
    }

    async fn wait_for_gateway(&self) {
        let began = Instant::now();
        let probe = async { self.scene.client.probe().await.map(|()| Outcome::Expected) };
        let outcome = Outcome::of(probe).await;
        if outcome != Outcome::Expected {
            let mut tally = self.scene.tally.lock();
            tally.add("Probe", &outcome, began.elapsed(), false);
        }
    }

    async fn rest(&self) -> Result<Vec<Usage>> {
        let mut readings = Vec::new();
        while readings.len() < REST_SECONDS {
            readings.push(self.read_usage().await?);
        }
        Ok(readings)
    }

    async fn read_usage(&self) -> Result<Usage> {
        let usage = usage::read(&self.gateway, &self.scene.upstreams).await?;
        let second = self.began.elapsed().as_secs();
        let values = usage.map(|value| value.to_string()).join(",");
        writeln!(&self.csv, "{second},{values}")?;
        if self.minutes_reported.replace(second / 60) < second / 60 {
            println!("{second} s: {} calls", self.scene.tally.lock().calls);
        }
        Ok(usage)
    }

    /// The gateway and its descendants, if any outlive it by more than a SIGKILL takes to land.
    async fn left_behind(&self, folder: &Folder) -> Vec<String> {
        sleep(Duration::from_secs(1)).await;
        let upstreams = &self.scene.upstreams;
        (folder.processes().iter())
            .filter(|process| !upstreams.iter().any(|it| !it.is_stdio() && it.is(process)))
            .map(|process| format!("{} {}", process.id, process.command.join(" ")))
            .collect()
    }
}
