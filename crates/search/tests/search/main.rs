//! Search and paging, through the public API.

mod embeddings;
mod fixtures;
mod menu;
mod paging;
mod ranking;
