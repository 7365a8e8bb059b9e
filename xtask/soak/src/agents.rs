//! Agent runs over AG-UI and A2A, on a stand-in vendor whose model asks for one write.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use fastrand::Rng;
use serde_json::json;
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;
use toolrack_testkit::vendor::Reply;

use crate::client::{Answer, answer, messages};
use crate::config::CLERK_KEY;
use crate::scene::Scene;
use crate::tally::{Claim, NOT_FOUND, Outcome};
use crate::upstream::Upstream;

const PAUSE: Duration = Duration::from_millis(500);

#[derive(Debug, Clone, Copy)]
enum Run {
    AgUi,
    A2a,
    /// The model stalls in mid-sentence, and the client leaves.
    DroppedAgUi,
}

/// One run at a time, since the vendor gives its replies in order.
pub(crate) async fn keep_running(scene: &Scene, mut random: Rng, stop: &CancellationToken) {
    while !stop.is_cancelled() && !scene.vendor_is_out_of_step.load(Relaxed) {
        for run in [Run::AgUi, Run::A2a, Run::DroppedAgUi] {
            let upstream = &scene.upstreams[random.usize(..scene.upstreams.len())];
            let (n, kind) = (scene.next_number(), format!("{run:?}"));
            let request = run.send(scene, upstream, n);
            let outcome = scene.observe(&kind, upstream, request).await;
            {
                let mut tally = scene.tally.lock();
                match run {
                    Run::AgUi => tally.claims.insert(n, outcome.claim(Claim::Ran)),
                    // A task does not say how its calls ended.
                    Run::A2a => tally.claims.insert(n, Claim::Unknown),
                    Run::DroppedAgUi => None,
                };
            }
            if matches!(outcome, Outcome::Wrong(_) | Outcome::Hung) {
                // It may have left replies behind, which later runs would take for their own.
                return scene.vendor_is_out_of_step.store(true, Relaxed);
            }
            sleep(PAUSE).await;
        }
    }
}

impl Run {
    async fn send(self, scene: &Scene, upstream: &Upstream, n: u64) -> Result<Outcome> {
        let id = format!("soak-{n}");
        if let Self::DroppedAgUi = self {
            scene.vendor.push(Reply::new().text("Let me see").stall());
        } else {
            let (tool, arguments) = (format!("{}__write", upstream.name), json!({"n": n}));
            (scene.vendor).push(Reply::new().call(&id, tool, arguments.to_string()));
            scene.vendor.push(Reply::new().text("Done."));
        }
        if let Self::A2a = self {
            return send_message(scene, &id).await;
        }
        let message = json!({"id": id, "role": "user", "content": "Write."});
        let input = json!({"threadId": id, "runId": id, "messages": [message]});
        let request = scene.client.post("/ag-ui/clerk", CLERK_KEY, &input);
        let mut response = request.send().await?.error_for_status()?;
        let mut stream = String::new();
        while let Some(chunk) = response.chunk().await? {
            stream += &String::from_utf8_lossy(&chunk);
            if matches!(self, Self::DroppedAgUi) && stream.contains("TEXT_MESSAGE_CONTENT") {
                return Ok(Outcome::Expected);
            }
        }
        let events = messages(&stream)?;
        let last = events.last().context("no event")?;
        ensure!(last["type"] == "RUN_FINISHED", "it ended with {last}");
        let result = events.iter().find(|it| it["type"] == "TOOL_CALL_RESULT");
        let error = &result.context("no call was made")?["metadata"]["toolrack"]["error"];
        Ok(match error.as_str() {
            // Between a save and its reload, a server that was removed is denied.
            Some("PERMISSION_DENIED") => Outcome::of_failure(NOT_FOUND),
            Some(code) => Outcome::of_failure(code),
            None if error.is_null() => Outcome::Expected,
            None => bail!("the error {error} is no code"),
        })
    }
}

async fn send_message(scene: &Scene, id: &str) -> Result<Outcome> {
    let message = json!({"messageId": id, "role": "ROLE_USER", "parts": [{"text": "Write."}]});
    let params = json!({"message": message});
    let body = json!({"jsonrpc": "2.0", "id": 1, "method": "SendMessage", "params": params});
    let request = scene.client.post("/a2a", CLERK_KEY, &body);
    match answer(request.header("a2a-version", "1.0")).await? {
        Answer::Result { result, .. }
            if result["task"]["status"]["state"] == "TASK_STATE_COMPLETED" =>
        {
            Ok(Outcome::Expected)
        }
        other => bail!("{:.200}", format!("{other:?}")),
    }
}
