//! Which clients may share one process: those that give its config's variables the same values. One
//! must never act with another's token.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use toolrack_config::UsedVariables;
use toolrack_core::{Error, ErrorKind, Result};

use super::sockets::digest;

/// A digest of each variable's value, by its name.
#[derive(Serialize, Deserialize)]
pub(crate) struct Environment(BTreeMap<String, String>);

impl Environment {
    pub(super) fn of_this_process() -> Self {
        // Some editors hand on a variable that is not set as an empty one.
        let digests = std::env::vars_os()
            .filter(|it| !it.1.is_empty())
            .map(|(name, value)| {
                (
                    name.to_string_lossy().into_owned(),
                    digest(value.as_encoded_bytes()),
                )
            });
        Self(digests.collect())
    }
}

/// The names of the variables in which a client differs from this process. It keeps them for as
/// long as it stays.
pub(crate) type Differences = Arc<BTreeSet<String>>;

#[derive(Default)]
pub(crate) struct Company(Mutex<State>);

#[derive(Default)]
struct State {
    /// Those of the config in force, and then of each that has been tried since.
    used: Vec<UsedVariables>,
    clients: Vec<Weak<BTreeSet<String>>>,
}

impl Company {
    /// `None` if the client needs another process.
    pub(crate) fn admit(&self, Environment(theirs): &Environment) -> Option<Differences> {
        let Environment(ours) = Environment::of_this_process();
        let names = ours.keys().chain(theirs.keys()).cloned();
        let names = BTreeSet::from_iter(names.filter(|it| ours.get(it) != theirs.get(it)));
        let mut state = self.0.lock();
        let is_used = |name: &String| state.used.iter().any(|it| it.includes(name));
        if names.iter().any(is_used) {
            return None;
        }
        let differences = Arc::new(names);
        state.clients.retain(|it| it.strong_count() > 0);
        state.clients.push(Arc::downgrade(&differences));
        Some(differences)
    }

    /// Fails if a client that is here has another value for one of `variables`.
    pub(crate) fn agree_on(&self, variables: UsedVariables) -> Result<()> {
        let mut state = self.0.lock();
        let mut clients = state.clients.iter().filter_map(Weak::upgrade);
        let disputed = clients.find_map(|it| it.iter().find(|it| variables.includes(it)).cloned());
        if let Some(name) = disputed {
            let name = name.escape_debug();
            let message = format!(
                "its clients differ in the variable `{name}`, so using that needs a restart"
            );
            return Err(Error::new(ErrorKind::InvalidConfig, message));
        }
        state.used.retain(|it| *it != variables);
        state.used.push(variables);
        Ok(())
    }

    /// The config with `variables` is in force, so those before it no longer count.
    pub(crate) fn settle_on(&self, variables: &UsedVariables) {
        let used = &mut self.0.lock().used;
        let place = used.iter().position(|it| it == variables);
        used.drain(..place.unwrap_or_default());
    }
}
