//! The audit trail as a table.

use anstyle::Style;
use serde::Deserialize;
use toolrack_core::Json;
use unicode_width::UnicodeWidthStr;

use crate::terminal::{BAD, CAUTION, FAINT, GOOD, Screen, escape_json, escape_line, fit};

const HEADINGS: [&str; 7] = [
    "TIME (UTC)",
    "BY",
    "TOOL",
    "OUTCOME",
    "APPROVAL",
    "MS",
    "DETAILS",
];
const OUTCOME: usize = 3;

/// One long name must not widen every row.
const MAX_WIDTH: usize = 48;

#[derive(Deserialize)]
pub(crate) struct AuditLine {
    pub(crate) time: String,
    pub(crate) call: String,
    pub(crate) caller: Option<String>,
    pub(crate) client: Option<String>,
    pub(crate) agent: String,
    pub(crate) tool: String,
    pub(crate) id: Option<String>,
    pub(crate) outcome: String,
    verdict: Option<String>,
    rule: Option<String>,
    approval: Option<Approval>,
    duration_ms: Option<Json>,
    arguments: Option<Json>,
    #[serde(skip)]
    pub(crate) written: String,
}

#[derive(Deserialize)]
struct Approval {
    state: String,
    by: Option<String>,
}

impl AuditLine {
    pub(crate) fn parse(bytes: &[u8]) -> Option<Self> {
        let text = toolrack_core::text::without_bom(str::from_utf8(bytes).ok()?).trim();
        let written = text.to_owned();
        serde_json::from_str(text)
            .ok()
            .map(|line| Self { written, ..line })
    }

    fn cells(&self) -> [String; 7] {
        let by = Vec::from_iter(self.caller.iter().chain(&self.client).map(String::as_str));
        let approval = self.approval.as_ref().map(|it| match &it.by {
            Some(name) => format!("{} by {name}", it.state),
            None => it.state.clone(),
        });
        let millis = self
            .duration_ms
            .as_ref()
            .and_then(|it| it.parse::<f64>().ok());
        let denial = self
            .rule
            .as_ref()
            .filter(|_| self.verdict.as_deref() == Some("deny"));
        let arguments = self.arguments.as_ref().map(|it| escape_json(it.as_str()));
        let cells = [
            format!("{:.19}", self.time).replace('T', " "),
            if by.is_empty() {
                "-".to_owned()
            } else {
                by.join(" via ")
            },
            self.tool.clone(),
            self.outcome.clone(),
            approval.unwrap_or_else(|| "-".to_owned()),
            format!("{:.0}", millis.unwrap_or_default()),
            Vec::from_iter(denial.cloned().into_iter().chain(arguments)).join("  "),
        ];
        cells.map(|cell| escape_line(&cell))
    }
}

/// Its columns only widen, so that rows which come later stay in line where they can.
#[derive(Default)]
pub(crate) struct AuditTable {
    widths: [usize; 7],
}

impl AuditTable {
    pub(crate) fn rows(&mut self, lines: &[AuditLine], screen: Screen) -> String {
        let has_heading = self.widths == [0; 7] && !lines.is_empty();
        let heading = has_heading.then(|| HEADINGS.map(String::from));
        let rows = Vec::from_iter(
            heading
                .into_iter()
                .chain(lines.iter().map(AuditLine::cells)),
        );
        for (column, cell) in rows.iter().flat_map(|row| row.iter().enumerate()) {
            self.widths[column] = self.widths[column].max(cell.width().min(MAX_WIDTH));
        }
        let mut text = String::new();
        for (number, row) in rows.iter().enumerate() {
            let (mut line, mut used) = (String::new(), 0);
            for (column, (cell, width)) in row.iter().zip(self.widths).enumerate() {
                let style = match (column, cell.as_str()) {
                    _ if has_heading && number == 0 => FAINT,
                    (OUTCOME, "OK" | "APPROVED") => GOOD,
                    (OUTCOME, "STARTED" | "APPROVAL_REQUIRED") => CAUTION,
                    (OUTCOME, _) => BAD,
                    _ => Style::new(),
                };
                let room = screen.width().filter(|_| column + 1 == row.len());
                let cell = fit(
                    cell,
                    room.map_or(usize::MAX, |it| it.saturating_sub(used).max(20)),
                );
                let gap = width.saturating_sub(cell.width()) + 2;
                used += cell.width() + gap;
                line += &format!("{}{:gap$}", screen.paint(style, &cell), "");
            }
            text.extend([line.trim_end(), "\n"]);
        }
        text
    }
}
