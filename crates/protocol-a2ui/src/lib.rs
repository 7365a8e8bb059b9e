//! Lets agents show cards, lists and forms with [A2UI](https://a2ui.org) 0.9.
//!
//! An agent that opts in gets the tool `show_ui`. Its model says what to show, and this crate writes
//! the components, so a [`Surface`] is always well-formed and holds no link, image or script.
//!
//! The AG-UI and A2A plugins carry surfaces and [`Action`]s. A transport of your own puts a
//! [`Screen`] into the context:
//!
//! ```
//! use serde_json::json;
//! use toolrack_core::{Agent, CallContext, Runtime};
//! use toolrack_protocol_a2ui::{A2ui, Screen};
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> toolrack_core::Result<()> {
//! let rack = Runtime::builder().plugin(A2ui).agent(Agent::new("clerk").with(A2ui)).start().await?;
//!
//! let screen = Screen::new();
//! let context = CallContext::new().with_extension(screen.clone());
//! let form = json!({"title": "Your order", "fields": [{"name": "city", "label": "City"}]});
//! rack.tools("clerk").await?.call_with("show_ui", form, context).await?;
//!
//! let surfaces = screen.take();
//! assert!(surfaces[0].messages().as_str().contains("createSurface"));
//! # Ok(())
//! # }
//! ```

#![deny(clippy::expect_used, clippy::panic, clippy::unwrap_used)]

mod action;
mod components;
mod markdown;
mod plugin;
mod screen;
mod view;

pub use action::Action;
pub use plugin::A2ui;
pub use screen::{Screen, Surface};

/// The catalogue that every surface is made from.
pub const CATALOG_ID: &str = "https://a2ui.org/specification/v0_9/catalogs/basic/catalog.json";
