//! Traces and histograms, as a collector receives them.

mod client;
mod collectors;
mod failures;
mod gateway;
mod privacy;
mod receiver;
mod traces;
mod variables;
