//! Opens what each release stored. These tests follow the API as it changes; the stores and lock
//! files under `files/` never change.

mod shop;
mod v0_1;
