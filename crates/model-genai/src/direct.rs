//! Requests to Bedrock and Ollama. genai sends these two only messages that it wrote itself, in
//! which reasoning is moved or missing.

use std::collections::VecDeque;
use std::sync::Arc;

use aws_smithy_eventstream::frame::{DecodedFrame, MessageFrameDecoder};
use aws_smithy_eventstream::smithy::parse_response_headers;
use futures_util::{StreamExt, TryFutureExt, TryStreamExt, stream};
use reqwest::{RequestBuilder, Response};
use serde_json::{Value, json};
use toolrack_agent::ModelFailure;

use crate::Provider;
use crate::answer::Progress;
use crate::failure::Failures;
use crate::written::{FrameReader, Written};

const MAX_ERROR_BYTES: usize = 64 << 10;

type Fault = Box<dyn std::error::Error>;

/// Sends `request` when it is first polled, and reads the answer into `frames`.
pub(crate) fn send(
    request: RequestBuilder,
    provider: Provider,
    frames: Arc<FrameReader>,
    failures: Failures,
) -> Progress {
    let answer = async move {
        let response = accepted(request, &failures).await?;
        let mut framing = Framing::new(provider);
        // A last line need not end in a line break.
        let end = (provider == Provider::Ollama).then(|| Ok("\n".into()));
        let chunks = response.bytes_stream().chain(stream::iter(end));
        Ok::<_, ModelFailure>(chunks.map(move |chunk| {
            let chunk = chunk.map_err(|error| failures.transport(error.into()))?;
            let mut written = frames.written();
            written.bytes = written.bytes.saturating_add(chunk.len());
            framing
                .read(&chunk, &mut written)
                .map_err(|fault| failures.unreadable(&fault.to_string()))
        }))
    };
    answer.try_flatten_stream().into_stream().boxed()
}

pub(crate) async fn accepted(
    request: RequestBuilder,
    failures: &Failures,
) -> Result<Response, ModelFailure> {
    let response = request.send().await;
    let mut response = response.map_err(|error| failures.transport(error.into()))?;
    if response.status().is_success() {
        return Ok(response);
    }
    let mut body = Vec::new();
    while body.len() < MAX_ERROR_BYTES
        && let Ok(Some(chunk)) = response.chunk().await
    {
        body.extend(chunk);
    }
    let body = String::from_utf8_lossy(&body);
    Err(failures.status(response.status(), response.headers(), &body))
}

/// How events are told apart, with the bytes of the one that is not whole yet.
enum Framing {
    Lines(Vec<u8>),
    EventStream(MessageFrameDecoder, VecDeque<u8>),
}

impl Framing {
    fn new(provider: Provider) -> Self {
        match provider {
            Provider::Bedrock => Self::EventStream(MessageFrameDecoder::new(), VecDeque::new()),
            _ => Self::Lines(Vec::new()),
        }
    }

    fn read(&mut self, chunk: &[u8], written: &mut Written) -> Result<(), Fault> {
        match self {
            Self::Lines(line) => {
                for piece in chunk.split_inclusive(|&byte| byte == b'\n') {
                    line.extend(piece);
                    if line.ends_with(b"\n") {
                        event(Provider::Ollama, line, written)?;
                        line.clear();
                    }
                }
            }
            Self::EventStream(decoder, buffer) => {
                buffer.extend(chunk);
                while let DecodedFrame::Complete(frame) = decoder.decode_frame(&mut *buffer)? {
                    let headers = parse_response_headers(&frame)?;
                    if headers.message_type.as_str() == "event" {
                        event(Provider::Bedrock, frame.payload(), written)?;
                        continue;
                    }
                    let body: Value = serde_json::from_slice(frame.payload()).unwrap_or_default();
                    let kind = headers.smithy_type.as_str();
                    written.error = Some(json!({"type": kind, "message": body["message"]}));
                }
            }
        }
        Ok(())
    }
}

fn event(provider: Provider, bytes: &[u8], written: &mut Written) -> Result<(), Fault> {
    let source = str::from_utf8(bytes)?.trim();
    if !source.is_empty() {
        provider.read(&serde_json::from_str(source)?, source, written);
    }
    Ok(())
}
