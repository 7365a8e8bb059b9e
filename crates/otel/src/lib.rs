//! OpenTelemetry export and trace propagation for toolrack.
//!
//! [`Otel`] sends toolrack's `tracing` spans, and the MCP duration histograms, to a collector over
//! OTLP/HTTP. It carries `traceparent`, `tracestate` and `baggage` in each call's `_meta`, so that
//! a client, a gateway and the server behind it form one trace.
//!
//! ```
//! use toolrack_core::Runtime;
//! use toolrack_otel::Otel;
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> toolrack_core::Result<()> {
//! let mut builder = Runtime::builder();
//! if let Some(otel) = Otel::from_env()? {
//!     builder = builder.plugin(otel.install()?);
//! }
//! let rack = builder.start().await?;
//! // Stopping sends what is still queued.
//! rack.stop().await
//! # }
//! ```
//!
//! A program with a subscriber of its own adds [`Otel::layer`] to it instead.

#![deny(clippy::expect_used, clippy::panic, clippy::unwrap_used)]

mod builder;
mod collector;
mod content;
mod destination;
mod durations;
mod export;
mod pipeline;
mod plugin;
mod propagation;
mod settings;
mod variables;

pub use builder::OtelBuilder;
pub use plugin::Otel;
