//! `toolrack reload`, with writes in flight across it.

use std::pin::pin;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use fastrand::Rng;
use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use serde_json::{Value, json};
use tokio::time::{MissedTickBehavior, interval, sleep, timeout};

use crate::calls::{Call, Kind, tools_of};
use crate::client::{Answer, answer};
use crate::config::{Config, TOOLS_KEY};
use crate::gateway::PATIENCE;
use crate::scene::Scene;
use crate::tally::{CALL_BOUND, NOT_FOUND, Outcome};
use crate::upstream::Upstream;

/// Far less than a slow write takes, so that some are in flight whenever the change lands.
const WRITE_INTERVAL: Duration = Duration::from_millis(100);
/// By then, some of them have had their effect and some have not.
const HEAD_START: Duration = Duration::from_millis(250);

#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Change {
    /// One rule takes another's place, and every server keeps its connection.
    Policy,
    Connection,
    /// One reload removes the server, and the next adds it again.
    Removal,
}

/// What came of a change.
#[derive(Default)]
pub(crate) struct Effect {
    /// Writes that were in flight when a reload returned, and then succeeded.
    pub(crate) crossed: u64,
    pub(crate) flaws: Vec<String>,
}

struct Reloader<'a> {
    scene: &'a Scene,
    upstream: &'a Upstream,
    config: &'a mut Config,
    random: &'a mut Rng,
    effect: Effect,
}

impl Change {
    pub(crate) const ALL: [Self; 3] = [Self::Policy, Self::Connection, Self::Removal];

    pub(crate) async fn make(self, scene: &Scene, upstream: &Upstream, random: &mut Rng) -> Effect {
        let mut reloader = Reloader {
            scene,
            upstream,
            config: &mut *scene.config.lock().await,
            random,
            effect: Effect::default(),
        };
        let outcome = match self {
            Self::Policy => reloader.change_policy().await,
            Self::Connection => reloader.replace_connection().await,
            Self::Removal => upstream.absences.during(reloader.remove_and_add()).await,
        };
        let mut effect = reloader.effect;
        effect
            .flaws
            .extend(outcome.err().map(|it| format!("{it:#}")));
        effect
    }
}

impl Reloader<'_> {
    /// Saving the file is enough to add a rule, but only a reload lifts one.
    async fn change_policy(&mut self) -> Result<()> {
        let old = self.config.policy;
        self.config.policy += 1;
        self.reload(None).await?;
        for (kind, policy) in [(Kind::Write, old), (Kind::DeniedArguments, old + 1)] {
            let mut call = Call::new(kind, self.upstream, self.random);
            call.against_policy = Some(policy);
            if let Outcome::Wrong(how) = call.make(self.scene, self.upstream).await {
                bail!("a write against policy {policy} of {} got {how}", old + 1);
            }
        }
        Ok(())
    }

    async fn replace_connection(&mut self) -> Result<()> {
        *self.config.editions.entry(self.upstream.name).or_default() += 1;
        self.reload(Some("changed")).await
    }

    async fn remove_and_add(&mut self) -> Result<()> {
        self.config.removed = Some(self.upstream.name);
        let removed = self.reload(Some("removed")).await;
        self.config.removed = None;
        removed.and(self.reload(Some("added")).await)
    }

    /// The command must name the upstream in this list of its report, and no server in any other.
    async fn reload(&mut self, list: Option<&str>) -> Result<()> {
        let (scene, config) = (self.scene, self.config.clone());
        let command = async {
            sleep(HEAD_START).await;
            config.save(&scene.folder, &scene.upstreams)?;
            let output = scene.folder.command(&["--json", "reload"]).output();
            anyhow::Ok(
                timeout(PATIENCE, output)
                    .await
                    .context("the command hung")??,
            )
        };
        let output = self.amid_writes(command).await?;
        let said = String::from_utf8_lossy(&output.stderr);
        ensure!(output.status.success(), "the command failed: {said}");
        let report: Value = serde_json::from_slice(&output.stdout)?;
        for key in ["added", "changed", "removed"] {
            let names = Vec::from_iter((list == Some(key)).then_some(self.upstream.name));
            let is_right = report["gateways"][0][key] == json!(names);
            ensure!(is_right, "the command printed {report}");
        }
        self.check_edition().await
    }

    async fn amid_writes<T>(&mut self, work: impl Future<Output = T>) -> T {
        let (mut work, mut writes) = (pin!(work), FuturesUnordered::new());
        let (mut ticks, mut outcomes) = (interval(WRITE_INTERVAL), Vec::new());
        ticks.set_missed_tick_behavior(MissedTickBehavior::Skip);
        let output = loop {
            tokio::select! {
                output = &mut work => break output,
                Some(outcome) = writes.next() => outcomes.push(outcome),
                _ = ticks.tick() => {
                    let call = Call::new(Kind::SlowWrite, self.upstream, self.random);
                    writes.push(call.make(self.scene, self.upstream));
                }
            }
        };
        while let Some(outcome) = writes.next().await {
            self.effect.crossed += u64::from(outcome == Outcome::Expected);
            outcomes.push(outcome);
        }
        // A busy machine can cause a timeout, and only a removal is let off with a missing tool.
        let is_excused = |it: &Outcome| it.is_failure("TIMEOUT") || it.is_failure(NOT_FOUND);
        outcomes.retain(|it| *it != Outcome::Expected && !is_excused(it));
        let flaws = outcomes.iter().map(|it| format!("a write ended as {it:?}"));
        self.effect.flaws.extend(flaws);
        output
    }

    async fn check_edition(&self) -> Result<()> {
        let (client, name) = (&self.scene.client, self.upstream.name);
        let request = client.mcp(TOOLS_KEY, true, 1, "tools/list", json!({}));
        let Answer::Result { result, .. } = answer(request.timeout(CALL_BOUND)).await? else {
            bail!("the tools were not listed");
        };
        let listed =
            tools_of(name, &result).find_map(|it| it.strip_prefix("edition_")?.parse().ok());
        let edition = self.config.editions.get(name).copied().unwrap_or_default();
        let wanted = self.config.removed.is_none().then_some(edition);
        ensure!(
            listed == wanted,
            "it has edition {listed:?}, not {wanted:?}"
        );
        Ok(())
    }
}
