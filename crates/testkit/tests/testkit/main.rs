//! The mock server, tested at the wire.

mod child;
mod contract;
mod http_faults;
mod legacy_sse;
mod listing;
mod modern;
mod record;
mod steps;
mod store_contract;
mod stream;
mod streamable;
mod wire;
