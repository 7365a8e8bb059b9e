//! The tools as a model is told of them.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use toolrack_core::{Error, ErrorKind, Json, ListedTool, Result};

use crate::portable::{self, Change, Target};
use crate::{Vendor, arguments, names};

/// The tools of a [`ToolList`](toolrack_core::ToolList) under names that every vendor takes, in
/// the list's order. Those that are
/// [only for an app's page](toolrack_core::ToolDefinition::is_visible_to) are left out.
///
/// A name over 64 characters is cut and given a suffix made from the whole name, so it is the same
/// in every process. Clones share the table.
///
/// ```
/// use toolrack_core::{FnTool, ToolSet};
/// use toolrack_formats::ToolTable;
///
/// let long = "report_".repeat(12);
/// let tools = ToolSet::builder()
///     .tool(FnTool::new(long.as_str(), "Reports.", |(), _call| async { Ok("fine") }))
///     .build()?;
/// let table = ToolTable::new(&tools.list());
///
/// let shown = table.iter().next().unwrap();
/// assert_eq!(shown.name().len(), 64);
/// assert_eq!(table.route(shown.name()), long);
/// assert_eq!(shown.arguments("")?.as_str(), "{}");
/// # Ok::<(), toolrack_core::Error>(())
/// ```
#[derive(Debug, Clone)]
pub struct ToolTable(Arc<Entries>);

#[derive(Debug)]
struct Entries {
    tools: Vec<OfferedTool>,
    by_name: HashMap<String, usize>,
    /// For each name of a tool that is left out, one that no tool has.
    hidden: HashMap<String, String>,
}

impl ToolTable {
    /// A table with each input schema as its tool gave it.
    pub fn new<'a>(list: impl IntoIterator<Item = &'a ListedTool>) -> Self {
        Self::build(list, None)
    }

    /// A table with each input schema rewritten to a form that all vendors take.
    /// [`OfferedTool::changes`] says what was done.
    pub fn portable<'a>(list: impl IntoIterator<Item = &'a ListedTool>) -> Self {
        Self::build(list, Some(Target::STRICTEST))
    }

    /// Like [`portable`](Self::portable), but keeps what `vendor` takes.
    pub fn portable_for<'a>(
        list: impl IntoIterator<Item = &'a ListedTool>,
        vendor: Vendor,
    ) -> Self {
        Self::build(list, Some(Target::of(vendor)))
    }

    fn build<'a>(list: impl IntoIterator<Item = &'a ListedTool>, target: Option<Target>) -> Self {
        let is_shown = |tool: &&ListedTool| tool.definition().is_visible_to("model");
        let (shown, hidden): (Vec<_>, Vec<_>) = list.into_iter().partition(is_shown);
        let hidden = hidden
            .iter()
            .flat_map(|tool| [tool.name(), tool.id().name()]);
        let hidden = hidden.map(|name| (name.to_owned(), format!("{name} (only for its app)")));
        let mut short = names::stand_ins(&shown.iter().map(|tool| tool.name().into()).collect());
        let tools = shown.into_iter().map(|tool| {
            let name = short
                .remove(tool.name())
                .unwrap_or_else(|| tool.name().to_owned());
            OfferedTool::new(tool, name, target)
        });
        let tools: Vec<_> = tools.collect();
        let by_name = tools
            .iter()
            .map(|tool| tool.name.clone())
            .zip(0..)
            .collect();
        Self(Arc::new(Entries {
            tools,
            by_name,
            hidden: hidden.collect(),
        }))
    }

    /// The tools.
    pub fn iter(&self) -> std::slice::Iter<'_, OfferedTool> {
        self.0.tools.iter()
    }

    /// How many tools there are.
    pub fn len(&self) -> usize {
        self.0.tools.len()
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.0.tools.is_empty()
    }

    /// Fails with [`ErrorKind::LimitExceeded`] if there are more than `max` tools. The message
    /// starts with `taker`, counts the tools by server and says how to leave some out.
    pub fn check_count(&self, max: usize, taker: &str) -> Result<()> {
        if self.len() <= max {
            return Ok(());
        }
        let mut counts = BTreeMap::<_, usize>::new();
        for tool in self {
            *counts
                .entry(tool.listed().definition().server())
                .or_default() += 1;
        }
        let mut counts = Vec::from_iter(counts);
        counts.sort_by_key(|(_, count)| Reverse(*count));
        let counts = counts.iter().map(|(server, count)| match server {
            Some(server) => format!("{count} from `{server}`"),
            None => format!("{count} local"),
        });
        let message = format!(
            "{taker} takes {max} tools at most, and there are {} ({}); leave out {} or \
             more with a server's `include` or `exclude`, the servers that the agent names, a `deny` rule, or \
             `ToolSet::only`; an agent can also search them, with `tools = \"search\"`",
            self.len(),
            Vec::from_iter(counts).join(", "),
            self.len() - max,
        );
        Err(Error::new(ErrorKind::LimitExceeded, message))
    }

    /// The tool that a model knows as `name`.
    pub fn get(&self, name: &str) -> Option<&OfferedTool> {
        self.0.tools.get(*self.0.by_name.get(name)?)
    }

    /// The name to pass to the tool set when a model calls `name`.
    ///
    /// One that is not in the table comes back as it is, so that the call path refuses the call
    /// in its own words and records it.
    pub fn route<'a>(&'a self, name: &'a str) -> &'a str {
        let other = || self.0.hidden.get(name).map_or(name, String::as_str);
        self.get(name).map_or_else(other, |tool| tool.listed.name())
    }

    /// [`OfferedTool::arguments`] of the tool that a model knows as `name`. If there is none, `text`
    /// is only parsed.
    pub fn arguments(&self, name: &str, text: &str) -> Result<Json> {
        match self.get(name) {
            Some(tool) => tool.arguments(text),
            None => arguments::prepare(text, &Json::NULL, &BTreeMap::new()),
        }
    }
}

impl<'a> IntoIterator for &'a ToolTable {
    type Item = &'a OfferedTool;
    type IntoIter = std::slice::Iter<'a, OfferedTool>;

    fn into_iter(self) -> Self::IntoIter {
        self.iter()
    }
}

/// One tool in a [`ToolTable`].
#[derive(Debug, Clone)]
pub struct OfferedTool {
    listed: ListedTool,
    name: String,
    description: String,
    input_schema: Json,
    changes: Vec<Change>,
    /// From each renamed property's key to the one that the tool knows.
    originals: BTreeMap<String, String>,
}

impl OfferedTool {
    fn new(listed: &ListedTool, name: String, target: Option<Target>) -> Self {
        let definition = listed.definition();
        let description = match definition.description() {
            blank if blank.trim().is_empty() => format!("Calls the tool {name}."),
            description => description.to_owned(),
        };
        let mut tool = Self {
            listed: listed.clone(),
            name,
            description,
            input_schema: definition.input_schema().clone(),
            changes: Vec::new(),
            originals: BTreeMap::new(),
        };
        if let Some(target) = target {
            let rewritten = portable::rewrite(definition.input_schema(), target);
            for note in rewritten.notes {
                tool.description.extend(["\n\n", &note]);
            }
            tool.input_schema = rewritten.schema;
            tool.changes = rewritten.changes;
            tool.originals = rewritten.originals;
        }
        tool
    }

    /// The name that the model sees: 64 characters at most.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The description that the model sees, which is never empty.
    pub fn description(&self) -> &str {
        &self.description
    }

    /// The schema that the model sees.
    pub fn input_schema(&self) -> &Json {
        &self.input_schema
    }

    /// The tool as its set has it.
    pub fn listed(&self) -> &ListedTool {
        &self.listed
    }

    /// What was done to make the schema portable.
    pub fn changes(&self) -> &[Change] {
        &self.changes
    }

    /// The arguments to send, from the JSON text that the model wrote. Pass `""` if it wrote none.
    ///
    /// Blank text and `null` give `{}`. A null is removed where its property is optional and not
    /// nullable, and renamed properties get their own names back. All other values keep their
    /// text. Anything but an object is an
    /// [`InvalidArguments`](toolrack_core::ErrorKind::InvalidArguments) error.
    pub fn arguments(&self, text: &str) -> Result<Json> {
        let schema = self.listed.definition().input_schema();
        arguments::prepare(text, schema, &self.originals)
    }
}
