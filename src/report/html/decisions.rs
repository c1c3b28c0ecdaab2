//! The answers to a run's questions: a sentence, a table, and charts of how each answer was reached.

use maud::{Markup, html};

use super::elements::{bullet_list, chart_grid, plain_table};
use crate::report::charts::{Colours, decision_charts};
use crate::report::contents::Report;
use crate::report::decision_table::DecisionTable;

/// Shows each answer as one sentence.
pub fn answer_sentences(report: &Report) -> Markup {
    html! {
        @for decision in &report.decisions {
            p class={ "verdict " (decision.verdict_word()) } { (report.verdict_line(decision)) }
        }
    }
}

pub fn decision_sections(report: &Report, colours: &Colours) -> Markup {
    html! {
        @for decision in &report.decisions {
            section {
                h2 { "The answer of " (decision.subject()) }
                @let table = DecisionTable::of(decision);
                @if let Some(command) = &table.command {
                    pre { (command) }
                }
                (plain_table(&table.columns))
                (bullet_list(&table.remarks))
                (chart_grid(&decision_charts(decision), colours))
            }
        }
    }
}
