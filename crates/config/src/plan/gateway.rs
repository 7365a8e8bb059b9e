//! Plans that serve callers.

use toolrack_core::Result;
#[cfg(feature = "serve")]
use toolrack_http::Host;

use super::Plan;
use crate::text::MayBeZero;
use crate::{Config, Names, Scope};

impl Config {
    /// Plans a server for one local caller, who gets the tools of `agent` and may run every agent
    /// under `[serve] agents`. Serve the tools of [`Plan::served_agent`].
    pub async fn plan_stdio(&self, agent: &str) -> Result<Plan> {
        self.plan_served(Scope::agent(agent), |_| true).await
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
        scope.has_remote_callers = true;
        scope.is_idle = !serve.has_caller_without_agent();
        scope.others = self.selected_agents().await?;
        scope.is_idle &= !scope.others.iter().any(|name| name == agent);
        let host = serve.apply(host, expand).await?;

        scope.runs = document.runnables(&serve.routed_agents(), expand).await?;
        let auth = serve.auth(agent, expand).await?;

        let selected = scope.others.clone();
        let may_be_run = |name: &String| auth.is_none() || selected.contains(name);
        let plan = self.plan_served(scope, may_be_run).await?;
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
            self.offered_agents().await?;
            self.selected_agents().await?;
            self.document
                .serve
                .auth(crate::DEFAULT_AGENT, &self.expander)
                .await
        };
        Some(auth.await.map(drop))
    }

    /// An offered agent is set up only if it `may_be_run` by some caller.
    async fn plan_served(
        &self,
        mut scope: Scope,
        may_be_run: impl Fn(&String) -> bool,
    ) -> Result<Plan> {
        let mut offered = self.offered_agents().await?;
        offered.retain(may_be_run);
        scope.runs.extend(offered.iter().cloned());
        scope.offered = Some(offered);
        let wait = &self.document.serve.optional_wait;
        let wait = self.expander.setting(wait).await?;
        Ok(Plan {
            optional_wait: wait.map(|MayBeZero(wait)| wait),
            ..self.plan(&scope).await?
        })
    }

    async fn offered_agents(&self) -> Result<Names> {
        let (document, expand) = (&self.document, &self.expander);
        document.runnables(&document.serve.agents, expand).await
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
