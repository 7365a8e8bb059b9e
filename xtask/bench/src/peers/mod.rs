//! The programs that are measured, and the server behind them.

pub(crate) mod client;
pub(crate) mod distant;
pub(crate) mod gateway;
pub(crate) mod relay;
pub(crate) mod upstream;
