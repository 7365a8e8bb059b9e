//! The MCP requests of the mix, and how each should end.

use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use anyhow::Result;
use fastrand::Rng;
use serde_json::{Value, json};
use tokio::io::AsyncWriteExt;
use tokio::net::TcpStream;
use tokio::time::{sleep, timeout};

use crate::client::{Answer, LEGACY, MODERN, answer};
use crate::config::TOOLS_KEY;
use crate::questions::Reply;
use crate::scene::Scene;
use crate::tally::{Claim, NOT_FOUND, Outcome};
use crate::upstream::{LARGE_BYTES, PROGRESS_REPORTS, TOOLS_ALLOWED, Upstream, WRITE_PAUSE};

/// A call that takes this long was held up by something.
const SLOW: Duration = Duration::from_millis(500);

#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Kind {
    Echo,
    Write,
    /// It is sent across a reload.
    SlowWrite,
    Ask(Reply),
    Progress,
    Large,
    List,
    Hang,
    DeniedTool,
    DeniedArguments,
    WrongKey,
    DroppedWrite,
    DroppedProgress,
    DroppedHang,
    DroppedUpload,
    DroppedSubscription,
}

/// Each kind's share, in percent.
pub(crate) const MIX: [(Kind, u32); 18] = [
    (Kind::Echo, 18),
    (Kind::Write, 30),
    (Kind::Ask(Reply::Accept), 5),
    (Kind::Ask(Reply::Decline), 4),
    (Kind::Ask(Reply::Late), 2),
    (Kind::Ask(Reply::Vanish), 1),
    (Kind::Progress, 8),
    (Kind::Large, 3),
    (Kind::List, 5),
    (Kind::Hang, 2),
    (Kind::DeniedTool, 2),
    (Kind::DeniedArguments, 2),
    (Kind::WrongKey, 2),
    (Kind::DroppedWrite, 6),
    (Kind::DroppedProgress, 3),
    (Kind::DroppedHang, 3),
    (Kind::DroppedUpload, 2),
    (Kind::DroppedSubscription, 2),
];

/// One request, with all that the seed decides about it.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Call {
    kind: Kind,
    pub(crate) is_modern: bool,
    /// How long a client that vanishes stays.
    stay: Duration,
    /// The edition of the policy that would deny it.
    pub(crate) against_policy: Option<u64>,
}

impl Call {
    pub(crate) fn new(kind: Kind, upstream: &Upstream, random: &mut Rng) -> Self {
        let is_modern = match kind {
            Kind::DroppedSubscription => true,
            // Its call would be kept for ten minutes, and look like a leak.
            Kind::Ask(Reply::Vanish) => false,
            // In a session, it could rightly get a question of the session's other calls.
            Kind::Ask(_) if !upstream.names_its_calls() => true,
            _ => random.bool(),
        };
        Self {
            kind,
            is_modern,
            stay: WRITE_PAUSE.mul_f64(2.5 * random.f64()),
            against_policy: None,
        }
    }

    /// Makes the call and tallies it.
    pub(crate) async fn make(self, scene: &Scene, upstream: &Upstream) -> Outcome {
        let (n, began) = (scene.next_number(), Instant::now());
        let request = self.send(scene, upstream, n);
        let outcome = scene.observe(&self.name(), upstream, request).await;
        let is_slow_by_nature = matches!(self.kind, Kind::Hang | Kind::Ask(Reply::Late));
        let is_held_up = began.elapsed() > SLOW && !is_slow_by_nature;
        let is_troubled = outcome != Outcome::Expected || is_held_up;
        upstream.troubled.fetch_add(is_troubled.into(), Relaxed);

        let mut tally = scene.tally.lock();
        let expected = match self.kind {
            Kind::List | Kind::DroppedUpload | Kind::DroppedSubscription => return outcome,
            Kind::Write | Kind::SlowWrite | Kind::Ask(Reply::Accept) => Some(Claim::Ran),
            Kind::DroppedWrite => Some(Claim::Unknown),
            Kind::DeniedTool | Kind::DeniedArguments | Kind::WrongKey | Kind::Ask(_) => {
                Some(Claim::NotRun)
            }
            _ => None,
        };
        tally.calls += 1;
        tally
            .claims
            .extend(expected.map(|it| (n, outcome.claim(it))));
        outcome
    }

    /// Its row in the report. Each row has to succeed at least once.
    fn name(self) -> String {
        let revision = if self.is_modern { MODERN } else { LEGACY };
        match self.kind {
            Kind::Ask(Reply::Accept) => format!("Ask(Accept) {revision}"),
            kind => format!("{kind:?}"),
        }
    }

    async fn send(self, scene: &Scene, upstream: &Upstream, n: u64) -> Result<Outcome> {
        let key = match self.kind {
            Kind::WrongKey => "not-a-key",
            _ => TOOLS_KEY,
        };
        let (method, params) = self.request(upstream, n);
        if let Kind::Ask(reply) = self.kind {
            return (reply.converse(&scene.client, upstream, self.is_modern, n, params)).await;
        }
        let request = scene.client.mcp(key, self.is_modern, 1, method, params);
        let answer = match self.kind {
            Kind::DroppedUpload => return self.drop_upload(&scene.client.address).await,
            Kind::DroppedSubscription => {
                let mut response = request.send().await?.error_for_status()?;
                let first = response.chunk().await?.unwrap_or_default();
                sleep(self.stay).await;
                let first = String::from_utf8_lossy(&first);
                return Ok(match first.contains("subscriptions/acknowledged") {
                    true => Outcome::Expected,
                    false => Outcome::Wrong(format!("{first:.200}")),
                });
            }
            Kind::DroppedWrite | Kind::DroppedProgress | Kind::DroppedHang => {
                match timeout(self.stay, answer(request)).await {
                    Ok(answer) => answer?,
                    Err(_) => return Ok(Outcome::Expected),
                }
            }
            _ => answer(request).await?,
        };
        Ok(self.kind.judge(&answer, n, upstream.name))
    }

    fn request(self, upstream: &Upstream, n: u64) -> (&'static str, Value) {
        let mut params = json!({"arguments": {"n": n}, "_meta": {"progressToken": n}});
        let tool = match self.kind {
            Kind::List => return ("tools/list", json!({})),
            Kind::DroppedSubscription => {
                let params = json!({"notifications": {"toolsListChanged": true}});
                return ("subscriptions/listen", params);
            }
            Kind::Echo | Kind::DroppedUpload => "echo",
            Kind::Write | Kind::DroppedWrite | Kind::WrongKey | Kind::DeniedArguments => "write",
            Kind::SlowWrite => "slow_write",
            Kind::Ask(_) => "ask",
            Kind::Progress | Kind::DroppedProgress => "progress",
            Kind::Large => "large",
            Kind::Hang | Kind::DroppedHang => "hang",
            Kind::DeniedTool => "forbidden",
        };
        if let Some(edition) = self.against_policy {
            params["arguments"][format!("policy_{edition}")] = json!(true);
        } else if self.kind == Kind::DeniedArguments {
            params["arguments"]["against_the_rule"] = json!(true);
        }
        params["name"] = json!(format!("{}__{tool}", upstream.name));
        ("tools/call", params)
    }

    async fn drop_upload(self, address: &str) -> Result<Outcome> {
        let mut stream = TcpStream::connect(address).await?;
        let start = format!(
            "POST /mcp HTTP/1.1\r\nhost: {address}\r\nauthorization: Bearer {TOOLS_KEY}\r\n\
             content-type: application/json\r\ncontent-length: 1000\r\n\r\n{{\"jsonrpc\":"
        );
        stream.write_all(start.as_bytes()).await?;
        sleep(self.stay).await;
        Ok(Outcome::Expected)
    }
}

impl Kind {
    pub(crate) fn suits(self, upstream: &Upstream) -> bool {
        !matches!(self, Self::Ask(reply) if !reply.suits(upstream))
    }

    fn judge(self, answer: &Answer, n: u64, upstream: &str) -> Outcome {
        let is_expected = match (self, answer) {
            (Self::WrongKey, _) => *answer == Answer::Unauthorized,
            (Self::DeniedTool, _) => *answer == Answer::RpcError(-32602),
            (Self::DeniedArguments, Answer::Failure(code)) => code == "PERMISSION_DENIED",
            (Self::Hang, Answer::Failure(code)) if code == "TIMEOUT" => true,
            (_, Answer::Result { result, notices }) => {
                let is_own = result["structuredContent"]["n"] == n;
                match self {
                    Self::Echo | Self::Write | Self::SlowWrite | Self::DroppedWrite => is_own,
                    Self::Progress | Self::DroppedProgress => {
                        is_own && *notices == PROGRESS_REPORTS as usize
                    }
                    Self::Large => {
                        result["content"][0]["text"].as_str().map(str::len) == Some(LARGE_BYTES)
                    }
                    // They are listed while it is down too.
                    Self::List => match tools_of(upstream, result).count() {
                        0 => return Outcome::of_failure(NOT_FOUND),
                        count => count == TOOLS_ALLOWED,
                    },
                    _ => false,
                }
            }
            _ => return Outcome::of_unexpected(answer),
        };
        match is_expected {
            true => Outcome::Expected,
            false => Outcome::Wrong(format!("{:.200}", format!("{answer:?}"))),
        }
    }
}

/// The names of one upstream's tools in the result of `tools/list`.
pub(crate) fn tools_of<'a>(upstream: &str, list: &'a Value) -> impl Iterator<Item = &'a str> {
    let tools = list["tools"].as_array().into_iter().flatten();
    tools.filter_map(move |tool| {
        tool["name"]
            .as_str()?
            .strip_prefix(upstream)?
            .strip_prefix("__")
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn echo(n: u64, notices: usize) -> Answer {
        let result = json!({"structuredContent": {"n": n}});
        Answer::Result { result, notices }
    }

    #[test]
    fn an_answer_must_be_the_one_that_was_asked_for() {
        assert_eq!(Kind::Write.judge(&echo(7, 0), 7, "a"), Outcome::Expected);
        assert_eq!(Kind::Progress.judge(&echo(7, 3), 7, "a"), Outcome::Expected);
        for (kind, answer) in [
            (Kind::Write, echo(8, 0)),
            (Kind::Write, Answer::RpcError(-32602)),
            (Kind::Progress, echo(7, 2)),
            (Kind::Large, echo(7, 0)),
            (Kind::List, echo(7, 0)),
            (Kind::Hang, echo(7, 0)),
            (Kind::WrongKey, echo(7, 0)),
            (Kind::DeniedTool, echo(7, 0)),
            (Kind::DeniedArguments, Answer::Failure("TIMEOUT".into())),
        ] {
            let outcome = kind.judge(&answer, 7, "a").given_absence(false);
            assert!(matches!(outcome, Outcome::Wrong(_)), "{kind:?} {answer:?}");
        }
    }
}
