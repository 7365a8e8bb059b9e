//! What a request holds of the host's limits, until its response has been written.

use std::sync::Arc;

use bytes::Bytes;
use parking_lot::Mutex;
use toolrack_core::{Error, ErrorKind, Result};

use super::connections::{Busy, Connection};
use super::settings::Limits;
use crate::quota::Holder;
use crate::{Quota, Share};

#[derive(Debug)]
pub(super) struct Quotas {
    in_flight: Quota,
    connections: Quota,
    request_bytes: Quota,
    response_bytes: Quota,
}

pub(super) struct Ticket {
    quotas: Arc<Quotas>,
    holder: Holder,
    in_flight: Mutex<Option<Share>>,
    request_bytes: Mutex<Option<Share>>,
    /// The connection is idle again before its share is free.
    _connection: Option<(Busy, Share)>,
}

/// A part of a response, which is counted until the connection lets go of it.
struct Unread {
    bytes: Bytes,
    _share: Share,
    _ticket: Arc<Ticket>,
}

impl Quotas {
    pub(super) fn new(limits: &Limits) -> Arc<Self> {
        Arc::new(Self {
            in_flight: Quota::new(limits.max_in_flight),
            connections: Quota::new(limits.max_connections),
            request_bytes: Quota::new(limits.max_buffered_bytes),
            response_bytes: Quota::new(limits.max_buffered_bytes),
        })
    }

    /// Admits a request. One to an embedded host has no `connection`.
    pub(super) fn admit(
        self: &Arc<Self>,
        holder: Holder,
        connection: Option<Connection>,
    ) -> Result<Arc<Ticket>> {
        let in_flight = self.in_flight.take_for(&holder, 1);
        let in_flight = in_flight.ok_or_else(|| busy("max_in_flight"))?;
        let occupy = |connection: Connection| {
            let share = self.connections.take_for(&holder, 1)?;
            Some((connection.begin(holder != Holder::Strangers)?, share))
        };
        let connection = connection.map(|one| occupy(one).ok_or_else(|| busy("max_connections")));
        Ok(Arc::new(Ticket {
            _connection: connection.transpose()?,
            quotas: Arc::clone(self),
            holder,
            in_flight: Mutex::new(Some(in_flight)),
            request_bytes: Mutex::default(),
        }))
    }
}

impl Ticket {
    /// Takes room for a request body of `bytes` in all.
    pub(super) fn hold_request(&self, bytes: usize) -> Result<()> {
        let mut share = self.request_bytes.lock();
        *share = None;
        let taken = self
            .quotas
            .request_bytes
            .take_bytes_for(&self.holder, bytes);
        *share = Some(taken.ok_or_else(|| busy("max_buffered_bytes"))?);
        Ok(())
    }

    /// `bytes`, which hold their room and this ticket until they are dropped.
    pub(super) fn hold_response(self: &Arc<Self>, bytes: Bytes) -> Result<Bytes> {
        let quota = &self.quotas.response_bytes;
        match quota.take_bytes_for(&self.holder, bytes.len()) {
            Some(share) if share.is_empty() => Ok(bytes),
            Some(share) => Ok(Bytes::from_owner(Unread {
                bytes,
                _share: share,
                _ticket: Arc::clone(self),
            })),
            None => {
                let message = "the request ran, but its response was dropped: unread responses \
                               fill this caller's share of `max_buffered_bytes`; read them sooner, \
                               or raise that under `[serve]`";
                tracing::warn!("{message}");
                Err(Error::new(ErrorKind::LimitExceeded, message))
            }
        }
    }

    /// Stops counting the request against `max_in_flight`.
    pub(super) fn release_in_flight(&self) {
        *self.in_flight.lock() = None;
    }
}

impl AsRef<[u8]> for Unread {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

fn busy(limit: &str) -> Error {
    let message = format!(
        "this caller has its share of the server's `{limit}`; nothing ran, so try again, or raise \
         that under `[serve]`"
    );
    Error::new(ErrorKind::ServerUnavailable, message)
}
