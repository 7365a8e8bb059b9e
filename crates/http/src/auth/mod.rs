//! The plugin that turns authentication on.

mod challenge;
mod gate;
mod identity;
mod strategy;

use std::collections::HashSet;
use std::fmt;
use std::sync::Arc;

pub use challenge::Challenge;
use gate::Authorize;
pub(crate) use gate::Gate;
use http::header::{AUTHORIZATION, HeaderName, PROXY_AUTHORIZATION};
pub use identity::Identity;
pub use strategy::{AuthStrategy, Authentication, StrategyProfile, bearer_token};
use toolrack_core::{Error, ErrorKind, Handle, Plugin, Result, Setup, async_trait};

use crate::Route;

/// The plugin `auth`, which makes the host ask who is calling.
///
/// Wherever it stands in the plugin order, it runs before all middleware and before any body is
/// read. It puts the caller's [`Identity`] in the request's extensions, and removes the headers
/// that carry credentials.
///
/// | Request | Answer |
/// |---|---|
/// | to a health probe or a [public](Route::public) route | served, with no identity |
/// | that no strategy identifies | 401 with `WWW-Authenticate` |
/// | that a strategy could not check | 503 with `Retry-After` |
/// | to a route that names no [action](Route::action), or one that the caller may not perform | 403 |
///
/// ```
/// use toolrack_http::{Auth, AuthStrategy};
///
/// # fn example(keys: impl AuthStrategy, tokens: impl AuthStrategy) {
/// let auth = Auth::new()
///     .strategy(keys)
///     .strategy(tokens)
///     .authorize(|identity, action| action != "admin" || identity.caller() == "ops");
/// # }
/// ```
#[derive(Default)]
#[must_use]
pub struct Auth {
    strategies: Vec<Arc<dyn AuthStrategy>>,
    authorize: Vec<Arc<Authorize>>,
    /// The agents that the strategies name.
    agents: Vec<String>,
    runtime: Option<Handle>,
}

impl Auth {
    /// A plugin that still needs a [`strategy`](Self::strategy).
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a way to authenticate. They are tried in order.
    pub fn strategy(mut self, strategy: impl AuthStrategy) -> Self {
        self.strategies.push(Arc::new(strategy));
        self
    }

    /// Adds a check of whether an identity may perform an action. Every check must agree, and so
    /// must the identity's own [limits](Identity::with_actions).
    pub fn authorize(
        mut self,
        allows: impl Fn(&Identity, &str) -> bool + Send + Sync + 'static,
    ) -> Self {
        self.authorize.push(Arc::new(allows));
        self
    }

    /// The headers in which callers of `runtime` can send a credential, for a route that tells
    /// them how to authenticate. There are none if auth is off.
    pub fn credential_headers(runtime: &Handle) -> Vec<HeaderName> {
        let offered = runtime.contributions::<OfferedHeaders>().pop();
        offered.map(|offered| offered.0.clone()).unwrap_or_default()
    }
}

struct OfferedHeaders(Vec<HeaderName>);

#[async_trait]
impl Plugin for Auth {
    fn name(&self) -> &str {
        "auth"
    }

    async fn init(&mut self, setup: &mut Setup) -> Result<()> {
        let invalid = |message: &str| Err(Error::new(ErrorKind::InvalidConfig, message));
        if self.strategies.is_empty() {
            return invalid("with no strategy, nobody could authenticate; add one");
        }
        let mut headers = vec![AUTHORIZATION, PROXY_AUTHORIZATION];
        let (mut namespaces, mut offered) = (HashSet::new(), Vec::new());
        for strategy in &self.strategies {
            let profile = strategy.profile()?;
            for namespace in profile.namespaces {
                if let Some(namespace) = namespaces.replace(namespace) {
                    return invalid(&format!(
                        "two strategies accept {namespace}, so their callers could not be told \
                         apart; narrow or remove one"
                    ));
                }
            }
            let header = profile.headers.first().cloned().unwrap_or(AUTHORIZATION);
            if !offered.contains(&header) {
                offered.push(header);
            }
            headers.extend(profile.headers);
            self.agents.extend(profile.agents);
            profile
                .routes
                .into_iter()
                .for_each(|route| setup.contribute(route));
        }
        self.runtime = Some(setup.handle());
        setup.contribute(OfferedHeaders(offered));
        setup.contribute(Gate {
            strategies: self.strategies.clone(),
            authorize: self.authorize.clone(),
            headers,
        });
        Ok(())
    }

    async fn ready(&self) -> Result<()> {
        let Some(runtime) = &self.runtime else {
            return Ok(());
        };
        let known = runtime.agents();
        let is_unknown = |name: &&String| known.iter().all(|agent| agent.name() != *name);
        if let Some(name) = self.agents.iter().find(is_unknown) {
            // For an unknown agent, this gives the error that suggests a name.
            runtime
                .tools(name)
                .await
                .map_err(|error| error.context("a caller's agent"))?;
        }
        for route in runtime.contributions::<Route>() {
            if !route.public && route.action.is_none() {
                let path = &route.path;
                tracing::warn!(path, "this route names no action, so it always answers 403");
            }
        }
        Ok(())
    }
}

impl fmt::Debug for Auth {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Auth")
            .field("strategies", &self.strategies.len())
            .finish_non_exhaustive()
    }
}
