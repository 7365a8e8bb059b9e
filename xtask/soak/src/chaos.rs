//! The faults. Each upstream gets one at a time, independently of the others.

use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use fastrand::Rng;
use futures_util::future::join_all;
use rustix::process::Signal;
use tokio::time::sleep;

use crate::calls::{Call, Kind};
use crate::issuer::TOKEN_LIFETIME;
use crate::run::Scene;
use crate::tally::Outcome;
use crate::upstream::{GUARDED, TIMEOUT, Upstream, WRITE_PAUSE};

/// How soon after a fault's end a call has to succeed.
pub(crate) const RECOVERY_BOUND: Duration = Duration::from_secs(30);
/// Writes that are sent just ahead of each fault, so that it meets some in flight.
const VOLLEY: usize = 6;

#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Fault {
    Kill,
    /// SIGSTOP for less than the gateway's timeout.
    Stall,
    /// SIGSTOP for so long that the gateway gives the server up.
    Freeze,
    RevokedTokens,
    /// The issuer is down until every token has expired.
    IssuerOutage,
}

/// One fault, and what came of it.
#[derive(Debug, Clone)]
pub(crate) struct Incident {
    pub(crate) fault: Fault,
    /// Calls that it failed or held up, or for revoked tokens, the 401s.
    pub(crate) felt: u64,
    pub(crate) upstream: &'static str,
    /// From its end to the next success.
    pub(crate) recovery: Option<Duration>,
}

/// Deals shuffled rounds of faults until `end`, and one whole round at the least.
pub(crate) async fn harass(
    scene: &Scene,
    upstream: &Upstream,
    mut random: Rng,
    end: Instant,
) -> Result<Vec<Incident>> {
    let mut round = match upstream.name {
        GUARDED => [Fault::Kill, Fault::RevokedTokens, Fault::IssuerOutage],
        _ => [Fault::Kill, Fault::Stall, Fault::Freeze],
    };
    let longest_calm = (end.saturating_duration_since(Instant::now()) / 12)
        .clamp(Duration::from_secs(1), Duration::from_secs(10));
    let mut incidents = Vec::new();
    loop {
        random.shuffle(&mut round);
        for fault in round {
            sleep(longest_calm.mul_f64(random.f64())).await;
            if incidents.len() >= round.len() && Instant::now() >= end {
                return Ok(incidents);
            }
            incidents.push(fault.strike(scene, upstream, random.fork()).await?);
        }
    }
}

impl Fault {
    pub(crate) const ALL: [Self; 5] = [
        Self::Kill,
        Self::Stall,
        Self::Freeze,
        Self::RevokedTokens,
        Self::IssuerOutage,
    ];

    async fn strike(self, scene: &Scene, upstream: &Upstream, mut random: Rng) -> Result<Incident> {
        let felt = match self {
            Self::RevokedTokens => &scene.issuer.refused,
            _ => &upstream.troubled,
        };
        let before = felt.load(Relaxed);
        upstream.next_epoch();
        let volley = (0..VOLLEY).map(|_| Call::new(Kind::Write, &mut random).make(scene, upstream));
        let (_, recovery) = tokio::join!(join_all(volley), async {
            sleep(WRITE_PAUSE.mul_f64(2.0 * random.f64())).await;
            self.inflict(scene, upstream, &mut random).await?;
            recover(scene, upstream, &mut random).await
        });
        upstream.next_epoch();
        Ok(Incident {
            fault: self,
            felt: felt.load(Relaxed) - before,
            upstream: upstream.name,
            recovery: recovery?,
        })
    }

    async fn inflict(self, scene: &Scene, upstream: &Upstream, random: &mut Rng) -> Result<()> {
        match self {
            Self::Kill => {
                hit(upstream, Signal::KILL).await?;
                if !upstream.is_stdio() {
                    sleep(Duration::from_millis(random.u64(..800))).await;
                    upstream.start().await?;
                }
            }
            Self::Stall | Self::Freeze => {
                let timeouts = match self {
                    Self::Stall => 0.4 + 0.4 * random.f64(),
                    _ => 2.2 + random.f64(),
                };
                hit(upstream, Signal::STOP).await?;
                sleep(TIMEOUT.mul_f64(timeouts)).await;
                // The gateway may have killed it by now.
                upstream.signal(Signal::CONT);
            }
            Self::RevokedTokens => scene.issuer.revoke_tokens(),
            Self::IssuerOutage => {
                scene.issuer.is_down.store(true, Relaxed);
                sleep(TOKEN_LIFETIME + Duration::from_secs(1)).await;
                scene.issuer.is_down.store(false, Relaxed);
            }
        }
        Ok(())
    }
}

/// The gateway may be between two children just now.
async fn hit(upstream: &Upstream, signal: Signal) -> Result<()> {
    let (began, name) = (Instant::now(), upstream.name);
    while !upstream.signal(signal) {
        ensure!(began.elapsed() < RECOVERY_BOUND, "`{name}` has no process");
        sleep(Duration::from_millis(100)).await;
    }
    Ok(())
}

async fn recover(scene: &Scene, upstream: &Upstream, random: &mut Rng) -> Result<Option<Duration>> {
    let began = Instant::now();
    while began.elapsed() < RECOVERY_BOUND {
        if Call::new(Kind::Write, random).make(scene, upstream).await == Outcome::Expected {
            return Ok(Some(began.elapsed()));
        }
        upstream.check_alive()?;
        sleep(Duration::from_millis(100)).await;
    }
    Ok(None)
}
