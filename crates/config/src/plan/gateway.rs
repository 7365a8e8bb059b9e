//! Plans that serve callers.

use toolrack_core::Result;
#[cfg(feature = "serve")]
use toolrack_http::Host;

use super::Plan;
use crate::offers::Offers;
use crate::text::MayBeZero;
use crate::{Config, Scope};

impl Config {
    /// Plans a server for one local caller, who gets the tools of `agent` and may run every agent
    /// under `[serve] agents`. Serve the tools of [`Plan::served_agent`].
    pub async fn plan_stdio(&self, agent: &str) -> Result<Plan> {
        let (mut scope, mut offers) = (Scope::agent(agent), self.offers(agent).await?);
        let served_agent = offers.admit_local();
        offers.widen(&mut scope);
        self.plan_served(&scope, served_agent).await
    }

    /// Plans a gateway: `host` with the settings and the auth of `[serve]`, and every agent that a
    /// caller can select. `agent` is for callers who are given none, and has no servers if there
    /// are no such callers.
    ///
    /// The plan has the routes of `ag_ui` and `a2a`. Add other plugins [`with`](Plan::with) it. The
    /// MCP server takes [`Plan::served_agent`].
    ///
    /// ```
    /// use toolrack_config::{Config, DEFAULT_AGENT};
    /// use toolrack_http::Host;
    ///
    /// # #[tokio::main(flavor = "current_thread")]
    /// # async fn main() -> toolrack_core::Result<()> {
    /// let config = Config::parse("serve.max_in_flight = 64", "toolrack.toml")?;
    /// let plan = config.plan_http(DEFAULT_AGENT, Host::bind("127.0.0.1:0")).await?;
    /// plan.start().await?.stop().await
    /// # }
    /// ```
    #[cfg(feature = "serve")]
    pub async fn plan_http(&self, agent: &str, host: Host) -> Result<Plan> {
        let (document, expand) = (&self.document, &self.expander);
        let serve = &document.serve;
        let mut scope = Scope::agent(agent);
        scope.is_idle = !serve.has_caller_without_agent();
        scope.others = self.selected_agents().await?;
        scope.is_idle &= !scope.others.iter().any(|name| name == agent);
        let host = serve.apply(host, expand).await?;

        let mut offers = self.offers(agent).await?;
        offers.routed = document.runnables(&serve.routed_agents(), expand).await?;
        let running = document.with_delegates(offers.routed.clone(), expand);
        offers.running.extend(running.await?);
        let auth = serve.auth(&mut offers, expand).await?;
        let served_agent = match auth {
            Some(_) => agent.to_owned(),
            None => offers.admit_local(),
        };
        offers.widen(&mut scope);

        let plan = self.plan_served(&scope, served_agent).await?;
        let plan = super::routes::add(plan, self).await?;
        // The host and its auth come in one step, so that no program can forget the auth.
        Ok(plan.with(|builder| match auth {
            Some(auth) => builder.plugin(auth).plugin(host),
            None => builder.plugin(host),
        }))
    }

    /// Whether the `api_keys`, `jwt` and `oauth2` of `[serve]` can be set up, or `None` if it has
    /// none. It reads their secrets, and listens nowhere.
    #[cfg(feature = "serve")]
    pub async fn check_auth(&self) -> Option<Result<()>> {
        if !self.authenticates_callers() {
            return None;
        }
        let auth = async {
            let mut offers = self.offers(crate::DEFAULT_AGENT).await?;
            self.selected_agents().await?;
            self.document.serve.auth(&mut offers, &self.expander).await
        };
        Some(auth.await.map(drop))
    }

    async fn plan_served(&self, scope: &Scope, served_agent: String) -> Result<Plan> {
        let wait = &self.document.serve.optional_wait;
        let wait = self.expander.setting(wait).await?;
        Ok(Plan {
            served_agent,
            optional_wait: wait.map(|MayBeZero(wait)| wait),
            ..self.plan(scope).await?
        })
    }

    async fn offers(&self, fallback: &str) -> Result<Offers> {
        let (document, expand) = (&self.document, &self.expander);
        let offered = document.runnables(&document.serve.agents, expand).await?;
        let agents = document.agents.iter();
        let delegating = agents.filter(|(_, section)| !section.agents.is_empty());
        Ok(Offers {
            delegating: delegating.map(|(name, _)| name.clone()).collect(),
            fallback: fallback.to_owned(),
            running: document.with_delegates(offered.clone(), expand).await?,
            offered,
            defined: document.agent_names().map(str::to_owned).collect(),
            ..Offers::default()
        })
    }

    /// The agents that callers' credentials select or may run.
    #[cfg(feature = "serve")]
    async fn selected_agents(&self) -> Result<Vec<String>> {
        let (document, expand, mut names) = (&self.document, &self.expander, Vec::new());
        for text in document.serve.selected_agents() {
            let name = expand.text(text).await?;
            if !document.agent_names().any(|known| known == name) {
                let problem = "this expands to a name that no agent has";
                return Err(expand.source.error_at(text.offset, problem));
            }
            names.push(name);
        }
        Ok(names)
    }
}
