//! The course of a run: warm-up, rest, load, rest, SIGTERM.

use std::cell::Cell;
use std::fs::File;
use std::io::Write;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use fastrand::Rng;
use futures_util::future::try_join_all;
use parking_lot::Mutex;
use tokio::time::{MissedTickBehavior, interval, sleep};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use toolrack_testkit::vendor::{MockVendor, Wire};

use crate::calls::{Call, MIX};
use crate::chaos::{self, Incident};
use crate::client::Client;
use crate::folder::Folder;
use crate::gateway::{self, Gateway};
use crate::issuer::Issuer;
use crate::records::Records;
use crate::tally::{Outcome, Tally};
use crate::upstream::{self, GUARDED, Upstream};
use crate::usage::{self, RESOURCES, Readings, Usage};
use crate::verdict::Evidence;
use crate::{Options, agents};

/// Long enough for idle connections to close, and for a replaced child to be killed.
const REST_SECONDS: usize = 12;
/// How many requests are sent at each tick.
const BATCH: usize = 5;

/// What the clients and the faults share.
pub(crate) struct Scene {
    pub(crate) client: Client,
    pub(crate) upstreams: Vec<Upstream>,
    pub(crate) issuer: Arc<Issuer>,
    pub(crate) vendor: MockVendor,
    pub(crate) vendor_is_out_of_step: AtomicBool,
    pub(crate) tally: Mutex<Tally>,
    numbers: AtomicU64,
}

impl Scene {
    pub(crate) fn next_number(&self) -> u64 {
        self.numbers.fetch_add(1, Relaxed)
    }
}

struct Run {
    scene: Arc<Scene>,
    gateway: Gateway,
    rate: u32,
    began: Instant,
    minutes_reported: Cell<u64>,
    csv: File,
}

pub(crate) async fn soak(options: &Options, folder: &Folder) -> Result<Evidence> {
    let mut run = Run::start(options, folder).await?;
    let mut random = Rng::with_seed(options.seed);
    let length = Duration::from_secs(options.seconds);

    let (mut incidents, _) = run.load(length / 5, &mut random).await?;
    let first_rest = run.rest().await?;
    let (more, load) = run.load(length - length / 5, &mut random).await?;
    incidents.extend(more);
    let last_rest = run.rest().await?;

    let exit = run.gateway.terminate().await;
    Ok(Evidence {
        left_behind: run.left_behind(folder).await,
        tally: std::mem::take(&mut run.scene.tally.lock()),
        records: Records::read(&run.scene.upstreams, &folder.audit())?,
        readings: Readings {
            first_rest,
            load,
            last_rest,
        },
        tokens: run.scene.issuer.issued.load(Relaxed),
        panics: run.gateway.log.borrow().panics.clone(),
        incidents,
        exit,
    })
}

impl Run {
    async fn start(options: &Options, folder: &Folder) -> Result<Self> {
        let upstreams = upstream::start_all(folder).await?;
        let guarded = upstreams.iter().find(|it| it.name == GUARDED);
        let issuer = Issuer::guard(&guarded.context("nothing to guard")?.origin()?).await?;
        let vendor = MockVendor::listen(Wire::OpenAi, []).await?;
        let config = gateway::config(folder, &upstreams, &issuer, vendor.url())?;
        let gateway = Gateway::start(folder, &config).await?;
        let mut csv = File::create(options.out.join("usage.csv"))?;
        writeln!(csv, "second,{}", RESOURCES.map(|it| it.name).join(","))?;
        let scene = Arc::new(Scene {
            client: Client::new(&gateway.address)?,
            upstreams,
            issuer,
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
        })
    }

    /// Load and faults. It returns when the last request has ended.
    async fn load(
        &self,
        length: Duration,
        random: &mut Rng,
    ) -> Result<(Vec<Incident>, Vec<Usage>)> {
        let (scene, end, stop) = (
            &self.scene,
            Instant::now() + length,
            CancellationToken::new(),
        );
        let lanes = scene.upstreams.iter();
        let faults = try_join_all(lanes.map(|it| chaos::harass(scene, it, random.fork(), end)));
        let faults = async {
            let incidents = faults.await?;
            stop.cancel();
            Ok(incidents.concat())
        };
        let readings = async {
            let mut readings = Vec::new();
            while !stop.is_cancelled() {
                readings.push(self.read_usage().await?);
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

    /// Keeps its pace however many calls a fault holds up, as independent clients would. It slows
    /// down for a gateway that is short of CPU, whose queue would otherwise grow without end.
    async fn keep_calling(&self, mut random: Rng, stop: &CancellationToken) {
        let mut ticks = interval(Duration::from_secs(BATCH as u64) / self.rate);
        ticks.set_missed_tick_behavior(MissedTickBehavior::Skip);
        let shares = MIX.map(|(kind, share)| vec![kind; share as usize]);
        let (mut hundred, calls) = (shares.concat(), TaskTracker::new());
        while !stop.is_cancelled() {
            random.shuffle(&mut hundred);
            for batch in hundred.chunks(BATCH) {
                ticks.tick().await;
                self.wait_for_gateway().await;
                for &kind in batch {
                    let (call, scene) = (Call::new(kind, &mut random), Arc::clone(&self.scene));
                    let upstream = random.usize(..scene.upstreams.len());
                    calls.spawn(async move { call.make(&scene, &scene.upstreams[upstream]).await });
                }
            }
        }
        calls.close();
        calls.wait().await;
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
            println!("{second} s: {} requests", self.scene.tally.lock().sent());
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
