//! The host's limits, and the error for a wrong setting.

use std::time::Duration;

use toolrack_core::{Error, ErrorKind, Result};

#[derive(Debug, Clone, Copy)]
pub(super) struct Limits {
    pub(super) max_body_bytes: usize,
    pub(super) max_buffered_bytes: usize,
    pub(super) max_in_flight: usize,
    pub(super) max_connections: usize,
    pub(super) header_timeout: Duration,
    pub(super) body_timeout: Duration,
    pub(super) drain_timeout: Duration,
}

impl Limits {
    pub(super) fn check(&self) -> Result<()> {
        let zeroes = [
            ("max_buffered_bytes", self.max_buffered_bytes == 0),
            ("max_in_flight", self.max_in_flight == 0),
            ("max_connections", self.max_connections == 0),
            ("header_timeout", self.header_timeout.is_zero()),
            ("body_timeout", self.body_timeout.is_zero()),
        ];
        match zeroes.iter().find(|(_, is_zero)| *is_zero) {
            Some((name, _)) => Err(invalid(format!(
                "`{name}` is zero, so nothing could be served; raise it"
            ))),
            None => Ok(()),
        }
    }
}

pub(super) fn invalid(message: String) -> Error {
    Error::new(ErrorKind::InvalidConfig, message)
}
