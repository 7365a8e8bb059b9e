//! Names and text, for plugins that match and show them as core does.

mod invisible;
mod patterns;
mod wording;

pub use invisible::is_invisible;
pub use patterns::Patterns;
pub use wording::nearest;
pub(crate) use wording::{excerpt, suggestion};
