//! Plans that serve callers.

use toolrack_core::Result;
#[cfg(feature = "serve")]
use toolrack_http::Host;

use super::{Plan, optional};
use crate::offers::Offers;
use crate::{Config, Scope};

pub(crate) async fn plan_stdio(config: &Config, agent: &str) -> Result<Plan> {
    let (mut scope, mut offers) = (Scope::agent(agent), Offers::of(config, agent).await?);
    let served_agent = offers.admit_local();
    offers.widen(&mut scope);
    Ok(Plan {
        served_agent,
        optional_wait: optional::wait_to_serve(config).await?,
        ..config.plan(&scope).await?
    })
}

/// The host and its auth come in one step, so that no program can take one and forget the other.
#[cfg(feature = "serve")]
pub(crate) async fn plan_http(config: &Config, agent: &str, host: Host) -> Result<Plan> {
    let (serve, expand) = (&config.document.serve, &config.expander);
    let mut scope = Scope::agent(agent);
    scope.is_idle = !serve.has_caller_without_agent();
    scope.others = selected_agents(config).await?;
    scope.is_idle &= !scope.others.iter().any(|name| name == agent);
    let (host, mut offers) = (
        serve.apply(host, expand).await?,
        Offers::of(config, agent).await?.with_routes(config).await?,
    );
    let auth = serve.auth(&mut offers, expand).await?;
    let served_agent = match auth {
        Some(_) => agent.to_owned(),
        None => offers.admit_local(),
    };
    offers.widen(&mut scope);
    let plan = Plan {
        served_agent,
        optional_wait: optional::wait_to_serve(config).await?,
        ..config.plan(&scope).await?
    };
    let plan = serve.add_routes(plan, expand).await?;
    Ok(plan.with(|builder| match auth {
        Some(auth) => builder.plugin(auth).plugin(host),
        None => builder.plugin(host),
    }))
}

/// The agents that callers' credentials select or may run.
#[cfg(feature = "serve")]
pub(crate) async fn selected_agents(config: &Config) -> Result<Vec<String>> {
    let (document, expand, mut names) = (&config.document, &config.expander, Vec::new());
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
