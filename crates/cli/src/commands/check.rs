//! `toolrack check`

use serde::Serialize;
use serde_json::{Value, json};
use toolrack_config::{Scope, ServerCheck};
use toolrack_core::{Error, ErrorKind, Result};

use super::Invocation;
use crate::options::Check;
use crate::render;
use crate::signals::unless_stopped;
use crate::terminal::{self, Activity, Level, Screen};

pub(super) async fn run(invocation: &Invocation<'_>, options: &Check) -> Result<()> {
    let scope = invocation
        .options
        .agent
        .as_ref()
        .map_or_else(Scope::all, Scope::agent);
    let activity = Activity::starting();
    let plan = invocation.plan(&scope).await?.download(options.download);
    let servers = activity.during(plan.check());
    let auth = async {
        match invocation.options.agent {
            Some(_) => None,
            None => invocation.config.check_auth().await,
        }
    };
    let store = cfg_select! {
        feature = "store" => { invocation.config.check_store() }
        _ => { async { None } }
    };
    let others = async { Ok(tokio::join!(store, auth)) };
    let (servers, others) = tokio::join!(servers, unless_stopped(invocation.stop, others));
    let (servers, (store, auth)) = (servers?, others?);
    let mut withheld: Vec<_> = servers.iter().flat_map(ServerCheck::withheld).collect();
    withheld.sort();
    withheld.dedup();

    if invocation.options.json {
        let report = Report {
            servers: servers.iter().map(Entry::new).collect(),
            withheld: &withheld,
            store: store.as_ref().map(Part::new),
            auth: auth.as_ref().map(Part::new),
        };
        invocation.print_json(&report).await?;
    } else {
        if servers.is_empty() {
            terminal::report(Level::Info, "there are no servers to check");
        }
        let text = render::checks(
            &servers,
            &[("[store]", &store), ("[serve]", &auth)],
            Screen::stdout(),
        );
        invocation.print(text).await?;
    }

    let failed = servers
        .iter()
        .filter_map(|check| Some((format!("`{}`", check.name()), check.outcome().err()?)));
    let parts = [("the store", &store), ("the auth of `[serve]`", &auth)].into_iter();
    let failed =
        failed
            .chain(parts.filter_map(|(name, part)| {
                Some((name.to_owned(), part.as_ref()?.as_ref().err()?))
            }));
    let (names, errors): (Vec<_>, Vec<_>) = failed.unzip();
    // A server that is down may come back, and a mistake in the policy will not mend itself.
    let mistake = errors
        .iter()
        .find(|error| error.kind() == ErrorKind::InvalidPermission);
    if let Some(first) = mistake.or(errors.first()) {
        let message = format!("the check failed for {}", names.join(", "));
        return Err(Error::new(first.kind(), message));
    }
    if !withheld.is_empty() {
        let tools = render::count_locked(withheld.iter().map(|it| it.as_str()));
        let message = format!("the lock file withholds {tools}");
        return Err(Error::new(ErrorKind::DefinitionChanged, message));
    }
    Ok(())
}

#[derive(Serialize)]
struct Report<'a> {
    servers: Vec<Entry<'a>>,
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    withheld: &'a [&'a String],
    #[serde(skip_serializing_if = "Option::is_none")]
    store: Option<Part<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    auth: Option<Part<'a>>,
}

#[derive(Serialize)]
struct Part<'a> {
    ok: bool,
    error: Option<&'a Error>,
}

impl<'a> Part<'a> {
    fn new(outcome: &'a Result<()>) -> Self {
        Self {
            ok: outcome.is_ok(),
            error: outcome.as_ref().err(),
        }
    }
}

#[derive(Serialize)]
struct Entry<'a> {
    name: &'a str,
    ok: bool,
    transport: &'a str,
    protocol: Option<&'a str>,
    tools: usize,
    error: Option<&'a Error>,
    #[cfg(feature = "login")]
    #[serde(skip_serializing_if = "Option::is_none")]
    login: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    sandbox: Option<Value>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    unusable: Vec<Value>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    held_back: Vec<Value>,
}

impl<'a> Entry<'a> {
    fn new(check: &'a ServerCheck) -> Self {
        let status = check.outcome().ok();
        let unusable = check.unusable().iter();
        let held_back = check.held_back().iter();
        Self {
            name: check.name(),
            ok: status.is_some(),
            transport: check.transport().as_str(),
            protocol: status.and_then(|status| status.protocol()),
            tools: status.map_or(0, |status| status.tool_count()),
            error: check.outcome().err(),
            #[cfg(feature = "login")]
            login: check
                .login()
                .map(|it| json!({"issuer": it.issuer(), "scope": it.scope()})),
            sandbox: check.sandbox().map(|it| {
                let [read, write] = [it.readable(), it.writable()].map(render::paths);
                json!({"read": read, "write": write, "network": it.has_network()})
            }),
            unusable: unusable
                .map(|(tool, why)| json!({"tool": tool, "reason": why}))
                .collect(),
            held_back: held_back
                .map(|(agent, why)| json!({"agent": agent, "reason": why}))
                .collect(),
        }
    }
}
