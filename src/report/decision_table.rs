//! The table and the remarks that follow an answer's sentence, in every format.

use super::decision::{DecisionDetails, ReportedDecision};
use super::diff::{CHANGES_TITLE, DiffSection, sections, timing_columns};
use super::grid::Column;
use crate::compare::diff::Diff;

pub struct DecisionTable {
    pub columns: Vec<Column>,
    /// How many of the first columns say what a row is about.
    pub key_count: usize,
    pub remarks: Vec<String>,
    /// The command that the answer recommends, as a line for a shell.
    pub command: Option<String>,
}

impl DecisionTable {
    pub fn of(decision: &ReportedDecision) -> Self {
        let mut table = Self::of_details(&decision.details);
        table.remarks.splice(0..0, decision.advice_on_budget());
        table
    }

    fn of_details(details: &DecisionDetails) -> Self {
        match details {
            DecisionDetails::Comparison(comparison) => {
                let diff = &comparison.answer.diff;
                Self { columns: timing_columns(diff), key_count: 2, remarks: comparison_remarks(diff), command: None }
            }
            DecisionDetails::Capacity(capacity) => {
                Self { columns: capacity.columns(), key_count: 1, remarks: capacity.remarks.clone(), command: None }
            }
            DecisionDetails::Tuning(tuning) => Self {
                columns: tuning.columns(),
                key_count: tuning.axes.len(),
                remarks: tuning.remarks.clone(),
                command: tuning.command_line.clone(),
            },
        }
    }
}

/// Returns the findings, doubts and notes. What differs between the sides is left to `plan diff`.
fn comparison_remarks(diff: &Diff) -> Vec<String> {
    let mut lines = Vec::new();
    for DiffSection { title, lines: of_section } in sections(diff) {
        if title != CHANGES_TITLE {
            lines.extend(of_section);
        }
    }
    for case in diff.cases.iter().filter(|case| !case.outputs.is_empty()) {
        lines.push(format!("{}: its greedy output is not the baseline's; `plan diff` shows how.", case.name));
    }
    lines
}
