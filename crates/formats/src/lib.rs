//! A tool set for your own model loop: definitions, calls and results in each vendor's JSON.
//!
//! This crate sends nothing to a model. You put [`VendorTools::definitions`] in your request, and
//! hand the reply to [`VendorTools::dispatch`]. [`Vendor::fit`] keeps a request within its limits.
//!
//! ```
//! use serde_json::json;
//! use toolrack_core::{FnTool, ToolSet};
//! use toolrack_formats::{Vendor, VendorTools};
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> toolrack_core::Result<()> {
//! let set = ToolSet::builder()
//!     .tool(FnTool::new("status", "Reports.", |(), _call| async { Ok("fine") }))
//!     .build()?;
//! let tools = VendorTools::new(&set, Vendor::OpenAiChat)?;
//! let request = json!({"model": "some-model", "tools": tools.definitions()});
//! assert_eq!(request["tools"][0]["function"]["name"], "status");
//!
//! let call = json!({"id": "c1", "function": {"name": "status", "arguments": "{}"}});
//! let answer = tools.dispatch(json!({"role": "assistant", "tool_calls": [call]})).await?;
//! assert_eq!(
//!     json!(answer.messages()),
//!     json!([{"role": "tool", "tool_call_id": "c1", "content": "fine"}])
//! );
//! # Ok(())
//! # }
//! ```
//!
//! For an API that is not a [`Vendor`], build on the neutral parts: [`ToolTable`] for names,
//! schemas and arguments, and [`ModelView`] for results.

#![deny(clippy::expect_used, clippy::panic, clippy::unwrap_used)]

mod answer;
mod arguments;
mod document;
mod image;
mod names;
mod portable;
mod table;
mod text;
mod tools;
mod vendor;
mod view;

pub use answer::{Answer, AnsweredCall};
pub use portable::Change;
pub use table::{OfferedTool, ToolTable};
pub use tools::VendorTools;
pub use vendor::Vendor;
pub use view::{Image, ModelView, Structured, ViewOptions, ViewPart};
