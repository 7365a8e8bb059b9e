//! AG-UI at the wire, through an embedded host.

mod interrupts;
mod requests;
mod rig;
mod runs;
