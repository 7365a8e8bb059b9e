//! Passes one client's messages to a server in another process, and to the next if that one dies.

mod ledger;

use std::future::pending;
use std::pin::pin;
use std::time::Duration;

use futures_util::FutureExt;
use parking_lot::Mutex;
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt};
use tokio::time::Instant;
use toolrack_core::{Error, ErrorKind, Result};
use toolrack_mcp_wire::{Line, LineReader, Outbox};

use self::ledger::Ledger;
use super::{read_outline, unless_client_left};
use crate::settings::Settings;

/// The relay ends after this many servers in a row, each of which lasted less than `STABLE`.
const MAX_EARLY_DEATHS: u32 = 5;
const STABLE: Duration = Duration::from_secs(1);

struct Relay<'a, R> {
    settings: &'a Settings,
    from_client: LineReader<R>,
    to_client: &'a Outbox,
    ledger: Mutex<Ledger>,
    has_client_ended: bool,
}

pub(crate) async fn relay<S: AsyncRead + AsyncWrite>(
    settings: &Settings,
    join: impl AsyncFn() -> Result<S>,
    reader: impl AsyncRead + Unpin,
    mut writer: impl AsyncWrite + Unpin,
) -> Result<()> {
    let to_client = &Outbox::default();
    let mut relay = Relay {
        from_client: LineReader::new(reader, settings.max_message_bytes),
        ledger: Mutex::default(),
        has_client_ended: false,
        settings,
        to_client,
    };
    let relaying = async {
        let outcome = relay.run(join).await;
        if let Err(error) = &outcome {
            relay.ledger.get_mut().give_up(error, to_client);
        }
        to_client.close();
        outcome
    };
    match tokio::try_join!(biased; relaying.map(Ok), to_client.write_to(&mut writer, || false)) {
        Ok((outcome, ())) => outcome,
        Err(error) => unless_client_left(Err(error)),
    }
}

impl<R: AsyncRead + Unpin> Relay<'_, R> {
    async fn run<S: AsyncRead + AsyncWrite>(
        &mut self,
        join: impl AsyncFn() -> Result<S>,
    ) -> Result<()> {
        let mut early_deaths = 0;
        while early_deaths < MAX_EARLY_DEATHS {
            let (stream, joined) = (join().await?, Instant::now());
            let to_server = Outbox::default();
            self.ledger.get_mut().resume(&to_server, self.to_client);
            self.pass(stream, &to_server).await;
            let ledger = self.ledger.get_mut();
            ledger.lose_server(to_server.written(), self.to_client);
            if self.has_client_ended && ledger.is_settled() {
                return Ok(());
            }
            tracing::warn!("the gateway has stopped, and is started again");
            early_deaths = (early_deaths + 1) * u32::from(joined.elapsed() < STABLE);
        }
        let message = format!("the gateway has stopped {MAX_EARLY_DEATHS} times in a row");
        Err(Error::new(ErrorKind::ServerUnavailable, message))
    }

    /// Returns when the server has closed `stream`.
    async fn pass(&mut self, stream: impl AsyncRead + AsyncWrite, to_server: &Outbox) {
        let (reader, mut writer) = tokio::io::split(stream);
        let (ledger, to_client) = (&self.ledger, self.to_client);
        let downwards = async {
            // Our own server has held its replies to its limits.
            let mut lines = LineReader::new(reader, usize::MAX);
            while let Ok(Some(Line::Complete(line))) = lines.next().await {
                ledger
                    .lock()
                    .pass_to_client(&line, !lines.has_ended(), to_client);
                to_client.room().await;
            }
        };
        let upwards = async {
            let mut stop = pin!(self.settings.until.cancelled());
            while !self.has_client_ended {
                to_server.room().await;
                to_client.room().await;
                let line = tokio::select! {
                    biased;
                    () = &mut stop => None,
                    line = self.from_client.next() => line.ok().flatten(),
                };
                match line {
                    Some(Line::Complete(line)) => ledger.lock().pass_to_server(&line, to_server),
                    Some(Line::TooLong(outline)) => match read_outline(&outline, self.settings) {
                        Ok(_) => ledger.lock().pass_to_server(&outline, to_server),
                        Err(refusal) => drop(to_client.push(|out| refusal.write(out))),
                    },
                    Some(Line::Endless) => {}
                    None => self.has_client_ended = true,
                }
            }
            to_server.close();
        };
        let writing = async {
            let _ = to_server.write_to(&mut writer, || false).await;
            let _ = writer.shutdown().await;
            pending().await
        };
        tokio::select! {
            biased;
            () = downwards => {}
            ((), ()) = async { tokio::join!(biased; upwards, writing) } => {}
        }
    }
}
