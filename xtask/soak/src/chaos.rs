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
use crate::login::log_in;
use crate::reload::{Change, Effect};
use crate::run::Stretch;
use crate::scene::Scene;
use crate::tally::{LOGIN_REQUIRED, Outcome};
use crate::upstream::{LOGIN, OAUTH2, TIMEOUT, Upstream, WRITE_PAUSE};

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
    /// The refresh token stops working, and the access token runs out.
    ExpiredLogin,
    /// Both stop working at once.
    RevokedLogin,
    Reload(Change),
}

/// One fault, and what came of it.
#[derive(Debug, Clone)]
pub(crate) struct Incident {
    pub(crate) fault: Fault,
    /// Calls that it failed or held up, or for revoked tokens, the 401s. For a reload, the writes
    /// that crossed it.
    pub(crate) felt: u64,
    pub(crate) upstream: &'static str,
    /// From its end to the next success.
    pub(crate) recovery: Option<Duration>,
    /// What the gateway should have done about it, and did not.
    pub(crate) flaws: Vec<String>,
}

/// Deals shuffled rounds of faults until the stretch is over, and one whole round at the least. Each
/// round has one reload, whose kind differs from lane to lane and from round to round.
pub(crate) async fn harass(
    scene: &Scene,
    upstream: &Upstream,
    lane: usize,
    mut random: Rng,
    stretch: &Stretch,
) -> Result<Vec<Incident>> {
    use Fault::{ExpiredLogin, Freeze, IssuerOutage, Kill, RevokedLogin, RevokedTokens, Stall};
    let longest_calm = (stretch.length / 12).clamp(Duration::from_secs(1), Duration::from_secs(10));
    let mut incidents = Vec::new();
    for turn in 0.. {
        let mut round = match upstream.name {
            OAUTH2 => vec![Kill, RevokedTokens, IssuerOutage],
            // Any more would draw out a short run.
            LOGIN if turn == 0 => vec![RevokedTokens, ExpiredLogin, RevokedLogin],
            LOGIN => vec![
                Kill,
                RevokedTokens,
                IssuerOutage,
                ExpiredLogin,
                RevokedLogin,
            ],
            _ => vec![Kill, Stall, Freeze],
        };
        round.push(Fault::Reload(
            Change::ALL[(lane + turn) % Change::ALL.len()],
        ));
        random.shuffle(&mut round);
        for fault in round {
            sleep(longest_calm.mul_f64(random.f64())).await;
            if turn > 0 && stretch.is_over(scene) {
                return Ok(incidents);
            }
            incidents.push(fault.strike(scene, upstream, random.fork()).await?);
        }
    }
    Ok(incidents)
}

impl Fault {
    pub(crate) const ALL: [Self; 10] = [
        Self::Kill,
        Self::Stall,
        Self::Freeze,
        Self::RevokedTokens,
        Self::IssuerOutage,
        Self::ExpiredLogin,
        Self::RevokedLogin,
        Self::Reload(Change::Policy),
        Self::Reload(Change::Connection),
        Self::Reload(Change::Removal),
    ];

    async fn strike(self, scene: &Scene, upstream: &Upstream, mut random: Rng) -> Result<Incident> {
        let counter = match self {
            Self::RevokedTokens => &upstream.issuer()?.refused,
            _ => &upstream.troubled,
        };
        let before = counter.load(Relaxed);
        let volley = [(); VOLLEY].map(|()| Call::new(Kind::Write, upstream, &mut random));
        let volley = join_all(volley.map(|call| call.make(scene, upstream)));
        let course = async {
            sleep(WRITE_PAUSE.mul_f64(2.0 * random.f64())).await;
            let effect = self.inflict(scene, upstream, &mut random).await?;
            let is_back = |it: &Outcome| *it == Outcome::Expected;
            anyhow::Ok((
                effect,
                write_until(is_back, scene, upstream, &mut random).await?,
            ))
        };
        let both = async { tokio::join!(volley, course).1 };
        let (effect, recovery) = match self {
            // A reload excuses no failure.
            Self::Reload(_) => both.await,
            // Revoking tokens can cost a call both its tries, which also gives LOGIN_REQUIRED.
            Self::ExpiredLogin | Self::RevokedLogin | Self::RevokedTokens => {
                upstream.absences.during(both).await
            }
            _ => upstream.faults.during(both).await,
        }?;
        Ok(Incident {
            fault: self,
            felt: match self {
                Self::Reload(_) => effect.crossed,
                _ => counter.load(Relaxed) - before,
            },
            upstream: upstream.name,
            recovery,
            flaws: effect.flaws,
        })
    }

    async fn inflict(self, scene: &Scene, upstream: &Upstream, random: &mut Rng) -> Result<Effect> {
        let mut effect = Effect::default();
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
            Self::RevokedTokens => upstream.issuer()?.revoke_tokens(),
            Self::IssuerOutage => {
                upstream.issuer()?.is_down.store(true, Relaxed);
                sleep(TOKEN_LIFETIME + Duration::from_secs(1)).await;
                upstream.issuer()?.is_down.store(false, Relaxed);
            }
            Self::ExpiredLogin | Self::RevokedLogin => {
                upstream.issuer()?.refresh_tokens.lock().live = None;
                if self == Self::RevokedLogin {
                    upstream.issuer()?.revoke_tokens();
                }
                let is_told = |it: &Outcome| it.is_failure(LOGIN_REQUIRED);
                if write_until(is_told, scene, upstream, random)
                    .await?
                    .is_none()
                {
                    effect.flaws.push(format!("no write got {LOGIN_REQUIRED}"));
                }
                sleep(Duration::from_millis(random.u64(..800))).await;
                log_in(&scene.folder).await?;
            }
            Self::Reload(change) => effect = change.make(scene, upstream, random).await,
        }
        Ok(effect)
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

/// How long it took for a write to end as wanted, if one did in time.
async fn write_until(
    is_wanted: impl Fn(&Outcome) -> bool,
    scene: &Scene,
    upstream: &Upstream,
    random: &mut Rng,
) -> Result<Option<Duration>> {
    let began = Instant::now();
    while began.elapsed() < RECOVERY_BOUND {
        let call = Call::new(Kind::Write, upstream, random);
        if is_wanted(&call.make(scene, upstream).await) {
            return Ok(Some(began.elapsed()));
        }
        upstream.check_alive()?;
        sleep(Duration::from_millis(100)).await;
    }
    Ok(None)
}
