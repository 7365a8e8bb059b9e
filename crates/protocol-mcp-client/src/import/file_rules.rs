//! Settings outside the list that bear on its servers.

use std::collections::HashMap;

use super::Dialect;
use super::dialect::{project_lists, unread_list};
use super::file::{Problem, Warnings};
use super::tree::{Field, Kind, Node, folded};

const ASK_IS_LOST: &str = "asks for approval, which is not imported; set it under `[permissions]`";

#[derive(Default)]
pub(super) struct FileRules {
    allowed_servers: Option<Vec<String>>,
    excluded_servers: Vec<String>,
    /// Patterns over the other client's full names for tools.
    denied_tools: Vec<String>,
    /// VS Code's `inputs` that have a default.
    pub(super) input_defaults: HashMap<String, String>,
}

impl FileRules {
    pub(super) fn read(
        root: &Node,
        dialect: Dialect,
        servers: &[Field],
        warnings: &mut Warnings,
    ) -> Result<Self, Problem> {
        let mut rules = Self::default();
        let present = |paths: &[&[&str]]| -> Result<Vec<&Field>, Problem> {
            let found = paths
                .iter()
                .filter_map(|path| root.get_path(path).transpose());
            found.collect()
        };
        for inputs in present(&[&["inputs"], &["mcp", "inputs"]])? {
            rules.read_inputs(&inputs.value)?;
        }
        for list in project_lists(root)? {
            warnings.add(unread_list(list));
        }
        if dialect == Dialect::OpenCode {
            for tools in present(&[&["tools"], &["permission"]])? {
                rules.read_verdicts(tools, warnings);
            }
            return Ok(rules);
        }
        for list in present(&[&["mcp", "allowed"], &["allowmcpservers"]])? {
            rules
                .allowed_servers
                .get_or_insert_default()
                .extend(list.names()?);
        }
        for list in present(&[
            &["mcp", "excluded"],
            &["excludemcpservers"],
            &["disabledmcpjsonservers"],
        ])? {
            for (offset, name) in list.list()? {
                let name = name.trim();
                if !servers
                    .iter()
                    .any(|server| server.key.eq_ignore_ascii_case(name))
                {
                    warnings.add(Problem::at(
                        offset,
                        "no server has this name, so it switches none off",
                    ));
                }
                rules.excluded_servers.push(name.to_owned());
            }
        }
        for list in present(&[
            &["tools", "exclude"],
            &["excludetools"],
            &["permissions", "deny"],
        ])? {
            rules.denied_tools.extend(list.names()?);
        }
        for list in present(&[&["permissions", "ask"]])? {
            if list.names()?.iter().any(|rule| rule.starts_with("mcp__")) {
                warnings.add(list.problem(ASK_IS_LOST));
            }
        }
        Ok(rules)
    }

    fn read_inputs(&mut self, inputs: &Node) -> Result<(), Problem> {
        let Kind::List(inputs) = &inputs.kind else {
            return Ok(());
        };
        for input in inputs {
            if let (Some(id), Some(default)) = (input.get(&["id"])?, input.get(&["default"])?) {
                self.input_defaults
                    .insert(id.text()?.to_owned(), default.text()?.to_owned());
            }
        }
        Ok(())
    }

    fn read_verdicts(&mut self, tools: &Field, warnings: &mut Warnings) {
        if tools.value.scalar().map(folded).as_deref() == Some("deny") {
            self.denied_tools.push("*".to_owned());
        }
        for tool in tools.value.fields() {
            match tool.value.scalar().map(folded).as_deref() {
                Some("false" | "deny") => self.denied_tools.push(tool.key.clone()),
                Some("ask") if tool.key.contains(['_', '*']) => {
                    warnings.add(tool.problem(ASK_IS_LOST))
                }
                _ => {}
            }
        }
    }

    pub(super) fn switch_off(&self, server: &str) -> bool {
        let names = |list: &[String]| list.iter().any(|name| name.eq_ignore_ascii_case(server));
        names(&self.excluded_servers)
            || self
                .allowed_servers
                .as_deref()
                .is_some_and(|list| !names(list))
    }

    /// The denials that reach `server`, as patterns over its own names for tools.
    pub(super) fn denied_tools(&self, server: &str, dialect: Dialect) -> Vec<String> {
        let prefixes = match dialect {
            Dialect::OpenCode => vec![format!("{server}_")],
            Dialect::Gemini => vec![
                format!("mcp_{server}_"),
                format!("{server}__"),
                String::new(),
            ],
            _ => vec![format!("mcp__{server}__")],
        };
        let mut patterns = Vec::new();
        for denied in &self.denied_tools {
            if denied.strip_prefix("mcp__") == Some(server) {
                patterns.push("*".to_owned());
            }
            patterns.extend(
                prefixes
                    .iter()
                    .flat_map(|prefix| remainders(denied, prefix)),
            );
        }
        patterns.sort_unstable();
        patterns.dedup();
        patterns
    }
}

/// What may be left of the wildcard `pattern` once it has matched `prefix`.
fn remainders(pattern: &str, prefix: &str) -> Vec<String> {
    let past_stars = |mut rests: Vec<&'_ str>| -> Vec<usize> {
        let skipped: Vec<_> = rests
            .iter()
            .map(|rest| rest.trim_start_matches('*'))
            .collect();
        rests.extend(skipped);
        let mut starts: Vec<_> = rests
            .iter()
            .map(|rest| pattern.len() - rest.len())
            .collect();
        starts.sort_unstable();
        starts.dedup();
        starts
    };
    let mut rests = vec![pattern];
    for letter in prefix.chars() {
        let next = past_stars(rests)
            .into_iter()
            .filter_map(|start| match &pattern[start..] {
                rest if rest.starts_with('*') => Some(rest),
                rest => rest.strip_prefix([letter, '?']),
            });
        rests = next.collect();
    }
    let rests = rests.into_iter().filter(|rest| !rest.is_empty());
    rests.map(str::to_owned).collect()
}
