//! Tool search and paged results, so that many tools and large results fit a model's context.
//!
//! ```
//! use toolrack_core::{FnTool, ToolSet};
//! use toolrack_search::Search;
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> toolrack_core::Result<()> {
//! let tools = ToolSet::builder()
//!     .tool(FnTool::new("get_order", "Looks up an order.", |(), _call| async { Ok(()) }))
//!     .tool(FnTool::new("refund", "Pays a customer back.", |(), _call| async { Ok(()) }))
//!     .build()?;
//!
//! let index = Search::new().index(&tools);
//! let hits = index.find("refunding customers", 5).await?;
//! assert_eq!(hits[0].tool().name(), "refund");
//! # Ok(())
//! # }
//! ```
//!
//! The MCP server and the agent loop take a [`Search`], and the server a [`Paging`]. For a loop of
//! your own, a [`Menu`] has the tools through which a model uses both.

#![deny(clippy::expect_used, clippy::panic, clippy::unwrap_used)]

mod cost;
mod index;
mod menu;
mod own_tools;
mod paging;
mod rank;
mod search;

pub use cost::tokens;
pub use index::{Hit, Index};
pub use menu::Menu;
pub use paging::Paging;
pub use rank::Embedder;
pub use search::Search;

/// A digest of `parts` that holds none of their text.
fn digest(parts: serde_json::Value) -> String {
    use base64::Engine;
    use sha2::Digest;
    base64::prelude::BASE64_URL_SAFE_NO_PAD.encode(sha2::Sha256::digest(parts.to_string()))
}
