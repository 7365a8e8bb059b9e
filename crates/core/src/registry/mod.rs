//! Which tools an agent has: feeds go in, and immutable lists with verdicts come out.

mod catalog;
mod feed;
mod list;
mod selection;
mod set;

pub(crate) use catalog::{Catalog, Source};
pub use feed::ToolFeed;
pub use list::{ListedTool, ToolList};
pub use set::{ToolSet, ToolSetBuilder};
