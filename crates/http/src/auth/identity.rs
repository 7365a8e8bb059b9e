//! Who sent a request, and what they may reach.

use std::fmt::{self, Write};
use std::sync::Arc;
use std::time::SystemTime;

use toolrack_core::{CallContext, JsonObject};

/// A verified caller. With [`Auth`](crate::Auth) on, routes and middleware find it in the
/// request's extensions. Cloning is cheap.
///
/// ```
/// use toolrack_http::Identity;
///
/// let team = Identity::new("team").with_agent("researcher").with_may_run(["writer"]);
/// assert_eq!(team.caller(), "team");
/// assert!(team.may_run("researcher") && team.may_run("writer") && !team.may_run("admin"));
///
/// let service = Identity::qualified(["https://id.example.com"], "billing");
/// assert_eq!(service.caller(), "https://id.example.com#billing");
/// ```
#[derive(Clone, PartialEq)]
#[must_use]
pub struct Identity(Arc<Fields>);

#[derive(Clone, PartialEq)]
struct Fields {
    caller: Arc<str>,
    agent: Option<String>,
    /// Its own agent, then the others. Each call's context shares this.
    agents: Arc<[String]>,
    actions: Option<Vec<String>>,
    claims: Option<JsonObject>,
    expires_at: Option<SystemTime>,
}

impl Identity {
    /// A caller whose `name` the operator chose.
    pub fn new(name: &str) -> Self {
        Self::qualified([], name)
    }

    /// A caller whose `name` is unique only among those of some authority, such as a token's issuer.
    ///
    /// The id is all the parts, joined by `#`. Within a part, `#`, `%` and control characters are
    /// percent-encoded, so different parts never give the same id.
    pub fn qualified<'a>(authority: impl IntoIterator<Item = &'a str>, name: &str) -> Self {
        let mut caller = String::new();
        for part in authority {
            push_escaped(&mut caller, part);
            caller.push('#');
        }
        push_escaped(&mut caller, name);
        Self(Arc::new(Fields {
            caller: caller.into(),
            agent: None,
            agents: Arc::default(),
            actions: None,
            claims: None,
            expires_at: None,
        }))
    }

    /// Sets the agent whose tools the caller sees. Without one, it sees those that a route serves
    /// by default.
    pub fn with_agent(self, agent: impl Into<String>) -> Self {
        let agent = agent.into();
        self.edit(|fields| {
            let had_one = fields.agent.replace(agent.clone()).is_some();
            let others = fields.agents.iter().skip(had_one.into()).cloned();
            fields.agents = [agent].into_iter().chain(others).collect();
        })
    }

    /// Adds agents that the caller may run, beside its own.
    pub fn with_may_run(self, agents: impl IntoIterator<Item = impl Into<String>>) -> Self {
        let more = agents.into_iter().map(Into::into);
        self.edit(|fields| fields.agents = fields.agents.iter().cloned().chain(more).collect())
    }

    /// Limits the caller to routes with these [actions](crate::Route::action). By default it may
    /// perform any.
    pub fn with_actions(self, actions: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.edit(|fields| fields.actions = Some(actions.into_iter().map(Into::into).collect()))
    }

    /// Sets what the credential says about the caller.
    pub fn with_claims(self, claims: JsonObject) -> Self {
        self.edit(|fields| fields.claims = Some(claims))
    }

    /// Sets when the credential stops being accepted.
    pub fn with_expiry(self, time: SystemTime) -> Self {
        self.edit(|fields| fields.expires_at = Some(time))
    }

    /// The id under which calls are made and things are owned. It outlasts a token's renewal.
    pub fn caller(&self) -> &str {
        &self.0.caller
    }

    /// The agent whose tools the caller sees.
    pub fn agent(&self) -> Option<&str> {
        self.0.agent.as_deref()
    }

    /// Every agent that the caller may run: its own, then the others.
    pub fn agents(&self) -> impl Iterator<Item = &str> {
        self.0.agents.iter().map(String::as_str)
    }

    /// Whether the caller may run `agent`, where a route offers it.
    pub fn may_run(&self, agent: &str) -> bool {
        self.agents().any(|own| own == agent)
    }

    /// Whether `action` is within the caller's [limits](Self::with_actions).
    pub fn may_perform(&self, action: &str) -> bool {
        self.0
            .actions
            .as_ref()
            .is_none_or(|actions| actions.iter().any(|own| own == action))
    }

    /// What the credential says about the caller.
    pub fn claims(&self) -> Option<&JsonObject> {
        self.0.claims.as_ref()
    }

    /// When the credential stops being accepted. A route ends its open-ended streams then.
    pub fn expires_at(&self) -> Option<SystemTime> {
        self.0.expires_at
    }

    /// A context for calls in this caller's name. Hooks and tools find the identity as its
    /// [extension](CallContext::extension).
    pub fn call_context(&self) -> CallContext {
        CallContext::new()
            .with_caller(Arc::clone(&self.0.caller))
            .with_may_run(Arc::clone(&self.0.agents))
            .with_extension(self.clone())
    }

    fn edit(mut self, change: impl FnOnce(&mut Fields)) -> Self {
        change(Arc::make_mut(&mut self.0));
        self
    }
}

fn push_escaped(out: &mut String, part: &str) {
    for character in part.chars() {
        if matches!(character, '#' | '%') || character.is_control() {
            for byte in character.encode_utf8(&mut [0; 4]).bytes() {
                let _ = write!(out, "%{byte:02X}");
            }
        } else {
            out.push(character);
        }
    }
}

/// Leaves out the claims, which may be personal.
impl fmt::Debug for Identity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Identity")
            .field("caller", &self.0.caller)
            .field("agent", &self.0.agent)
            .field("agents", &self.0.agents)
            .field("actions", &self.0.actions)
            .finish_non_exhaustive()
    }
}
