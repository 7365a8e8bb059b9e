//! Instructions that an agent loads when it needs them.

use std::sync::Arc;

use async_trait::async_trait;

use crate::text::excerpt;
use crate::{Error, ErrorKind, Json, Output, Result};

/// Somewhere that skills come from, such as an MCP server.
///
/// # The contract
///
/// - [`list`](Self::list) gives names and descriptions only. A body or a document is fetched when
///   it is asked for, and not before.
/// - An entry that cannot be used is [skipped](SkillListing::skip) and the rest are listed. A
///   source with no skills lists none. Only a source that cannot be read fails.
/// - A skill or document that does not exist is [`ErrorKind::SkillNotFound`].
/// - A document's name comes from a model. It must not lead out of its skill's folder.
#[async_trait]
pub trait SkillSource: Send + Sync + 'static {
    /// What to call this source in messages, such as its server's name.
    fn name(&self) -> &str;

    /// The skills as they are now.
    async fn list(&self) -> Result<SkillListing>;

    /// A skill's instructions.
    async fn load(&self, skill: &str) -> Result<String>;

    /// A document that a skill's instructions refer to by a relative name.
    async fn read_resource(&self, skill: &str, resource: &str) -> Result<Output> {
        let (skill, resource) = (excerpt(skill), excerpt(resource));
        let message = format!("the skill {skill:?} has no resource {resource:?}");
        Err(Error::new(ErrorKind::SkillNotFound, message))
    }

    /// Runs one of a skill's scripts. Only a source whose scripts are the program's own should:
    /// nothing that a server sends is ever run.
    async fn run_script(&self, skill: &str, script: &str, arguments: &Json) -> Result<Output> {
        let _ = (skill, script, arguments);
        Ok(Output::error("Script not found"))
    }
}

#[async_trait]
impl<S: SkillSource + ?Sized> SkillSource for Arc<S> {
    fn name(&self) -> &str {
        (**self).name()
    }

    async fn list(&self) -> Result<SkillListing> {
        (**self).list().await
    }

    async fn load(&self, skill: &str) -> Result<String> {
        (**self).load(skill).await
    }

    async fn read_resource(&self, skill: &str, resource: &str) -> Result<Output> {
        (**self).read_resource(skill, resource).await
    }

    async fn run_script(&self, skill: &str, script: &str, arguments: &Json) -> Result<Output> {
        (**self).run_script(skill, script, arguments).await
    }
}

/// A skill's name and description.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Skill {
    name: String,
    description: String,
}

impl Skill {
    /// Checks that `name` is 1 to 64 characters, in groups of `a-z0-9` joined by single hyphens,
    /// and that `description` is 1 to 1,024.
    pub fn new(name: impl Into<String>, description: impl Into<String>) -> Result<Self> {
        let (name, description) = (name.into(), description.into());
        let is_group = |group: &str| {
            !group.is_empty()
                && group
                    .bytes()
                    .all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9'))
        };
        if name.len() > 64 || !name.split('-').all(is_group) {
            let message =
                "its name is not 1 to 64 lower-case letters and digits with single hyphens between";
            return Err(Error::new(ErrorKind::InvalidName, message));
        }
        if description.trim().is_empty() || description.chars().nth(1024).is_some() {
            let message = "its description is not 1 to 1,024 characters";
            return Err(Error::new(ErrorKind::InvalidConfig, message));
        }
        Ok(Self { name, description })
    }

    /// The name that a model asks for.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// When to use it. This is a server's text, so escape it for wherever it is shown.
    pub fn description(&self) -> &str {
        &self.description
    }
}

/// What a [`SkillSource`] has, and what it had to leave out.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct SkillListing {
    skills: Vec<Skill>,
    skipped: Vec<(String, String)>,
}

impl SkillListing {
    /// A listing with nothing in it.
    pub fn new() -> Self {
        Self::default()
    }

    /// Lists `skill`.
    pub fn add(&mut self, skill: Skill) {
        self.skills.push(skill);
    }

    /// Reports an entry that was left out.
    pub fn skip(&mut self, name: &str, reason: impl Into<String>) {
        self.skipped.push((excerpt(name), reason.into()));
    }

    /// The skills that can be loaded.
    pub fn skills(&self) -> &[Skill] {
        &self.skills
    }

    /// The name of each entry that was left out, and why it was.
    pub fn skipped(&self) -> impl Iterator<Item = (&str, &str)> {
        self.skipped
            .iter()
            .map(|(name, reason)| (name.as_str(), reason.as_str()))
    }
}
