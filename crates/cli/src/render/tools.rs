//! The list of tools, or of prompts.

use toolrack_core::{ListedTool, ToolDefinition};
use unicode_width::UnicodeWidthStr;

use super::verdict;
use crate::parameters::Parameters;
use crate::terminal::{FAINT, STRONG, Screen, escape_line, fit};

/// The verdict's column, with its gap.
pub(super) const MARGIN: usize = "allow  ".len();
pub(super) const INDENT: usize = MARGIN + 2;

pub(crate) fn tools<'a>(list: impl IntoIterator<Item = &'a ListedTool>, screen: Screen) -> String {
    let width = screen.width().unwrap_or(usize::MAX);
    list.into_iter()
        .map(|tool| entry(tool, screen, width))
        .collect()
}

fn entry(tool: &ListedTool, screen: Screen, width: usize) -> String {
    let style = verdict::style(tool.verdict());
    // The name is what people copy, so it is never cut.
    let name = escape_line(tool.name());
    let room = width.saturating_sub(MARGIN + name.width());
    let mut text = format!(
        "{}{}{}\n",
        screen.paint(style, &format!("{:MARGIN$}", tool.verdict())),
        screen.paint(STRONG, &name),
        signature(tool.definition(), room),
    );
    let mut lines = tool.definition().description().lines().map(str::trim);
    if let Some(first) = lines.find(|line| !line.is_empty()) {
        let first = fit(&escape_line(first), width.saturating_sub(INDENT));
        text += &format!("{:INDENT$}{}\n", "", screen.paint(FAINT, &first));
    }
    text
}

/// The tool's name and all of its signature.
pub(crate) fn usage(tool: &ListedTool) -> String {
    escape_line(tool.name()) + &signature(tool.definition(), usize::MAX)
}

/// Such as `(path: string, head?: number)`. To fit, it gives up its types, then its last names.
fn signature(definition: &ToolDefinition, room: usize) -> String {
    let parameters = Parameters::new(definition.input_schema());
    let (mut bare, mut typed) = (Vec::new(), Vec::new());
    for (name, required) in parameters.names() {
        let label = escape_line(name) + if required { "" } else { "?" };
        typed.push(match type_name(&parameters, name) {
            name if name.is_empty() => label.clone(),
            name => format!("{label}: {name}"),
        });
        bare.push(label);
    }
    for labels in [&typed, &bare] {
        let whole = format!("({})", labels.join(", "));
        if whole.width() <= room || labels.is_empty() {
            return whole;
        }
    }
    let mut text = String::from("(");
    for label in bare {
        if text.width() + label.width() + ", …)".width() > room {
            break;
        }
        text.extend([&label, ", "]);
    }
    text + "…)"
}

fn type_name(parameters: &Parameters, name: &str) -> String {
    let types = parameters
        .types(name)
        .into_iter()
        .filter(|name| *name != "null");
    let names = types.map(
        |kind| match (kind, parameters.item_types(name).as_slice()) {
            ("array", [item]) => format!("{item}[]"),
            _ => kind.to_owned(),
        },
    );
    names.collect::<Vec<_>>().join("|")
}
