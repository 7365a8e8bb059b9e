//! What each release promised. A module is written with its release and never changed afterwards:
//! if one stops compiling or passing, the change that did it is a break.

mod v0_1;
