//! Lean clients that load a gateway, and leave it as much of the machine as they can.

mod http;
mod pipes;

pub(crate) use http::Http;
pub(crate) use pipes::Pipes;

use crate::workload::{Load, ROW_COUNT};

fn rows_in(load: Load) -> usize {
    if load == Load::Small { 0 } else { ROW_COUNT }
}
