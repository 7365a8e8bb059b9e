//! One message a line, as on stdio.

use std::{io, sync::Arc, time::Duration};

use futures_util::future::join_all;
use tokio::{
    io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader},
    sync::mpsc,
    task::JoinHandle,
    time::{sleep, timeout},
};

use super::MAX_MESSAGE_BYTES;
use crate::mcp::{
    Event, Fault, Message,
    engine::{Frame, Incoming, Link, Peer, Process, Refusal, State, dispatch, flush},
    json::one_line,
};

/// How long requests in flight may take once the input has closed.
const LAST_ANSWERS: Duration = Duration::from_millis(500);
const STUBBORN_STAY: Duration = Duration::from_secs(5 * 60);

pub(in crate::mcp) fn serve_stream(
    state: &Arc<State>,
    reader: impl AsyncRead + Send + Unpin + 'static,
    writer: impl AsyncWrite + Send + Unpin + 'static,
) -> Process {
    let process = state.new_process();
    let (out, frames) = Frame::channel();
    let link = Link {
        peer: Arc::new(Peer::piped(out.clone())),
        out,
        connection: process.ended.clone(),
        process: process.clone(),
    };
    state.spawn(&process.ended, async {
        // The input tells when the client has gone.
        let _ = write_frames(frames, writer).await;
    });
    let shared = Arc::clone(state);
    state.spawn(&process.ended, async move {
        let status = shared.start(Some(&link.out)).await;
        if status.is_none() {
            read_messages(&shared, reader, &link).await;
        }
        flush(&link.out).await;
        link.process.exit(status.unwrap_or(0));
    });
    process
}

async fn read_messages(state: &Arc<State>, reader: impl AsyncRead + Unpin, link: &Link) {
    let mut reader = BufReader::new(reader);
    let mut in_flight: Vec<JoinHandle<()>> = Vec::new();
    loop {
        let mut line = Vec::new();
        let mut capped = (&mut reader).take(MAX_MESSAGE_BYTES as u64 + 1);
        if !matches!(capped.read_until(b'\n', &mut line).await, Ok(1..)) {
            break;
        }
        if line.len() > MAX_MESSAGE_BYTES {
            let refusal = Refusal::new(413, -32600, "The mock server reads at most 64 MiB a line");
            let _ = link.out.send(Frame::Message(refusal.render("null"))).await;
            return;
        }
        if line.trim_ascii().is_empty() {
            continue;
        }
        let message = Message::new(line.strip_suffix(b"\n").unwrap_or(&line), None);
        state.record(Event::Received(message.clone()));
        if in_flight.len() == in_flight.capacity() {
            in_flight.retain(|task| !task.is_finished());
        }
        in_flight.extend(dispatch(state, Incoming::new(message), link.clone()));
    }
    state.record(Event::InputClosed);
    if state.is_child_process() && state.has_fault(&Fault::Stubborn) {
        sleep(STUBBORN_STAY).await;
    }
    link.peer.gone.cancel();
    let _ = timeout(LAST_ANSWERS, join_all(in_flight)).await;
}

async fn write_frames(
    mut frames: mpsc::Receiver<Frame>,
    mut writer: impl AsyncWrite + Unpin,
) -> io::Result<()> {
    while let Some(frame) = frames.recv().await {
        match frame {
            Frame::Message(text) | Frame::Reply { text, .. } => {
                writer
                    .write_all((one_line(&text) + "\n").as_bytes())
                    .await?;
            }
            Frame::Bytes(bytes) => writer.write_all(&bytes).await?,
            Frame::Endless(start) => {
                writer.write_all(start.as_bytes()).await?;
                loop {
                    writer.write_all(Frame::FILLER).await?;
                    tokio::task::yield_now().await;
                }
            }
            Frame::Flush(written) => drop(written),
            Frame::Open | Frame::Http(_) | Frame::End | Frame::Suspend(_) => continue,
        }
        writer.flush().await?;
    }
    Ok(())
}
