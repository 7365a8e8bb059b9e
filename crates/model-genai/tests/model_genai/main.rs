//! Models against loopback stand-ins for their vendors.

mod bedrock;
mod embeddings;
mod exchange;
mod failures;
mod gemini;
mod iam;
mod keys;
mod limits;
mod llama_cpp;
mod ollama;
mod replay;
mod requests;
mod settings;
mod streaming;
