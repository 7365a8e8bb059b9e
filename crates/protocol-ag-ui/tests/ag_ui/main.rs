//! AG-UI at the wire, through an embedded host.

mod front_end_tools;
mod interrupts;
mod requests;
mod rig;
mod runs;
mod surfaces;
