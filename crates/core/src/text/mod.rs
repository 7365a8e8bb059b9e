//! Names and text, for plugins that read, match and show them as core does.

mod arguments;
mod input;
mod invisible;
mod names;
mod patterns;
mod wording;

pub use arguments::{has_lines, readable};
pub use input::{MAX_BYTES, decode, read, read_bytes, with_home, without_bom};
pub use invisible::is_invisible;
pub use names::clean_name;
pub use patterns::Patterns;
pub(crate) use wording::{excerpt, suggestion};
pub use wording::{nearest, shell_word};
