//! JSON-RPC batches, which one revision requires a server to take.

use bytes::Bytes;
use toolrack_core::Json;

use crate::McpServer;
use crate::exchange::Reply;
use crate::request::{Incoming, Method, invalid};

pub(crate) const REVISION: &str = "2025-03-26";

/// A message other than a batch, or the reply that refuses it.
pub(crate) type Member = Result<Incoming, Reply>;

/// Reads a batch's messages, or refuses all of it. `allowed` says that the client is on [`REVISION`].
pub(crate) fn members(
    batch: &Json,
    allowed: bool,
    server: &McpServer,
) -> Result<Vec<Member>, Reply> {
    let limit = server.max_batch;
    let items = batch.items().into_iter().flatten();
    let items: Vec<_> = items.take(limit.saturating_add(1)).collect();
    let problem = match items.len() {
        _ if !allowed => format!("only {REVISION} has batches; send each message alone"),
        0 => "the batch is empty".to_owned(),
        n if n > limit => {
            format!("the batch is past the server's `max_batch` of {limit}; nothing ran")
        }
        _ => return Ok(items.iter().map(|item| member(item, server)).collect()),
    };
    Err(invalid(None, problem))
}

fn member(item: &Json, server: &McpServer) -> Member {
    let bytes = Bytes::copy_from_slice(item.as_str().as_bytes());
    match Incoming::decode(bytes, server)? {
        Incoming::Batch(_) => Err(invalid(None, "a batch cannot hold another")),
        Incoming::Request(request)
            if matches!(request.method, Method::Initialize | Method::Listen) =>
        {
            let message = "this request cannot be part of a batch; send it alone";
            Err(invalid(Some(request.id), message))
        }
        message => Ok(message),
    }
}
