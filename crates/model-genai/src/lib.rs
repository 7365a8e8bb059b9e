//! Hosted and local models for toolrack agents, through the genai crate.
//!
//! [`GenaiModel`] is a [`Model`](toolrack_agent::Model) for OpenAI and servers compatible with it,
//! Anthropic, Gemini, Bedrock and Ollama. With OpenAI's API it is an
//! [`Embedder`](toolrack_search::Embedder) too.
//!
//! ```
//! use toolrack_model_genai::{GenaiModel, Provider};
//!
//! // The key comes from ANTHROPIC_API_KEY.
//! let hosted = GenaiModel::builder(Provider::Anthropic, "claude-sonnet-4-6").build()?;
//!
//! // A local server needs none.
//! let local = GenaiModel::builder("openai".parse()?, "qwen3")
//!     .base_url("http://127.0.0.1:8080/v1")
//!     .build()?;
//! # Ok::<(), toolrack_core::Error>(())
//! ```

#![deny(clippy::expect_used, clippy::panic, clippy::unwrap_used)]

mod answer;
mod aws;
mod builder;
mod direct;
mod embeddings;
mod failure;
mod fields;
mod grammar;
mod history;
mod ids;
mod key;
mod model;
mod output_schema;
mod payload;
mod provider;
mod wire;
mod written;

pub use builder::GenaiModelBuilder;
pub use model::GenaiModel;
pub use provider::Provider;
