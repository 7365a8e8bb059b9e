//! What a call to a hosted server costs after a pause, as an agent makes it.

use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use futures_util::future::try_join_all;
use rmcp::model::CallToolRequestParams;
use tokio::time::sleep;
use toolrack_protocol_mcp_client::Server;

use crate::peers::client::rmcp_pooled;
use crate::peers::distant::Distant;
use crate::stats::{Spread, rounded};
use crate::workload::{arguments, check_text};
use crate::{Options, report};

/// A name, the seconds of the pause, and the calls that then come at once. The last pause is long
/// enough for both clients to have closed every connection.
const STEPS: [(&str, u64, u64); 4] = [
    ("After 6 s", 6, 1),
    ("After 60 s", 60, 1),
    ("64 after 6 s", 6, 64),
    ("64 after 120 s", 120, 64),
];

const CONTESTANTS: [(&str, &str); 4] = [
    ("h2", "toolrack"),
    ("h2", "rmcp, pooled"),
    ("http/1.1", "toolrack"),
    ("http/1.1", "rmcp, pooled"),
];

/// For each step, the milliseconds until the last answer, and the connections that were opened in
/// the pause and for the calls.
type Trial = Vec<(f64, usize)>;

#[tokio::main]
pub(super) async fn run(options: &Options) -> Result<String> {
    report::progress("A hosted server, for over three minutes");
    // The trials mostly wait, so they run side by side, half a second apart.
    let rounds = usize::from(options.rounds);
    let trials = (0..rounds * CONTESTANTS.len()).map(async |index| {
        sleep(Duration::from_millis(500) * index as u32).await;
        trial(CONTESTANTS[index / rounds]).await
    });
    let trials = try_join_all(trials).await?;

    let row = |((protocol, peer), trials): ((&str, &str), &[Trial])| {
        let cell = |step: usize| {
            let millis = Spread::from_iter(trials.iter().map(|it| it[step].0));
            let connections = trials.iter().map(|it| it[step].1).max();
            format!("{}; {}", rounded(millis.median), connections.unwrap_or(0))
        };
        let names = [protocol, peer].map(String::from).into_iter();
        names.chain((0..STEPS.len()).map(cell)).collect()
    };
    let rows = Vec::from_iter(CONTESTANTS.into_iter().zip(trials.chunks(rounds)).map(row));
    let columns = [&["Server", "Client"][..], &STEPS.map(|it| it.0)].concat();
    let title = "A server 80 ms away: ms to the last answer; most connections opened";
    Ok(report::table(title, &columns, &rows))
}

async fn trial((protocol, peer): (&str, &str)) -> Result<Trial> {
    let distant = Distant::start(protocol).await?;
    if peer == "toolrack" {
        let server = Server::http("up", &distant.url).ca_certificate(&*distant.certificate);
        let connection = server.connect().await?;
        let tools = connection.tools()?;
        let call = async |n| check_text(&tools.call("up__small", arguments(n)).await?.text(), n);
        return steps(&distant, call).await;
    }
    let root = reqwest::Certificate::from_pem(distant.certificate.as_bytes())?;
    let client = reqwest::Client::builder().tls_certs_only([root]);
    let client = rmcp_pooled(&distant.url, client).await?;
    let call = async |n| {
        let arguments = serde_json::from_value(arguments(n))?;
        let request = CallToolRequestParams::new("small").with_arguments(arguments);
        let result = client.call_tool(request).await?;
        let text = result.content.first().and_then(|block| block.as_text());
        check_text(&text.context("no text")?.text, n)
    };
    steps(&distant, call).await
}

async fn steps(distant: &Distant, call: impl AsyncFn(u64) -> Result<()>) -> Result<Trial> {
    call(0).await?;
    distant.new_connections();
    let mut trial = Vec::new();
    for (_, pause, calls) in STEPS {
        sleep(Duration::from_secs(pause)).await;
        let started = Instant::now();
        try_join_all((0..calls).map(|n| call(n))).await?;
        let millis = started.elapsed().as_secs_f64() * 1e3;
        trial.push((millis, distant.new_connections()));
    }
    Ok(trial)
}
