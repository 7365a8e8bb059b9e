//! What the policy says.

use anstyle::Style;
use toolrack_core::{Explanation, Verdict};

use crate::terminal::{BAD, CAUTION, GOOD, Screen, escape_line};

pub(crate) fn explanation(explanation: &Explanation, screen: Screen) -> String {
    let verdict = explanation.verdict();
    let flows = explanation.flows().iter();
    let flows = flows.map(|flow| format!("later: {}\n", escape_line(flow)));
    let budgets = explanation.budgets().iter();
    let budgets = budgets.map(|it| format!("{it}: {}\n", escape_line(it.rule())));
    let more = String::from_iter(flows.chain(budgets));
    let no_rule = match more.is_empty() {
        true => "nothing restricts this call",
        false => "no rule restricts this call now",
    };
    format!(
        "{}  {}\n{more}",
        screen.paint(style(verdict), &verdict.to_string()),
        escape_line(explanation.rule().unwrap_or(no_rule)),
    )
}

pub(super) fn style(verdict: Verdict) -> Style {
    match verdict {
        Verdict::Allow => GOOD,
        Verdict::Deny => BAD,
        _ => CAUTION,
    }
}
