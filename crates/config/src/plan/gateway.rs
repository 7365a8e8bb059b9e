//! Plans that serve callers.

use toolrack_core::Result;
use toolrack_core::text::shell_word;
#[cfg(feature = "serve")]
use toolrack_http::Host;

use super::{Job, Plan};
use crate::text::MayBeZero;
use crate::{Config, Names, Scope};

impl Config {
    /// Plans a server for one local caller, who gets the tools of `agent` and may run every agent
    /// under `[serve] agents`. Serve the tools of [`Plan::served_agent`].
    pub async fn plan_stdio(&self, agent: &str) -> Result<Plan> {
        self.plan_job(&Job::Stdio(agent.to_owned())).await
    }

    /// The same for many local callers, each of whom may be any agent and gets its
    /// [`tools`](Self::tools). Only the servers of `first` can fail the start.
    pub async fn plan_shared(&self, first: &str) -> Result<Plan> {
        self.plan_job(&Job::Shared(first.to_owned())).await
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
        let (serve, expand) = (&self.document.serve, &self.expander);
        let host = serve.apply(host, expand).await?;
        let plan = self.plan_job(&Job::Http(agent.to_owned())).await?;
        let auth = toolrack_http::Auth::new();
        #[cfg(feature = "api-key")]
        let auth = plan
            .api_keys
            .iter()
            .cloned()
            .fold(auth, toolrack_http::Auth::strategy);
        let auth = serve.auth(auth, expand).await?;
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
            let (serve, expand) = (&self.document.serve, &self.expander);
            #[cfg(feature = "api-key")]
            serve.api_keys(crate::DEFAULT_AGENT, expand).await?;
            serve.auth(toolrack_http::Auth::new(), expand).await
        };
        Some(auth.await.map(drop))
    }

    pub(crate) async fn plan_job(&self, job: &Job) -> Result<Plan> {
        let (document, expand) = (&self.document, &self.expander);
        let serve = &document.serve;
        let mut scope = match job {
            Job::Part(scope) => return self.plan(scope).await,
            Job::Stdio(agent) | Job::Http(agent) => Scope::agent(agent),
            Job::Shared(_) => Scope::agent(crate::DEFAULT_AGENT),
        };
        let mut offered = self.offered_agents().await?;
        match job {
            Job::Shared(_) => scope.others = document.agent_names().map(String::from).collect(),
            Job::Http(agent) => {
                scope.has_remote_callers = true;
                scope.others = self.selected_agents().await?;
                scope.is_idle = !serve.has_caller_without_agent() && !scope.others.contains(agent);
                scope.runs = document.runnables(&serve.routed_agents(), expand).await?;
                // An offered agent is set up only if some caller may run it.
                offered.retain(|name| !serve.has_auth() || scope.others.contains(name));
            }
            _ => {}
        }
        scope.runs.extend(offered.iter().cloned());
        scope.offered = Some(offered);
        let mut plan = self.plan(&scope).await?;
        if let Job::Shared(first) = job {
            plan.require_only_for(first);
        }
        let wait = expand.setting(&serve.optional_wait).await?;
        plan.optional_wait = wait.map(|MayBeZero(wait)| wait);
        (plan.job, plan.approving) = (job.clone(), Some(serve.approving(expand).await?));
        let search = self.search_if(&serve.tools, &serve.pinned).await?;
        let paging = serve.paging(expand).await?;
        self.search_and_paging.get_or_init(|| (search, paging));
        #[cfg(feature = "api-key")]
        if let Job::Http(agent) = job {
            plan.api_keys = serve.api_keys(agent, expand).await?;
        }
        // Callers from elsewhere are told no path of this machine.
        let file = match scope.has_remote_callers && serve.has_auth() {
            true => expand.source.file_name().into(),
            false => expand.source.path(),
        };
        let file = shell_word(&file.to_string_lossy());
        plan.builder = plan
            .builder
            .approve_command(format!("toolrack -c {file} approvals approve"));
        Ok(plan)
    }

    async fn offered_agents(&self) -> Result<Names> {
        let (document, expand) = (&self.document, &self.expander);
        document.runnables(&document.serve.agents, expand).await
    }

    /// The agents that callers' credentials select or may run.
    async fn selected_agents(&self) -> Result<Vec<String>> {
        let (document, expand, mut names) = (&self.document, &self.expander, Vec::new());
        for text in Vec::from_iter(document.serve.grants().flatten()) {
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
