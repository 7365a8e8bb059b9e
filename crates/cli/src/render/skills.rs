//! The skills of an agent.

use toolrack_agent::ListedSkill;

use crate::terminal::{FAINT, STRONG, Screen, escape_line};

pub(crate) fn skills(skills: &[ListedSkill], screen: Screen) -> String {
    let entries = skills.iter().map(|skill| {
        format!(
            "{}  {}\n  {}\n",
            screen.paint(STRONG, skill.name()),
            screen.paint(FAINT, &escape_line(skill.source().name())),
            escape_line(skill.description().trim()),
        )
    });
    entries.collect()
}
