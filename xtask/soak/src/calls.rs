//! The MCP requests of the mix, and how each should end.

use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use anyhow::Result;
use fastrand::Rng;
use serde_json::{Value, json};
use tokio::io::AsyncWriteExt;
use tokio::net::TcpStream;
use tokio::time::{sleep, timeout};

use crate::client::{Answer, answer};
use crate::gateway::TOOLS_KEY;
use crate::run::Scene;
use crate::tally::{Claim, Outcome};
use crate::upstream::{LARGE_BYTES, PROGRESS_REPORTS, Upstream, WRITE_PAUSE};

/// A call that takes this long was held up by something.
const SLOW: Duration = Duration::from_millis(500);

#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Kind {
    Echo,
    Write,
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
pub(crate) const MIX: [(Kind, u32); 14] = [
    (Kind::Echo, 24),
    (Kind::Write, 36),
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
    is_modern: bool,
    /// How long a client that vanishes stays.
    stay: Duration,
}

impl Call {
    pub(crate) fn new(kind: Kind, random: &mut Rng) -> Self {
        Self {
            kind,
            is_modern: random.bool() || kind == Kind::DroppedSubscription,
            stay: WRITE_PAUSE.mul_f64(2.5 * random.f64()),
        }
    }

    /// Makes the call and tallies it.
    pub(crate) async fn make(self, scene: &Scene, upstream: &Upstream) -> Outcome {
        let (n, epoch, began) = (scene.next_number(), upstream.epoch(), Instant::now());
        let outcome = Outcome::of(self.send(scene, upstream, n)).await;
        let took = began.elapsed();
        let is_troubled = outcome != Outcome::Expected || (took > SLOW && self.kind != Kind::Hang);
        upstream.troubled.fetch_add(is_troubled.into(), Relaxed);

        let mut tally = scene.tally.lock();
        let was_calm = upstream.was_calm_since(epoch);
        tally.add(&format!("{:?}", self.kind), &outcome, took, was_calm);
        let expected = match self.kind {
            Kind::Write => Claim::Ran,
            Kind::DroppedWrite => Claim::Unknown,
            Kind::DeniedTool | Kind::DeniedArguments | Kind::WrongKey => Claim::NotRun,
            _ => return outcome,
        };
        tally.claims.insert(n, outcome.claim(expected));
        outcome
    }

    async fn send(self, scene: &Scene, upstream: &Upstream, n: u64) -> Result<Outcome> {
        let key = match self.kind {
            Kind::WrongKey => "not-a-key",
            _ => TOOLS_KEY,
        };
        let (method, params) = self.request(upstream, n);
        let request = scene.client.mcp(key, self.is_modern, method, params);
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
        Ok(self.kind.judge(&answer, n, scene.upstreams.len()))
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
            Kind::Write | Kind::DroppedWrite | Kind::WrongKey => "write",
            Kind::Progress | Kind::DroppedProgress => "progress",
            Kind::Large => "large",
            Kind::Hang | Kind::DroppedHang => "hang",
            Kind::DeniedTool => "forbidden",
            Kind::DeniedArguments => {
                params["arguments"]["against_the_rule"] = json!(true);
                "write"
            }
        };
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
    fn judge(self, answer: &Answer, n: u64, upstreams: usize) -> Outcome {
        let is_expected = match (self, answer) {
            (Self::WrongKey, _) => *answer == Answer::Unauthorized,
            (Self::DeniedTool, _) => *answer == Answer::RpcError(-32602),
            (Self::DeniedArguments, _) => *answer == Answer::Failure("PERMISSION_DENIED".into()),
            (Self::Hang, Answer::Failure(code)) if code == "TIMEOUT" => true,
            (_, Answer::Failure(code)) => return Outcome::of_failure(code),
            (_, Answer::Result { result, notices }) => {
                let is_own = result["structuredContent"]["n"] == n;
                match self {
                    Self::Echo | Self::Write | Self::DroppedWrite => is_own,
                    Self::Progress | Self::DroppedProgress => {
                        is_own && *notices == PROGRESS_REPORTS as usize
                    }
                    Self::Large => {
                        result["content"][0]["text"].as_str().map(str::len) == Some(LARGE_BYTES)
                    }
                    // Five of each upstream's six tools are allowed, also while it is down.
                    Self::List => result["tools"].as_array().map(Vec::len) == Some(5 * upstreams),
                    _ => false,
                }
            }
            _ => false,
        };
        match is_expected {
            true => Outcome::Expected,
            false => Outcome::Wrong(format!("{:.200}", format!("{answer:?}"))),
        }
    }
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
        assert_eq!(Kind::Write.judge(&echo(7, 0), 7, 1), Outcome::Expected);
        assert_eq!(Kind::Progress.judge(&echo(7, 3), 7, 1), Outcome::Expected);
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
            let outcome = kind.judge(&answer, 7, 1);
            assert!(matches!(outcome, Outcome::Wrong(_)), "{kind:?} {answer:?}");
        }
    }
}
