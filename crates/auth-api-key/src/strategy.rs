//! Checks the keys of callers.

use std::fmt;

use http::HeaderName;
use http::header::AUTHORIZATION;
use http::request::Parts;
use sha2::{Digest, Sha256};
use subtle::{ConditionallySelectable, ConstantTimeEq};
use toolrack_core::{Result, Secret, async_trait};
use toolrack_http::{
    AuthStrategy, Authentication, Challenge, Identity, StrategyProfile, bearer_token,
};

use crate::{invalid, trimmed};

/// Failed attempts are not rate-limited, so a shorter key could be guessed.
const MIN_KEY_CHARS: usize = 16;

/// One caller's key, and what it gives access to.
#[derive(Debug, Clone)]
#[must_use]
pub struct ApiKey {
    key: Secret,
    name: Option<String>,
    agent: Option<String>,
    may_run: Vec<String>,
    actions: Option<Vec<String>>,
}

impl ApiKey {
    /// A key of 16 characters or more. White space around it is no part of it.
    pub fn new(key: impl Into<Secret>) -> Self {
        Self {
            key: key.into(),
            name: None,
            agent: None,
            may_run: Vec::new(),
            actions: None,
        }
    }

    /// Sets the caller's id. The default is `key:` and a digest of the key. Two keys with the same
    /// name and access are one caller, which is how a key is rotated.
    pub fn name(mut self, name: impl Into<String>) -> Self {
        self.name = Some(name.into());
        self
    }

    /// Sets the agent whose tools the caller sees. See [`Identity::with_agent`].
    pub fn agent(mut self, agent: impl Into<String>) -> Self {
        self.agent = Some(agent.into());
        self
    }

    /// Adds agents that the caller may run, beside its own.
    pub fn may_run(mut self, agents: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.may_run.extend(agents.into_iter().map(Into::into));
        self
    }

    /// Limits the caller to routes with these actions. By default it may perform any.
    pub fn actions(mut self, actions: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.actions = Some(actions.into_iter().map(Into::into).collect());
        self
    }

    fn into_entry(self) -> Result<Entry> {
        let key = trimmed(&self.key);
        if key.chars().count() < MIN_KEY_CHARS {
            return Err(invalid(format!(
                "it has fewer than {MIN_KEY_CHARS} characters; make one with `openssl rand -hex 32`"
            )));
        }
        if key.contains(char::is_control) {
            return Err(invalid("it has a line break or control character in it"));
        }
        let digest = digest(key);
        let mut identity = match self.name.as_deref() {
            Some(name) if name.trim().is_empty() => {
                return Err(invalid("its name is empty; choose one, or leave it out"));
            }
            Some(name) => Identity::new(name),
            None => {
                let hex: String = digest[..16].iter().map(|b| format!("{b:02x}")).collect();
                Identity::new(&format!("key:{hex}"))
            }
        };
        if let Some(agent) = self.agent {
            identity = identity.with_agent(agent);
        }
        if let Some(actions) = self.actions {
            identity = identity.with_actions(actions);
        }
        let identity = identity.with_may_run(self.may_run);
        Ok(Entry { digest, identity })
    }
}

/// The [`AuthStrategy`] for a fixed list of keys, sent as `Authorization: Bearer KEY`.
///
/// It keeps only digests, and compares a request's with all of them in constant time.
///
/// ```
/// use toolrack_auth_api_key::{ApiKey, ApiKeys};
///
/// # fn example(old: &str, new: &str) -> toolrack_core::Result<()> {
/// let team = |key| ApiKey::new(key).name("team").agent("researcher");
/// let keys = ApiKeys::new([team(old), team(new)])?.header("x-api-key")?;
/// # Ok(())
/// # }
/// ```
#[derive(Debug, Clone)]
pub struct ApiKeys {
    entries: Vec<Entry>,
    header: HeaderName,
}

#[derive(Clone)]
struct Entry {
    digest: [u8; 32],
    identity: Identity,
}

impl ApiKeys {
    /// Accepts `keys`. It fails if there are none, if one is short or listed twice, if two with
    /// different access share a name, or if only some name an agent.
    pub fn new(keys: impl IntoIterator<Item = ApiKey>) -> Result<Self> {
        let mut entries: Vec<Entry> = Vec::new();
        for (key, number) in keys.into_iter().zip(1..) {
            let entry = key
                .into_entry()
                .map_err(|e| e.context(format!("API key {number}")))?;
            for (earlier, other) in entries.iter().zip(1..) {
                let caller = entry.identity.caller();
                if earlier.digest == entry.digest {
                    return Err(invalid(format!(
                        "API keys {other} and {number} are the same; give each caller its own"
                    )));
                }
                if earlier.identity.caller() == caller && earlier.identity != entry.identity {
                    return Err(invalid(format!(
                        "API keys {other} and {number} are both named `{caller}` but differ in \
                         their access; give each caller its own name"
                    )));
                }
            }
            entries.push(entry);
        }
        if entries.is_empty() {
            return Err(invalid("the list of API keys is empty; add one"));
        }
        let lacks_agent = |entry: &Entry| entry.identity.agent().is_none();
        if let Some(index) = entries.iter().position(lacks_agent)
            && !entries.iter().all(lacks_agent)
        {
            return Err(invalid(format!(
                "API key {} names no agent while others do, so it would get all that the server \
                 has; add `.agent(NAME)`, or put it in an `ApiKeys` of its own if that is meant",
                index + 1
            )));
        }
        let header = AUTHORIZATION;
        Ok(Self { entries, header })
    }

    /// Reads the key from the header `name`, such as `x-api-key`, instead.
    pub fn header(mut self, name: &str) -> Result<Self> {
        self.header = HeaderName::try_from(name.trim())
            .map_err(|_| invalid(format!("{name:?} is not a valid header name")))?;
        Ok(self)
    }
}

#[async_trait]
impl AuthStrategy for ApiKeys {
    async fn authenticate(&self, head: &Parts) -> Result<Authentication> {
        let Some(sent) = bearer_token(&head.headers, &self.header).map(digest) else {
            return Ok(Authentication::NotMine);
        };
        let mut found = u64::MAX;
        for (entry, index) in self.entries.iter().zip(0..) {
            found.conditional_assign(&index, entry.digest.ct_eq(&sent));
        }
        let entry = usize::try_from(found)
            .ok()
            .and_then(|index| self.entries.get(index));
        // A key has no shape, so one that we don't know may be another strategy's token.
        Ok(entry.map_or(Authentication::NotMine, |e| e.identity.clone().into()))
    }

    fn challenge(&self, _: &Parts) -> Challenge {
        match self.header == AUTHORIZATION {
            true => Challenge::bearer(),
            false => Challenge::new("ApiKey").param("header", self.header.as_str()),
        }
    }

    fn profile(&self) -> Result<StrategyProfile> {
        let identities = || self.entries.iter().map(|entry| &entry.identity);
        let profile = StrategyProfile::new()
            .credential_header(self.header.clone())
            .agents(identities().flat_map(Identity::agents));
        let callers: std::collections::BTreeSet<_> = identities().map(Identity::caller).collect();
        Ok(callers.into_iter().fold(profile, |profile, caller| {
            profile.namespace(format!("an API key for `{caller}`"))
        }))
    }
}

fn digest(key: &str) -> [u8; 32] {
    // The prefix keeps a caller id from matching a digest that another system stores for the key.
    let hasher = Sha256::new_with_prefix("toolrack api key\0");
    hasher.chain_update(key).finalize().into()
}

impl fmt::Debug for Entry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.identity.fmt(f)
    }
}
