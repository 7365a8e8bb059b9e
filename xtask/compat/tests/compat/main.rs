//! Opens what each release stored. These tests follow the API as it changes; the stores, lock
//! files and log-ins under `files/` never change.

mod logins;
mod shop;
mod v0_1;
