//! How commands reach the running gateways of a config: over Unix sockets that only their user can
//! open. A request is a line of JSON, and so is its answer.

mod company;
mod listener;
pub(crate) mod shared;
mod sockets;

use std::time::Duration;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::UnixStream;
use toolrack_core::{Error, ErrorKind, Result};

use company::Company;
pub(crate) use listener::{Gateway, Listener};
pub(crate) use sockets::Sockets;

/// An answer may have to wait for servers to start.
const ANSWER_TIMEOUT: Duration = Duration::from_secs(5 * 60);
const REQUEST_TIMEOUT: Duration = Duration::from_secs(10);
const MAX_LINE_BYTES: u64 = 16 << 20;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Request {
    Reload,
    Status,
}

/// The answer to [`Request::Status`].
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Report {
    pub(crate) pid: Option<u32>,
    /// `shared`, `stdio` or `http`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) mode: Option<String>,
    /// Those over HTTP are not counted.
    pub(crate) clients: usize,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) log: Option<String>,
    #[serde(flatten)]
    pub(crate) status: toolrack_config::Status,
}

/// The answer to [`Request::Reload`], by the servers' names.
#[derive(Serialize, Deserialize)]
pub(crate) struct Reloaded {
    pub(crate) added: Vec<String>,
    pub(crate) changed: Vec<String>,
    pub(crate) removed: Vec<String>,
    /// Why each server is down that is.
    pub(crate) warnings: Vec<String>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Answer<T> {
    Ok(T),
    Error { code: String, message: String },
}

/// A connection, with what has been read past its first line.
pub(crate) struct Channel(BufReader<UnixStream>);

impl Channel {
    /// The folder keeps others out. This holds even if its mode has been changed since.
    fn new(stream: UnixStream) -> Option<Self> {
        let is_ours = stream.peer_cred().ok()?.uid() == sockets::user_id();
        is_ours.then(|| Self(BufReader::new(stream)))
    }

    /// `None` if the other side has gone without an answer.
    pub(crate) async fn ask<T: DeserializeOwned>(
        &mut self,
        request: &impl Serialize,
    ) -> Option<Result<T>> {
        self.send(request).await?;
        Some(match self.receive(ANSWER_TIMEOUT).await? {
            Ok(Answer::Ok(answer)) => Ok(answer),
            Ok(Answer::Error { code, message }) => {
                let kind = ErrorKind::from_code(&code).unwrap_or(ErrorKind::Other);
                Err(Error::new(kind, message))
            }
            Err(error) => Err(error),
        })
    }

    async fn request<T: DeserializeOwned>(&mut self) -> Option<Result<T>> {
        self.receive(REQUEST_TIMEOUT).await
    }

    async fn answer(&mut self, outcome: Result<impl Serialize>) -> Option<()> {
        let failure = |error: Error| Answer::Error {
            code: error.code().to_owned(),
            message: format!("{error:#}"),
        };
        let line = line_of(&outcome.map_or_else(failure, Answer::Ok))?;
        self.0.write_all(&line).await.ok()
    }

    async fn send(&mut self, message: &impl Serialize) -> Option<()> {
        self.0.write_all(&line_of(message)?).await.ok()
    }

    async fn receive<T: DeserializeOwned>(&mut self, limit: Duration) -> Option<Result<T>> {
        let (mut reader, mut line) = ((&mut self.0).take(MAX_LINE_BYTES), String::new());
        let Ok(read) = tokio::time::timeout(limit, reader.read_line(&mut line)).await else {
            let message = format!("no answer came in {}", humantime::format_duration(limit));
            return Some(Err(Error::new(ErrorKind::Timeout, message)));
        };
        let is_whole = read.is_ok() && line.ends_with('\n');
        is_whole.then(|| Ok(serde_json::from_str(&line)?))
    }
}

fn line_of(message: &impl Serialize) -> Option<Vec<u8>> {
    Some((serde_json::to_string(message).ok()? + "\n").into_bytes())
}
